"""Summaries as JSON, CSV and TensorBoard events."""

import io
import json
from pathlib import Path
from typing import Any

from l2l._support.files import write_atomically
from l2l._support.importing import import_extra
from l2l.report.summary import Summary
from l2l.results.records import TrialResult, is_number
from l2l.results.rows import as_csv, flat


def json_text(summaries: list[Summary]) -> str:
    def trial(result: TrialResult) -> dict[str, Any]:
        own = {key: getattr(result, key) for key in ("tag", "repeat", "state", "cause", "score", "config", "result")}
        return own | {"folder": str(result.folder)}

    def experiment(summary: Summary) -> dict[str, Any]:
        variants = [
            {
                "rank": rank,
                "options": v.options,
                "mean": v.mean,
                "standard_error": v.error,
                "trials": list(map(trial, v.trials)),
            }
            for rank, v in enumerate(summary.variants, start=1)
        ]
        return {"metric": summary.metric, "mode": summary.mode, "variants": variants}

    return json.dumps({"experiments": {summary.name: experiment(summary) for summary in summaries}}, indent=2) + "\n"


def csv_text(summaries: list[Summary]) -> str:
    options = list(dict.fromkeys(option for summary in summaries for option in summary.options))
    lines: list[list[Any]] = [
        ["experiment", "rank", *options, "metric", "mean", "standard_error", "trials", "state", "folder"]
    ]
    for summary in summaries:
        for rank, variant in enumerate(summary.variants, start=1):
            values = [json.dumps(v) if isinstance(v, list | dict) else v for v in map(variant.options.get, options)]
            outcome = [summary.metric, variant.mean, variant.error, len(variant.trials), variant.states]
            lines.append([summary.name, rank, *values, *outcome, str(variant.trials[0].folder)])
    return as_csv(lines)


def write_events(result: TrialResult) -> Path:
    """Writes the trial's numbers into its folder, for `tensorboard --logdir`."""
    protos = import_extra("tensorboard.compat.proto.event_pb2")
    content = io.BytesIO()
    writer = import_extra("tensorboard.summary.writer.record_writer").RecordWriter(content)
    writer.write(protos.Event(file_version="brain.Event:2").SerializeToString())
    for step, row in enumerate(result.rows, start=1):
        event = protos.Event(step=step)
        for name, value in flat(row).items():
            if is_number(value):
                event.summary.value.add(tag=name, simple_value=max(-3e38, min(3e38, value)))
        writer.write(event.SerializeToString())
    write_atomically(path := result.folder / "events.out.tfevents.0.l2l", content.getvalue())
    return path
