"""Runs a layered net with its layers in the fused kernel, in one call for all of its variables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l._tensorflow.private import Callback
from l2l.kernels.stack import Stack
from l2l.meta.unroll.runner import Inputs, Runner
from l2l.nets.base import Context, Net, State
from l2l.nets.layered import LayeredNet
from l2l.nets.lstm import CoordinateWiseDeepLSTM
from l2l.nets.registry import BUILT_IN


def obstacle(net: Net, variables: Iterable[tf.Variable]) -> str | None:
    """Why the kernel can't run this net, if it can't."""
    if type(net) not in BUILT_IN.values() or not isinstance(net, LayeredNet):
        return f"it has no code for {type(net).__name__}"
    if others := {variable.dtype.name for variable in variables} - {"float32"}:
        return f"it takes float32 variables, not {others.pop()}"
    return None


def new_stack(net: LayeredNet) -> Stack:
    return Stack(net.inputs, [(layer.kind, layer.size) for layer in net.stack])


class FusedRunner(Runner):
    """Its state in the graph is each variable's memory and the layers' last outputs. The kernel has the rest."""

    backend = "fused"
    net: LayeredNet

    def __init__(self, net: LayeredNet) -> None:
        super().__init__(net)
        self.suits_one_thread = not net._runs_users_code
        self._stack = new_stack(net)
        self._forward = Callback(self._stack.forward, net.stack[-1].size)
        self._backward = Callback(self._stack.backward, net.inputs)

    def initial_state(self, values: Tensors) -> State:
        outputs = tf.zeros([self.net.stack[-1].size, sum(self.columns(values))])
        return [self.net.initial_memory(value) for value in values], outputs

    def begin(self, values: Tensors, host_state: Any, length: int, derivatives: int) -> Any:
        start = host_state or self._stack.initial_state(sum(self.columns(values)))
        return self._stack.begin(list(map(graphs.array_of, self.net.weights)), start, length, derivatives)

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        features, memories = self.encode(inputs, state[0])
        outputs = self._forward.apply(inputs.t, features)
        return self.decode(outputs, memories, inputs.values), (memories, outputs)

    def start_back(self, state: State, length: tf.Tensor, second: bool) -> Any:
        """Second derivatives carry the memories' derivative. Without them, the outputs' are kept for a replay."""
        memories, outputs = state
        return graphs.zeros_like(graphs.floats(memories)) if second else graphs.history_of(outputs, length)

    def step_back(
        self, inputs: Inputs, state: State, next_state: State, d_steps: Tensors, carry: Any, second: bool
    ) -> tuple[Tensors, Any]:
        memories, outputs = next_state
        d_outputs, d_memories = self.decode_back(memories, outputs, inputs.values, d_steps)
        if not second:
            return [], carry.write(inputs.t, d_outputs)
        d_features = self._backward.apply(inputs.t, d_outputs)
        return self.encode_back(inputs, state[0], d_features, d_memories, carry)

    def end_back(self, carry: Any, second: bool) -> Tensors:
        return [] if second else [carry.stack()]

    def weight_gradients(self, ended: Tensors) -> list[np.ndarray]:
        for d_outputs in ended:
            self._stack.replay(np.asarray(memoryview(d_outputs)))  # .numpy() would copy
        return self._stack.weight_gradients()

    def columns(self, values: Tensors) -> list[int]:
        return [self.net.columns(value.shape) for value in values]

    def encode(self, inputs: Inputs, memories: list[State]) -> tuple[tf.Tensor, list[State]]:
        results = [self.net.encode(*arguments) for arguments in inputs.each(memories)]
        return tf.concat([features for features, _ in results], axis=1), [memory for _, memory in results]

    def decode(self, outputs: tf.Tensor, memories: list[State], values: Tensors) -> Tensors:
        parts = zip(tf.split(outputs, self.columns(values), axis=1), memories, values, strict=True)
        return [self.net.decode(part, memory, value.shape) for part, memory, value in parts]

    def encode_back(
        self, inputs: Inputs, memories: list[State], d_features: tf.Tensor, d_decoded: Tensors, d_later: Tensors
    ) -> tuple[Tensors, Tensors]:
        """The next memories were read by `decode` and by the next step, so they have two derivatives."""
        sources = inputs.gradients + inputs.values, graphs.floats(memories)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            encoded = [tf.identity(output) for output in graphs.floats(self.encode(inputs, memories))]
        return graphs.gradient(tape, encoded, sources, [d_features, *graphs.added(d_decoded, d_later)])

    def decode_back(
        self, memories: list[State], outputs: tf.Tensor, values: Tensors, d_steps: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        sources = outputs, graphs.floats(memories)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            steps = self.decode(outputs, memories, values)
        return graphs.gradient(tape, steps, sources, d_steps)


class JoinedRunner(FusedRunner):
    """Encodes all variables as one vector, in far fewer operations."""

    def encode(self, inputs: Inputs, memories: list[State]) -> tuple[tf.Tensor, list[State]]:
        context = Context(_joined(inputs.values), inputs.step)
        return self.net.encode(_joined(inputs.gradients), (), context)[0], memories

    def decode(self, outputs: tf.Tensor, memories: list[State], values: Tensors) -> Tensors:
        steps = tf.split(self.net.decode(outputs, (), outputs.shape[1:]), self.columns(values))
        return [tf.reshape(step, value.shape) for step, value in zip(steps, values, strict=True)]


def _joined(tensors: Tensors) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def runner_for(net: LayeredNet) -> FusedRunner:
    """A user's own preprocessing might look at a whole variable, so it gets them one by one."""
    can_join = isinstance(net, CoordinateWiseDeepLSTM) and not net._runs_users_code
    return JoinedRunner(net) if can_join else FusedRunner(net)
