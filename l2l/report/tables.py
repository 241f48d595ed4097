"""Tables for the terminal. Users' text goes in as Text, so none of it is read as markup."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from l2l.report.summary import Summary, text, with_error


def printable(words: str) -> str:
    """Without the control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", words)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        result.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(str(cell))) for cell in row))
    return result


def ranking(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """A header and a row for each variant. With no metric, a row shows the last results."""
    rows = []
    for rank, variant in enumerate(summary.variants, start=1):
        last = ", ".join(f"{key}={text(value)}" for key, value in variant.trials[0].result.items())
        outcome = with_error(variant.mean, variant.error) if summary.metric else last[:200]
        rows.append([str(rank), *(text(value)[:200] for value in variant.options.values()), outcome, variant.states])
    return ["rank" if summary.metric else "", *summary.options, summary.metric or "last result", "state"], rows


def comparison(optimizers: dict[str, dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    metrics = list(dict.fromkeys(name for entry in optimizers.values() for name in entry["metrics"]))
    columns, rows = ["final_loss", "summed_loss", *metrics], []
    for name, entry in optimizers.items():
        rate = f"{entry['learning_rate']:.2g}" if "learning_rate" in entry else ""
        rate += f", falling from step {entry['decay_from']}" if "decay_from" in entry else ""
        means = entry | entry["metrics"]
        cells = [with_error(means.get(column), entry["standard_errors"].get(column)) for column in columns]
        rows.append([name, *cells, str(entry["diverged"]), rate])
    return ["optimizer", *(column.replace("_", " ") for column in columns), "diverged", "learning rate"], rows
