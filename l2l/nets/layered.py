"""Nets that pass many columns of features through one small stack of layers."""

import abc
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import pydantic
import tensorflow as tf

from l2l._support.validation import Count
from l2l.errors import UserError
from l2l.nets.base import Context, Net, State
from l2l.nets.initializers import Shapes, initial_weights

# A file's options are read before its weights, so they must not be able to ask for unbounded memory.
MAX_WEIGHTS = 100_000_000
Sizes = Annotated[tuple[Count, ...], pydantic.Field(max_length=100)]

_ACTIVATIONS = {"tanh": tf.tanh, "elu": tf.nn.elu, "linear": tf.identity}


class Layer(NamedTuple):
    name: str
    kind: str  # "lstm", or a dense layer's activation
    size: int


def numbered(name: str, kind: str, sizes: Sequence[int]) -> list[Layer]:
    return [Layer(f"{name}_{number}", kind, size) for number, size in enumerate(sizes, start=1)]


def layer_weights(inputs: int, stack: Sequence[Layer], initializer: Any) -> list[tf.Variable]:
    """Each layer's matrix, then its bias."""
    shapes: Shapes = {}
    for name, kind, size in stack:
        if kind == "lstm":
            shapes[name] = {"w_gates": (inputs + size, 4 * size), "b_gates": (4 * size,)}
        else:
            shapes[name] = {"w": (inputs, size), "b": (size,)}
        inputs = size
    count = sum(math.prod(shape) for fields in shapes.values() for shape in fields.values())
    if count > MAX_WEIGHTS:
        raise UserError(f"the net would have {count:,} weights; the limit is {MAX_WEIGHTS:,}", "layers")
    return [
        tf.Variable(value, name=f"{layer}/{field}")
        for layer, fields in initial_weights(initializer, shapes).items()
        for field, value in fields.items()
    ]


def affine(columns: tf.Tensor, w: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.matmul(w, columns, transpose_a=True) + b[:, None]


def lstm_step(
    inputs: tf.Tensor, hidden: tf.Tensor, cell: tf.Tensor, w_gates: tf.Tensor, b_gates: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    i, j, f, o = tf.split(affine(tf.concat([inputs, hidden], axis=0), w_gates, b_gates), 4)
    cell = tf.sigmoid(f + 1) * cell + tf.sigmoid(i) * tf.tanh(j)
    return tf.tanh(cell) * tf.sigmoid(o), cell


class LayeredNet(Net):
    """Encodes a gradient as `[inputs, columns]`, applies the layers, and decodes their outputs as a step.

    Only the layers have weights. This is their definition, which the fused kernel is tested against.
    """

    _runs_users_code = False

    def _build(self, inputs: int, stack: Sequence[Layer], initializer: Any) -> None:
        self.inputs, self.stack = inputs, tuple(stack)
        self.weights = layer_weights(inputs, stack, initializer)

    def columns(self, shape: tf.TensorShape) -> int:
        return shape.num_elements()

    def initial_memory(self, value: tf.Tensor) -> State:
        """The state that `encode` keeps, such as moving averages."""
        return ()

    @abc.abstractmethod
    def encode(self, gradient: tf.Tensor, memory: State, context: Context) -> tuple[tf.Tensor, State]:
        """Returns the features and the next memory."""

    @abc.abstractmethod
    def decode(self, outputs: tf.Tensor, memory: State, shape: tf.TensorShape) -> tf.Tensor:
        """Returns the step, given the memory that `encode` returned."""

    def initial_state(self, value: tf.Tensor) -> State:
        sizes = [layer.size for layer in self.stack if layer.kind == "lstm"]
        cells = tuple((tf.zeros([size, self.columns(value.shape)], value.dtype),) * 2 for size in sizes)
        return self.initial_memory(value), cells

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        memory, cells = state
        context = context or Context(tf.zeros_like(gradient), tf.constant(0))
        columns, memory = self.encode(gradient, memory, context)
        weights = [tf.cast(weight, gradient.dtype) for weight in self.weights]
        next_cells: list[State] = []
        for layer, w, b in zip(self.stack, weights[::2], weights[1::2], strict=True):
            if layer.kind == "lstm":
                hidden, cell = cells[len(next_cells)]
                columns, cell = lstm_step(columns, hidden, cell, w, b)
                next_cells.append((columns, cell))
            else:
                columns = _ACTIVATIONS[layer.kind](affine(columns, w, b))
        return self.decode(columns, memory, gradient.shape), (memory, tuple(next_cells))
