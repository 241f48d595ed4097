"""Finds problems whose batches don't follow the seed, or never change."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Nest
from l2l.errors import UserError
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.binding.tracing import seed_pair

ADVICE = (
    "Draw batches with tf.random or from the problem's `seed` argument, as in "
    "tf.gather(data, tf.random.uniform([batch_size], 0, len(data), tf.int32)), and not from an iterator or NumPy"
)

_GET_NEXT = {"IteratorGetNext", "IteratorGetNextSync"}
_UNREPEATABLE_OPS = re.compile("Iterator|Dataset|Queue|PyFunc|Random|Rng|Sample|TruncatedNormal|Multinomial")
_TRIES = 4
_NUDGE = 0.1
_ROUNDING = 1e-4


def check(binding: Binding) -> None:
    """Refuses a problem that would get one batch for ever."""
    op_types = binding.discovery.training_op_types  # Validation may well use one batch, or go through all.
    if "MakeIterator" in op_types and op_types & _GET_NEXT and _restarts_on_one_batch(binding):
        raise UserError(
            "the problem makes a new iterator each time, as next(iter(dataset)) does, "
            f"so it gets the first batch at every step. {ADVICE}"
        )
    if binding.discovery.may_draw_in_python and is_repeatable(binding) and _has_frozen_draws(binding):
        raise UserError(
            "the problem's loss depends on a draw from NumPy or `random`, which would be a constant in its graph, and "
            "so the same at every step. Draw with tf.random, or draw fixed data outside the problem"
        )


def warn_of_iterator(binding: Binding) -> None:
    """Warns that a seed can't fix the batches, if the problem takes them from an iterator that lives outside it."""
    op_types = binding.discovery.op_types
    if op_types & {*_GET_NEXT, "IteratorGetNextAsOptional"} and "MakeIterator" not in op_types:
        warning = f"The seed can't fix batches that come from an iterator, so episodes differ. {ADVICE}"
        warnings.warn(warning, stacklevel=1)


def require_repeatable(binding: Binding, who_needs: str) -> None:
    """Raises a UserError if the same values and seed can give another loss or gradient."""
    if not is_repeatable(binding):
        raise UserError(f"{who_needs} the same batches, but the problem gives other losses for one seed. {ADVICE}")


def is_repeatable(binding: Binding) -> bool:
    """Whether the same values and seed always give the same losses and gradients."""
    op_types = [op_type for op_type in binding.discovery.op_types if not op_type.startswith("Stateless")]
    if not any(map(_UNREPEATABLE_OPS.search, op_types)):
        return True
    return _all_close([_first_evaluation(binding) for _ in range(_TRIES)])


def probe(binding: Binding) -> list[float]:
    """Gives the norms of the losses and gradients at and near a start, or none if the batches don't follow the seed."""
    if not is_repeatable(binding):
        return []
    results = tf.nest.flatten([_first_evaluation(binding), _first_evaluation(binding, _nudged)])
    return [float(np.linalg.norm(result)) for result in results]


def _nudged(value: tf.Tensor) -> tf.Tensor:
    """Moves a value off its start, where problems may agree, as (x − 1)² and (x + 1)² do at 0."""
    return value + _NUDGE * tf.random.stateless_normal(value.shape, [0, 0], dtype=value.dtype)


def _first_evaluation(binding: Binding, move: Callable[[tf.Tensor], tf.Tensor] = tf.identity) -> Nest:
    """Computes the losses and gradients for a fixed seed, where `move` takes each variable from a fixed start."""
    seed = tf.constant(seed_pair(0))

    def evaluate(start: graphs.Tensors) -> Nest:
        x = list(map(move, start))
        validation = binding.target_value(x, seed) if binding.validates else ()
        return validation, binding.value_and_gradients(x, seed)

    return _from_the_start(binding, evaluate)


def _restarts_on_one_batch(binding: Binding) -> bool:
    @graphs.compiled
    def batches(x: graphs.Tensors, seed: tf.Tensor) -> Nest:
        binding.set_x(x)
        loss = binding.call(seed)
        ops = [op for op in tf.compat.v1.get_default_graph().get_operations() if op.type in _GET_NEXT]
        numbers = [output for op in ops for output in op.outputs if output.dtype.is_numeric]
        return numbers or loss  # Those of an inner function are out of reach.

    return _all_close(
        [_from_the_start(binding, lambda x, key=key: batches(x, seed_pair(key))) for key in range(_TRIES)]
    )


def _has_frozen_draws(binding: Binding) -> bool:
    """Traces the problem twice, and compares its losses at one start, which may itself be drawn in Python."""
    start = binding.draw(key=0)

    def loss(python_seed: int) -> Nest:
        def evaluate() -> Nest:
            seed = tf.constant(seed_pair(0))
            binding.load(start)
            validation = binding.target_loss(start.x, seed, python_seed) if binding.validates else ()
            binding.set_x(start.x)
            return validation, binding.call(seed, python_seed)

        with binding.untouched():
            return graphs.compiled(evaluate)()

    return not _all_close([loss(python_seed=0), loss(python_seed=1)])


def _from_the_start(binding: Binding, evaluate: Callable[..., Nest]) -> Nest:
    with binding.untouched():
        values: Values = binding.draw(key=0)
        binding.load(values)
        return evaluate(values.x)


def _all_close(results: list[Nest]) -> bool:
    first, *others = [[np.asarray(leaf, np.complex128) for leaf in tf.nest.flatten(result)] for result in results]
    return all(all(map(_is_close, first, other)) for other in others)


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    largest = np.abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=_ROUNDING * largest, equal_nan=True)
