"""A stack of layers run over many coordinates for one unroll, with the buffers that this takes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from l2l._support.cores import thread_count
from l2l.kernels import passes, threads
from l2l.kernels.layout import Layout
from l2l.kernels.vectors import TILE

_WORK_PER_THREAD = 2_000_000  # multiply-adds; less than this is done before a helper joins in


def _zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles anew for a read-only array, so every input is made one."""
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view


class State(NamedTuple):
    coordinates: int
    tiles: np.ndarray


class Stack:
    """Call `begin`, then `forward` for each step, then `replay` once or `backward` for each step in reverse."""

    def __init__(self, inputs: int, layers: Sequence[tuple[str, int]]) -> None:
        self._layout = Layout(inputs, layers)
        self._weights = _zeros(self._layout.weights)
        self._views = self._layout.views(self._weights)
        self._buffers: dict[Any, np.ndarray] = {}

    def initial_state(self, coordinates: int) -> State:
        return State(coordinates, _zeros(-(-coordinates // TILE), self._layout.state))

    def begin(self, weights: Sequence[np.ndarray], start: State, steps: int, derivatives: int) -> State:
        """Prepares for derivatives of that order. Returns the state that the steps will fill; `start` stays."""
        layout, (self._coordinates, self._start) = self._layout, start
        self._tiles, end = len(self._start), self.initial_state(start.coordinates)
        for view, array in zip(self._views, weights, strict=True):
            view[...] = array
        end.tiles[...] = self._start
        self._history = self._buffer("inputs", steps if derivatives else 0, layout.inputs, self._coordinates)
        self._inputs = self._buffer("step inputs", layout.inputs, self._coordinates)
        self._outputs = self._buffer("step outputs", layout.outputs, self._coordinates)
        second = derivatives == 2
        states = self._buffer("states", steps * second, *self._start.shape)
        d_state = self._buffer("d_state", self._tiles * second, layout.state)
        d_state.fill(0)
        group = passes.GROUP if second else 1
        self._chunks, self._last = self._split(group), ~0 if second else steps - 1
        self._d_weights = _zeros(len(self._chunks) - 1 if derivatives else 0, layout.weights)
        arrays = self._inputs, self._outputs, end.tiles, self._history, states, d_state, self._d_weights
        self._team = threads.Team(self._arguments(group, 1 + second, *arrays))
        return end

    def forward(self, t: int, inputs: np.ndarray) -> np.ndarray:
        if len(self._history):
            self._history[t] = inputs
        self._inputs[...] = inputs
        self._step(t)
        return self._outputs.copy()

    def backward(self, t: int, d_outputs: np.ndarray) -> np.ndarray:
        """Goes back through step `t`, and returns the derivative of its inputs."""
        self._outputs[...] = d_outputs
        self._step(~t)
        return self._inputs.copy()

    def _step(self, t: int) -> None:
        self._team.step(t)
        if t == self._last:
            self._team.dismiss()

    def replay(self, d_outputs: np.ndarray) -> None:
        """Goes back through all steps, taking the inputs as constants."""
        steps = len(d_outputs)
        arrays = self._history, self._start, _frozen(d_outputs), self._d_weights
        threads.share(passes.replay, self._arguments(steps, 3 * steps, *arrays))

    def weight_gradients(self) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return self._layout.views(self._d_weights.sum(axis=0))

    def _split(self, least: int) -> np.ndarray:
        """The bounds of chunks of about `least` tiles or more."""
        most = min(64, 2 + 2**24 // self._layout.weights)
        chunks = min(most, -(-self._tiles // least))
        return np.arange(chunks + 1) * self._tiles // max(chunks, 1)

    def _buffer(self, name: Any, *shape: int) -> np.ndarray:
        """Memory that is kept between unrolls, since touching fresh pages is slow."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = _zeros(size)
        return self._buffers[name][:size].reshape(shape)

    def _arguments(self, records: int, cost: int, *arrays: np.ndarray) -> list[tuple[Any, ...]]:
        """A pass's arguments, for each of the threads that its work is worth."""
        layout, chunks, arguments = self._layout, self._chunks, []
        work = cost * layout.weights * self._coordinates
        for thread in range(max(1, min(thread_count(), len(chunks) - 1, work // _WORK_PER_THREAD))):
            own = self._buffer(("records", thread), records + 1, layout.record)  # Products read past the end.
            spare = self._buffer(("spare", thread), 2, max(layout.state, layout.widest))
            arguments.append((chunks, own, spare, layout.layers, self._weights, *arrays))
        return arguments
