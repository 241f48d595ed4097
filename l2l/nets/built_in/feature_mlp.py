"""FeatureMLP: a small network on normalized features of each coordinate."""

from typing import NamedTuple

from l2l._support.validation import Finite, validated
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.layers import Initializer, Layer, LayeredRule, Sizes, numbered
from l2l.nets.maths import EPSILON, as_matrix, averaged, matrix_shape, mean_square
from l2l.nets.rule import Context, State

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
    """A tanh MLP on 14 features of each coordinate, after Metz et al. (2019), arXiv:1810.10180.

    A variable W is taken as a matrix of inputs by outputs, and a vector as one column. At step t = 1, 2, …, m₁ and m₂
    are the bias-corrected means of the gradient g with decays 0.5 and 0.9, and v is that of g² with decay 0.95.
    With L(x) = ln(x)/10 + 1, the features are:

        g/√v,  m₁/√v,  m₂/√v,  L(v),  W
        g/RMS(g),  m₂/RMS(m₂)                         with the RMS over the matrix
        (m₁ − mean m₁)/√v,  (m₂ − mean m₂)/√v         with the mean over the coordinate's column
        L(mean v over its column),  L(mean v over its row)
        tanh(t/5 − 1),  tanh(t/20 − 1),  tanh(t/70 − 1)

        o₁, o₂ = MLP(features)
        step = scale · (o₁ − 0.3·m₂/√v) · exp(o₂)

    The outputs start near zero, so the net begins as Adam.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    output_stddev = 0.01

    @validated
    def __init__(
        self, layers: Sizes = (16, 16), scale: Finite = 0.05, initializer: Initializer = None, name: str | None = None
    ) -> None:
        self.scale = scale
        stack = [*numbered("hidden", "tanh", layers), Layer("linear", "linear", _OUTPUTS)]
        super().__init__(_FEATURES, stack, initializer)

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
    """Computes the 14 features, in shapes that broadcast to the gradient's."""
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
    """Takes a mean square's log, shifted so that gradients of 1e-4 to 1 give about −1 to 1."""
    return LOG_SCALE * xp.log(square + EPSILON) + 1
