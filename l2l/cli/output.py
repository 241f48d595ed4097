"""What commands print and write."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from l2l._support.files import make_folder, write_atomically
from l2l.errors import UserError
from l2l.report import tables


def say(words: str = "") -> None:
    print(tables.printable(words), flush=True)


def complain(words: str) -> None:
    print(tables.printable(words), file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 1000)  # A log has no edge to wrap at.
    with console.capture() as captured:
        console.print(tables.table(header, rows))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def writable(path: Path) -> Path:
    """Checks an output's place before the work that fills it."""
    path = path.expanduser()
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"cannot write a file at {path}")
    return path


def write(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    write_atomically(path, content)


def load_tensorflow() -> None:
    """TensorFlow's native code prints as it loads, before it reads any setting that would stop it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.constant(0)
    finally:
        os.dup2(kept, 2)
        os.close(kept)
