"""The memory limit, and the errors for a run that would pass it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from l2l.errors import UserError

_ADVICE = "lower the problem's size or batch_size, unroll_length, particles, episodes_per_update or the nets' layers"
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_FRAMEWORKS_ERRORS = ("ResourceExhaustedError", "OutOfMemoryError")
GIB = 2**30


@cache
def memory_limit() -> int:
    """Finds the bytes that this process could have at most."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    with suppress(OSError, ValueError):  # There is none, or it says "max".
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    if sys.platform == "linux":
        address_space, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space)
    return min(limits)


def check_room(needed: int, what: str) -> None:
    """Raises a UserError if `needed` bytes can't be had. Past that point, the system may kill without a word."""
    if needed > memory_limit():
        raise UserError(
            f"{what} would take {needed / GIB:,.1f} GiB, past this machine's limit of {memory_limit() / GIB:,.1f}; "
            + _ADVICE
        )


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Turns Python's, TensorFlow's and PyTorch's errors into one that says what to lower."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or type(error).__name__ in _FRAMEWORKS_ERRORS:
            raise UserError(f"there is not enough memory; {_ADVICE}") from None
        raise
