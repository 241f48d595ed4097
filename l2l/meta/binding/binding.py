"""A problem as variables, a way to draw them, and a loss of given values and a seed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from l2l._support.validation import takes
from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.errors import UserError, listing
from l2l.meta.binding import tracing
from l2l.meta.binding.discovery import discover
from l2l.meta.binding.starts import Starts, seed_pair


def _read(variables: Sequence[tf.Variable]) -> Tensors:
    return [variable.value() for variable in variables]


def _is_stepped(variable: tf.Variable) -> bool:
    return variable.trainable and variable.dtype.is_floating


class Binding:
    """The problem runs on real variables, which are set before each evaluation; so any model code works.

    An episode holds `x`, the values that are stepped, and `data`, those of the other variables made inside.
    """

    def __init__(self, problem: tracing.Problem, key: int) -> None:
        found = discover(problem, key)
        self._problem = found.problem
        self._made, self._outside = found.variables[: found.made_inside], found.variables[found.made_inside :]
        self._made_names = found.names[: found.made_inside]
        named = dict(zip(found.names, found.variables, strict=True))
        self.variables = {name: variable for name, variable in named.items() if _is_stepped(variable)}
        self.data_variables = {name: variable for name, variable in named.items() if name not in self.variables}
        if not self.variables:
            raise UserError(f"the problem has no trainable variable (it has: {listing(named)})")
        self._stepped = list(self.variables.values())
        self._data = [variable for variable in self._made if not _is_stepped(variable)]
        self._borrowed = [variable for variable in self._outside if _is_stepped(variable)]
        self._written = [variable for variable in found.written if not _is_stepped(variable)]
        self._bound_values = _read(self._outside)
        with self._restoring(self._outside):
            self._starts = Starts(self._problem, self._made) if self._made else None
        self.value_and_gradients = graphs.compiled(self._value_and_gradients)
        self.hessian_product = graphs.compiled(self._hessian_product)
        self._metrics = graphs.compiled(self._measure)

    def draw(self, key: int) -> tuple[Tensors, Tensors]:
        """An episode's first `x` and `data`. Variables from outside go back to how they were when bound."""
        with self._restoring(self._borrowed):
            graphs.assign(self._outside, self._bound_values)
            drawn = self._starts.draw(key) if self._starts else []
            graphs.assign(self._outside, self._bound_values)
        values = list(zip(self._made + self._outside, drawn + self._bound_values, strict=True))
        x = [value for variable, value in values if _is_stepped(variable)]
        return x, [value for variable, value in values[: len(drawn)] if not _is_stepped(variable)]

    def borrowing(self) -> Any:
        """Gives the user's trainable variables their values back afterwards."""
        return self._restoring(self._borrowed)

    def untouched(self) -> Any:
        """Also undoes what the problem writes to the user's other variables."""
        return self._restoring(self._outside)

    def metrics(self, x: Tensors, data: Tensors, key: int) -> dict[str, float]:
        if not takes(self._problem, "metrics"):
            return {}
        with self.untouched():
            return {name: float(value) for name, value in self._metrics(x, data, seed_pair(key)).items()}

    # What follows runs inside graphs.

    def set_data(self, data: Tensors) -> None:
        graphs.assign(self._data, data)

    def get_data(self) -> Tensors:
        return _read(self._data)

    def snapshot(self) -> Tensors:
        """What an evaluation may change, and so what repeating one needs."""
        return _read(self._written)

    def restore(self, snapshot: Tensors) -> None:
        graphs.assign(self._written, snapshot)

    def _hessian_product(self, x: Tensors, seed: tf.Tensor, vector: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The loss, and its Hessian times `vector`."""
        graphs.assign(self._stepped, x)
        with tf.GradientTape() as tape:
            loss, gradients = self._differentiate(seed)
        return loss, graphs.gradient(tape, gradients, self._stepped, vector)

    def _value_and_gradients(self, x: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        graphs.assign(self._stepped, x)
        return self._differentiate(seed)

    def _differentiate(self, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        with tf.GradientTape() as tape:
            loss = tf.reshape(self._call(seed), [])
        return loss, graphs.gradient(tape, loss, self._stepped)

    def _measure(self, x: Tensors, data: Tensors, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        graphs.assign(self._stepped + self._data, x + data)
        metrics = self._call(seed, metrics=True)
        if not isinstance(metrics, dict) or any(tf.convert_to_tensor(m).shape.rank for m in metrics.values()):
            raise UserError("given metrics=True, the problem should return a dict of scalars")
        return metrics

    def _call(self, seed: tf.Tensor, **arguments: Any) -> Any:
        remaining = iter(self._made)

        def provide(request: tracing.Request) -> tf.Variable:
            if (variable := next(remaining, None)) is None:
                raise UserError(
                    f'the problem should make the same variables in every call, but "{request.name}" is new '
                    f"(it made: {listing(self._made_names)})"
                )
            return variable

        return tracing.call(self._problem, seed, provide, **arguments)

    @contextmanager
    def _restoring(self, variables: Sequence[tf.Variable]) -> Iterator[None]:
        before = _read(variables)
        try:
            yield
        finally:
            graphs.assign(variables, before)


def bind(problem: Any, key: int) -> list[Binding]:
    """One binding for a problem, or one for each member of a family."""
    if isinstance(problem, Binding):
        return [problem]
    if not isinstance(problem, list | tuple):
        return [Binding(problem, key)]
    if not problem:
        raise UserError("a family needs at least one problem")
    return [binding for member in problem for binding in bind(member, key)]
