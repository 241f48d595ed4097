"""Runs one net on all of its variables, in plain TensorFlow."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Nest, Tensors
from l2l.nets.arrays import TENSORFLOW
from l2l.nets.base import Context, Net, State
from l2l.nets.joint import JointNet
from l2l.nets.registry import is_built_in
from l2l.nets.rule_net import RuleNet
from l2l.nets.rules.base import Rule, as_batch
from l2l.nets.weights import trained_variables

HostState = Any  # what a runner keeps outside the graph; None at an episode's start
Carry = Nest  # what a runner's sweep back hands from step to step

_LARGEST_SHARING = 2**15  # numbers in a variable. XLA copies a state that is reshaped, which then costs more.


class Clock(NamedTuple):
    """How far an episode has come, as int32 scalars."""

    step: tf.Tensor
    horizon: tf.Tensor | None = None  # if the nets are told

    def after(self, steps: tf.Tensor) -> "Clock":
        """That many steps later."""
        return self._replace(step=self.step + steps)


class Inputs(NamedTuple):
    """What a net gets in one step. The lists have an entry for each of its variables."""

    t: tf.Tensor  # steps so far in the unroll
    clock: Clock
    gradients: Tensors
    values: Tensors

    def each(self, states: list[State], total: tf.Tensor | None = None) -> list[tuple[tf.Tensor, State, Context]]:
        """The net's arguments for each variable."""
        entries = zip(self.gradients, states, self.values, strict=True)
        return [(gradient, state, Context(value, *self.clock, total)) for gradient, state, value in entries]


class InputDerivatives(NamedTuple):
    """The meta-loss's derivatives by a step's inputs. Without second derivatives, both lists are empty."""

    gradients: Tensors
    values: Tensors


class Runner:
    """Graphs call the methods that take tensors. `begin` and `weight_gradients` come before and after a graph.

    A name that starts with `d_` is the meta-loss's derivative by what follows.

    Args:
        net: What proposes the steps.
        second_derivatives: Whether the sweep back goes on through what the net received.
    """

    backend = "tensorflow"
    suits_one_thread = False  # whether its operations are known to be few and simple
    averages_values = False  # whether `results` gives other values than those that it steps
    reads_values_back = True  # whether `step_back` needs more of the values than their shapes

    def __init__(self, net: Net, second_derivatives: bool = False) -> None:
        self.net = net
        self.weights = list(trained_variables(net).values())
        self._second_derivatives = second_derivatives

    def initial_state(self, values: Tensors) -> State:
        """The state for all of its variables."""
        return [self.net.initial_state(value) for value in values]

    def begin(self, values: Tensors, host_state: HostState, length: int, differentiate: bool) -> HostState:
        """Gets ready for an unroll, and returns what the host state will be after it."""

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        """Each variable's step, and the next state."""
        results = [self.net(*arguments) for arguments in inputs.each(state, self._total(state))]
        return [step for step, _ in results], [next_state for _, next_state in results]

    def results(self, values: Tensors, state: State) -> Tensors:
        """The values that losses and metrics are reported at."""
        return values

    def start_back(self, last_state: State, length: tf.Tensor) -> Carry:
        """The first carry of the sweep back: here the derivatives by the state and by the weights."""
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
        """What the graph returns of the last carry."""
        _, d_weights = carry
        return d_weights

    def weight_gradients(self, ended: Tensors) -> list[np.ndarray]:
        """The meta-gradient, from what `end_back` returned."""
        return [tensor.numpy() for tensor in ended]

    def _total(self, states: list[State]) -> tf.Tensor | None:
        """The sum of what a rule's variables share, in the first one's type."""
        parts = list(map(self.net.rule.shared, states)) if isinstance(self.net, RuleNet) else []
        if not parts or parts[0] is None:
            return None
        return tf.add_n([TENSORFLOW.cast(part, parts[0]) for part in parts])

    def _differentiated(self, inputs: Inputs) -> InputDerivatives:
        if self._second_derivatives:
            return InputDerivatives(inputs.gradients, inputs.values)
        return InputDerivatives([], [])


class SharingRunner(Runner):
    """For a rule that shares work among its variables. Fewer operations take less time and memory to compile."""

    net: RuleNet

    @staticmethod
    def suits(net: Net) -> bool:
        """Whether the net is such a rule, and no more."""
        if not (is_built_in(net) and isinstance(net, RuleNet)):
            return False
        return type(net.rule).step_batches is not Rule.step_batches

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        dtypes = {value.dtype for value in inputs.values}
        sizes = [value.shape.num_elements() for value in inputs.values]
        if len(dtypes) > 1 or min(sizes) == 0 or max(sizes) > _LARGEST_SHARING:
            return super().step(inputs, state)
        batches = [as_batch(TENSORFLOW, *own) for own in inputs.each(state, self._total(state))]
        results = self.net.rule.step_batches(TENSORFLOW, self.net.weights_as(*dtypes), batches)
        results = tf.nest.map_structure(lambda leaf: tf.squeeze(leaf, 0), results)
        return [step for step, _ in results], [next_state for _, next_state in results]


class JointRunner(Runner):
    """Hands a net all of one problem's variables at once, by name."""

    net: JointNet

    def __init__(self, net: JointNet, names: list[str]) -> None:
        super().__init__(net)
        self.averages_values = net.averages_values
        self._names = names

    def initial_state(self, values: Tensors) -> State:
        return self.net.joint_state(self._named(values))

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        steps, state = self.net.joint_step(
            self._named(inputs.gradients), state, self._named(inputs.values), inputs.clock.step
        )
        return self._listed(steps), state

    def results(self, values: Tensors, state: State) -> Tensors:
        return self._listed(self.net.results(self._named(values), state))

    def _named(self, tensors: Tensors) -> dict[str, tf.Tensor]:
        return dict(zip(self._names, tensors, strict=True))

    def _listed(self, tensors: dict[str, tf.Tensor]) -> Tensors:
        return [tensors[name] for name in self._names]
