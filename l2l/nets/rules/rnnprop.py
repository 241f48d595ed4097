"""RNNprop: an LSTM on Adam's normalized gradient and momentum."""

from collections.abc import Sequence

import tensorflow as tf

from l2l._support.validation import Count, Decay, Finite, check
from l2l.nets.base import Context, State
from l2l.nets.initializers import Initializer
from l2l.nets.rules.layered import LSTM, Layer, LayeredNet, Sizes, numbered
from l2l.nets.rules.maths import EPSILON, averaged

_FEATURES = 2


class RNNprop(LayeredNet):
    """The optimizer of Lv, Jiang and Li (2017), arXiv:1703.03633.

    For each coordinate, step = scale · tanh(linear(LSTMs(ELU layer(g/√v̂, m̂/√v̂)))).

    Args:
        layers: The LSTM layers' sizes.
        input_size: The ELU layer's size.
        beta1: The decay of m, the gradient's mean.
        beta2: The decay of v, its mean square.
        scale: The largest step.
        initializer: The start weights.
        name: The module's name.
    """

    def __init__(
        self,
        layers: Sequence[int] = (20, 20),
        input_size: int = 20,
        beta1: float = 0.95,
        beta2: float = 0.95,
        scale: float = 0.1,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.beta1 = check(Decay, beta1, "beta1")
        self.beta2 = check(Decay, beta2, "beta2")
        self.scale = check(Finite, scale, "scale")
        first = Layer("input", "elu", check(Count, input_size, "input_size"))
        lstms = numbered("lstm", LSTM, check(Sizes, layers, "layers"))
        self._make_layers(_FEATURES, [first, *lstms, Layer("linear", "tanh", 1)], initializer)

    def initial_memory(self, value: tf.Tensor) -> State:
        return tf.zeros([], value.dtype), tf.zeros_like(value), tf.zeros_like(value)

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        count, mean, square = memory
        count = count + 1
        mean = averaged(mean, gradient, self.beta1, count)
        square = averaged(square, tf.square(gradient), self.beta2, count)
        features = tf.stack([gradient, mean]) * tf.math.rsqrt(square + EPSILON)
        return tf.reshape(features, [_FEATURES, self.columns(gradient.shape)]), (count, mean, square)

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        return tf.reshape(outputs * self.scale, shape)
