"""Nets that pass many columns of features through one small stack of layers."""

import abc
import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import pydantic
import tensorflow as tf

from l2l._support.validation import Count
from l2l.errors import UserError
from l2l.nets.base import Context, Net, State
from l2l.nets.initializers import Initializer, LayerShapes, initial_weights

# A file's options are read before its weights, so they must not be able to ask for unbounded memory.
MAX_WEIGHTS = 100_000_000
Sizes = Annotated[tuple[Count, ...], pydantic.Field(max_length=100)]

LSTM = "lstm"
_GATES = 4
_FORGET_BIAS = 1
_ACTIVATIONS = {"tanh": tf.tanh, "elu": tf.nn.elu, "linear": tf.identity}


class Layer(NamedTuple):
    """One layer of a stack."""

    name: str
    kind: str  # "lstm", or a dense layer's activation
    size: int

    def shapes(self, inputs: int) -> LayerShapes:
        """Those of its matrix and its bias."""
        if self.kind == LSTM:
            return {"w_gates": (inputs + self.size, _GATES * self.size), "b_gates": (_GATES * self.size,)}
        return {"w": (inputs, self.size), "b": (self.size,)}


def numbered(name: str, kind: str, sizes: Sequence[int]) -> list[Layer]:
    """Layers called `name_1`, `name_2`, …"""
    return [Layer(f"{name}_{number}", kind, size) for number, size in enumerate(sizes, start=1)]


def layer_weights(inputs: int, stack: Sequence[Layer], initializer: Initializer) -> list[tf.Variable]:
    """Each layer's matrix, then its bias."""
    shapes = {}
    for layer in stack:
        shapes[layer.name] = layer.shapes(inputs)
        inputs = layer.size
    count = sum(math.prod(shape) for fields in shapes.values() for shape in fields.values())
    if count > MAX_WEIGHTS:
        raise UserError(f"the net would have {count:,} weights; the limit is {MAX_WEIGHTS:,}", "layers")
    return [
        tf.Variable(value, name=f"{name}/{field}")
        for name, fields in initial_weights(initializer, shapes).items()
        for field, value in fields.items()
    ]


def matrices_and_biases(weights: Sequence[tf.Variable], dtype: tf.DType) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """What `layer_weights` returned, as a pair for each layer."""
    cast = [tf.cast(weight, dtype) for weight in weights]
    return list(zip(cast[::2], cast[1::2], strict=True))


def affine(columns: tf.Tensor, w: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """A dense layer on `[inputs, columns]`."""
    return tf.matmul(w, columns, transpose_a=True) + b[:, None]


def lstm_step(
    inputs: tf.Tensor, hidden: tf.Tensor, cell: tf.Tensor, w_gates: tf.Tensor, b_gates: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The next hidden state and cell, as in Sonnet 1's LSTM."""
    gates = affine(tf.concat([inputs, hidden], axis=0), w_gates, b_gates)
    input_gate, candidate, forget_gate, output_gate = tf.split(gates, _GATES)
    cell = tf.sigmoid(forget_gate + _FORGET_BIAS) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    hidden = tf.tanh(cell) * tf.sigmoid(output_gate)
    return hidden, cell


class LayeredNet(Net):
    """Encodes a gradient as `[inputs, columns]`, applies the layers, and decodes their outputs as a step.

    Only the layers have weights. This is their definition, which the fused kernel is tested against.
    """

    runs_users_code = False

    def _make_layers(self, inputs: int, stack: Sequence[Layer], initializer: Initializer) -> None:
        self.inputs = inputs
        self.stack = tuple(stack)
        self.weights = layer_weights(inputs, stack, initializer)

    def columns(self, shape: tf.TensorShape) -> int:
        """How many times the layers run for a variable of this shape."""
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
        columns = self.columns(value.shape)
        zeros = [tf.zeros([layer.size, columns], value.dtype) for layer in self.stack if layer.kind == LSTM]
        lstm_states = tuple((own, own) for own in zeros)
        return self.initial_memory(value), lstm_states

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        memory, lstm_states = state
        context = context or Context(tf.zeros_like(gradient), tf.constant(0))
        columns, memory = self.encode(gradient, memory, context)
        next_lstm_states: list[State] = []
        for layer, (w, b) in zip(self.stack, matrices_and_biases(self.weights, gradient.dtype), strict=True):
            if layer.kind == LSTM:
                hidden, cell = lstm_states[len(next_lstm_states)]
                columns, cell = lstm_step(columns, hidden, cell, w, b)
                next_lstm_states.append((columns, cell))
            else:
                columns = _ACTIVATIONS[layer.kind](affine(columns, w, b))
        return self.decode(columns, memory, gradient.shape), (memory, tuple(next_lstm_states))
