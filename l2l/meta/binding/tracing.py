"""Calls a problem while deciding what its `tf.Variable` and `get_variable` calls return."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from l2l._support.seeds import derive_seed, seeded_globals
from l2l._support.signatures import takes
from l2l._tensorflow import graphs, randomness
from l2l._tensorflow.graphs import Nest
from l2l._tensorflow.private import ConcreteFunction
from l2l.errors import UserError
from l2l.tasks.problems import Problem, for_steps, refuse_model

SEED = tf.TensorSpec([2], tf.int32)
_SEED_LIMIT = 2**31


class Request(NamedTuple):
    """A variable that the problem asks for."""

    name: str
    trainable: bool
    initial_value: Callable[[], tf.Tensor]
    has_constraint: bool


Provider = Callable[[Request], tf.Variable]


def seed_pair(key: int) -> np.ndarray:
    """Turns a key into the seed that stateless random operations take."""
    return np.array([key % _SEED_LIMIT, derive_seed(key) % _SEED_LIMIT], np.int32)


def check_signature(problem: object) -> None:
    """Raises a UserError if this can't be called as a problem."""
    if not callable(problem):
        raise UserError(f"a problem is a callable that returns the loss; got {problem!r}")
    refuse_model(problem)
    try:
        inspect.signature(for_steps(problem, validates=False)).bind(**seed_argument(problem, None))
    except TypeError as error:
        raise UserError(f'a problem needs no argument but "seed" and "validation", and this one is {error}') from None


def seed_argument(problem: Problem, seed: tf.Tensor | None) -> dict[str, tf.Tensor | None]:
    """Gives the seed as a keyword argument, if the problem takes one."""
    return {"seed": seed} if takes(problem, "seed") else {}


def call(problem: Problem, seed: tf.Tensor, provide: Provider, **arguments: object) -> Nest:
    """Calls the problem inside a graph. Its random draws follow `seed`, and its variables come from `provide`."""
    with randomness.following(seed), _providing(provide):
        return problem(**arguments, **seed_argument(problem, seed))


def trace(function: Callable[[tf.Tensor], Nest], python_seed: int) -> ConcreteFunction:
    """Traces a function of a seed. What it draws from Python's and NumPy's generators follows `python_seed`."""
    with seeded_globals(python_seed):
        return graphs.compiled(function).get_concrete_function(SEED)


def with_autograph(problem: Problem) -> Problem:
    """Turns a problem's `if` and `for` on tensors into graph operations."""

    def call_problem(**arguments: object) -> Nest:
        return problem(**arguments)

    converted = tf.autograph.to_graph(call_problem)
    converted.__signature__ = inspect.signature(problem)
    return converted


@contextmanager
def _providing(provide: Provider) -> Iterator[None]:
    by_name: dict[str, tf.Variable] = {}

    def create(
        next_creator: object, initial_value: object = None, dtype: tf.DType | None = None, **options: Any
    ) -> tf.Variable:
        def draw() -> tf.Tensor:
            return tf.convert_to_tensor(initial_value() if callable(initial_value) else initial_value, dtype)

        name = "/".join(filter(None, [tf.get_current_name_scope(), options.get("name") or "Variable"]))
        return provide(Request(name, options.get("trainable") is not False, draw, bool(options.get("constraint"))))

    def get_variable(
        getter: object, name: str, shape: tf.TensorShape | None, dtype: tf.DType, initializer: object, **options: Any
    ) -> tf.Variable:
        if name not in by_name:
            start = partial(_initialize, initializer, shape, tf.as_dtype(dtype))
            with tf.name_scope(""):
                by_name[name] = tf.Variable(
                    start, options.get("trainable"), name=name, constraint=options.get("constraint")
                )
        return by_name[name]

    scope = tf.compat.v1.get_variable_scope()
    with (
        tf.variable_creator_scope(create),
        tf.compat.v1.variable_scope(scope, custom_getter=get_variable, auxiliary_name_scope=False),
    ):
        yield


def _initialize(initializer: object, shape: tf.TensorShape | None, dtype: tf.DType) -> tf.Tensor:
    """Computes the start value that `tf.compat.v1.get_variable` would give."""
    if initializer is None:
        initializer = tf.compat.v1.glorot_uniform_initializer if dtype.is_floating else tf.zeros_initializer
    if isinstance(initializer, type):
        initializer = initializer()
    value = initializer
    if callable(initializer):
        value = initializer() if shape is None else initializer(tf.TensorShape(shape).as_list(), dtype=dtype)
    is_default = dtype == tf.float32  # Then the value keeps its own type.
    return tf.convert_to_tensor(value, dtype_hint=None if is_default else dtype)
