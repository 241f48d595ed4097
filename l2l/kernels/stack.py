"""A stack of layers run over many coordinates for one unroll, with the buffers that this takes."""

import enum
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from l2l._support.cores import thread_count
from l2l.kernels.layout import Layout
from l2l.kernels.passes import LogAndSign, Replay, Steps
from l2l.kernels.threads import Chunks, Pass, Team, Workspace
from l2l.kernels.tile import GROUP
from l2l.kernels.vectors import FLOAT_BYTES, TILE
from l2l.nets.layers import Layer, LayeredRule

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


class Layers:
    """A stack's weights and their meta-gradients, laid out for the threads that take passes through them."""

    def __init__(self, inputs: int, stack: Sequence[Layer]) -> None:
        self.layout = Layout(inputs, [(layer.kind, layer.size) for layer in stack])
        self.weights = _zeros(self.layout.weights)
        self._team: Team | None = None
        self._buffers = Buffers()

    def begin(self, weights: Sequence[np.ndarray], coordinates: int, least_tiles: int, is_recorded: bool) -> None:
        """Sets an unroll's weights, and divides its coordinates into chunks of about `least_tiles` tiles or more."""
        self._end_team()  # An error may have left helpers at work in the buffers.
        self.layout.pack(weights, self.weights)
        self._coordinates = coordinates
        tiles = math.ceil(coordinates / TILE)
        most = min(_MOST_CHUNKS, 2 + _MOST_GRADIENT_FLOATS // self.layout.weights)
        count = min(most, math.ceil(tiles / least_tiles))
        bounds = np.arange(count + 1) * tiles // max(count, 1)
        self.chunks = Chunks(bounds, _zeros(count if is_recorded else 0, self.layout.weights))

    def threads(self, cost: int) -> int:
        """Counts the threads that a pass is worth. `cost` is in forward steps."""
        worth = cost * self.layout.weights * self._coordinates // _WORK_PER_THREAD
        return max(1, min(thread_count(), len(self.chunks.bounds) - 1, worth))

    def team(self, work: Pass, records: int, cost: int) -> Team:
        """Gives a pass its `threads`, with `records` records each."""
        layout = self.layout
        spaces = []
        for thread in range(self.threads(cost)):
            # One more, since products read past the end.
            thread_records = self._buffers.take(("records", thread), records + 1, layout.record)
            spare = self._buffers.take(("spare", thread), 2, max(layout.state, layout.widest))
            spaces.append(Workspace(layout.layers, self.weights, thread_records, spare))
        self._team = Team(work, self.chunks, spaces)
        return self._team

    @np.errstate(all="ignore")
    def weight_gradients(self) -> list[np.ndarray]:
        """Gives the meta-gradient of each layer's matrix and bias."""
        self._end_team()
        return self.layout.unpacked(self.chunks.d_weights.sum(axis=0))

    def _end_team(self) -> None:
        if self._team:
            self._team.finish_step()
        self._team = None  # It holds states, which are large.


class Stack:
    """A net's layers in the kernel.

    Call `begin`, then `forward` for each step, then `replay` or `backward`, and then `weight_gradients`.

    Args:
        rule: The net.
        k: Unless it is 0, the input is a row of gradients, and the kernel applies LogAndSign with this k.
            `backward` can't go through that.
    """

    def __init__(self, rule: LayeredRule, k: float = 0.0) -> None:
        self.layers = Layers(rule.inputs, rule.stack)
        self._preprocess = LogAndSign(float(k), math.exp(k))
        self.inputs = 1 if k else rule.inputs
        self.outputs = self.layers.layout.outputs
        self._buffers = Buffers()

    def initial_cells(self, coordinates: int) -> Cells:
        """Makes the LSTM layers' state at an episode's start, which is zeros."""
        return Cells(coordinates, _zeros(math.ceil(coordinates / TILE), self.layers.layout.state))

    def begin(self, weights: Sequence[np.ndarray], start: Cells, steps: int, derivatives: Derivatives) -> Cells:
        """Returns the cells that the steps will fill. `start` stays as it is."""
        is_recorded = derivatives != Derivatives.NONE
        is_second = derivatives == Derivatives.SECOND
        records = GROUP if is_second else 1
        self.layers.begin(weights, start.coordinates, records, is_recorded)
        end = Cells(start.coordinates, _aligned(np.empty, *start.tiles.shape))

        take = self._buffers.take
        self._steps = Steps(
            inputs=take("inputs", self.inputs, start.coordinates),
            outputs=take("outputs", self.outputs, start.coordinates),
            start=start.tiles,
            state=end.tiles,
            history=take("history", steps + 1 if is_recorded else 0, self.inputs, start.coordinates),
            states=take("states", steps if is_second else 0, *start.tiles.shape),
            d_state=take("d_state", len(start.tiles) if is_second else 0, start.tiles.shape[1]),
            preprocess=self._preprocess,
        )
        self._steps.d_state.fill(0)
        self._team = self.layers.team(self._steps, records, cost=2 if is_second else 1)
        return end

    def forward(self, t: int, inputs: np.ndarray) -> np.ndarray:
        """Takes step `t`, from `[inputs, coordinates]` to `[outputs, coordinates]`."""
        history = self._steps.history
        np.copyto(history[t] if len(history) else self._steps.inputs, inputs)
        self._team.step(t)
        return self._steps.outputs.copy()

    def backward(self, t: int, d_outputs: np.ndarray) -> np.ndarray:
        """Goes back through step `t`, and returns the derivative by its inputs."""
        np.copyto(self._steps.outputs, d_outputs)
        self._team.step(~t)
        return self._steps.inputs.copy()

    def replay(self, d_outputs: np.ndarray) -> None:
        """Goes back through all steps, taking the inputs as constants."""
        self._replay(d_outputs, np.zeros(0, np.float32))

    def replay_gradients(self, last_gradients: np.ndarray, d_losses: np.ndarray) -> None:
        """Does what `replay` does, if the inputs were the losses' gradients, and the outputs were added to x.

        Args:
            last_gradients: The inputs that one more step would have had.
            d_losses: The meta-loss's derivative by the loss after each step.
        """
        history = self._steps.history
        history[-1] = last_gradients
        self._replay(history[1:], d_losses.astype(np.float32))

    def weight_gradients(self) -> list[np.ndarray]:
        """Gives the meta-gradient of each layer's matrix and bias."""
        return self.layers.weight_gradients()

    def _replay(self, d_outputs: np.ndarray, d_losses: np.ndarray) -> None:
        steps = len(d_outputs)
        work = Replay(self._steps.history[:-1], self._steps.start, _read_only(d_outputs), d_losses, self._preprocess)
        self.layers.team(work, records=steps, cost=_REPLAY_COST * steps).step(0)


def _read_only(array: np.ndarray) -> np.ndarray:
    """Makes a read-only float32 view. Numba would compile again if some inputs were read-only and others not."""
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view


def _zeros(*shape: int) -> np.ndarray:
    return _aligned(np.zeros, *shape)


def _aligned(make: Callable[..., np.ndarray], *shape: int) -> np.ndarray:
    """Makes a float32 array that starts on a cache line."""
    size = math.prod(shape)
    memory = make(size + _CACHE_LINE // FLOAT_BYTES, np.float32)
    skipped = -memory.ctypes.data % _CACHE_LINE // FLOAT_BYTES
    return memory[skipped : skipped + size].reshape(shape)
