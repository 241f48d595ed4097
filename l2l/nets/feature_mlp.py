"""A small per-coordinate network on normalized features, after Metz et al. (2019), arXiv:1810.10180."""

from collections.abc import Mapping, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf

from l2l._support.validation import Finite, check
from l2l.nets.averages import EPSILON, averaged
from l2l.nets.base import Context, State
from l2l.nets.layered import Layer, LayeredNet, Sizes, numbered
from l2l.nets.maths import as_matrix, mean_square

_CLOCKS = (5.0, 20.0, 70.0)


def _log(square: tf.Tensor) -> tf.Tensor:
    """A mean square's log, moved so that gradients of 1e-4 to 1 give about −1 to 1."""
    return 0.1 * tf.math.log(square + EPSILON) + 1


class FeatureMLP(LayeredNet):
    """step = scale · (o₁ − 0.3 · m̂/√v̂) · exp(o₂), where o is a tanh MLP of 14 features of each coordinate.

    Its outputs start near zero, so it begins as Adam.
    """

    def __init__(
        self, layers: Sequence[int] = (16, 16), scale: float = 0.05, initializer: Any = None, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.scale = check(Finite, scale, "scale")
        if initializer is None or (isinstance(initializer, Mapping) and not {"linear", "w"} & set(initializer)):
            initializer = {"linear": {"w": snt.initializers.TruncatedNormal(stddev=0.01)}, **(initializer or {})}
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        self._build(14, [*hidden, Layer("linear", "linear", 2)], initializer)

    def initial_memory(self, value: tf.Tensor) -> State:
        return tf.zeros([], value.dtype), *[tf.zeros_like(as_matrix(value))] * 3

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        g = as_matrix(gradient)
        count, fast, slow, square = memory
        count += 1
        fast, slow = averaged(fast, g, 0.5, count), averaged(slow, g, 0.9, count)
        square = averaged(square, tf.square(g), 0.95, count)
        norm = tf.math.rsqrt(square + EPSILON)
        clocks = tf.tanh(tf.stop_gradient(count) / tf.constant(_CLOCKS, g.dtype) - 1)
        features = [
            *(term * norm for term in (g, fast, slow)),
            _log(square),
            as_matrix(context.value),
            *(term * tf.math.rsqrt(mean_square(term)) for term in (g, slow)),
            *((term - tf.reduce_mean(term, axis=0)) * norm for term in (fast, slow)),
            *(_log(tf.reduce_mean(square, axis, keepdims=True)) for axis in (0, 1)),
            *tf.unstack(clocks),
        ]
        stacked = tf.stack([tf.broadcast_to(feature, g.shape) for feature in features])
        return tf.reshape(stacked, [14, self.columns(g.shape)]), (count, fast, slow, square)

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        _, _, slow, square = memory
        direction, size = tf.unstack(outputs)
        adam = tf.reshape(slow * tf.math.rsqrt(square + EPSILON), [-1])
        return tf.reshape(self.scale * (direction - 0.3 * adam) * tf.exp(size), shape)
