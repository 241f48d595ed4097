"""Printing for the commands, and a quiet start of TensorFlow."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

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


def keep_tensorflow_quiet() -> None:
    """Has TensorFlow load silently, if anything comes to import it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if "tensorflow" in sys.modules:
        sys.modules["tensorflow"].get_logger().setLevel("ERROR")
    elif _QuietTensorFlowFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _QuietTensorFlowFinder)


class _QuietTensorFlowFinder(PathFinder):
    """Finds TensorFlow as usual, and silences its loading. Its native code prints before it reads any setting."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = super().find_spec(name, path, target) if name == "tensorflow" else None
        if spec and spec.loader:
            spec.loader.exec_module = partial(_load_quietly, spec.loader.exec_module)  # type: ignore[method-assign]
        return spec


@exiting_on_ctrl_c()
def _load_quietly(load: Callable[[ModuleType], None], tf: ModuleType) -> None:
    kept = os.dup(_STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        load(tf)
        tf.get_logger().setLevel("ERROR")
        tf.constant(0)  # The first operation prints too.
    finally:
        os.dup2(kept, _STANDARD_ERROR)
        os.close(kept)
