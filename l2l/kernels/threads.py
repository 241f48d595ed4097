"""The threads that share a pass."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import ClassVar

import numpy as np

from l2l._support.cores import thread_count
from l2l.kernels import passes

PassArguments = tuple[np.ndarray, ...]  # The first holds the chunks' bounds.

_PATIENCE = 10_000  # turns that a helper waits for the next step: a few milliseconds


def share(run: Callable[..., None], arguments: list[PassArguments]) -> None:
    """Runs a pass here with the first arguments, and on helpers with the others."""
    next_chunk = np.zeros(1, np.int64)
    first_arguments, *others = arguments
    helpers = [_pool(os.getpid()).submit(run, next_chunk, *theirs) for theirs in others]
    run(next_chunk, *first_arguments)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


class HelperThreads:
    """Takes the steps of an unroll on the same arrays, with helpers that stay awake between them."""

    _awake: ClassVar["HelperThreads | None"] = None  # Only one team's helpers wait, or they would keep the others' out.

    def __init__(self, arguments: list[PassArguments]) -> None:
        chunks = len(arguments[0][0]) - 1
        self._counters = np.zeros(passes.CLAIMS + chunks, np.int64)
        first_chunks = [thread * chunks // len(arguments) for thread in range(len(arguments))]
        per_thread = [
            (self._counters, first, *thread_arguments)
            for first, thread_arguments in zip(first_chunks, arguments, strict=True)
        ]
        self._leader, *self._followers = per_thread
        self._helpers: list[Future[None] | None] = [None] * len(self._followers)

    def step(self, t: int) -> None:
        """Goes forwards through step `t`, or back through step `~t` if it is negative."""
        if HelperThreads._awake is not self:
            self._wake()
        for number, helper in enumerate(self._helpers):
            if helper is None or helper.done():
                self._helpers[number] = _pool(os.getpid()).submit(passes.follow, *self._followers[number])
        self._counters[passes.STEP] = t
        passes.lead(*self._leader)

    def dismiss(self) -> None:
        """Lets the helpers sleep."""
        HelperThreads._awake = None
        self._counters[passes.PATIENCE] = 0

    def _wake(self) -> None:
        other = HelperThreads._awake
        if other:
            other.dismiss()
        HelperThreads._awake = self
        self._counters[passes.PATIENCE] = _PATIENCE


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Gives a process's helper threads. A forked process needs its own, since it has none of its parent's."""
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="l2l-kernel")
