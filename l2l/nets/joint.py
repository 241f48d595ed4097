"""The contract of a baseline whose step depends on the whole model, or on its variables' names."""

import abc

import tensorflow as tf

from l2l.nets.base import Context, Net, State

Named = dict[str, tf.Tensor]  # by variable

_ONLY_VARIABLE = "variable"


class JointNet(Net):
    """Steps all of its variables at once. It has no weights to train."""

    averages_values = False  # whether it overrides `results`

    @abc.abstractmethod
    def joint_state(self, values: Named) -> State:
        """The state at the start of an episode."""

    @abc.abstractmethod
    def joint_step(self, gradients: Named, state: State, values: Named, step: tf.Tensor) -> tuple[Named, State]:
        """Each variable's step, and the next state."""

    def results(self, values: Named, state: State) -> Named:
        """The values that losses and metrics are reported at."""
        return values

    def initial_state(self, value: tf.Tensor) -> State:
        return self.joint_state({_ONLY_VARIABLE: value})

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        value, step = context or Context(tf.zeros_like(gradient), tf.constant(0))
        steps, state = self.joint_step({_ONLY_VARIABLE: gradient}, state, {_ONLY_VARIABLE: value}, step)
        return steps[_ONLY_VARIABLE], state
