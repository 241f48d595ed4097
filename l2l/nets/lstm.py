"""The LSTM optimizers of Andrychowicz et al. (2016), arXiv:1606.04474."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from l2l._support.validation import Count, Finite, check
from l2l.nets.base import Context, State
from l2l.nets.layered import Layer, LayeredNet, Sizes, numbered
from l2l.nets.preprocess import Preprocess, make_preprocess, name_of


class DeepLSTM(LayeredNet):
    """Passes each group of `width` gradients through preprocessing, LSTM layers and a linear layer."""

    width: int

    def __init__(
        self,
        layers: Sequence[int] = (20, 20),
        preprocess_name: str | Preprocess = "identity",
        preprocess_options: Mapping[str, Any] | None = None,
        scale: float = 1.0,
        initializer: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.scale = check(Finite, scale, "scale")
        self._preprocess = make_preprocess(preprocess_name, preprocess_options)
        self._runs_users_code = callable(name_of(preprocess_name))
        inputs = self.width * len(self._preprocess(tf.ones([1])))
        lstms = numbered("lstm", "lstm", check(Sizes, layers, "layers"))
        self._build(inputs, [*lstms, Layer("linear", "linear", self.width)], initializer)

    def columns(self, shape: tf.TensorShape) -> int:
        return shape.num_elements() // self.width

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        columns = self.columns(gradient.shape)
        features = self._preprocess(tf.reshape(gradient, [self.width, columns]))
        return tf.reshape(tf.stack(features, axis=1), [self.inputs, columns]), memory

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        return tf.reshape(outputs * self.scale, shape)


class CoordinateWiseDeepLSTM(DeepLSTM):
    """Treats each coordinate alone, so it takes a variable of any shape."""

    width = 1


class StandardDeepLSTM(DeepLSTM):
    """Treats each row of a matrix that has `output_size` columns."""

    def __init__(self, output_size: int, layers: Sequence[int] = (20, 20), **options: Any) -> None:
        self.width = check(Count, output_size, "output_size")
        super().__init__(layers, **options)

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        return super().encode(tf.transpose(gradient), memory, context)

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        return super().decode(tf.transpose(outputs), memory, shape)

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or shape[1] != self.width:
            raise ValueError(f"it takes matrices of shape [rows, {self.width}]")

    def example_shape(self) -> tuple[int, ...]:
        return (2, self.width)


class KernelDeepLSTM(DeepLSTM):
    """Treats each (input, output) channel pair of a convolution's filter."""

    def __init__(self, kernel_shape: Sequence[int], layers: Sequence[int] = (20, 20), **options: Any) -> None:
        self.kernel_shape = check(tuple[Count, Count], kernel_shape, "kernel_shape")
        self.width = math.prod(self.kernel_shape)
        super().__init__(layers, **options)

    def check_shape(self, shape: tuple[int, ...]) -> None:
        height, width = self.kernel_shape
        if len(shape) != 4 or shape[:2] != (height, width):
            raise ValueError(f"it takes filters of shape [{height}, {width}, in, out]")

    def example_shape(self) -> tuple[int, ...]:
        return (*self.kernel_shape, 2, 2)
