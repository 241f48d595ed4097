"""The threads that share a pass."""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from l2l.cores import thread_count

_own = threading.local()


def keep_thread_state() -> None:
    """For a native thread that calls into Python often, which would otherwise map and unmap a stack every time."""
    if not hasattr(_own, "is_kept"):
        _own.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()  # The GIL is held already, so this only adds a reference.


@cache
def _pool(process: int) -> ThreadPoolExecutor:  # A forked process has none of its parent's threads.
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="l2l-kernel")


def share(work: Callable[[int], None], threads: int) -> None:
    """Runs `work(0)` here and `work(1)`, … on helpers. It must return only when no work is left to claim."""
    helpers = [_pool(os.getpid()).submit(work, thread) for thread in range(1, threads)]
    work(0)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
