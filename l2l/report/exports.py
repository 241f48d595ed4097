"""Summaries as JSON, CSV, Markdown, LaTeX and TensorBoard events."""

import io
import json

from l2l._support.files import write_atomically
from l2l._support.importing import import_extra
from l2l._support.readable import Json
from l2l.report.summary import Summary, VariantSummary
from l2l.results.rows import as_csv, flat, is_number
from l2l.results.trials import TrialResult

_TRIAL_FIELDS = ("tag", "repeat", "state", "cause", "score", "config", "result")
_FIRST_COLUMNS = ("experiment", "rank")
_LAST_COLUMNS = ("metric", "mean", "standard_error", "trials", "state", "folder")
_EVENTS_FILE = "events.out.tfevents.0.l2l"
_LARGEST_FLOAT32 = 3e38


def json_text(summaries: list[Summary]) -> str:
    """Exports every variant and trial as JSON."""
    experiments = {summary.name: _experiment_json(summary) for summary in summaries}
    return json.dumps({"experiments": experiments}, indent=2) + "\n"


def csv_text(summaries: list[Summary]) -> str:
    """Exports a line of CSV for each variant."""
    rows = [row for summary in summaries for row in summary.records()]
    options = [name for row in rows for name in row if name not in (*_FIRST_COLUMNS, *_LAST_COLUMNS)]
    header = [*_FIRST_COLUMNS, *dict.fromkeys(options), *_LAST_COLUMNS]
    return as_csv([header, *([_one_cell(row.get(name)) for name in header] for row in rows)])


def markdown_text(summaries: list[Summary]) -> str:
    """Exports each experiment's ranking as a Markdown table."""
    return "\n".join(summary.to_markdown() for summary in summaries)


def latex_text(summaries: list[Summary]) -> str:
    """Exports each experiment's ranking as a LaTeX table."""
    return "\n".join(summary.to_latex() for summary in summaries)


def write_events(result: TrialResult) -> None:
    """Writes the trial's numbers into its folder, for `tensorboard --logdir`."""
    protos = import_extra("tensorboard.compat.proto.event_pb2")
    content = io.BytesIO()
    writer = import_extra("tensorboard.summary.writer.record_writer").RecordWriter(content)
    writer.write(protos.Event(file_version="brain.Event:2").SerializeToString())
    for step, row in enumerate(result.rows, start=1):
        event = protos.Event(step=step)
        for name, value in flat(row).items():
            if is_number(value):
                clipped = max(-_LARGEST_FLOAT32, min(_LARGEST_FLOAT32, value))
                event.summary.value.add(tag=name, simple_value=clipped)
        writer.write(event.SerializeToString())
    write_atomically(result.folder / _EVENTS_FILE, content.getvalue())


def _experiment_json(summary: Summary) -> Json:
    variants = [_variant_json(rank, variant) for rank, variant in enumerate(summary.variants, start=1)]
    return {"metric": summary.metric, "mode": summary.mode, "variants": variants}


def _variant_json(rank: int, variant: VariantSummary) -> Json:
    return {
        "rank": rank,
        "options": variant.options,
        "mean": variant.mean,
        "standard_error": variant.error,
        "trials": [_trial_json(trial) for trial in variant.trials],
    }


def _trial_json(result: TrialResult) -> Json:
    return {name: getattr(result, name) for name in _TRIAL_FIELDS} | {"folder": str(result.folder)}


def _one_cell(value: Json) -> Json:
    return json.dumps(value) if isinstance(value, list | dict) else value
