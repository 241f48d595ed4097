"""A small network that steers each tensor's step, from statistics that don't depend on its size or on the loss's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from l2l._support.validation import Finite, check
from l2l.nets.base import Context, Net, State
from l2l.nets.initializers import Initializer, with_output_default
from l2l.nets.rules.layered import Layer, Sizes, layer_weights, matrices_and_biases, numbered
from l2l.nets.rules.maths import EPSILON, as_matrix, averaged, mean_square, orthogonalized

_FEATURES = 15
_SQUARE_DECAY = 0.99
_WIDEST = 64  # The MLP takes wider matrices for this wide, and their steps shrink as in μP (Yang et al., 2022).
_FEWEST_INPUTS = 15  # It is added to a variable's inputs, so that a scalar's unit is modest too.
_GROWTH_SHARE = 0.1  # of the variable's present mean square in its unit, which lets it reach a far minimum
_DECAY_STEPS = 100  # The step falls as 1/√(1 + t/this).

# Controls of zero give a momentum decay of 0.9, a share of 0.1 for the newest gradient, an ε of e⁻² times the
# gradient's RMS, and a damping of 2.5.
_MIN_FORGETTING = 0.01
_FORGETTING_BIAS = -2.3
_NEWEST_BIAS = -2.2
_LOG_EPSILON_BIAS = -4
_DAMPING_BIAS = -1.5
_MAX_LOG_DAMPING = 5

# These factors bring each feature's usual range to about ±1.
_SIGNAL_GAIN = 20
_SLOW_AGREEMENT_GAIN = 2
_INWARD_GAIN = 10
_LOG_GAINS = (1.0, 1.0, 0.7, 0.5, 0.5, 0.3)  # in the order of `_ratios`
_ASPECT_SPAN = 3
_WIDTH_BASE = 8
_CLOCK_STEPS = (10.0, 100.0)
_LEAST_RATIO = 1e-8
_LEAST_SIGNAL = 1e-6


class _Statistics(NamedTuple):
    """Numbers for the whole tensor. The gradient and the momentum in them are divided by √v̂."""

    surprise: tf.Tensor  # the gradient's mean square
    signal: tf.Tensor  # the momentum's
    agreement: tf.Tensor  # their mean product
    slow_signal: tf.Tensor
    slow_agreement: tf.Tensor
    inward: tf.Tensor  # the cosine of the momentum and the variable
    power: tf.Tensor  # the mean of v̂


_DECAYS = _Statistics(
    surprise=0.9, signal=0.9, agreement=0.9, slow_signal=0.99, slow_agreement=0.99, inward=0.9, power=0.999
)


class _Controls(NamedTuple):
    """The MLP's outputs."""

    log_size: tf.Tensor
    forgetting: tf.Tensor
    newest: tf.Tensor
    log_epsilon: tf.Tensor
    damping: tf.Tensor


class _State(NamedTuple):
    steps: tf.Tensor
    start_square: tf.Tensor  # the variable's mean square before its first step
    statistics: tf.Tensor  # their averages, stacked
    momentum: tf.Tensor
    square: tf.Tensor  # v̂


class TensorMLP(Net):
    """A tanh MLP that runs once for each tensor, as in VeLO (Metz et al., 2022, arXiv:2211.09760).

    step = −scale · size · unit · (1 + t/100)^−½ · orthogonalized(m/√v̂), keeping the RMS of m/√v̂, as in Celo2. `unit`
    is about the variable's RMS at the start. The MLP sets `size`, the momentum's decay, the share of the newest
    gradient, an ε for √v̂, and how far to orthogonalize. Its outputs start at zero.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    def __init__(
        self,
        layers: Sequence[int] = (16,),
        scale: float = 0.1,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.scale = check(Finite, scale, "scale")
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        output = Layer("linear", "linear", len(_Controls._fields))
        self.weights = layer_weights(_FEATURES, [*hidden, output], with_output_default(initializer, "zeros"))

    def initial_state(self, value: tf.Tensor) -> State:
        zero = tf.zeros([], value.dtype)
        zeros = tf.zeros_like(as_matrix(value))
        return _State(zero, zero, tf.zeros([len(_DECAYS)], value.dtype), zeros, zeros)

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        shape = gradient.shape
        if not shape.num_elements():
            return gradient, state
        g = as_matrix(gradient)
        value = as_matrix(context.value if context else tf.zeros_like(gradient))
        value_square = mean_square(value)

        state = _State(*state)
        steps = tf.stop_gradient(state.steps + 1)
        state = state._replace(
            steps=steps,
            start_square=tf.where(steps > 1, state.start_square, value_square),
            square=averaged(state.square, tf.square(g), _SQUARE_DECAY, steps),
        )
        newest = _measure(g, value, value_square, state)
        statistics = averaged(state.statistics, tf.stack(newest), tf.constant(_DECAYS, g.dtype), steps)
        state = state._replace(statistics=statistics)
        controls = self._controls(_features(newest, value_square, state, shape))

        forgetting = _MIN_FORGETTING + (1 - _MIN_FORGETTING) * tf.sigmoid(controls.forgetting + _FORGETTING_BIAS)
        state = state._replace(momentum=state.momentum + forgetting * (g - state.momentum))
        direction = _direction(g, state, controls)
        size = self.scale * tf.exp(controls.log_size) * _unit(value_square, state, shape)
        if min(g.shape) > 1:
            rms = tf.sqrt(mean_square(direction))
            damping = tf.exp(_MAX_LOG_DAMPING * tf.sigmoid(controls.damping + _DAMPING_BIAS))
            direction = orthogonalized(direction / rms, damping)
            size = size * (rms * tf.math.rsqrt(mean_square(direction)))
        return tf.reshape(-size * direction, shape), state

    def _controls(self, features: tf.Tensor) -> _Controls:
        *hidden, output = matrices_and_biases(self.weights, features.dtype)
        for w, b in hidden:
            features = tf.tanh(_dense(features, w, b))
        return _Controls(*tf.unstack(_dense(features, *output)))


def _dense(vector: tf.Tensor, w: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(vector[:, None] * w, axis=0) + b


def _direction(g: tf.Tensor, state: _State, controls: _Controls) -> tf.Tensor:
    """Adam's direction, with a share of the newest gradient as in Nesterov's method."""
    newest_share = tf.sigmoid(controls.newest + _NEWEST_BIAS)
    blend = state.momentum + newest_share * (g - state.momentum)
    epsilon_square = tf.exp(2 * controls.log_epsilon + _LOG_EPSILON_BIAS) * tf.reduce_mean(state.square) + EPSILON
    return blend * tf.math.rsqrt(state.square + epsilon_square)


def _unit(value_square: tf.Tensor, state: _State, shape: tf.TensorShape) -> tf.Tensor:
    """The size of a step for which the MLP has no opinion."""
    square = state.start_square + _usual_square(shape) + _GROWTH_SHARE * value_square
    width_factor = min(1, _WIDEST / min(state.momentum.shape))
    return tf.sqrt(square * width_factor / (1 + state.steps / _DECAY_STEPS))


def _usual_square(shape: tf.TensorShape) -> float:
    """About 1/inputs, the usual mean square of a layer's weights, so that a variable can leave zero."""
    return 1 / (math.prod(shape[:-1]) + _FEWEST_INPUTS)


def _measure(g: tf.Tensor, value: tf.Tensor, value_square: tf.Tensor, state: _State) -> _Statistics:
    inverse_rms = tf.math.rsqrt(state.square + EPSILON)
    g = g * inverse_rms
    momentum = state.momentum * inverse_rms
    signal = mean_square(momentum)
    agreement = tf.reduce_mean(g * momentum)
    return _Statistics(
        surprise=mean_square(g),
        signal=signal,
        agreement=agreement,
        slow_signal=signal,
        slow_agreement=agreement,
        inward=tf.reduce_mean(momentum * value) * tf.math.rsqrt(signal) * tf.math.rsqrt(value_square),
        power=tf.reduce_mean(state.square) + EPSILON,
    )


def _features(newest: _Statistics, value_square: tf.Tensor, state: _State, shape: tf.TensorShape) -> tf.Tensor:
    """All lie within ±1, so that no problem is far from those that the net was trained on."""
    dtype = value_square.dtype
    usual = _Statistics(*tf.unstack(state.statistics))
    ratios = _ratios(newest, usual, value_square, state.start_square, shape)
    logs = tf.math.log(tf.stack(ratios) + _LEAST_RATIO) * tf.constant(_LOG_GAINS, dtype)
    slopes = [
        usual.agreement / (usual.signal + _LEAST_SIGNAL),
        _SLOW_AGREEMENT_GAIN * usual.slow_agreement / (usual.slow_signal + _LEAST_SIGNAL),
        _INWARD_GAIN * usual.inward,
    ]
    clocks = 2 * state.steps / (state.steps + tf.constant(_CLOCK_STEPS, dtype)) - 1
    kind = tf.constant(_shape_features(len(shape), *state.momentum.shape), dtype)
    return tf.concat([tf.tanh(logs), tf.tanh(tf.stack(slopes)), clocks, kind], axis=0)


def _ratios(
    newest: _Statistics, usual: _Statistics, value_square: tf.Tensor, start_square: tf.Tensor, shape: tf.TensorShape
) -> list[tf.Tensor]:
    usual_square = _usual_square(shape)
    return [
        newest.surprise / usual.surprise,
        usual.surprise,
        _SIGNAL_GAIN * usual.signal,
        newest.power / usual.power,
        (value_square + usual_square) / (start_square + usual_square),
        start_square / usual_square,
    ]


def _shape_features(rank: int, rows: int, columns: int) -> list[float]:
    is_vector = rank < 2
    is_filter = rank > 2
    aspect = 0 if is_vector else math.tanh(math.log(rows / columns) / _ASPECT_SPAN)
    width = math.log(min(rows, columns, _WIDEST), _WIDTH_BASE) - 1
    return [float(is_vector), float(is_filter), aspect, width]
