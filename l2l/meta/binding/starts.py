"""Draws start values for the variables that a problem makes."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from l2l._support.seeds import derive_seed, seeded_globals
from l2l.meta.binding import tracing


class _AllMadeError(Exception):
    """Cuts the problem short: its loss isn't needed."""


def start_values(
    problem: tracing.Problem,
    seed: tf.Tensor,
    variable_for: Callable[[int, tracing.Request, tf.Tensor], tf.Variable],
    count: int | None = None,
) -> list[tf.Tensor]:
    """Traces the problem, no further than its `count`-th variable."""
    graph = tf.compat.v1.get_default_graph()
    drawn: list[tf.Tensor | tf.Variable] = []

    def provide(request: tracing.Request) -> tf.Variable:
        value = request.initial_value()
        variable = variable_for(len(drawn), request, value)
        variable.assign(value)  # Later variables may start from this one.
        in_loop = tf.compat.v1.get_default_graph() is not graph  # Then only the variable gets out.
        drawn.append(variable if in_loop else value)
        if len(drawn) == count and not in_loop:
            raise _AllMadeError
        return variable

    with suppress(_AllMadeError):
        tracing.call(problem, seed, provide)
    return [tf.convert_to_tensor(value) for value in drawn]


def seed_pair(key: int) -> np.ndarray:
    return np.array([key % 2**31, derive_seed(key) % 2**31], np.int32)


class Starts:
    def __init__(self, problem: tracing.Problem, variables: Sequence[tf.Variable]) -> None:
        self._problem, self._variables = problem, variables
        # Values that NumPy or a Keras initializer drew are constants in a graph, so they need a new one each time.
        first, second = (self._trace(python_seed) for python_seed in (0, 1))
        pairs = zip(first(seed_pair(0)), second(seed_pair(0)), strict=True)
        self._graph = first if all(np.array_equal(a, b) for a, b in pairs) else None

    def draw(self, key: int) -> list[tf.Tensor]:
        return (self._graph or self._trace(key))(seed_pair(key))

    def _trace(self, python_seed: int) -> Callable[[np.ndarray], list[tf.Tensor]]:
        def draw(seed: tf.Tensor) -> list[tf.Tensor]:
            return start_values(self._problem, seed, lambda index, *_: self._variables[index], len(self._variables))

        with seeded_globals(python_seed):
            return tf.function(draw, autograph=False).get_concrete_function(tracing.SEED)
