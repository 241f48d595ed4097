"""A small network that steers each tensor's step from statistics that don't depend on its size or on the loss's.

As in VeLO (Metz et al., 2022, arXiv:2211.09760) the network runs once for a tensor, and as in Celo2 the step is
orthogonalized.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from l2l._support.validation import Finite, check
from l2l.nets.averages import EPSILON, averaged
from l2l.nets.base import Context, Net, State
from l2l.nets.layered import Layer, Sizes, layer_weights, numbered
from l2l.nets.maths import as_matrix, mean_square, orthogonalized

_FEATURES, _CONTROLS = 15, 5
_DECAYS = (0.9, 0.9, 0.9, 0.99, 0.99, 0.9, 0.999)  # of the statistics, in `_features`'s order
_LOG_SCALES = (1.0, 1.0, 0.7, 0.5, 0.5, 0.3)  # of its ratios
_CLOCKS = (10.0, 100.0)
_WIDEST = 64  # The MLP takes wider matrices for this wide, and their steps shrink as in μP (Yang et al., 2022).


class _State(NamedTuple):
    count: tf.Tensor
    start: tf.Tensor  # the variable's mean square before its first step
    statistics: tf.Tensor
    momentum: tf.Tensor
    square: tf.Tensor


class TensorMLP(Net):
    """step = −scale · size · unit · (1 + t/100)^−½ · orthogonalized(m/√v̂), keeping the RMS of m/√v̂.

    `unit` is about the variable's RMS at the start. A tanh MLP sets `size`, the momentum's decay, the share of the
    newest gradient, an ε for √v̂ and how far to orthogonalize. Its outputs start at zero.
    """

    def __init__(
        self, layers: Sequence[int] = (16,), scale: float = 0.1, initializer: Any = None, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.scale = check(Finite, scale, "scale")
        if initializer is None or (isinstance(initializer, Mapping) and not {"linear", "w"} & set(initializer)):
            initializer = {"linear": {"w": "zeros"}, **(initializer or {})}
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        self.weights = layer_weights(_FEATURES, [*hidden, Layer("linear", "linear", _CONTROLS)], initializer)

    def initial_state(self, value: tf.Tensor) -> State:
        zero, zeros = tf.zeros([], value.dtype), tf.zeros_like(as_matrix(value))
        return _State(zero, zero, tf.zeros([len(_DECAYS)], value.dtype), zeros, zeros)

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        if not gradient.shape.num_elements():
            return gradient, state
        g, value = as_matrix(gradient), as_matrix(context.value if context else tf.zeros_like(gradient))
        count, start, statistics, momentum, square = state
        count = tf.stop_gradient(count + 1)
        start = tf.where(count > 1, start, mean_square(value))
        square = averaged(square, tf.square(g), 0.99, count)
        state = _State(count, start, statistics, momentum, square)
        features, statistics = _features(g, value, state, gradient.shape)
        size, forgetting, newest, epsilon, damping = tf.unstack(self._controls(features))

        momentum += (0.01 + 0.99 * tf.sigmoid(forgetting - 2.3)) * (g - momentum)
        direction = momentum + tf.sigmoid(newest - 2.2) * (g - momentum)
        direction *= tf.math.rsqrt(square + (tf.exp(2 * epsilon - 4) * tf.reduce_mean(square) + EPSILON))
        unit = start + _least_square(gradient.shape) + 0.1 * mean_square(value)  # It grows on the way to a far minimum.
        size = self.scale * tf.exp(size) * tf.sqrt(unit * min(1, _WIDEST / min(g.shape)) / (1 + count / 100))
        if min(g.shape) > 1:
            rms = tf.sqrt(mean_square(direction))
            direction = orthogonalized(direction / rms, tf.exp(5 * tf.sigmoid(damping - 1.5)))
            size *= rms * tf.math.rsqrt(mean_square(direction))
        return tf.reshape(-size * direction, gradient.shape), state._replace(statistics=statistics, momentum=momentum)

    def _controls(self, features: tf.Tensor) -> tf.Tensor:
        weights = [tf.cast(weight, features.dtype) for weight in self.weights]
        for number, (w, b) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            features = tf.reduce_sum((tf.tanh(features) if number else features)[:, None] * w, axis=0) + b
        return features


def _least_square(shape: tf.TensorShape) -> float:
    """About 1/inputs, the usual mean square of a layer's weights, so that a variable can leave zero."""
    return 1 / (math.prod(shape[:-1]) + 15)


def _features(g: tf.Tensor, value: tf.Tensor, state: _State, shape: tf.TensorShape) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns features within ±1, so that no problem is far from those trained on, and the next statistics."""
    norm = tf.math.rsqrt(state.square + EPSILON)
    g, past = g * norm, state.momentum * norm
    surprise, signal, agreement = mean_square(g), mean_square(past), tf.reduce_mean(g * past)
    size, power = mean_square(value), tf.reduce_mean(state.square) + EPSILON
    inward = tf.reduce_mean(past * value) * tf.math.rsqrt(signal) * tf.math.rsqrt(size)
    newest = tf.stack([surprise, signal, agreement, signal, agreement, inward, power])
    statistics = averaged(state.statistics, newest, tf.constant(_DECAYS, g.dtype), state.count)
    trend, signal, agreement, slow_signal, slow_agreement, inward, slow_power = tf.unstack(statistics)
    least = _least_square(shape)
    ratios = [surprise / trend, trend, 20 * signal, power / slow_power, (size + least) / (state.start + least)]
    logs = tf.math.log(tf.stack([*ratios, state.start / least]) + 1e-8) * tf.constant(_LOG_SCALES, g.dtype)
    slopes = tf.stack([agreement / (signal + 1e-6), 2 * slow_agreement / (slow_signal + 1e-6), 10 * inward])
    clocks = 2 * state.count / (state.count + tf.constant(_CLOCKS, g.dtype)) - 1
    rows, columns = g.shape
    aspect = math.tanh(math.log(rows / columns) / 3) if len(shape) > 1 else 0
    kind = [float(len(shape) < 2), float(len(shape) > 2), aspect, math.log(min(rows, columns, _WIDEST), 8) - 1]
    return tf.concat([tf.tanh(logs), tf.tanh(slopes), clocks, tf.constant(kind, g.dtype)], 0), statistics
