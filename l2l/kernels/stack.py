"""A stack of layers run over many coordinates for one unroll, with the buffers that this takes."""

import enum
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from l2l._support.cores import thread_count
from l2l.kernels import passes, threads
from l2l.kernels.layout import Layout
from l2l.kernels.threads import PassArguments
from l2l.kernels.vectors import FLOAT_BYTES, TILE
from l2l.nets.layers import LayeredRule

_WORK_PER_THREAD = 2_000_000  # multiply-adds; less than this is done before a helper joins in
_MOST_CHUNKS = 64
_MOST_GRADIENT_FLOATS = 2**24  # in all chunks' own sums
_REPLAY_COST = 3  # in forward steps
_CACHE_LINE = 64  # bytes


class Derivatives(enum.Enum):
    """The derivatives that an unroll prepares for."""

    NONE = enum.auto()
    FIRST = enum.auto()  # one `replay`
    SECOND = enum.auto()  # `backward` for each step in reverse


class Cells(NamedTuple):
    """The LSTM layers' outputs and cells, for all coordinates."""

    coordinates: int
    tiles: np.ndarray


class Buffers:
    """Memory that is kept between unrolls, since touching fresh pages is slow."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, np.ndarray] = {}

    def take(self, name: Hashable, *shape: int) -> np.ndarray:
        """Gives the named buffer in this shape. It holds whatever its last use left."""
        size = math.prod(shape)
        if name not in self._arrays or len(self._arrays[name]) < size:
            self._arrays[name] = _zeros(size)
        return self._arrays[name][:size].reshape(shape)


class Stack:
    """A stack of layers in the kernel.

    Call `begin`, then `forward` for each step, then `replay` or `backward`, and then `weight_gradients`.
    """

    def __init__(self, inputs: int, layers: Sequence[tuple[str, int]]) -> None:
        self._layout = Layout(inputs, layers)
        self.inputs = inputs
        self.outputs = self._layout.outputs
        self._weights = _zeros(self._layout.weights)
        self._buffers = Buffers()

    def initial_cells(self, coordinates: int) -> Cells:
        """Makes the LSTM layers' state at an episode's start, which is zeros."""
        return Cells(coordinates, _zeros(math.ceil(coordinates / TILE), self._layout.state))

    def begin(
        self,
        weights: Sequence[np.ndarray],
        start: Cells,
        steps: int,
        derivatives: Derivatives,
        keeps_inputs: bool = True,
    ) -> Cells:
        """Returns the cells that the steps will fill. `start` stays as it is.

        Unless it `keeps_inputs`, the caller fills `inputs_of` again before each `go_back`.
        """
        layout = self._layout
        is_recorded = derivatives != Derivatives.NONE
        is_second = derivatives == Derivatives.SECOND
        layout.pack(weights, self._weights)
        self._start = start
        end = self.initial_cells(start.coordinates)
        end.tiles[...] = start.tiles

        self._inputs = self._buffers.take("step inputs", layout.inputs, start.coordinates)
        self._outputs = self._buffers.take("step outputs", layout.outputs, start.coordinates)
        kept_steps = steps if keeps_inputs else 1
        self._history = self._buffers.take("inputs", kept_steps if is_recorded else 0, layout.inputs, start.coordinates)
        states = self._buffers.take("states", steps if is_second else 0, *start.tiles.shape)
        d_state = self._buffers.take("d_state", len(start.tiles) if is_second else 0, layout.state)
        d_state.fill(0)

        records = passes.GROUP if is_second else 1
        self._chunks = self._chunk_bounds(least_tiles=records)
        self._d_weights = _zeros(len(self._chunks) - 1 if is_recorded else 0, layout.weights)
        self._last_step = ~0 if is_second else steps - 1
        arrays = self._inputs, self._outputs, end.tiles, self._history, states, d_state, self._d_weights
        self._threads = threads.HelperThreads(self._arguments(records, 2 if is_second else 1, arrays))
        return end

    def forward(self, t: int, inputs: np.ndarray) -> np.ndarray:
        """Takes step `t`, from `[inputs, coordinates]` to `[outputs, coordinates]`."""
        self.inputs_of(t)[...] = inputs
        return self.advance(t).copy()

    def backward(self, t: int, d_outputs: np.ndarray) -> np.ndarray:
        """Goes back through step `t`, and returns the derivative by its inputs."""
        return self.go_back(t, d_outputs).copy()

    def inputs_of(self, t: int) -> np.ndarray:
        """Gives the buffer that `advance` reads step `t`'s inputs from."""
        return self._history[t % len(self._history)] if len(self._history) else self._inputs

    def advance(self, t: int) -> np.ndarray:
        """Takes step `t` without copying its inputs or outputs. The next step overwrites the result."""
        self._step(t)
        return self._outputs

    def go_back(self, t: int, d_outputs: np.ndarray) -> np.ndarray:
        """Goes back through step `t` without copying the result, which the next call overwrites."""
        self._outputs[...] = d_outputs
        self._step(~t)
        return self._inputs

    def replay(self, d_outputs: np.ndarray) -> None:
        """Goes back through all steps, taking the inputs as constants."""
        steps = len(d_outputs)
        arrays = self._history, self._start.tiles, _read_only(d_outputs), self._d_weights
        threads.share(passes.replay, self._arguments(steps, _REPLAY_COST * steps, arrays))

    @np.errstate(all="ignore")
    def weight_gradients(self) -> list[np.ndarray]:
        """Gives the meta-gradient of each layer's matrix and bias."""
        return self._layout.unpacked(self._d_weights.sum(axis=0))

    def _step(self, t: int) -> None:
        self._threads.step(t)
        if t == self._last_step:
            self._threads.dismiss()

    def _chunk_bounds(self, least_tiles: int) -> np.ndarray:
        tiles = len(self._start.tiles)
        most = min(_MOST_CHUNKS, 2 + _MOST_GRADIENT_FLOATS // self._layout.weights)
        chunks = min(most, math.ceil(tiles / least_tiles))
        return np.arange(chunks + 1) * tiles // max(chunks, 1)

    def _arguments(self, records: int, cost: int, arrays: PassArguments) -> list[PassArguments]:
        """Lists a pass's arguments, for each of the threads that its work is worth. `cost` is in forward steps."""
        layout = self._layout
        work = cost * layout.weights * self._start.coordinates
        count = max(1, min(thread_count(), len(self._chunks) - 1, work // _WORK_PER_THREAD))
        arguments = []
        for thread in range(count):
            # One more, since products read past the end.
            thread_records = self._buffers.take(("records", thread), records + 1, layout.record)
            spare = self._buffers.take(("spare", thread), 2, max(layout.state, layout.widest))
            arguments.append((self._chunks, thread_records, spare, layout.layers, self._weights, *arrays))
        return arguments


def new_stack(rule: LayeredRule) -> Stack:
    """Makes the kernel for a net's layers."""
    return Stack(rule.inputs, [(layer.kind, layer.size) for layer in rule.stack])


def _zeros(*shape: int) -> np.ndarray:
    """Makes float32 zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE // FLOAT_BYTES, np.float32)
    skipped = -memory.ctypes.data % _CACHE_LINE // FLOAT_BYTES
    return memory[skipped : skipped + size].reshape(shape)


def _read_only(array: np.ndarray) -> np.ndarray:
    """Makes a read-only float32 view. Numba would compile again if some inputs were read-only and others not."""
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view
