"""The threads that share a pass over all coordinates. Each claims chunks of tiles as it goes.

A pass is a named tuple of arrays with the method `take_chunk`, which is compiled. Each chunk sums its own weight
gradients, so results don't depend on which thread took it.
"""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload_method

from l2l._support.cores import keep_off_this_core, thread_count
from l2l.kernels.arithmetic import row_of
from l2l.kernels.compiling import OPTIONS, Kernel, compiled, inlined
from l2l.kernels.processor import FLUSH, add_to, float_mode, give_way, raise_to, set_float_mode
from l2l.kernels.vectors import Pointer

Array = np.ndarray

_MOST_TURNS = 20_000  # that a helper waits for the next step or unroll: a few milliseconds

# The places of a team's counters.
_BEGUN = 0  # passes
_FINISHED = 1  # chunks, in all passes
_PATIENCE = 2  # the turns that a helper may wait
_STEP = 3  # t forwards, and ~t backwards
_CLAIMS = 4  # From here on, each chunk has the last pass in which a thread took it.


class Workspace(NamedTuple):
    """A stack's layers and weights, and the memory in which one thread takes tiles through them."""

    layers: Array
    weights: Array
    records: Array
    spare: Array  # two rows, each with room for a tile's state or a layer's outputs


class Pass(Protocol):
    """The arrays that a pass reads and writes."""

    def take_chunk(self, space: Workspace, t: int, tiles: range, d_weights: Pointer) -> None:
        """Takes tiles forwards through step `t`, or back through step `~t` if it is negative."""


# Numba passes these options on to `overload`, though its type hints leave them out.
@overload_method(types.BaseNamedTuple, "take_chunk", jit_options=OPTIONS, strict=False)  # type: ignore[call-arg]
def _find_method(work: Any, space: object, t: object, tiles: object, d_weights: object) -> Kernel:
    """Lets compiled code call a pass's method, which Numba doesn't look for in a named tuple's class."""
    return work.instance_class.take_chunk


class Chunks(NamedTuple):
    """The parts into which the tiles are divided."""

    bounds: Array
    d_weights: Array  # a row for each chunk


class Team:
    """Takes a pass step after step, with helpers that stay awake in between. It has a thread for each workspace."""

    # The counters of the one team whose helpers wait. More would keep the others' out.
    _awake: ClassVar[Array] = np.zeros(_CLAIMS, np.int64)

    def __init__(self, work: Pass, chunks: Chunks, spaces: list[Workspace]) -> None:
        count = len(chunks.bounds) - 1
        self._counters = np.zeros(_CLAIMS + count, np.int64)
        self._leader, *self._followers = [
            (self._counters, thread * count // len(spaces), chunks, space, work) for thread, space in enumerate(spaces)
        ]
        self._helpers: list[Future[None] | None] = [None] * len(self._followers)
        self._has_begun = False

    def step(self, t: int) -> None:
        """Goes forwards through step `t`, or back through step `~t` if it is negative."""
        self.begin_step(t)
        self.finish_step()

    def begin_step(self, t: int) -> None:
        """Lets the helpers begin a step, once the one before is finished. The caller may then do other work."""
        self.finish_step()
        self._counters[_PATIENCE] = _MOST_TURNS
        for number, helper in enumerate(self._helpers):
            if helper is None or helper.done():
                self._helpers[number] = _pool(os.getpid()).submit(follow, *self._followers[number])
        # The last team's helpers leave only now, so that they find this work before they sleep.
        previous, Team._awake = Team._awake, self._counters
        if previous is not self._counters:
            previous[_PATIENCE] = 0
        self._has_begun = True
        _announce(self._counters, t)

    def finish_step(self) -> None:
        """Takes whatever the helpers have left of a step that has begun, and waits for them."""
        if self._has_begun:
            lead(*self._leader)
            self._has_begun = False


class _Pool:
    """The threads that help teams, on other cores than the leader's."""

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._executor = ThreadPoolExecutor(max(1, thread_count() - 1), "l2l-kernel", initializer=self._enrol)

    def submit(self, function: Kernel, *arguments: object) -> Future[None]:
        keep_off_this_core(self._ids)
        return self._executor.submit(function, *arguments)

    def _enrol(self) -> None:
        self._ids.append(threading.get_native_id())


@cache
def _pool(process: int) -> _Pool:
    """Gives a process's pool. A forked process needs its own, since it has none of its parent's threads."""
    return _Pool()


@compiled
def _announce(counters: Array, t: int) -> None:
    counters[_STEP] = t
    add_to(counters, _BEGUN, 1)


@compiled
def lead(counters: Array, first: int, chunks: Chunks, space: Workspace, work: Pass) -> None:
    """Finishes a step, with whichever helpers `follow`."""
    number = _join(counters, first, chunks, space, work)
    while _peek(counters, _FINISHED) < number * (len(chunks.bounds) - 1):
        give_way()


@compiled
def follow(counters: Array, first: int, chunks: Chunks, space: Workspace, work: Pass) -> None:
    """Joins step after step for as long as they come quickly, since waking a thread can take longer than a step."""
    joined = 0
    waited = 0
    while waited < _peek(counters, _PATIENCE):
        if joined < _peek(counters, _BEGUN):
            joined = _join(counters, first, chunks, space, work)
            waited = 0
        give_way()
        waited += 1


@compiled
def _join(counters: Array, first: int, chunks: Chunks, space: Workspace, work: Pass) -> int:
    """Returns the pass that it joined. A thread always starts at one chunk, so that its states stay in its cache."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    number = _peek(counters, _BEGUN)
    count = len(chunks.bounds) - 1
    for offset in range(count):
        chunk = (first + offset) % count
        is_ours = raise_to(counters, _CLAIMS + chunk, number) < number
        if is_ours:
            tiles = range(chunks.bounds[chunk], chunks.bounds[chunk + 1])
            work.take_chunk(space, _peek(counters, _STEP), tiles, row_of(chunks.d_weights, chunk))
            add_to(counters, _FINISHED, 1)
    set_float_mode(mode)
    return number


@inlined
def _peek(counters: Array, index: int) -> int:
    """Reads a counter that other threads change."""
    return add_to(counters, index, 0)
