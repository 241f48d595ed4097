"""Tables of results. Users' text goes in as Text, so none of it is read as markup."""

from collections.abc import Sequence
from typing import NamedTuple

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from l2l.report.summary import Summary, VariantSummary
from l2l.report.text import printable, text, with_error

_LONGEST_CELL = 200


class Table(NamedTuple):
    """A header and rows, for a terminal or a page."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def for_terminal(self) -> rich.table.Table:
        """Converts the table for Rich to print."""
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in self.header:
            table.add_column(Text(printable(name)), overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table

    def text(self, width: int) -> str:
        """Lays the table out as plain lines, without spaces at their ends."""
        console = Console(width=width, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            console.print(self.for_terminal())
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


def ranking(summary: Summary) -> Table:
    """Makes the table of a sweep's variants. With no metric, a row shows the last results."""
    header = ["rank" if summary.metric else "", *summary.options, summary.metric or "last result", "state"]
    rows = []
    for rank, variant in enumerate(summary.variants, start=1):
        options = [text(value)[:_LONGEST_CELL] for value in variant.options.values()]
        outcome = with_error(variant.mean, variant.error) if summary.metric else _last_result(variant)
        rows.append([str(rank), *options, outcome, variant.states])
    return Table(header, rows)


def _last_result(variant: VariantSummary) -> str:
    results = [f"{name}={text(value)}" for name, value in variant.trials[0].result.items()]
    return ", ".join(results)[:_LONGEST_CELL]
