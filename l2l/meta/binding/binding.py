"""A problem as variables, a way to draw them, and a loss of given values and a seed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import tensorflow as tf

from l2l._support.seeds import seeded_globals
from l2l._support.signatures import takes
from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Nest, Tensors
from l2l.errors import UserError, listing
from l2l.meta.binding import tracing
from l2l.meta.binding.discovery import Found, discover
from l2l.meta.binding.starts import Starts
from l2l.meta.binding.tracing import Request, seed_pair
from l2l.nets.assignments import Model
from l2l.tasks.problems import Problem

_VALIDATION_BITS = 0x2545F491  # They are flipped in a step's seed, so that its validation data is drawn apart.


class Values(NamedTuple):
    """The values of a problem's variables in an episode."""

    x: Tensors  # those that are stepped
    data: Tensors  # those that the problem makes and only reads
    state: Tensors  # those that it writes, such as batch normalization's averages


class Binding:
    """A problem as a loss of given values and a seed.

    It runs on real variables, which are set before each evaluation, so any model code works.

    Args:
        problem: A callable that returns the loss.
        key: Fixes what the problem draws while it is traced.
        validates: Whether the target is the validation loss, and not the training loss.

    Attributes:
        variables: The variables that are stepped, by name, in the order of `x`.
        value_and_gradients: The training loss and its gradients, as a compiled function of `x` and a seed.
        target_value: The same for the target's loss alone. It leaves the problem's state as it was.
        target_value_and_gradients: That, with its gradients.
        hessian_product: A compiled function of `x`, a seed and a vector. It returns the loss too.
    """

    def __init__(self, problem: Problem, key: int, validates: bool = False) -> None:
        self.discovery = discover(problem, key, validates)
        self.validates = validates
        self._key = key
        self.variables = {found.name: found.variable for found in self.discovery.variables if found.is_stepped}
        self._check_variables()

        self._made = self._select(lambda found: found.is_made_inside)
        self._outside = self._select(lambda found: not found.is_made_inside)
        self._stepped = self._select(lambda found: found.is_stepped)
        self.data_variables = self._select(_is_data)
        self.state_variables = self._select(_is_state)
        self._written = self._select(lambda found: found.is_written and not found.is_stepped)
        self._borrowed = self._select(lambda found: not found.is_made_inside and (found.is_stepped or _is_state(found)))

        self._values_when_bound = graphs.values_of(self._outside)
        with self.untouched():
            self._starts = Starts(self.discovery.problem, self._made) if self._made else None
        self.value_and_gradients = graphs.compiled(self._value_and_gradients)
        self.target_value = graphs.compiled(self.target_loss)
        self.target_value_and_gradients = graphs.compiled(self._target_value_and_gradients)
        self.hessian_product = graphs.compiled(self._hessian_product)
        self._metrics = graphs.compiled(self._measure)

    @property
    def model(self) -> Model:
        """The variables as net assignments see them."""
        shapes = {name: tuple(variable.shape) for name, variable in self.variables.items()}
        return Model(shapes, fixed=[found.name for found in self.discovery.variables if not found.is_stepped])

    @property
    def has_counters(self) -> bool:
        """Whether it writes to variables that are no part of an episode."""
        return len(self._written) > len(self.state_variables)

    def draw(self, key: int) -> Values:
        """Draws an episode's first values. Those of variables from outside are the ones that they had when bound."""
        with self.borrowing():
            graphs.assign(self._outside, self._values_when_bound)  # A start may be computed from them.
            drawn = self._starts.draw(key) if self._starts else []
            graphs.assign(self._outside, self._values_when_bound)
        by_id = dict(zip(map(id, self._made + self._outside), drawn + self._values_when_bound, strict=True))
        return Values(
            x=[by_id[id(variable)] for variable in self._stepped],
            data=[by_id[id(variable)] for variable in self.data_variables],
            state=[by_id[id(variable)] for variable in self.state_variables],
        )

    def borrowing(self) -> AbstractContextManager[None]:
        """Gives the user's model its weights and its state back afterwards."""
        return graphs.restoring(self._borrowed)

    def untouched(self) -> AbstractContextManager[None]:
        """Gives all of the user's variables their values back afterwards, their counters too."""
        return graphs.restoring(self._outside)

    def metrics(self, values: Values, key: int) -> dict[str, float]:
        """Measures what the problem reports besides its loss."""
        if not takes(self.discovery.problem, "metrics"):
            return {}
        with self.untouched():
            return {name: float(value) for name, value in self._metrics(values, seed_pair(key)).items()}

    def _select(self, is_wanted: Callable[[Found], bool]) -> list[tf.Variable]:
        return [found.variable for found in self.discovery.variables if is_wanted(found)]

    def _check_variables(self) -> None:
        variables = self.discovery.variables
        complex_names = [found.name for found in variables if found.is_trainable and found.variable.dtype.is_complex]
        if complex_names:
            raise UserError(
                f"nets step real variables, and these are complex: {listing(complex_names)}. "
                "Keep each as two and join them with tf.complex, or give it trainable=False"
            )
        if not self.variables:
            raise UserError(
                f"the problem has no trainable variable (it has: {listing(found.name for found in variables)})"
            )
        constrained = [found.name for found in variables if found.is_stepped and found.has_constraint]
        if constrained:
            raise UserError(
                f"nets' steps would ignore the constraints of {listing(constrained)}; "
                "remove them, or apply them to the values within the problem"
            )

    # What follows runs inside graphs.

    def load(self, values: Values) -> None:
        """Sets the data and the state. Each evaluation is given its own `x`."""
        graphs.assign(self.data_variables + self.state_variables, values.data + values.state)

    def set_x(self, x: Tensors) -> None:
        """Sets the variables that are stepped."""
        graphs.assign(self._stepped, x)

    def state(self) -> Tensors:
        """Reads the state that the evaluations since `load` have led to."""
        return graphs.values_of(self.state_variables)

    def snapshot(self) -> Tensors:
        """Reads every variable that an evaluation may change, so that one can be repeated."""
        return graphs.values_of(self._written)

    def restore(self, snapshot: Tensors) -> None:
        """Goes back to a snapshot."""
        graphs.assign(self._written, snapshot)

    def call(self, seed: tf.Tensor, python_seed: int | None = None, **arguments: object) -> Nest:
        """Traces the problem on its variables as they stand."""
        remaining = iter(self._made)

        def provide(request: Request) -> tf.Variable:
            variable = next(remaining, None)
            if variable is None:
                names = listing(found.name for found in self.discovery.variables if found.is_made_inside)
                raise UserError(
                    f'the problem should make the same variables in every call, but "{request.name}" is new '
                    f"(it made: {names})"
                )
            return variable

        with seeded_globals(self._key if python_seed is None else python_seed):
            return tracing.call(self.discovery.problem, seed, provide, **arguments)

    def target_loss(self, x: Tensors, seed: tf.Tensor, python_seed: int | None = None) -> tf.Tensor:
        """Traces the target's loss at `x`."""
        self.set_x(x)
        with graphs.restoring(self.state_variables):
            if not self.validates:
                return tf.reshape(self.call(seed, python_seed), [])
            validation_seed = tf.bitwise.bitwise_xor(seed, _VALIDATION_BITS)
            return tf.reshape(self.call(validation_seed, python_seed, validation=True), [])

    def _target_value_and_gradients(self, x: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        with tf.GradientTape() as tape:
            loss = self.target_loss(x, seed)
        return loss, graphs.gradient(tape, loss, self._stepped)

    def _value_and_gradients(self, x: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        self.set_x(x)
        return self._differentiate(seed)

    def _hessian_product(self, x: Tensors, seed: tf.Tensor, vector: Tensors) -> tuple[tf.Tensor, Tensors]:
        self.set_x(x)
        with tf.GradientTape() as tape:
            loss, gradients = self._differentiate(seed)
        return loss, graphs.gradient(tape, gradients, self._stepped, vector)

    def _differentiate(self, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        with tf.GradientTape() as tape:
            loss = tf.reshape(self.call(seed), [])
        return loss, graphs.gradient(tape, loss, self._stepped)

    def _measure(self, values: Values, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        self.load(values)
        self.set_x(values.x)
        metrics = self.call(seed, metrics=True)
        if not isinstance(metrics, dict) or any(tf.convert_to_tensor(value).shape.rank for value in metrics.values()):
            raise UserError("given metrics=True, the problem should return a dict of scalars")
        return metrics


def _is_data(found: Found) -> bool:
    return found.is_made_inside and not found.is_stepped and not found.is_written


def _is_state(found: Found) -> bool:
    """Whether a variable is part of an episode's state. A lone integer of the user's is a counter, and isn't."""
    is_lone_integer = found.variable.dtype.is_integer and found.variable.shape.rank == 0 and "/" not in found.name
    is_counter = is_lone_integer and not found.is_made_inside
    return found.is_written and not found.is_stepped and not is_counter
