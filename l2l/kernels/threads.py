"""The threads that share a pass."""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, ClassVar

import numpy as np

from l2l._support.cores import thread_count
from l2l.kernels import passes

_PATIENCE = 10_000  # turns that a helper waits for the next step: a few milliseconds
_own = threading.local()


def keep_thread_state() -> None:
    """For a native thread that calls into Python often, which would otherwise map and unmap a stack every time."""
    if not hasattr(_own, "is_kept"):
        _own.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()  # The GIL is held already, so this only adds a reference.


@cache
def _pool(process: int) -> ThreadPoolExecutor:  # A forked process has none of its parent's threads.
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="l2l-kernel")


def share(run: Callable[..., None], arguments: list[tuple[Any, ...]]) -> None:
    """Runs a pass here with the first arguments, and on helpers with the others."""
    counter = np.zeros(1, np.int64)
    helpers = [_pool(os.getpid()).submit(run, counter, *own) for own in arguments[1:]]
    run(counter, *arguments[0])
    for helper in helpers:
        if not helper.cancel():
            helper.result()


class Team:
    """Takes the steps of an unroll on the same arrays, with helpers that stay awake between them."""

    _awake: ClassVar["Team | None"] = None  # Only one team's helpers wait, or they would keep the others' out.

    def __init__(self, arguments: list[tuple[Any, ...]]) -> None:
        chunks, threads = len(arguments[0][0]) - 1, len(arguments)
        self._counters = np.zeros(passes.CLAIMS + chunks, np.int64)
        self._own, *self._others = [(self._counters, n * chunks // threads, *own) for n, own in enumerate(arguments)]
        self._helpers: list[Future[None] | None] = [None] * len(self._others)

    def step(self, t: int) -> None:
        """Goes forwards through step `t`, or back through step `~t` if it is negative."""
        if (awake := Team._awake) is not self:
            if awake:
                awake.dismiss()
            Team._awake, self._counters[passes.PATIENCE] = self, _PATIENCE
        for number, helper in enumerate(self._helpers):
            if helper is None or helper.done():
                self._helpers[number] = _pool(os.getpid()).submit(passes.follow, *self._others[number])
        self._counters[passes.STEP] = t
        passes.lead(*self._own)

    def dismiss(self) -> None:
        Team._awake, self._counters[passes.PATIENCE] = None, 0
