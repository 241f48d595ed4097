"""A trial's result rows, in result.json and progress.csv."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from l2l._support.files import write_atomically

RESULTS, PROGRESS = "result.json", "progress.csv"
Row = dict[str, Any]


def read_rows(folder: Path) -> list[Row]:
    """The rows up to the first that is cut short or damaged."""
    rows: list[Row] = []
    try:
        for line in (folder / RESULTS).read_bytes().splitlines():
            if line.strip():
                rows.append(dict(json.loads(line)))
    except (FileNotFoundError, ValueError, TypeError):
        pass
    return rows


def flat(values: Mapping[str, Any], prefix: str = "") -> Row:
    """Nested results under names such as `test/loss`."""
    row: Row = {}
    for key, value in values.items():
        row |= flat(value, f"{prefix}{key}/") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return row


def as_csv(lines: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in line] for line in lines)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts as a formula does."""
    is_formula = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if is_formula else value


class RowWriter:
    """Makes the files hold exactly `rows`, and then adds to them."""

    def __init__(self, folder: Path, rows: list[Row]) -> None:
        self._folder, self.rows = folder, rows
        self._replace(RESULTS, "".join(map(_line, rows)))
        self._rewrite_table()

    def add(self, row: Row) -> None:
        self.rows.append(row)
        self._append(RESULTS, _line(row))
        if (cells := flat(row)).keys() <= set(self._columns):
            self._append(PROGRESS, as_csv([[cells.get(column) for column in self._columns]]))
        else:
            self._rewrite_table()

    def sync(self) -> None:
        """Call it before recording that the rows are there."""
        with (self._folder / RESULTS).open("ab") as file:
            os.fsync(file.fileno())

    def _rewrite_table(self) -> None:
        rows = [flat(row) for row in self.rows]
        self._columns = list(dict.fromkeys(column for row in rows for column in row))
        lines: list[Sequence[Any]] = [self._columns, *([row.get(column) for column in self._columns] for row in rows)]
        self._replace(PROGRESS, as_csv(lines if rows else []))

    def _replace(self, name: str, text: str) -> None:
        path, content = self._folder / name, text.encode(errors="replace")
        if not path.exists() or not path.stat().st_size:
            self._append(name, text)
        elif path.read_bytes() != content:
            write_atomically(path, content)

    def _append(self, name: str, text: str) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(text.encode(errors="replace"))


def _line(row: Row) -> str:
    return json.dumps(row) + "\n"
