"""The LSTM optimizers of Andrychowicz et al. (2016), arXiv:1606.04474."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from l2l._support.validation import Count, Finite, check
from l2l.nets.rules.arrays import Array, Arrays, Elementwise, Shape, shape_of
from l2l.nets.rules.base import Context, State
from l2l.nets.rules.layered import LSTM, Layer, LayeredRule, Sizes, numbered
from l2l.nets.rules.preprocess import make_preprocess


class DeepLSTM(LayeredRule):
    """Passes each group of `width` gradients through preprocessing, LSTM layers and a linear layer."""

    width: int

    def __init__(
        self,
        layers: Sequence[int],
        preprocess_name: str | Elementwise,
        preprocess_options: Mapping[str, float] | None,
        scale: float,
    ) -> None:
        self.scale = check(Finite, scale, "scale")
        self._preprocess = make_preprocess(preprocess_name, preprocess_options)
        self.runs_users_code = callable(preprocess_name)
        self.can_batch = not self.runs_users_code
        lstms = numbered("lstm", LSTM, check(Sizes, layers, "layers"))
        super().__init__(self.width * self._preprocess.size, [*lstms, Layer("linear", "linear", self.width)])

    def columns(self, shape: Shape) -> int:
        return math.prod(shape) // self.width

    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        columns = self.columns(shape_of(gradient))
        features = self._preprocess.features(xp, xp.reshape(gradient, (self.width, columns)))
        return xp.reshape(xp.stack(features, 1), (self.inputs, columns)), memory

    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        return xp.reshape(outputs * self.scale, shape)


class CoordinateWiseDeepLSTM(DeepLSTM):
    """It treats each coordinate alone."""

    width = 1


class StandardDeepLSTM(DeepLSTM):
    """It treats each row of a matrix."""

    def __init__(self, output_size: int, **options: Any) -> None:
        self.width = check(Count, output_size, "output_size")
        super().__init__(**options)

    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        return super().encode(xp, xp.swap_axes(gradient, 0, 1), memory, context)

    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        return super().decode(xp, xp.swap_axes(outputs, 0, 1), memory, shape)

    def check_shape(self, shape: Shape) -> None:
        if len(shape) != 2 or shape[1] != self.width:
            raise ValueError(f"it takes matrices of shape [rows, {self.width}]")

    def example_shape(self) -> Shape:
        return (2, self.width)


class KernelDeepLSTM(DeepLSTM):
    """It treats each (input, output) channel pair of a convolution's filter."""

    def __init__(self, kernel_shape: Sequence[int], **options: Any) -> None:
        self.kernel_shape = check(tuple[Count, Count], kernel_shape, "kernel_shape")
        self.width = math.prod(self.kernel_shape)
        super().__init__(**options)

    def check_shape(self, shape: Shape) -> None:
        height, width = self.kernel_shape
        if len(shape) != 4 or shape[:2] != (height, width):
            raise ValueError(f"it takes filters of shape [{height}, {width}, in, out]")

    def example_shape(self) -> Shape:
        return (*self.kernel_shape, 2, 2)
