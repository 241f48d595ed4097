"""What commands print and write."""

import os
import sys
from pathlib import Path

from rich.console import Console

from l2l._support.files import make_folder, write_atomically
from l2l.cli import exiting_on_ctrl_c
from l2l.errors import UserError
from l2l.report.tables import Table
from l2l.report.text import printable

_LOG_WIDTH = 1000  # A log has no edge to wrap at.
_STANDARD_ERROR = 2


def say(words: str = "") -> None:
    """Prints a line."""
    print(printable(words), flush=True)


def complain(words: str) -> None:
    """Prints a line to the standard error."""
    print(printable(words), file=sys.stderr, flush=True)


def show_table(table: Table) -> None:
    """Prints a table, without spaces at its lines' ends."""
    console = Console(width=None if sys.stdout.isatty() else _LOG_WIDTH)
    with console.capture() as captured:
        console.print(table.for_terminal())
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def writable(path: Path) -> Path:
    """Checks an output's place before the work that fills it."""
    path = path.expanduser()
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"cannot write a file at {path}")
    return path


def write(path: Path, content: bytes) -> None:
    """Writes an output, and makes its folder."""
    make_folder(path.parent)
    write_atomically(path, content)


@exiting_on_ctrl_c()
def load_tensorflow() -> None:
    """TensorFlow's native code prints as it loads, before it reads any setting that would stop it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    kept = os.dup(_STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.constant(0)  # The first operation prints too.
    finally:
        os.dup2(kept, _STANDARD_ERROR)
        os.close(kept)
