"""A small per-coordinate network on normalized features."""

from collections.abc import Sequence
from typing import NamedTuple

import sonnet as snt
import tensorflow as tf

from l2l._support.validation import Finite, check
from l2l.nets.base import Context, State
from l2l.nets.initializers import Initializer, with_output_default
from l2l.nets.rules.layered import Layer, LayeredNet, Sizes, numbered
from l2l.nets.rules.maths import EPSILON, as_matrix, averaged, mean_square

_FEATURES = 14
_OUTPUTS = 2
_FAST_DECAY = 0.5
_SLOW_DECAY = 0.9
_SQUARE_DECAY = 0.95
_CLOCK_STEPS = (5.0, 20.0, 70.0)
_ADAM_SHARE = 0.3
_OUTPUT_STDDEV = 0.01  # so that it begins as Adam
_LOG_SCALE = 0.1


class _Averages(NamedTuple):
    steps: tf.Tensor
    fast: tf.Tensor
    slow: tf.Tensor
    square: tf.Tensor


class FeatureMLP(LayeredNet):
    """A tanh MLP on 14 features of each coordinate, after Metz et al. (2019), arXiv:1810.10180.

    step = scale · (o₁ − 0.3 · m̂/√v̂) · exp(o₂). Its outputs o start near zero, so it begins as Adam.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    def __init__(
        self,
        layers: Sequence[int] = (16, 16),
        scale: float = 0.05,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.scale = check(Finite, scale, "scale")
        initializer = with_output_default(initializer, snt.initializers.TruncatedNormal(stddev=_OUTPUT_STDDEV))
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        self._make_layers(_FEATURES, [*hidden, Layer("linear", "linear", _OUTPUTS)], initializer)

    def initial_memory(self, value: tf.Tensor) -> State:
        zeros = tf.zeros_like(as_matrix(value))
        return _Averages(tf.zeros([], value.dtype), zeros, zeros, zeros)

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        g = as_matrix(gradient)
        steps = memory.steps + 1
        averages = _Averages(
            steps=steps,
            fast=averaged(memory.fast, g, _FAST_DECAY, steps),
            slow=averaged(memory.slow, g, _SLOW_DECAY, steps),
            square=averaged(memory.square, tf.square(g), _SQUARE_DECAY, steps),
        )
        features = _features(g, as_matrix(context.value), averages)
        stacked = tf.stack([tf.broadcast_to(feature, g.shape) for feature in features])
        return tf.reshape(stacked, [_FEATURES, self.columns(g.shape)]), averages

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        direction, log_size = tf.unstack(outputs)
        adam = tf.reshape(memory.slow * tf.math.rsqrt(memory.square + EPSILON), [-1])
        step = self.scale * (direction - _ADAM_SHARE * adam) * tf.exp(log_size)
        return tf.reshape(step, shape)


def _features(g: tf.Tensor, value: tf.Tensor, averages: _Averages) -> list[tf.Tensor]:
    """Each can be broadcast to the gradient's shape."""
    steps, fast, slow, square = averages
    inverse_rms = tf.math.rsqrt(square + EPSILON)
    clocks = tf.tanh(tf.stop_gradient(steps) / tf.constant(_CLOCK_STEPS, g.dtype) - 1)
    return [
        g * inverse_rms,
        fast * inverse_rms,
        slow * inverse_rms,
        _centred_log(square),
        value,
        g * tf.math.rsqrt(mean_square(g)),
        slow * tf.math.rsqrt(mean_square(slow)),
        (fast - tf.reduce_mean(fast, axis=0)) * inverse_rms,
        (slow - tf.reduce_mean(slow, axis=0)) * inverse_rms,
        _centred_log(tf.reduce_mean(square, axis=0, keepdims=True)),
        _centred_log(tf.reduce_mean(square, axis=1, keepdims=True)),
        *tf.unstack(clocks),
    ]


def _centred_log(square: tf.Tensor) -> tf.Tensor:
    """A mean square's log, moved so that gradients of 1e-4 to 1 give about −1 to 1."""
    return _LOG_SCALE * tf.math.log(square + EPSILON) + 1
