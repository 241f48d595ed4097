"""Steps one variable with its nets, from state that is kept in flat lists."""

from collections.abc import Sequence

import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.nets.base import Context, Net, Shape, State


class Stepper:
    """It depends only on the nets, the shape and the type, so variables that have those in common share one."""

    def __init__(self, nets: Sequence[Net], shape: Shape, dtype: tf.DType) -> None:
        self._nets = nets
        self._shape = shape
        # Squares of gradients underflow in half precision.
        self._dtype = tf.float32 if dtype.size < tf.float32.size else dtype
        self._structure = graphs.specs_of(self.blank_state())
        self.step = graphs.compiled(self._step)

    def blank_state(self) -> list[State]:
        """Each net's state, for its shapes and types."""
        return self._initial_state(tf.zeros(self._shape, self._dtype))

    def _initial_state(self, value: tf.Tensor) -> list[State]:
        return tf.nest.map_structure(tf.convert_to_tensor, [net.initial_state(value) for net in self._nets])

    def _step(
        self, gradient: tf.Tensor, value: tf.Tensor, flat_state: Tensors, steps: tf.Tensor, rate: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        """Returns the next value and state."""
        gradient = tf.cast(gradient, self._dtype)
        rate = tf.cast(rate, self._dtype)
        context = Context(tf.cast(value, self._dtype), tf.cast(steps, tf.int32))
        next_value = context.value
        next_states = []
        for net, state in zip(self._nets, self._states(flat_state, steps, context.value), strict=True):
            step, next_state = net(gradient, state, context)
            next_value = next_value + rate * step
            next_states.append(next_state)
        return tf.cast(next_value, value.dtype), tf.nest.flatten(next_states)

    def _states(self, flat_state: Tensors, steps: tf.Tensor, value: tf.Tensor) -> list[State]:
        """The first state may depend on the value, which can be unset when the optimizer is built."""
        if not flat_state:
            return self._structure
        chosen = tf.cond(steps > 0, lambda: flat_state, lambda: tf.nest.flatten(self._initial_state(value)))
        return tf.nest.pack_sequence_as(self._structure, tf.nest.flatten(chosen))
