"""Result rows, as JSON lines and as a table."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeGuard

from l2l._support.files import write_atomically
from l2l._support.readable import Json

Row = dict[str, Json]

RESULTS = "result.json"
PROGRESS = "progress.csv"
ITERATION = "training_iteration"  # a row's number, from 1

_FORMULA_STARTS = ("=", "+", "-", "@")


class RowFiles(NamedTuple):
    """The names of the two files that hold the same rows."""

    lines: str
    table: str


TRIAL_FILES = RowFiles(RESULTS, PROGRESS)
HISTORY_FILES = RowFiles("history.jsonl", "history.csv")


def is_number(value: object) -> TypeGuard[float]:
    """Whether a result is a finite number."""
    return isinstance(value, int | float) and math.isfinite(value)


def flat(values: Mapping[str, Json], prefix: str = "") -> Row:
    """Nested results under names such as `test/loss`."""
    row: Row = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            row |= flat(value, f"{prefix}{key}/")
        else:
            row[f"{prefix}{key}"] = value
    return row


def read_rows(folder: Path, files: RowFiles = TRIAL_FILES) -> list[Row]:
    """The rows up to the first that is cut short or damaged."""
    rows: list[Row] = []
    with suppress(FileNotFoundError, ValueError, TypeError):
        for line in (folder / files.lines).read_bytes().splitlines():
            if line.strip():
                rows.append(dict(json.loads(line)))
    return rows


def mended(rows: list[Row], count: int, last: Row) -> list[Row] | None:
    """The first `count` rows, given a record of the last, which a crash may have cut short."""
    if count == 0:
        return []
    earlier = rows[: count - 1]
    if len(earlier) < count - 1:
        return None  # The file lost rows that the record covers.
    return [*earlier, last]


def as_csv(lines: Iterable[Sequence[Json]]) -> str:
    """A table in which text stays text."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def _cell(value: Json) -> Json:
    """A spreadsheet would run text that starts as a formula does."""
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value


class RowWriter:
    """Makes a folder's files hold exactly `rows`, and then adds to them."""

    def __init__(self, folder: Path, rows: list[Row], files: RowFiles = TRIAL_FILES) -> None:
        self.rows = rows
        self._files = files
        self._folder = folder
        self._replace(files.lines, "".join(map(_line, rows)))
        self._rewrite_table()

    def add(self, row: Row) -> None:
        """Appends a row to `rows` and to both files."""
        self.rows.append(row)
        self._append(self._files.lines, _line(row))
        cells = flat(row)
        if cells.keys() <= set(self._columns):
            self._append(self._files.table, as_csv([self._in_columns(cells)]))
        else:
            self._rewrite_table()

    def sync(self) -> None:
        """Waits until the rows are on disk. Call it before recording that they are."""
        with (self._folder / self._files.lines).open("ab") as file:
            os.fsync(file.fileno())

    def _rewrite_table(self) -> None:
        rows = [flat(row) for row in self.rows]
        self._columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [self._columns, *map(self._in_columns, rows)] if rows else []
        self._replace(self._files.table, as_csv(lines))

    def _in_columns(self, cells: Row) -> list[Json]:
        return [cells.get(column) for column in self._columns]

    def _replace(self, name: str, text: str) -> None:
        path = self._folder / name
        content = text.encode(errors="replace")
        if not path.exists() or not path.stat().st_size:
            self._append(name, text)
        elif path.read_bytes() != content:
            write_atomically(path, content)

    def _append(self, name: str, text: str) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(text.encode(errors="replace"))


def _line(row: Row) -> str:
    return json.dumps(row) + "\n"
