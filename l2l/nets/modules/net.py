"""`Net`, the contract of a net that is written in TensorFlow."""

import abc

import sonnet as snt
import tensorflow as tf

from l2l._tensorflow.graphs import Tensors
from l2l.nets.arrays import Shape
from l2l.nets.rule import Context, State


class Net(snt.Module):
    """A net that is written in TensorFlow. It proposes steps for one variable at a time, and all share its weights.

    A subclass's constructor's arguments are its `net_options`. Its weights may be variables, Sonnet modules or Keras
    layers, and may be made on first use. It runs only in TensorFlow, where a `Rule` runs anywhere.

    Args:
        name: The module's name; by default, its class's in lower case.

    Examples:
        >>> class SignDescent(Net):
        ...     def __call__(self, gradient, state, context=None):
        ...         return -0.5 * tf.sign(gradient), state
        >>> step, _ = SignDescent()(tf.constant([3.0, -2.0]), ())
        >>> step.numpy().tolist()
        [-0.5, 0.5]
    """

    has_reviews = False  # Only a `Rule` can have them.

    def __init__(self, name: str | None = None) -> None:
        name = name or type(self).__name__.lower()
        super().__init__(name=name.lstrip("_") or "net")  # Graphs refuse a scope that starts with an underscore.

    def initial_state(self, value: tf.Tensor) -> State:
        """Gives a variable's state at the start of an episode.

        Args:
            value: The variable's first value.

        Returns:
            A nest of tensors, whose shapes and types no step may change.
        """
        return ()

    @abc.abstractmethod
    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        """Computes one step, with no side effects.

        Args:
            gradient: The loss's gradient for one variable.
            state: What the last step, or `initial_state`, returned for that variable.
            context: The variable's value, the step's number and the horizon.

        Returns:
            The step to add to the variable, and the next state.
        """

    def check_shape(self, shape: Shape) -> None:
        """Refuses variables that the net can't step.

        Args:
            shape: The shape of a variable.

        Raises:
            ValueError: Saying what the net takes.
        """

    def example_shape(self) -> Shape:
        """Gives a shape that the net takes. One step on it makes any weights that are built on first use.

        Returns:
            `(2, 2)`, unless a subclass says otherwise.
        """
        return (2, 2)

    def initial_model_state(self, values: Tensors) -> State:
        """Gives the state for all of the net's variables in a model."""
        return [self.initial_state(value) for value in values]

    def step_model(self, gradients: Tensors, state: State, contexts: list[Context]) -> tuple[Tensors, State]:
        """Computes the steps of all of the net's variables in a model, and the next model state."""
        results = [self(*arguments) for arguments in zip(gradients, state, contexts, strict=True)]
        return [step for step, _ in results], [next_state for _, next_state in results]


def example_step(net: Net) -> tuple[tf.Tensor, State]:
    """Takes one step on a variable of ones, which makes any weights that the net builds on first use."""
    value = tf.ones(net.example_shape())
    return net(value, net.initial_state(value), Context(value, tf.constant(0)))
