"""A small per-coordinate network on normalized features."""

from collections.abc import Sequence
from typing import NamedTuple

from l2l._support.validation import Finite, check
from l2l.nets.rules.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.rules.base import Context, State
from l2l.nets.rules.layered import Layer, LayeredRule, Sizes, numbered
from l2l.nets.rules.maths import EPSILON, as_matrix, averaged, matrix_shape, mean_square

_FEATURES = 14
_OUTPUTS = 2
_FAST_DECAY = 0.5
_SLOW_DECAY = 0.9
_SQUARE_DECAY = 0.95
DECAYS = (_FAST_DECAY, _SLOW_DECAY, _SQUARE_DECAY)
CLOCK_STEPS = (5.0, 20.0, 70.0)
ADAM_SHARE = 0.3
LOG_SCALE = 0.1


class _Averages(NamedTuple):
    steps: Array
    fast: Array
    slow: Array
    square: Array


class FeatureMLP(LayeredRule):
    """After Metz et al. (2019), arXiv:1810.10180."""

    def __init__(self, layers: Sequence[int], scale: float) -> None:
        self.scale = check(Finite, scale, "scale")
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        super().__init__(_FEATURES, [*hidden, Layer("linear", "linear", _OUTPUTS)])

    def initial_memory(self, xp: Arrays, value: Array) -> State:
        zeros = xp.zeros(matrix_shape(shape_of(value)), value)
        return _Averages(xp.zeros((), value), zeros, zeros, zeros)

    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        g = as_matrix(xp, gradient)
        steps = memory.steps + 1
        averages = _Averages(
            steps=steps,
            fast=averaged(xp, memory.fast, g, _FAST_DECAY, steps),
            slow=averaged(xp, memory.slow, g, _SLOW_DECAY, steps),
            square=averaged(xp, memory.square, xp.square(g), _SQUARE_DECAY, steps),
        )
        features = _features(xp, g, as_matrix(xp, context.value), averages)
        stacked = xp.stack([xp.broadcast_to(feature, shape_of(g)) for feature in features])
        return xp.reshape(stacked, (_FEATURES, self.columns(shape_of(g)))), averages

    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        direction, log_size = xp.unstack(outputs)
        adam = xp.reshape(memory.slow * xp.rsqrt(memory.square + EPSILON), shape_of(direction))
        step = self.scale * (direction - ADAM_SHARE * adam) * xp.exp(log_size)
        return xp.reshape(step, shape)


def _features(xp: Arrays, g: Array, value: Array, averages: _Averages) -> list[Array]:
    """Each can be broadcast to the gradient's shape."""
    steps, fast, slow, square = averages
    inverse_rms = xp.rsqrt(square + EPSILON)
    clocks = xp.tanh(xp.stop_gradient(steps) / xp.constant(CLOCK_STEPS, g) - 1)
    return [
        g * inverse_rms,
        fast * inverse_rms,
        slow * inverse_rms,
        _centred_log(xp, square),
        value,
        g * xp.rsqrt(mean_square(xp, g)),
        slow * xp.rsqrt(mean_square(xp, slow)),
        (fast - xp.mean(fast, 0)) * inverse_rms,
        (slow - xp.mean(slow, 0)) * inverse_rms,
        _centred_log(xp, xp.mean(square, 0, keepdims=True)),
        _centred_log(xp, xp.mean(square, 1, keepdims=True)),
        *xp.unstack(clocks),
    ]


def _centred_log(xp: Arrays, square: Array) -> Array:
    """A mean square's log, moved so that gradients of 1e-4 to 1 give about −1 to 1."""
    return LOG_SCALE * xp.log(square + EPSILON) + 1
