"""Nets that pass many columns of features through one small stack of layers."""

import abc
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic

from l2l._support.validation import Count
from l2l.errors import UserError
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.maths import columns_of
from l2l.nets.rule import Context, NamedWeights, Rule, State, WholeModelRule

Initializer = Any  # a name, an array or an initializer object, or these by layer or by field
LayerShapes = dict[str, Shape]  # by field, with the layer's matrix first

# A file's options are read before its weights, so they must not be able to ask for unbounded memory.
MAX_WEIGHTS = 100_000_000
Sizes = Annotated[tuple[Count, ...], pydantic.Field(max_length=100)]

LSTM = "lstm"
_GATES = 4
_FORGET_BIAS = 1


class Layer(NamedTuple):
    """One layer of a stack."""

    name: str
    kind: str  # "lstm", "linear", or a dense layer's activation
    size: int

    def shapes(self, inputs: int) -> LayerShapes:
        """Gives the shapes of the layer's matrix and bias."""
        if self.kind == LSTM:
            return {"w_gates": (inputs + self.size, _GATES * self.size), "b_gates": (_GATES * self.size,)}
        return {"w": (inputs, self.size), "b": (self.size,)}


def numbered(name: str, kind: str, sizes: Sequence[int]) -> list[Layer]:
    """Makes layers called `name_1`, `name_2`, …"""
    return [Layer(f"{name}_{number}", kind, size) for number, size in enumerate(sizes, start=1)]


class StackRule(Rule):
    """A net whose weights form a stack of layers.

    Attributes:
        shapes: The shapes of each layer's weights.
        initializer: How its Sonnet module draws the start weights.
        output_stddev: The default deviation of the last layer's matrix, or None for that of the other layers.
    """

    starts_from_value = False
    output_stddev: float | None = None

    def __init__(self, inputs: int, stack: Sequence[Layer], initializer: Initializer = None) -> None:
        self.initializer = initializer
        self.inputs = inputs
        self.stack = tuple(stack)
        self.shapes: dict[str, LayerShapes] = {}
        for layer in stack:
            self.shapes[layer.name] = layer.shapes(inputs)
            inputs = layer.size
        count = sum(math.prod(shape) for fields in self.shapes.values() for shape in fields.values())
        if count > MAX_WEIGHTS:
            raise UserError(f"the net would have {count:,} weights; the limit is {MAX_WEIGHTS:,}", "layers")

    def initial_weights(self) -> dict[str, np.ndarray]:
        """Gives zeros of the right shapes. The net's Sonnet module draws the real start weights."""
        return {
            f"{layer}/{field}": np.zeros(shape, np.float32)
            for layer, fields in self.shapes.items()
            for field, shape in fields.items()
        }

    def matrix_and_bias(self, weights: NamedWeights, layer: Layer) -> list[Array]:
        """Picks one layer's matrix and bias from the net's weights."""
        return [weights[f"{layer.name}/{field}"] for field in self.shapes[layer.name]]


class ControlledRule(WholeModelRule, StackRule):
    """A designed step whose hyperparameters an MLP, the controller, sets for each tensor. Its outputs start at zero."""

    output_stddev = 0.0
    features: int
    outputs: int

    def __init__(self, layers: Sequence[int], scale: float, initializer: Initializer) -> None:
        self.scale = scale
        stack = [*numbered("hidden", "tanh", layers), Layer("linear", "linear", self.outputs)]
        super().__init__(self.features, stack, initializer)

    def mlp(self, xp: Arrays, weights: NamedWeights, features: Array) -> Sequence[Array]:
        """Runs the controller's MLP on each tensor's features, and returns its outputs one by one."""
        *hidden, (w_output, b_output) = [self.matrix_and_bias(weights, layer) for layer in self.stack]
        for w, b in hidden:
            features = xp.tanh(features @ w + b)
        return columns_of(xp, features @ w_output + b_output)


def affine(xp: Arrays, columns: Array, w: Array, b: Array) -> Array:
    """Applies a dense layer to `[inputs, columns]`."""
    return xp.matmul(w, columns, transpose_a=True) + b[:, None]


def lstm_step(
    xp: Arrays, inputs: Array, hidden: Array, cell: Array, w_gates: Array, b_gates: Array
) -> tuple[Array, Array]:
    """Applies Sonnet 1's LSTM layer to `[inputs, columns]`, and returns the next hidden state and cell."""
    gates = affine(xp, xp.concat([inputs, hidden], 0), w_gates, b_gates)
    input_gate, candidate, forget_gate, output_gate = xp.split(gates, [hidden.shape[0]] * _GATES, 0)
    cell = xp.sigmoid(forget_gate + _FORGET_BIAS) * cell + xp.sigmoid(input_gate) * xp.tanh(candidate)
    hidden = xp.tanh(cell) * xp.sigmoid(output_gate)
    return hidden, cell


class LayeredRule(StackRule):
    """A net that encodes a gradient as `[inputs, columns]`, applies its layers, and decodes their outputs as a step.

    Only the layers have weights, so the fused kernel can run them. It is tested against `step` here.
    """

    runs_users_code = False

    def columns(self, shape: Shape) -> int:
        """Counts how many times the layers run for a variable of this shape."""
        return math.prod(shape)

    def initial_memory(self, xp: Arrays, value: Array) -> State:
        """Gives the start of the state that `encode` keeps, such as moving averages."""
        return ()

    @abc.abstractmethod
    def encode(self, xp: Arrays, gradient: Array, memory: State, context: Context) -> tuple[Array, State]:
        """Turns a gradient into features, as `[inputs, columns]`, and returns the next memory with them."""

    @abc.abstractmethod
    def decode(self, xp: Arrays, outputs: Array, memory: State, shape: Shape) -> Array:
        """Turns the layers' outputs into the step, given the memory that `encode` returned."""

    def initial_state(self, xp: Arrays, value: Array) -> State:
        columns = self.columns(shape_of(value))
        zeros = [xp.zeros((layer.size, columns), value) for layer in self.stack if layer.kind == LSTM]
        lstm_states = tuple((hidden, hidden) for hidden in zeros)
        return self.initial_memory(xp, value), lstm_states

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        memory, lstm_states = state
        columns, memory = self.encode(xp, gradient, memory, context)
        next_lstm_states: list[State] = []
        for layer in self.stack:
            w, b = self.matrix_and_bias(weights, layer)
            if layer.kind == LSTM:
                hidden, cell = lstm_states[len(next_lstm_states)]
                columns, cell = lstm_step(xp, columns, hidden, cell, w, b)
                next_lstm_states.append((columns, cell))
            else:
                columns = affine(xp, columns, w, b)
                columns = columns if layer.kind == "linear" else xp.elementwise[layer.kind](columns)
        return self.decode(xp, columns, memory, shape_of(gradient)), (memory, tuple(next_lstm_states))
