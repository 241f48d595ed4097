"""The parts of a steered step that work on whole tensors: measuring them before steering, and moving them after.

Steering takes most of the operations and little of the arithmetic, so it is done once for many tensors.
"""

from collections.abc import Sequence
from typing import NamedTuple

from l2l.nets.rules.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.rules.maths import EPSILON, averaged, matrix_mean, matrix_shape, mean_square, orthogonalized
from l2l.nets.rules.steered.tensor_controls import Controls, Kind, Means, Memory, Statistics, numbers_in

SQUARE_DECAY = 0.99


class TensorState(NamedTuple):
    """What is kept for one variable."""

    steps: Array
    start_square: Array
    statistics: Array
    momentum: Array
    square: Array  # v̂


class Measured(NamedTuple):
    """A variable, or a batch of them, halfway through a step."""

    g: Array  # as a matrix
    inverse_rms: Array  # 1/√v̂
    state: TensorState  # with this gradient in its `square`
    means: Means
    memory: Memory


def first_state(xp: Arrays, value: Array) -> TensorState:
    """All zeros."""
    zero = xp.zeros((), value)
    zeros = xp.zeros(matrix_shape(shape_of(value)), value)
    return TensorState(zero, zero, xp.zeros((len(Statistics._fields),), value), zeros, zeros)


def kinds_of(xp: Arrays, shapes: Sequence[Shape], like: Array) -> Kind:
    """Those of all variables, given the shapes of their batches."""
    kinds = tuple((tuple(Kind.of(shape[1:])),) for shape in shapes for _ in range(shape[0]))
    return Kind(*numbers_in(xp, xp.constant(kinds, like)))


def measure(xp: Arrays, gradient: Array, value: Array, state: TensorState) -> Measured:
    """Takes in a gradient."""
    stack = shape_of(state.steps)
    g = xp.reshape(gradient, shape_of(state.momentum))
    value = xp.reshape(value, shape_of(state.momentum))
    memory = Memory(
        steps=xp.stop_gradient(xp.reshape(state.steps, (*stack, 1, 1)) + 1),
        start_square=xp.reshape(state.start_square, (*stack, 1, 1)),
        statistics=xp.reshape(state.statistics, (*stack, 1, len(Statistics._fields))),
    )
    square = averaged(xp, state.square, xp.square(g), SQUARE_DECAY, memory.steps)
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
    return Measured(g, inverse_rms, state._replace(square=square), means, memory)


def move(xp: Arrays, measured: Measured, controls: Controls, memory: Memory, shape: Shape) -> tuple[Array, TensorState]:
    """Adam's direction, with a share of the newest gradient as in Nesterov's method, orthogonalized at its own size."""
    g = measured.g
    state = measured.state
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


def joined(xp: Arrays, batches: Sequence[Sequence[Array]]) -> list[Array]:
    """Each field, for all of the batches' variables."""
    return [xp.concat(field, 0) for field in zip(*batches, strict=True)]


def parted(xp: Arrays, fields: Sequence[Array], sizes: list[int]) -> list[tuple[Array, ...]]:
    """Each batch's share of the fields."""
    return list(zip(*(xp.split(field, sizes, 0) for field in fields), strict=True))
