"""RNNprop: an LSTM on Adam's normalized gradient and momentum."""

from l2l._support.validation import Count, Decay, Finite, validated
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.layers import LSTM, Initializer, Layer, LayeredRule, Sizes, numbered
from l2l.nets.maths import EPSILON, averaged
from l2l.nets.rule import Context, State

_FEATURES = 2


class RNNprop(LayeredRule):
    """RNNprop (Lv, Jiang and Li, 2017, arXiv:1703.03633): an LSTM on Adam's normalized gradient and momentum.

    For each coordinate, m̂ and v̂ are Adam's bias-corrected means of the gradient g and of g². The LSTM layers are
    those of `CoordinateWiseDeepLSTM`.

        x = ELU([g/√v̂, m̂/√v̂] · w_input + b_input)
        step = scale · tanh(LSTM layers(x) · w + b)

    Args:
        layers: The LSTM layers' sizes.
        input_size: The ELU layer's size.
        beta1: The decay of m̂.
        beta2: The decay of v̂.
        scale: The largest step.
        initializer: The start weights.
        name: The module's name.
    """

    @validated
    def __init__(
        self,
        layers: Sizes = (20, 20),
        input_size: Count = 20,
        beta1: Decay = 0.95,
        beta2: Decay = 0.95,
        scale: Finite = 0.1,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        self.beta1 = beta1
        self.beta2 = beta2
        self.scale = scale
        stack = [Layer("input", "elu", input_size), *numbered("lstm", LSTM, layers), Layer("linear", "tanh", 1)]
        super().__init__(_FEATURES, stack, initializer)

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
