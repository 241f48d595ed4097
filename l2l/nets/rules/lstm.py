"""The LSTM optimizers of Andrychowicz et al. (2016), arXiv:1606.04474."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from l2l._support.validation import Count, Finite, check
from l2l.nets.base import Context, Shape, State
from l2l.nets.initializers import Initializer
from l2l.nets.rules.layered import LSTM, Layer, LayeredNet, Sizes, numbered
from l2l.nets.rules.preprocess import Elementwise, make_preprocess, name_of


class DeepLSTM(LayeredNet):
    """Passes each group of `width` gradients through preprocessing, LSTM layers and a linear layer."""

    width: int

    def __init__(
        self,
        layers: Sequence[int] = (20, 20),
        preprocess_name: str | Elementwise = "identity",
        preprocess_options: Mapping[str, float] | None = None,
        scale: float = 1.0,
        initializer: Initializer = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.scale = check(Finite, scale, "scale")
        self._preprocess = make_preprocess(preprocess_name, preprocess_options)
        self.runs_users_code = callable(preprocess_name) and name_of(preprocess_name) is None
        features_per_gradient = len(self._preprocess(tf.ones([1])))
        lstms = numbered("lstm", LSTM, check(Sizes, layers, "layers"))
        output = Layer("linear", "linear", self.width)
        self._make_layers(self.width * features_per_gradient, [*lstms, output], initializer)

    def columns(self, shape: tf.TensorShape) -> int:
        return shape.num_elements() // self.width

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        columns = self.columns(gradient.shape)
        features = self._preprocess(tf.reshape(gradient, [self.width, columns]))
        return tf.reshape(tf.stack(features, axis=1), [self.inputs, columns]), memory

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        return tf.reshape(outputs * self.scale, shape)


class CoordinateWiseDeepLSTM(DeepLSTM):
    """The LSTM of Andrychowicz et al. (2016), arXiv:1606.04474: step = scale · linear(LSTMs(preprocess(g))).

    It treats each coordinate alone, so it takes a variable of any shape.

    Args:
        layers: The LSTM layers' sizes. It may be empty.
        preprocess_name: `identity`, `Clamp`, `LogAndSign`, or an element-wise function or its name.
        preprocess_options: `min_value` and `max_value` for Clamp, and `k` for LogAndSign.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    width = 1


class StandardDeepLSTM(DeepLSTM):
    """An LSTM that treats each row of a matrix.

    Args:
        output_size: The matrix's number of columns.
        layers: The LSTM layers' sizes.
        **options: The others of CoordinateWiseDeepLSTM.
    """

    def __init__(self, output_size: int, layers: Sequence[int] = (20, 20), **options: Any) -> None:
        self.width = check(Count, output_size, "output_size")
        super().__init__(layers, **options)

    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        return super().encode(tf.transpose(gradient), memory, context)

    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        return super().decode(tf.transpose(outputs), memory, shape)

    def check_shape(self, shape: Shape) -> None:
        if len(shape) != 2 or shape[1] != self.width:
            raise ValueError(f"it takes matrices of shape [rows, {self.width}]")

    def example_shape(self) -> Shape:
        return (2, self.width)


class KernelDeepLSTM(DeepLSTM):
    """An LSTM that treats each (input, output) channel pair of a convolution's filter.

    Args:
        kernel_shape: The filter's height and width.
        layers: The LSTM layers' sizes.
        **options: The others of CoordinateWiseDeepLSTM.
    """

    def __init__(self, kernel_shape: Sequence[int], layers: Sequence[int] = (20, 20), **options: Any) -> None:
        self.kernel_shape = check(tuple[Count, Count], kernel_shape, "kernel_shape")
        self.width = math.prod(self.kernel_shape)
        super().__init__(layers, **options)

    def check_shape(self, shape: Shape) -> None:
        height, width = self.kernel_shape
        if len(shape) != 4 or shape[:2] != (height, width):
            raise ValueError(f"it takes filters of shape [{height}, {width}, in, out]")

    def example_shape(self) -> Shape:
        return (*self.kernel_shape, 2, 2)
