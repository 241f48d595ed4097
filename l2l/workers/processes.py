"""Ending a process with its descendants, and redirecting its output."""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_STANDARD_OUTPUT = 1
_STANDARD_ERROR = 2

# The pause gives the process its chance to end descendants that have left its group.
_WATCHDOG_SCRIPT = 'read line; sleep 1; kill -s KILL -- "-$1"'


def ending(status: int) -> str:
    """Puts a process's exit status in words."""
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def kill_descendants(pid: int) -> None:
    """Kills all that a process has started."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def kill_family(leader: int) -> None:
    """Kills a process, its group and its descendants."""
    kill_descendants(leader)
    for send in (os.killpg, os.kill):  # A process that has only just started has no group yet.
        with suppress(ProcessLookupError, PermissionError):
            send(leader, signal.SIGKILL)


class Watchdog:
    """Kills a process's group when this process ends, even if no Python code can run in either.

    It waits on a pipe, which the system closes however this process ends.
    """

    def __init__(self, leader: int) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "l2l-watchdog", str(leader)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        """Ends the watchdog without its acting."""
        self._process.kill()
        self._process.communicate()


@contextmanager
def ending_forks() -> Iterator[None]:
    """Makes a child that is forked within exit on its way out. Otherwise it would answer in its parent's name."""
    parent = os.getpid()
    try:
        yield
    except BaseException as error:
        if os.getpid() == parent:
            raise
        _exit_fork(error)
    if os.getpid() != parent:
        _exit_fork(SystemExit())


def _exit_fork(cause: BaseException) -> None:
    status = (cause.code or 0) if isinstance(cause, SystemExit) else None
    try:
        if not isinstance(status, int):
            traceback.print_exception(cause)
        sys.stdout.flush()
    finally:
        os._exit(status if isinstance(status, int) else 1)


def write_output_to(path: Path) -> None:
    """Redirects this process's file descriptors, so that native code and child processes follow."""
    with path.open("ab") as file:
        os.dup2(file.fileno(), _STANDARD_OUTPUT)
        os.dup2(file.fileno(), _STANDARD_ERROR)
    if sys.stdout is not sys.stderr:
        by_line = open(_STANDARD_ERROR, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        sys.stdout = by_line
        sys.stderr = by_line
