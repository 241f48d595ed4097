"""RNNprop, from Lv, Jiang and Li (2017), arXiv:1703.03633."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from l2l._support.validation import Count, Decay, Finite, check
from l2l.nets.averages import EPSILON, averaged
from l2l.nets.base import Context, State
from l2l.nets.layered import Layer, LayeredNet, Sizes, numbered


class RNNprop(LayeredNet):
    """step = scale · tanh(linear(LSTMs(ELU layer(g/√v̂, m̂/√v̂)))), for each coordinate."""

    def __init__(
        self,
        layers: Sequence[int] = (20, 20),
        input_size: int = 20,
        beta1: float = 0.95,
        beta2: float = 0.95,
        scale: float = 0.1,
        initializer: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.beta1, self.beta2 = check(Decay, beta1, "beta1"), check(Decay, beta2, "beta2")
        self.scale = check(Finite, scale, "scale")
        first = Layer("input", "elu", check(Count, input_size, "input_size"))
        lstms = numbered("lstm", "lstm", check(Sizes, layers, "layers"))
        self._build(2, [first, *lstms, Layer("linear", "tanh", 1)], initializer)

    def initial_memory(self, value: tf.Tensor) -> State:
        return tf.zeros([], value.dtype), tf.zeros_like(value), tf.zeros_like(value)

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        count, mean, square = memory
        count += 1
        mean = averaged(mean, gradient, self.beta1, count)
        square = averaged(square, tf.square(gradient), self.beta2, count)
        features = tf.stack([gradient, mean]) * tf.math.rsqrt(square + EPSILON)
        return tf.reshape(features, [2, self.columns(gradient.shape)]), (count, mean, square)

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        return tf.reshape(outputs * self.scale, shape)
