"""The folder of a training or of a sweep's trial: its rows, its checkpoint and its nets."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2l._support.files import write_atomically
from l2l._support.readable import Json
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.state import StateTree
from l2l.results import records
from l2l.results.rows import Row, as_csv, flat


class FileNames(NamedTuple):
    """The names of a run's files. A trial's are those that Ray Tune's users know."""

    lines: str  # the rows, as JSON lines
    table: str  # the same, as CSV
    best_nets: str  # a subfolder


TRAINING_FILES = FileNames("history.jsonl", "history.csv", ".")
TRIAL_FILES = FileNames("result.json", "progress.csv", records.NETS)


class RunFolder:
    """Reads and writes one run's folder. Making one touches nothing.

    Attributes:
        rows: The rows that `set_rows` and `add_row` have written.
    """

    def __init__(self, path: Path, names: FileNames = TRIAL_FILES) -> None:
        self.path = path
        self.lines = path / names.lines
        self.table = path / names.table
        self.checkpoint = path / checkpoints.FILE
        self.best_nets = path / names.best_nets
        self.last_nets = path / records.LAST_NETS
        self.rows: list[Row] = []

    def read_rows(self) -> list[Row]:
        """Reads the rows, up to the first that is cut short or damaged."""
        rows: list[Row] = []
        with suppress(FileNotFoundError, ValueError, TypeError):
            for line in self.lines.read_bytes().splitlines():
                if line.strip():
                    rows.append(dict(json.loads(line)))
        return rows

    def read_checkpoint(self) -> StateTree:
        """Reads the checkpoint's tree, or gives None if there is no checkpoint."""
        return checkpoints.read(self.checkpoint) if self.checkpoint.is_file() else None

    def set_rows(self, rows: list[Row]) -> None:
        """Makes both files hold exactly these rows. `add_row` will append to this very list."""
        self.rows = rows
        _replace(self.lines, "".join(map(_line, rows)))
        self._rewrite_table()

    def add_row(self, row: Row) -> None:
        """Appends a row to `rows` and to both files."""
        self.rows.append(row)
        _append(self.lines, _line(row))
        cells = flat(row)
        if cells.keys() <= set(self._columns):
            _append(self.table, as_csv([self._in_columns(cells)]))
        else:
            self._rewrite_table()

    def sync(self) -> None:
        """Waits until the rows are on disk. Call it before recording that they are."""
        with self.lines.open("ab") as file:
            os.fsync(file.fileno())

    def write_checkpoint(self, tree: StateTree) -> None:
        """Saves a checkpoint that covers the rows so far. A tree that it can't hold is a UserError."""
        content = checkpoints.encode(tree)
        self.sync()
        write_atomically(self.checkpoint, content)

    def _rewrite_table(self) -> None:
        rows = [flat(row) for row in self.rows]
        self._columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [self._columns, *map(self._in_columns, rows)] if rows else []
        _replace(self.table, as_csv(lines))

    def _in_columns(self, cells: Row) -> list[Json]:
        return [cells.get(column) for column in self._columns]


def _replace(path: Path, text: str) -> None:
    content = text.encode(errors="replace")
    if not path.exists() or not path.stat().st_size:
        _append(path, text)
    elif path.read_bytes() != content:
        write_atomically(path, content)


def _append(path: Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode(errors="replace"))


def _line(row: Row) -> str:
    return json.dumps(row) + "\n"
