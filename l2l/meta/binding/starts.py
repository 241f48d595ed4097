"""Draws start values for the variables that a problem makes."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from l2l._tensorflow.graphs import Tensors
from l2l._tensorflow.private import ConcreteFunction
from l2l.meta.binding import tracing
from l2l.meta.binding.tracing import Request, seed_pair
from l2l.tasks.problems import Problem

VariableFor = Callable[[int, Request, tf.Tensor], tf.Variable]  # given its number, the request and the start value


class _AllMadeError(Exception):
    """Cuts the problem short: its loss isn't needed."""


def start_values(problem: Problem, seed: tf.Tensor, variable_for: VariableFor, count: int | None = None) -> Tensors:
    """Traces the problem, no further than its `count`-th variable."""
    outer_graph = tf.compat.v1.get_default_graph()
    drawn: list[tf.Tensor | tf.Variable] = []

    def provide(request: Request) -> tf.Variable:
        value = request.initial_value()
        variable = variable_for(len(drawn), request, value)
        variable.assign(value)  # Later variables may start from this one.
        is_in_a_loop = tf.compat.v1.get_default_graph() is not outer_graph  # Then only the variable gets out.
        drawn.append(variable if is_in_a_loop else value)
        if len(drawn) == count and not is_in_a_loop:
            raise _AllMadeError
        return variable

    with suppress(_AllMadeError):
        tracing.call(problem, seed, provide)
    return [tf.convert_to_tensor(value) for value in drawn]


class Starts:
    """Draws from one graph if it can. Values from NumPy or a Keras initializer are constants, and need a new one."""

    def __init__(self, problem: Problem, variables: Sequence[tf.Variable]) -> None:
        self._problem = problem
        self._variables = variables
        first = self._trace(python_seed=0)
        second = self._trace(python_seed=1)
        has_same_constants = all(map(np.array_equal, first(seed_pair(0)), second(seed_pair(0))))
        self._graph = first if has_same_constants else None

    def draw(self, key: int) -> Tensors:
        """Draws a start value for each variable."""
        graph = self._graph or self._trace(python_seed=key)
        return graph(seed_pair(key))

    def _trace(self, python_seed: int) -> ConcreteFunction:
        def draw(seed: tf.Tensor) -> Tensors:
            return start_values(self._problem, seed, lambda index, *_: self._variables[index], len(self._variables))

        return tracing.trace(draw, python_seed)
