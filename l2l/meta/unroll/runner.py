"""Runs one net on all of its variables, in plain TensorFlow."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Nest, Tensors
from l2l.nets.modules.net import Net
from l2l.nets.modules.rule_net import Feedback, RuleNet
from l2l.nets.modules.weights import trained_variables
from l2l.nets.rule import REVIEW_PERIOD, Context, Rule, State

HostState = Any  # what a runner keeps outside the graph; None at an episode's start
Carry = Nest  # what a runner's backward pass hands from step to step


class Clock(NamedTuple):
    """An episode's step and horizon, as int32 scalars."""

    step: tf.Tensor
    horizon: tf.Tensor | None = None  # if it is known

    def after(self, steps: tf.Tensor) -> "Clock":
        """Gives the clock that many steps later."""
        return self._replace(step=self.step + steps)

    def is_review_due(self) -> tf.Tensor:
        """Whether nets have their review before this step."""
        return self.step % REVIEW_PERIOD == 0


class Inputs(NamedTuple):
    """A net's inputs in one step. The lists have an entry for each of its variables."""

    t: tf.Tensor  # steps so far in the unroll
    clock: Clock
    gradients: Tensors
    values: Tensors
    feedback: Feedback = ()  # zeros, unless a review is due

    def contexts(self) -> list[Context]:
        """Gives the context of each of the net's variables."""
        return [Context(value, *self.clock) for value in self.values]


def feedback_if_due(clock: Clock, measure: Callable[[], Feedback], blank: Feedback) -> Feedback:
    """Measures the validation loss and its gradients if a review is due. Otherwise it gives `blank`."""

    def measured() -> Feedback:
        validation_loss, gradients = cast(tuple, measure())
        return tf.cast(validation_loss, tf.float64), gradients

    return tf.cond(clock.is_review_due(), measured, lambda: blank)


class InputDerivatives(NamedTuple):
    """The meta-loss's derivatives by a step's inputs. Without second derivatives, both lists are empty."""

    gradients: Tensors
    values: Tensors


class Runner:
    """Steps all of one net's variables within an unroll, and goes back through those steps.

    Graphs call the methods that take tensors. `load`, `begin` and `weight_gradients` come before and after a graph.

    A name that starts with `d_` is the meta-loss's derivative by what follows.

    Args:
        net: What proposes the steps.
        second_derivatives: Whether the backward pass goes on through what the net received.
    """

    backend = "tensorflow"
    suits_one_thread = False  # whether its operations are known to be few and simple
    reads_values_back = True  # whether `step_back` needs more of the values than their shapes
    keeps_gradients = False  # whether it has `replayed_gradients`

    def __init__(self, net: Net, second_derivatives: bool = False) -> None:
        self.net = net
        self.weights = list(trained_variables(net).values())
        self._second_derivatives = second_derivatives

    @property
    def averages_values(self) -> bool:
        """Whether losses are reported at an average that the net keeps, and not at the values that it steps."""
        return isinstance(self.net, RuleNet) and type(self.net.rule).averaged_value is not Rule.averaged_value

    def load(self, weights: list[np.ndarray] | None) -> None:
        """Sets the weights for the next unroll. None stands for those that the net has."""
        if weights:
            graphs.assign(self.weights, weights)

    def initial_state(self, values: Tensors) -> State:
        """Gives the state for all of the net's variables."""
        return self.net.initial_model_state(values)

    def begin(self, values: Tensors, host_state: HostState, length: int, differentiate: bool) -> HostState:
        """Gets ready for an unroll, and returns what the host state will be after it."""

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        """Computes each variable's step, and the next state."""
        if self.net.has_reviews:
            before = state
            state = tf.cond(
                inputs.clock.is_review_due(),
                lambda: self.net.review_model(inputs.gradients, before, inputs.contexts(), inputs.feedback),
                lambda: before,
            )
        return self.net.step_model(inputs.gradients, state, inputs.contexts())

    def averaged_values(self, state: State) -> Tensors:
        """Gives the values that losses are reported at, if the net `averages_values`."""
        return list(map(self.net.rule.averaged_value, state))

    def start_back(self, last_state: State, length: tf.Tensor) -> Carry:
        """Gives the backward pass's first carry: here the derivatives by the state and by the weights."""
        return graphs.zeros_like(graphs.floats(last_state)), graphs.zeros_like(self.weights)

    def step_back(
        self, inputs: Inputs, state: State, next_state: State, d_steps: Tensors, carry: Carry
    ) -> tuple[InputDerivatives, Carry]:
        """Goes back through one step."""
        d_next_state, d_weights = carry
        sources = self._differentiated(inputs), graphs.floats(state), self.weights
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = [tf.identity(output) for output in graphs.floats(self.step(inputs, state))]
        d_inputs, d_state, more_d_weights = graphs.gradient(tape, outputs, sources, d_steps + d_next_state)
        return d_inputs, (d_state, graphs.added(d_weights, more_d_weights))

    def end_back(self, carry: Carry) -> Tensors:
        """Picks what the graph returns of the last carry."""
        _, d_weights = carry
        return d_weights

    def weight_gradients(self, ended: Tensors) -> list[np.ndarray]:
        """Computes the meta-gradient from what `end_back` returned."""
        return [tensor.numpy() for tensor in ended]

    def replayed_gradients(self, d_losses: tf.Tensor, last_gradients: Tensors) -> list[np.ndarray]:
        """Computes the training loss's meta-gradient from the gradients that it kept, with no backward pass."""
        raise NotImplementedError

    def _differentiated(self, inputs: Inputs) -> InputDerivatives:
        if self._second_derivatives:
            return InputDerivatives(inputs.gradients, inputs.values)
        return InputDerivatives([], [])
