"""The `l2l` command. This much loads at once, so that an early Ctrl-C is as quiet as a late one."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from l2l.errors import UserError

# Exit statuses.
FAILED = 1
MISTAKE = 2
INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Runs a command, by default this process's, and exits."""
    try:
        with exiting_on_ctrl_c():
            from l2l.cli.app import run
    except UserError as error:  # A module of the user's hides one of ours.
        print(f"error: {error}", file=sys.stderr)
        sys.exit(MISTAKE)
    run(arguments)


@contextmanager
def exiting_on_ctrl_c() -> Iterator[None]:
    """Makes Ctrl-C exit at once within. It is for imports, which may turn a KeyboardInterrupt into any other error."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
