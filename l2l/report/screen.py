"""Lines, tables and progress, in a terminal, a notebook or a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

import rich.progress
from rich.console import Console

from l2l.report.text import printable

LOG_WIDTH = 1000  # A log has no edge to wrap at.
_NOTEBOOK_SECONDS = 0.5  # between updates


class Show(Protocol):
    """Shows what is going on, and how much of the total is done."""

    def __call__(self, activity: str, done: int = 0) -> None: ...


def say(words: str = "") -> None:
    """Prints a line."""
    print(printable(words), flush=True)


def screen_width() -> int:
    """Gives the width of the standard output, in characters."""
    return Console().width if sys.stdout.isatty() else LOG_WIDTH


def showing_progress(is_wanted: bool, total: int | None = None) -> AbstractContextManager[Show]:
    """Shows progress in one line that changes in place, and is gone afterwards. A log gets none."""
    console = Console()
    if is_wanted and console.is_jupyter:
        return _in_notebook(total)
    if is_wanted and console.is_terminal:
        return _in_terminal(console, total)
    return nullcontext(lambda activity, done=0: None)


@contextmanager
def _in_terminal(console: Console, total: int | None) -> Iterator[Show]:
    columns = [rich.progress.TextColumn("{task.description}", markup=False), rich.progress.BarColumn()]
    if total:
        columns += [rich.progress.MofNCompleteColumn(), rich.progress.TimeRemainingColumn()]
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Starting", total=total)
        yield lambda activity, done=0: bar.update(task, description=printable(activity), completed=done)


@contextmanager
def _in_notebook(total: int | None) -> Iterator[Show]:
    """Shows progress in a notebook, where Rich would need ipywidgets."""
    from IPython.display import Pretty, display

    line = display(Pretty("Starting"), display_id=True)
    last_shown = 0.0

    def show(activity: str, done: int = 0) -> None:
        nonlocal last_shown
        if time.monotonic() > last_shown + _NOTEBOOK_SECONDS:
            line.update(Pretty(f"{activity}: {done} of {total}" if total else activity))
            last_shown = time.monotonic()

    try:
        yield show
    finally:
        line.update(Pretty(""))
