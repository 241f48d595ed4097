"""The LSTM optimizers of Andrychowicz et al. (2016), arXiv:1606.04474."""

import math
from typing import Any

from l2l._support.validation import Count, Finite, validated
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.layers import LSTM, Initializer, Layer, LayeredRule, Sizes, numbered
from l2l.nets.preprocess import make_preprocess
from l2l.nets.rule import Context, State


class CoordinateWiseDeepLSTM(LayeredRule):
    """The LSTM of Andrychowicz et al. (2016), arXiv:1606.04474. It treats each coordinate alone, so it takes any shape.

    Each coordinate has a hidden state h and a cell c in each layer, which start at zero. With its gradient g:

        x = preprocess(g)
        for each layer:
            i, j, f, o = split([x, h] · w_gates + b_gates)
            c ← σ(f + 1)·c + σ(i)·tanh(j)
            h ← tanh(c)·σ(o)
            x = h
        step = scale · (x·w + b)

    The preprocessing `LogAndSign` gives x = [max(ln(|g| + ε)/k, −1), clip(g·eᵏ, −1, 1)], with the machine epsilon ε.

    Args:
        layers: The LSTM layers' sizes. It may be empty.
        preprocess_name: `identity`, `Clamp`, `LogAndSign`, or an element-wise function or its name.
        preprocess_options: `min_value` and `max_value` for Clamp, and `k` for LogAndSign.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    width = 1  # how many gradients go through the layers together

    @validated
    def __init__(
        self,
        layers: Sizes = (20, 20),
        preprocess_name: Any = "identity",
        preprocess_options: Any = None,
        scale: Finite = 1.0,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        self.scale = scale
        self._preprocess = make_preprocess(preprocess_name, preprocess_options)
        self.preprocess_name = preprocess_name
        self.preprocess_k = self._preprocess.k
        self.runs_users_code = callable(preprocess_name)
        self.can_batch = not self.runs_users_code
        stack = [*numbered("lstm", LSTM, layers), Layer("linear", "linear", self.width)]
        super().__init__(self.width * self._preprocess.size, stack, initializer)

    def columns(self, shape: Shape) -> int:
        return math.prod(shape) // self.width

    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        columns = self.columns(shape_of(gradient))
        features = self._preprocess.features(xp, xp.reshape(gradient, (self.width, columns)))
        return xp.reshape(xp.stack(features, 1), (self.inputs, columns)), memory

    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        return xp.reshape(outputs * self.scale, shape)


class StandardDeepLSTM(CoordinateWiseDeepLSTM):
    """The LSTM of `CoordinateWiseDeepLSTM`, which here takes a row of a matrix's gradient and gives that row's step.

    Args:
        output_size: The matrix's number of columns.
        layers: The LSTM layers' sizes.
        **options: The other options of `CoordinateWiseDeepLSTM`.
    """

    @validated
    def __init__(self, output_size: Count, layers: Sizes = (20, 20), **options: Any) -> None:
        self.width = output_size
        super().__init__(layers, **options)

    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        return super().encode(xp, xp.swap_axes(gradient, 0, 1), memory, context)

    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        return super().decode(xp, xp.swap_axes(outputs, 0, 1), memory, shape)

    def check_shape(self, shape: Shape) -> None:
        if len(shape) != 2 or shape[1] != self.width:
            raise ValueError(f"it takes matrices of shape [rows, {self.width}]")

    def example_shape(self) -> Shape:
        return (2, self.width)


class KernelDeepLSTM(CoordinateWiseDeepLSTM):
    """The LSTM of `CoordinateWiseDeepLSTM`, which here steps one (input, output) channel pair of a filter at a time.

    Args:
        kernel_shape: The filter's height and width.
        layers: The LSTM layers' sizes.
        **options: The other options of `CoordinateWiseDeepLSTM`.
    """

    @validated
    def __init__(self, kernel_shape: tuple[Count, Count], layers: Sizes = (20, 20), **options: Any) -> None:
        self.kernel_shape = kernel_shape
        self.width = math.prod(kernel_shape)
        super().__init__(layers, **options)

    def check_shape(self, shape: Shape) -> None:
        height, width = self.kernel_shape
        if len(shape) != 4 or shape[:2] != (height, width):
            raise ValueError(f"it takes filters of shape [{height}, {width}, in, out]")

    def example_shape(self) -> Shape:
        return (*self.kernel_shape, 2, 2)
