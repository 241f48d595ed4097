"""The contract of a net that runs in any framework."""

import abc
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import optree
from numpy.typing import ArrayLike

from l2l.nets.rules.arrays import Array, Arrays, Nest, Shape

State = Nest  # whose shapes are fixed
NamedWeights = Mapping[str, Array]


class _ValueAndStep(NamedTuple):
    value: Array
    step: Array


class Context(_ValueAndStep):
    """What a net may look at besides the gradient. It unpacks as `value, step`.

    Attributes:
        value: The variable, before the step.
        step: The steps taken so far in this episode, as an int32 scalar.
        horizon: The steps that the episode will have, likewise, or None if the net isn't told.
        total: The sum of `Rule.shared` over all of the net's variables before this step, or None.
    """

    horizon: Array | None = None
    total: Array | None = None

    def __new__(cls, value: Array, step: Array, horizon: Array | None = None, total: Array | None = None) -> Self:
        context = super().__new__(cls, value, step)
        context.horizon = horizon
        context.total = total
        return context

    def _replace(self, **changes: Array) -> Self:
        return type(self)(**(self._asdict() | {"horizon": self.horizon, "total": self.total} | changes))


class Batch(NamedTuple):
    """A step's arguments for several variables of one shape. Each array but `context.total` has a row for each."""

    gradient: Array
    state: State
    context: Context


class Rule(abc.ABC):
    """A net as pure functions of arrays, which is trained in TensorFlow and runs in PyTorch and JAX too.

    A subclass's constructor's arguments are its `net_options`. Its methods may use only `xp` on arrays.

    Examples:
        >>> class SignDescent(Rule):
        ...     def initial_weights(self):
        ...         return {"rate": 0.25}
        ...
        ...     def step(self, xp, weights, gradient, state, context):
        ...         return -weights["rate"] * xp.sign(gradient), state
        >>> import l2l, problems
        >>> l2l.MetaOptimizer(own={"net": SignDescent}).meta_loss(problems.simple(), 2).update().fx
        0.25
    """

    can_batch = True  # whether `step_batches` takes batches of more than one variable
    starts_from_value = True  # whether the first state may be anything but zeros

    def initial_weights(self) -> Mapping[str, ArrayLike]:
        """The weights before any training.

        Returns:
            Numbers or NumPy arrays, each under a name or `layer/name`.
        """
        return {}

    def initial_state(self, xp: Arrays, value: Array) -> State:
        """The state at the start of an episode.

        Args:
            xp: The framework's functions.
            value: The variable's first value.

        Returns:
            A nest of arrays, whose shapes and types no step may change.
        """
        return ()

    def shared(self, state: State) -> Array | None:
        """Lets the variables see one another: the next step's `context.total` is the sum of these over all of them.

        Args:
            state: One variable's.

        Returns:
            One of the state's arrays as it is, whose shape is the same for every variable. By default None.
        """
        return None

    @abc.abstractmethod
    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        """One step, with no side effects, and no Python branch on an array's values.

        Args:
            xp: The framework's functions.
            weights: By the names of `initial_weights`, in the gradient's type.
            gradient: The loss's gradient for one variable, with inputs before outputs as in Keras.
            state: What the last step, or `initial_state`, returned for that variable.
            context: The variable's value, the step's number, the horizon, and the sum of what is `shared`.

        Returns:
            The step to add to the variable, and the next state.
        """

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        """`step` for every variable of every batch, with the results stacked likewise."""

        def step(total: Array | None, row: Nest) -> tuple[Array, State]:
            gradient, state, fields = row
            return self.step(xp, weights, gradient, state, Context(*fields)._replace(total=total))

        results = []
        for gradient, state, context in batches:
            rows = gradient, state, [*context] if context.horizon is None else [*context, context.horizon]
            if gradient.shape[0] > 1:
                results.append(xp.map(partial(step, context.total), rows))
            else:  # Mapping costs more than it saves. Stacking copies, as a rule may keep a tensor that will change.
                results.append(optree.tree_map(lambda leaf: xp.stack([leaf]), step(context.total, only_row(rows))))
        return results

    def check_shape(self, shape: Shape) -> None:  # noqa: B027
        """Raises a ValueError, which says what it takes, for a variable that it can't step."""

    def example_shape(self) -> Shape:
        """A shape that it takes."""
        return (2, 2)


def as_batch(xp: Arrays, gradient: Array, state: State, context: Context) -> Batch:
    """Of one variable."""

    def as_row(array: Array) -> Array:
        return xp.reshape(array, (1, *array.shape))

    rows = optree.tree_map(as_row, [context.value, context.step, context.horizon])
    return Batch(as_row(gradient), optree.tree_map(as_row, state), Context(*rows)._replace(total=context.total))


def only_row(nest: Nest) -> Nest:
    """Undoes `as_batch`."""
    return optree.tree_map(lambda leaf: leaf[0], nest)


def start_of(rule: Rule) -> dict[str, np.ndarray]:
    """Its initial weights as float32 arrays."""
    as_array = partial(np.asarray, dtype=np.float32)
    return {name: as_array(weight) for name, weight in rule.initial_weights().items()}
