"""Steps one variable with its nets, from state that is kept in flat lists."""

from collections.abc import Sequence

import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.nets.base import Context, Net, State


class Stepper:
    """It depends only on the nets, the shape and the type, so variables that have those in common share one."""

    def __init__(self, nets: Sequence[Net], shape: tuple[int, ...], dtype: tf.DType) -> None:
        self._nets = nets
        self._dtype = tf.float32 if dtype.size < 4 else dtype  # Squares of gradients underflow in half precision.
        self._shape = shape
        self._example = tf.nest.map_structure(tf.TensorSpec.from_tensor, self.blank_state())
        self.step = graphs.compiled(self._step)

    def blank_state(self) -> State:
        return self._initial_state(tf.zeros(self._shape, self._dtype))

    def _initial_state(self, value: tf.Tensor) -> State:
        return tf.nest.map_structure(tf.convert_to_tensor, [net.initial_state(value) for net in self._nets])

    def _step(
        self, gradient: tf.Tensor, value: tf.Tensor, flat: Tensors, count: tf.Tensor, rate: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        """Returns the next value and state."""
        gradient, moved, rate = (tf.cast(tensor, self._dtype) for tensor in (gradient, value, rate))
        context = Context(moved, tf.cast(count, tf.int32))
        if flat:  # The first state may depend on the value, which can be unset when the optimizer is built.
            flat = tf.cond(count > 0, lambda: flat, lambda: tf.nest.flatten(self._initial_state(context.value)))
        states = []
        for net, state in zip(self._nets, tf.nest.pack_sequence_as(self._example, tf.nest.flatten(flat)), strict=True):
            step, state = net(gradient, state, context)
            moved += rate * step
            states.append(state)
        return tf.cast(moved, value.dtype), tf.nest.flatten(states)
