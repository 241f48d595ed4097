"""Runs a layered net with its layers in the fused kernel, in one call for all of its variables."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.callbacks import Callback
from l2l._tensorflow.graphs import Tensors
from l2l.kernels.feature_stack import FeatureStack
from l2l.kernels.stack import Derivatives, Stack
from l2l.meta.unroll.runner import Carry, HostState, InputDerivatives, Inputs, Runner
from l2l.nets.arrays import Shape, shape_of
from l2l.nets.built_in.feature_mlp import FeatureMLP
from l2l.nets.built_in.lstm import CoordinateWiseDeepLSTM
from l2l.nets.layers import LayeredRule
from l2l.nets.modules.arrays import TENSORFLOW
from l2l.nets.modules.building import is_built_in
from l2l.nets.modules.net import Net
from l2l.nets.modules.rule_net import RuleNet
from l2l.nets.rule import Context, State


def obstacle(net: Net, variables: Iterable[tf.Variable]) -> str | None:
    """Says why the kernel can't run this net, if it can't."""
    if not (is_built_in(net) and isinstance(net, RuleNet) and type(net.rule).step is LayeredRule.step):
        return f"it has no code for {type(net).__name__}"
    for variable in variables:
        if variable.dtype != tf.float32:
            return f"it takes float32 variables, not {variable.dtype.name}"
    return None


class FusedRunner(Runner):
    """Runs a net's layers in the fused kernel.

    Its state in the graph is each variable's memory and the layers' last outputs, and the kernel has the rest.

    With second derivatives, the backward pass calls the kernel at each step and carries the memories' derivatives.
    Without, it only records the outputs' derivatives, and the kernel then replays the whole unroll.
    """

    backend = "fused"
    net: RuleNet
    decodes_linearly = False  # Then the backward pass needs no outputs, so the state has none of their rows.

    def __init__(self, net: RuleNet, second_derivatives: bool) -> None:
        super().__init__(net, second_derivatives)
        self.rule = cast(LayeredRule, net.rule)
        self.suits_one_thread = not self.rule.runs_users_code
        self.reads_values_back = second_derivatives
        self._stack = self.new_kernel()
        self._forward = Callback(self._stack.forward, rows=self._stack.outputs)
        self._backward = Callback(self._stack.backward, rows=self._stack.inputs)

    def load(self, weights: list[np.ndarray] | None) -> None:
        self._arrays = weights or list(map(graphs.array_of, self.weights))

    def new_kernel(self) -> Stack | FeatureStack:
        """Makes the kernel, which takes the results of `encode` and gives the inputs of `decode`."""
        return Stack(self.rule)

    def first_host_state(self, shapes: list[Shape]) -> HostState:
        """Makes the kernel's state at an episode's start, for variables of these shapes."""
        return cast(Stack, self._stack).initial_cells(sum(map(self.rule.columns, shapes)))

    def initial_state(self, values: Tensors) -> State:
        rows = 0 if self.decodes_linearly else self._stack.outputs
        return self._first_memories(values), tf.zeros([rows, sum(self._columns(values))])

    def begin(self, values: Tensors, host_state: HostState, length: int, differentiate: bool) -> HostState:
        start = host_state or self.first_host_state(list(map(shape_of, values)))
        order = Derivatives.SECOND if self._second_derivatives else Derivatives.FIRST
        return self._stack.begin(self._arrays, start, length, order if differentiate else Derivatives.NONE)

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        memories, kept = state
        features, memories = self.encode(inputs, memories)
        outputs = self._forward(inputs.t, features)
        return self.decode(outputs, memories, inputs.values), (memories, kept if self.decodes_linearly else outputs)

    def start_back(self, last_state: State, length: tf.Tensor) -> Carry:
        memories, outputs = last_state
        if self._second_derivatives:
            return graphs.zeros_like(graphs.floats(memories))
        # It is filled in place, since stacking a history would need twice the memory.
        return tf.raw_ops.Empty(shape=[length, self._stack.outputs, outputs.shape[1]], dtype=outputs.dtype)

    def step_back(
        self, inputs: Inputs, state: State, next_state: State, d_steps: Tensors, carry: Carry
    ) -> tuple[InputDerivatives, Carry]:
        memories, _ = state
        next_memories, outputs = next_state
        if self.decodes_linearly:
            outputs = tf.zeros([self._stack.outputs, outputs.shape[1]])
        d_outputs, d_decoded = self._decode_back(outputs, next_memories, inputs.values, d_steps)
        if not self._second_derivatives:
            return InputDerivatives([], []), tf.raw_ops.InplaceUpdate(x=carry, i=[inputs.t], v=d_outputs[None])
        d_features = self._backward(inputs.t, d_outputs)
        d_next_memories = graphs.added(d_decoded, carry)  # Both `decode` and the next step read them.
        return self._encode_back(inputs, memories, d_features, d_next_memories)

    def end_back(self, carry: Carry) -> Tensors:
        return [] if self._second_derivatives else [carry]

    def weight_gradients(self, ended: Tensors) -> list[np.ndarray]:
        if not self._second_derivatives:
            (d_outputs,) = ended
            self._stack.replay(np.asarray(memoryview(d_outputs)))  # `.numpy()` would copy.
        return self._stack.weight_gradients()

    def encode(self, inputs: Inputs, memories: list[State]) -> tuple[tf.Tensor, list[State]]:
        """Computes all variables' features side by side, and their next memories."""
        variables = zip(inputs.gradients, memories, inputs.contexts(), strict=True)
        results = [self.rule.encode(TENSORFLOW, *arguments) for arguments in variables]
        return tf.concat([features for features, _ in results], axis=1), [memory for _, memory in results]

    def decode(self, outputs: tf.Tensor, memories: list[State], values: Tensors) -> Tensors:
        """Turns the layers' outputs into each variable's step."""
        parts = zip(tf.split(outputs, self._columns(values), axis=1), memories, values, strict=True)
        return [self.rule.decode(TENSORFLOW, part, memory, shape_of(value)) for part, memory, value in parts]

    def _first_memories(self, values: Tensors) -> list[State]:
        return [self.rule.initial_memory(TENSORFLOW, value) for value in values]

    def _columns(self, values: Tensors) -> list[int]:
        return [self.rule.columns(shape_of(value)) for value in values]

    def _encode_back(
        self, inputs: Inputs, memories: list[State], d_features: tf.Tensor, d_next_memories: Tensors
    ) -> tuple[InputDerivatives, Tensors]:
        sources = self._differentiated(inputs), graphs.floats(memories)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            encoded = [tf.identity(output) for output in graphs.floats(self.encode(inputs, memories))]
        return graphs.gradient(tape, encoded, sources, [d_features, *d_next_memories])

    def _decode_back(
        self, outputs: tf.Tensor, memories: list[State], values: Tensors, d_steps: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        sources = outputs, graphs.floats(memories)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            steps = self.decode(outputs, memories, values)
        return graphs.gradient(tape, steps, sources, d_steps)


class _JoinedRunner(FusedRunner):
    """Encodes all variables as one vector, in far fewer operations."""

    decodes_linearly = True

    def encode(self, inputs: Inputs, memories: list[State]) -> tuple[tf.Tensor, list[State]]:
        context = Context(_joined(inputs.values), *inputs.clock)
        features, _ = self.rule.encode(TENSORFLOW, _joined(inputs.gradients), (), context)
        return features, memories

    def decode(self, outputs: tf.Tensor, memories: list[State], values: Tensors) -> Tensors:
        return _parted(self.rule.decode(TENSORFLOW, outputs, (), shape_of(outputs)[1:]), values)


class _RawGradientRunner(_JoinedRunner):
    """The LSTM's preprocessing is in the kernel too, so its record of the gradients can be the only one."""

    rule: CoordinateWiseDeepLSTM
    keeps_gradients = True

    def new_kernel(self) -> Stack:
        return Stack(self.rule, self.rule.preprocess_k)

    def encode(self, inputs: Inputs, memories: list[State]) -> tuple[tf.Tensor, list[State]]:
        return _joined(inputs.gradients)[None], memories

    def replayed_gradients(self, d_losses: tf.Tensor, last_gradients: Tensors) -> list[np.ndarray]:
        last_inputs = np.concatenate([gradient.numpy().ravel() for gradient in last_gradients])
        cast(Stack, self._stack).replay_gradients(last_inputs, self.rule.scale * d_losses.numpy()[1:])
        return self._stack.weight_gradients()


class _FeatureRunner(FusedRunner):
    """FeatureMLP's features and memory are in the kernel too."""

    rule: FeatureMLP
    decodes_linearly = True

    def new_kernel(self) -> FeatureStack:
        return FeatureStack(self.rule)

    def first_host_state(self, shapes: list[Shape]) -> HostState:
        return cast(FeatureStack, self._stack).initial_memory(shapes)

    def encode(self, inputs: Inputs, memories: list[State]) -> tuple[tf.Tensor, list[State]]:
        return tf.reshape(_joined(inputs.gradients + inputs.values), [FeatureStack.inputs, -1]), memories

    def decode(self, outputs: tf.Tensor, memories: list[State], values: Tensors) -> Tensors:
        return _parted(tf.reshape(outputs, [-1]), values)

    def _first_memories(self, values: Tensors) -> list[State]:
        return []


def runner_for(net: RuleNet, second_derivatives: bool) -> FusedRunner:
    """Makes the fused runner for a net.

    A user's preprocessing might look at a whole variable, so it gets them one by one.
    """
    if type(net.rule) is CoordinateWiseDeepLSTM and not net.rule.runs_users_code:
        is_raw = net.rule.preprocess_name in ("identity", "LogAndSign") and not second_derivatives
        return (_RawGradientRunner if is_raw else _JoinedRunner)(net, second_derivatives)
    if isinstance(net.rule, FeatureMLP):
        return _FeatureRunner(net, second_derivatives)
    return FusedRunner(net, second_derivatives)


def _joined(tensors: Tensors) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def _parted(vector: tf.Tensor, likes: Tensors) -> Tensors:
    parts = tf.split(vector, [like.shape.num_elements() for like in likes])
    return [tf.reshape(part, like.shape) for part, like in zip(parts, likes, strict=True)]
