"""Tables of results, for a terminal, Markdown, LaTeX and pandas. None reads a user's text as markup."""

import abc
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from l2l._support.files import writable, write_output
from l2l.report.text import printable
from l2l.results.rows import Row

if TYPE_CHECKING:
    import pandas

Place = str | os.PathLike[str] | None

# Besides punctuation: the starts of links and emoji, which GitHub finds in plain text.
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|~&$@#]|:(?=\S)|(?<=www)\.")
_LATEX_SIGNS = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # A row's end would take them for its arguments.
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "±": r"$\pm$",
    }
)
_LATEX_LIGATURES = re.compile(r"(?<=-)(?=-)|(?<=')(?=')")


class Table(NamedTuple):
    """A header and rows of text."""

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

    def markdown(self) -> str:
        """Writes the table in GitHub's Markdown."""
        header, *rows = ([_MARKDOWN_SIGNS.sub(r"\\\g<0>", cell) for cell in row] for row in self._one_line_cells())
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])

    def latex(self) -> str:
        """Writes the table as a LaTeX `tabular`, with the rules of the package booktabs."""
        header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in self._one_line_cells())
        begin = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])

    def _one_line_cells(self) -> list[list[str]]:
        return [[printable(" ".join(cell.split())) for cell in row] for row in [self.header, *self.rows]]


class Exportable(abc.ABC):
    """Results that export to pandas, Markdown and LaTeX."""

    @abc.abstractmethod
    def tables(self) -> list[Table]:
        """Makes the tables that people read."""

    @abc.abstractmethod
    def records(self) -> list[Row]:
        """Lists the same results as plain numbers, unrounded."""

    def to_dataframe(self) -> "pandas.DataFrame":
        """Gives the results as numbers. One that is unknown, as after a divergence, is missing.

        Returns:
            A pandas DataFrame.
        """
        import pandas  # It is slow to load.

        return pandas.DataFrame(self.records())

    def to_markdown(self, path: Place = None) -> str:
        """Gives the printed tables in GitHub's Markdown.

        Args:
            path: A file to write.

        Returns:
            The text.
        """
        return _written("\n".join(table.markdown() for table in self.tables()), path)

    def to_latex(self, path: Place = None) -> str:
        """Gives each printed table as a LaTeX `tabular`, which needs the package booktabs.

        Args:
            path: A file to write.

        Returns:
            The text.
        """
        return _written("\n".join(table.latex() for table in self.tables()), path)


def _latex_cell(cell: str) -> str:
    return _LATEX_LIGATURES.sub("{}", cell.translate(_LATEX_SIGNS))


def _written(words: str, path: Place) -> str:
    if path is not None:
        write_output(writable(Path(path)), words.encode())
    return words
