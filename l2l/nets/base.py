"""The contract that every net meets, learned or written by hand."""

import abc
from typing import Any, NamedTuple

import sonnet as snt
import tensorflow as tf

State = Any  # a nest of tensors


class Context(NamedTuple):
    """What a net may look at besides the gradient."""

    value: tf.Tensor  # the variable, before the step
    step: tf.Tensor  # int32: the steps taken so far in this episode


class Net(snt.Module):
    """Proposes steps for one variable at a time. All variables share its weights."""

    def __init__(self, name: str | None = None) -> None:
        # Graphs refuse a scope whose name starts with an underscore.
        super().__init__(name=(name or type(self).__name__.lower()).lstrip("_") or "net")

    def initial_state(self, value: tf.Tensor) -> State:
        """The state at the start of an episode, for a variable like `value`."""
        return ()

    @abc.abstractmethod
    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        """Returns the step to add to the variable and the next state. It has no side effects."""

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Raises ValueError, saying what it takes, if the net can't step a variable of `shape`."""

    def example_shape(self) -> tuple[int, ...]:
        """A shape that the net takes. One step on it makes any weights that are built on first use."""
        return (2, 2)
