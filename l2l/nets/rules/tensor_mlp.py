"""A small network that steers each tensor's step, from statistics that don't depend on its size or on the loss's.

A step measures each tensor, steers, and then moves each. Steering takes most of the operations and little of the
arithmetic, so a framework's optimizer does it once for the whole model.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l._support.validation import Finite, check
from l2l.nets.rules.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.rules.base import Batch, Context, NamedWeights, State
from l2l.nets.rules.layered import Layer, Sizes, StackRule, numbered
from l2l.nets.rules.maths import EPSILON, averaged, matrix_mean, matrix_shape, mean_square, orthogonalized
from l2l.nets.rules.tensor_controls import (
    FEATURES,
    Controls,
    Kind,
    Means,
    Memory,
    Outputs,
    Statistics,
    numbers_in,
    steer,
)

_SQUARE_DECAY = 0.99


class _State(NamedTuple):
    steps: Array
    start_square: Array
    statistics: Array
    momentum: Array
    square: Array  # v̂


class _Measured(NamedTuple):
    """A variable, or a batch of them, halfway through a step."""

    g: Array  # as a matrix
    state: _State  # with this gradient in its `square`
    means: Means
    memory: Memory


class TensorMLP(StackRule):
    """As in VeLO (Metz et al., 2022, arXiv:2211.09760), with Celo2's orthogonalized direction."""

    def __init__(self, layers: Sequence[int], scale: float) -> None:
        self.scale = check(Finite, scale, "scale")
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        super().__init__(FEATURES, [*hidden, Layer("linear", "linear", len(Outputs._fields))])

    def initial_state(self, xp: Arrays, value: Array) -> State:
        zero = xp.zeros((), value)
        zeros = xp.zeros(matrix_shape(shape_of(value)), value)
        return _State(zero, zero, xp.zeros((len(Statistics._fields),), value), zeros, zeros)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        shape = shape_of(gradient)
        if not math.prod(shape):
            return gradient, state
        measured = _measure(xp, gradient, context.value, _State(*state))
        kind = Kind(*(xp.constant(((number,),), gradient) for number in Kind.of(shape)))
        controls, memory = self._steer(xp, weights, measured.means, kind, measured.memory)
        return _move(xp, measured, controls, memory, shape)

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        shapes = [shape_of(batch.gradient) for batch in batches]
        measured = [_measure(xp, batch.gradient, batch.context.value, batch.state) for batch in batches]
        kinds = tuple((tuple(Kind.of(shape[1:])),) for shape in shapes for _ in range(shape[0]))
        controls, memory = self._steer(
            xp,
            weights,
            Means(*_joined(xp, [own.means for own in measured])),
            Kind(*numbers_in(xp, xp.constant(kinds, measured[0].g))),
            Memory(*_joined(xp, [own.memory for own in measured])),
        )
        sizes = [shape[0] for shape in shapes]
        parts = zip(measured, _parted(xp, controls, sizes), _parted(xp, memory, sizes), shapes, strict=True)
        return [_move(xp, own, Controls(*steering), Memory(*kept), shape) for own, steering, kept, shape in parts]

    def _steer(
        self, xp: Arrays, weights: NamedWeights, means: Means, kind: Kind, memory: Memory
    ) -> tuple[Controls, Memory]:
        layers = [self.matrix_and_bias(weights, layer) for layer in self.stack]
        return steer(xp, layers, self.scale, means, kind, memory)


def _measure(xp: Arrays, gradient: Array, value: Array, state: _State) -> _Measured:
    stack = shape_of(state.steps)
    g = xp.reshape(gradient, shape_of(state.momentum))
    value = xp.reshape(value, shape_of(state.momentum))
    memory = Memory(
        steps=xp.stop_gradient(xp.reshape(state.steps, (*stack, 1, 1)) + 1),
        start_square=xp.reshape(state.start_square, (*stack, 1, 1)),
        statistics=xp.reshape(state.statistics, (*stack, 1, len(Statistics._fields))),
    )
    square = averaged(xp, state.square, xp.square(g), _SQUARE_DECAY, memory.steps)
    inverse_rms = xp.rsqrt(square + EPSILON)
    scaled_g = g * inverse_rms
    scaled_m = state.momentum * inverse_rms
    means = Means(
        g_g=matrix_mean(xp, xp.square(scaled_g)),
        m_m=matrix_mean(xp, xp.square(scaled_m)),
        g_m=matrix_mean(xp, scaled_g * scaled_m),
        m_value=matrix_mean(xp, scaled_m * value),
        value_value=matrix_mean(xp, xp.square(value)),
        square=matrix_mean(xp, square),
    )
    return _Measured(g, state._replace(square=square), means, memory)


def _move(xp: Arrays, measured: _Measured, controls: Controls, memory: Memory, shape: Shape) -> tuple[Array, _State]:
    """Adam's direction, with a share of the newest gradient as in Nesterov's method, orthogonalized at its own size."""
    g, state, _, _ = measured
    momentum = xp.lerp(state.momentum, g, controls.forgetting)
    direction = xp.lerp(momentum, g, controls.newest_share) * xp.rsqrt(state.square + controls.epsilon_square)
    size = controls.size
    if min(shape_of(g)[-2:]) > 1:
        rms = xp.sqrt(mean_square(xp, direction))
        direction = orthogonalized(xp, direction / rms, controls.damping)
        size = size * (rms * xp.rsqrt(mean_square(xp, direction)))
    next_state = state._replace(
        steps=xp.reshape(memory.steps, shape_of(state.steps)),
        start_square=xp.reshape(memory.start_square, shape_of(state.start_square)),
        statistics=xp.reshape(memory.statistics, shape_of(state.statistics)),
        momentum=momentum,
    )
    return xp.reshape(-size * direction, shape), next_state


def _joined(xp: Arrays, batches: Sequence[Sequence[Array]]) -> list[Array]:
    """Each field, for all of the batches' variables."""
    return [xp.concat(field, 0) for field in zip(*batches, strict=True)]


def _parted(xp: Arrays, fields: Sequence[Array], sizes: list[int]) -> list[tuple[Array, ...]]:
    """Each batch's share of the fields."""
    return list(zip(*(xp.split(field, sizes, 0) for field in fields), strict=True))
