"""RNNprop: an LSTM on Adam's normalized gradient and momentum."""

from collections.abc import Sequence

from l2l._support.validation import Count, Decay, Finite, check
from l2l.nets.rules.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.rules.base import Context, State
from l2l.nets.rules.layered import LSTM, Layer, LayeredRule, Sizes, numbered
from l2l.nets.rules.maths import EPSILON, averaged

_FEATURES = 2


class RNNprop(LayeredRule):
    """Lv, Jiang and Li (2017), arXiv:1703.03633."""

    def __init__(self, layers: Sequence[int], input_size: int, beta1: float, beta2: float, scale: float) -> None:
        self.beta1 = check(Decay, beta1, "beta1")
        self.beta2 = check(Decay, beta2, "beta2")
        self.scale = check(Finite, scale, "scale")
        first = Layer("input", "elu", check(Count, input_size, "input_size"))
        lstms = numbered("lstm", LSTM, check(Sizes, layers, "layers"))
        super().__init__(_FEATURES, [first, *lstms, Layer("linear", "tanh", 1)])

    def initial_memory(self, xp: Arrays, value: Array) -> State:
        return xp.zeros((), value), xp.zeros_like(value), xp.zeros_like(value)

    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        count, mean, square = memory
        count = count + 1
        mean = averaged(xp, mean, gradient, self.beta1, count)
        square = averaged(xp, square, xp.square(gradient), self.beta2, count)
        features = xp.stack([gradient, mean]) * xp.rsqrt(square + EPSILON)
        return xp.reshape(features, (_FEATURES, self.columns(shape_of(gradient)))), (count, mean, square)

    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        return xp.reshape(outputs * self.scale, shape)
