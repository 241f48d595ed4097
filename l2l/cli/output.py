"""Printing for the commands, and a quiet start of TensorFlow."""

import os
import sys
from pathlib import Path

from l2l.cli import exiting_on_ctrl_c
from l2l.report.screen import say, screen_width
from l2l.report.tables import Table
from l2l.report.text import printable

_STANDARD_ERROR = 2


def complain(words: str) -> None:
    """Prints a line to the standard error."""
    print(printable(words), file=sys.stderr, flush=True)


def show_table(table: Table) -> None:
    """Prints a table."""
    say(table.text(screen_width()))


@exiting_on_ctrl_c()
def load_tensorflow() -> None:
    """Imports TensorFlow silently. Its native code prints as it loads, before it reads any setting."""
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
