"""Tables of results. Users' text goes in as Text, so none of it is read as markup."""

from collections.abc import Sequence
from typing import NamedTuple

import rich.box
import rich.table
from rich.text import Text

from l2l._support.readable import Json
from l2l.report.summary import Summary, VariantSummary
from l2l.report.text import printable, text, with_error

Entries = dict[str, dict[str, Json]]  # by optimizer, as `l2l evaluate --json` prints them

_LONGEST_CELL = 200


class Table(NamedTuple):
    """A header and rows, for a terminal or a page."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def for_terminal(self) -> rich.table.Table:
        """The table as Rich prints it."""
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in self.header:
            table.add_column(Text(printable(name)), overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table


def ranking(summary: Summary) -> Table:
    """A row for each variant. With no metric, a row shows the last results."""
    header = ["rank" if summary.metric else "", *summary.options, summary.metric or "last result", "state"]
    rows = []
    for rank, variant in enumerate(summary.variants, start=1):
        options = [text(value)[:_LONGEST_CELL] for value in variant.options.values()]
        outcome = with_error(variant.mean, variant.error) if summary.metric else _last_result(variant)
        rows.append([str(rank), *options, outcome, variant.states])
    return Table(header, rows)


def comparison(optimizers: Entries) -> Table:
    """A row for each optimizer."""
    metrics = dict.fromkeys(name for entry in optimizers.values() for name in entry["metrics"])
    columns = ["final_loss", "summed_loss", *metrics]
    header = ["optimizer", *(column.replace("_", " ") for column in columns), "diverged", "learning rate"]
    rows = []
    for name, entry in optimizers.items():
        means = entry | entry["metrics"]
        cells = [with_error(means.get(column), entry["standard_errors"].get(column)) for column in columns]
        rows.append([name, *cells, str(entry["diverged"]), _learning_rate(entry)])
    return Table(header, rows)


def _last_result(variant: VariantSummary) -> str:
    results = [f"{name}={text(value)}" for name, value in variant.trials[0].result.items()]
    return ", ".join(results)[:_LONGEST_CELL]


def _learning_rate(entry: dict[str, Json]) -> str:
    if "learning_rate" not in entry:
        return ""
    decay = f", falling from step {entry['decay_from']}" if "decay_from" in entry else ""
    return f"{entry['learning_rate']:.2g}{decay}"
