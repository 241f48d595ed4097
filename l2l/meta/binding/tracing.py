"""Calls a problem while deciding what its `tf.Variable` and `get_variable` calls return."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from l2l._support.validation import takes
from l2l._tensorflow import randomness
from l2l.errors import UserError

Problem = Callable[..., Any]
SEED = tf.TensorSpec([2], tf.int32)


class Request(NamedTuple):
    """A variable that the problem asks for."""

    name: str
    trainable: bool
    initial_value: Callable[[], tf.Tensor]


Provider = Callable[[Request], tf.Variable]


def check_signature(problem: Problem) -> None:
    if not callable(problem):
        raise UserError(f"a problem is a callable that returns the loss; got {problem!r}")
    try:
        inspect.signature(problem).bind(**({"seed": None} if takes(problem, "seed") else {}))
    except TypeError as error:
        raise UserError(f'a problem needs no argument but "seed", and this one is {error}') from None


def call(problem: Problem, seed: tf.Tensor, provide: Provider, **arguments: Any) -> Any:
    if takes(problem, "seed"):
        arguments["seed"] = seed
    with randomness.following(seed), _providing(provide):
        return problem(**arguments)


def with_autograph(problem: Problem) -> Problem:
    """The problem, with Python's `if` and `for` on tensors turned into graph operations."""

    def call_problem(**arguments: Any) -> Any:
        return problem(**arguments)

    converted = tf.autograph.to_graph(call_problem)
    converted.__signature__ = inspect.signature(problem)
    return converted


@contextmanager
def _providing(provide: Provider) -> Iterator[None]:
    by_name: dict[str, tf.Variable] = {}

    def create(next_creator: Any, initial_value: Any = None, dtype: Any = None, **options: Any) -> tf.Variable:
        def draw() -> tf.Tensor:
            return tf.convert_to_tensor(initial_value() if callable(initial_value) else initial_value, dtype)

        name = "/".join(filter(None, [tf.get_current_name_scope(), options.get("name") or "Variable"]))
        return provide(Request(name, options.get("trainable") is not False, draw))

    def get(getter: Any, name: str, shape: Any, dtype: Any, initializer: Any, **options: Any) -> tf.Variable:
        if name not in by_name:
            with tf.name_scope(""):
                start = partial(_initialize, initializer, shape, dtype)
                by_name[name] = tf.Variable(start, options.get("trainable"), name=name)
        return by_name[name]

    scope = tf.compat.v1.get_variable_scope()
    with (
        tf.variable_creator_scope(create),
        tf.compat.v1.variable_scope(scope, custom_getter=get, auxiliary_name_scope=False),
    ):
        yield


def _initialize(initializer: Any, shape: Any, dtype: Any) -> tf.Tensor:
    """The start value that `tf.compat.v1.get_variable` would give."""
    dtype = tf.as_dtype(dtype)
    if initializer is None:
        initializer = tf.compat.v1.glorot_uniform_initializer if dtype.is_floating else tf.zeros_initializer
    if isinstance(initializer, type):
        initializer = initializer()
    if callable(initializer):
        initializer = initializer() if shape is None else initializer(tf.TensorShape(shape).as_list(), dtype=dtype)
    return tf.convert_to_tensor(
        initializer, dtype_hint=None if dtype == tf.float32 else dtype
    )  # float32 is the default
