"""`Rule`, the contract of a net that runs in any framework."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import optree
from numpy.typing import ArrayLike

from l2l.nets.arrays import Array, Arrays, Nest, Shape

State = Nest  # A step may not change its shapes.
NamedWeights = Mapping[str, Array]
Fields = TypeVar("Fields", bound=tuple)  # a named tuple of arrays

# Steps from one `Rule.review` to the next. It is prime, so that it reaches variables that take turns.
REVIEW_PERIOD = 7


class Validation(NamedTuple):
    """The only numbers that a net gets from a validation batch, for one variable.

    Attributes:
        loss: The model's loss on the batch, as a scalar.
        slopes: A vector of the inner products of that loss's gradient with the variable, and then with each of
            `Rule.probes`. If the first is positive, a smaller variable would do better.
    """

    loss: Array
    slopes: Array


class Context(NamedTuple):
    """The inputs of a net's step besides the gradient.

    Attributes:
        value: The variable, before the step.
        step: The number of steps taken so far in this episode, as an int32 scalar.
        horizon: The number of steps that the episode will have, as an int32 scalar, or None if it is unknown.
        total: The sum of `Rule.shared` over all of the net's variables before this step, or None.
        validation: In `Rule.review`, the feedback from a fresh validation batch, if there is any data for it.
    """

    value: Array
    step: Array
    horizon: Array | None = None
    total: Array | None = None
    validation: Validation | None = None


class Batch(NamedTuple):
    """A step's arguments for several variables of one shape, stacked along a first axis. `context.total` has none."""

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
        >>> l2l.MetaOptimizer(net={"net": SignDescent}).meta_loss(problems.simple(), 2).update().fx
        0.25
    """

    can_batch = True  # whether `step_batches` takes batches of more than one variable
    starts_from_value = True  # whether the first state may be anything but zeros
    weight_dtype: type = np.float32

    def initial_weights(self) -> Mapping[str, ArrayLike]:
        """Gives the weights that meta-training starts from.

        Returns:
            Numbers or NumPy arrays, each under a name or `layer/name`.
        """
        return {}

    def initial_state(self, xp: Arrays, value: Array) -> State:
        """Gives a variable's state at the start of an episode.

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
            state: The state of one variable.

        Returns:
            One of the state's arrays as it is, whose shape is the same for every variable. By default None.
        """
        return None

    @abc.abstractmethod
    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        """Computes one step, with no side effects and no Python branch on an array's values.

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
        """Steps all of a model's variables, and returns each batch's stacked steps and next states.

        It maps `step` over them. A rule overrides it to do part of its work once for the whole model.
        """
        return [_map_rows(xp, partial(self.step, xp, weights), batch) for batch in batches]

    def review(self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context) -> State:
        """Updates the state before the first step and every seventh, with validation feedback or with costly work.

        Args:
            xp: The framework's functions.
            weights: As for `step`.
            gradient: The training loss's gradient, which `step` gets next.
            state: What the last step, or `initial_state`, returned for that variable.
            context: As for `step`, with `validation` too unless there is no validation data.

        Returns:
            The state for `step`.
        """
        return state

    def review_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[State]:
        """Maps `review` over a model's variables, and returns each batch's stacked states."""
        return [_map_rows(xp, partial(self.review, xp, weights), batch) for batch in batches]

    @property
    def has_reviews(self) -> bool:
        """Whether the rule defines a review. If no rule does, the validation loss is never asked for."""
        return type(self).review is not Rule.review or type(self).review_batches is not Rule.review_batches

    def probes(self, state: State) -> Sequence[Array]:
        """Picks more directions along which a review gets the validation loss's slope.

        Args:
            state: The state of one variable.

        Returns:
            Some of the state's arrays as they are, each with as many entries as the variable. By default none.
        """
        return ()

    def hyperparameters(self, xp: Arrays, weights: NamedWeights, state: State, context: Context) -> dict[str, Array]:
        """Reports the numbers that the net has chosen for a variable, which users can log and plot.

        Args:
            xp: The framework's functions.
            weights: As for `step`.
            state: What the last step returned for that variable.
            context: As for the next `step`.

        Returns:
            Arrays of one entry, by name. By default none.
        """
        return {}

    def last_features(self, state: State) -> Array | None:
        """Picks from the state the last inputs of the first layer, whose matrix and bias must be the first weights.

        Evolution strategies then have less noise on PyTorch problems.
        """
        return None

    def by_row(self, state: State) -> Sequence[Array] | None:
        """Picks the state's arrays that have a row for each of a table's, if rows without a gradient change nothing.

        PyTorch then hands the rule only the rows that a sparse gradient has.
        """
        return None

    def averaged_value(self, state: State) -> Array | None:
        """Picks from the state the average that losses are reported at, for an optimizer such as Schedule-Free."""
        return None

    def check_shape(self, shape: Shape) -> None:  # noqa: B027
        """Refuses a variable that the net can't step, by raising a ValueError that says which shapes it takes."""

    def example_shape(self) -> Shape:
        """Gives the shape of some variable that the net can step."""
        return (2, 2)


class WholeModelRule(Rule):
    """A rule that defines `step_batches`. Its `step` treats one variable as the whole model."""

    @abc.abstractmethod
    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        """Steps all of a model's variables, and returns each batch's stacked steps and next states."""

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        if not math.prod(gradient.shape):
            return gradient, state
        (result,) = self.step_batches(xp, weights, [self.batch_of_one(xp, gradient, state, context)])
        return _first_row(result)

    def batch_of_one(self, xp: Arrays, gradient: Array, state: State, context: Context) -> Batch:
        """Makes a batch of one variable. Without a `context.total`, that variable is the whole model."""
        total = self.shared(state) if context.total is None else context.total
        batch = Batch(gradient, state, context._replace(total=None))
        batch = optree.tree_map(lambda leaf: xp.reshape(leaf, (1, *leaf.shape)), batch)
        return batch._replace(context=batch.context._replace(total=total))


def concatenated(xp: Arrays, batches: Sequence[Fields]) -> Fields:
    """Joins a named tuple for each batch into one for the whole model, whose fields have a row for each variable."""
    return type(batches[0])(*(xp.concat(field, 0) for field in zip(*batches, strict=True)))


def by_batch(xp: Arrays, model: Fields, batches: Sequence[Batch]) -> list[Fields]:
    """Splits a named tuple whose fields have a row for each variable into one for each batch."""
    sizes = [batch.gradient.shape[0] for batch in batches]
    return [type(model)(*fields) for fields in zip(*(xp.split(field, sizes, 0) for field in model), strict=True)]


def initial_weight_arrays(rule: Rule) -> dict[str, np.ndarray]:
    """Returns a rule's initial weights as NumPy arrays."""
    return {name: np.asarray(weight, rule.weight_dtype) for name, weight in rule.initial_weights().items()}


def _map_rows(xp: Arrays, function: Callable[[Array, State, Context], Nest], batch: Batch) -> Nest:
    """Calls a function on each variable of a batch, and stacks the results."""
    gradient, state, context = batch
    fields = {name: field for name, field in context._replace(total=None)._asdict().items() if field is not None}

    def on_row(row: Nest) -> Nest:
        gradient, state, fields = row
        return function(gradient, state, Context(**fields, total=context.total))

    if gradient.shape[0] > 1:
        return xp.map(on_row, (gradient, state, fields))
    # Mapping costs more than it saves. Stacking copies, as a rule may keep a tensor that will change.
    return optree.tree_map(lambda leaf: xp.stack([leaf]), on_row(_first_row((gradient, state, fields))))


def _first_row(nest: Nest) -> Nest:
    return optree.tree_map(lambda leaf: leaf[0], nest)
