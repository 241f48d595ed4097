"""Runs one net on all of its variables, in plain TensorFlow."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.nets.base import Context, Net, State
from l2l.nets.weights import trained_variables


class Inputs(NamedTuple):
    """What a net gets in one step. The lists have an entry for each of its variables."""

    t: tf.Tensor  # steps so far in the unroll
    step: tf.Tensor  # steps so far in the episode
    gradients: Tensors
    values: Tensors

    def each(self, states: list[State]) -> list[tuple[tf.Tensor, State, Context]]:
        entries = zip(self.gradients, states, self.values, strict=True)
        return [(gradient, state, Context(value, self.step)) for gradient, state, value in entries]


class Runner:
    """Graphs call the methods that take tensors. `begin` and `weight_gradients` come before and after a graph."""

    backend = "tensorflow"
    suits_one_thread = False  # whether its operations are known to be few and simple

    def __init__(self, net: Net) -> None:
        self.net = net
        self.weights = trained_variables(net)

    def initial_state(self, values: Tensors) -> State:
        return [self.net.initial_state(value) for value in values]

    def begin(self, values: Tensors, host_state: Any, length: int, derivatives: int) -> Any:
        """Takes the state kept outside the graph, None at first, and returns what it will be after the unroll."""

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        results = [self.net(*arguments) for arguments in inputs.each(state)]
        return [step for step, _ in results], [state for _, state in results]

    def start_back(self, state: State, length: tf.Tensor, second: bool) -> Any:
        """What `step_back` carries: here the derivatives of the state and of the weights."""
        return graphs.zeros_like(graphs.floats(state)), graphs.zeros_like(list(self.weights.values()))

    def step_back(
        self, inputs: Inputs, state: State, next_state: State, d_steps: Tensors, carry: Any, second: bool
    ) -> tuple[Tensors, Any]:
        """Returns the derivatives of the gradients and then the values, if `second`, and the next carry."""
        d_state, d_weights = carry
        sources = inputs.gradients + inputs.values if second else [], graphs.floats(state), list(self.weights.values())
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = [tf.identity(output) for output in graphs.floats(self.step(inputs, state))]
        d_inputs, d_state, more = graphs.gradient(tape, outputs, sources, d_steps + d_state)
        return d_inputs, (d_state, graphs.added(d_weights, more))

    def end_back(self, carry: Any, second: bool) -> Tensors:
        return carry[1]

    def weight_gradients(self, ended: Tensors) -> list[np.ndarray]:
        return [tensor.numpy() for tensor in ended]
