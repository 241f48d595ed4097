"""Problems made of other problems."""

import inspect
import math
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any

import tensorflow as tf

import problems as built_in
from problems import checks
from problems.checks import ProblemError
from problems.seeds import Problem, or_random


def ensemble(problems: Sequence[Any], weights: Sequence[float] | None = None) -> Problem:
    """A weighted sum of problems, each given as a problem or as `{name, options}`."""
    if not isinstance(problems, list | tuple) or not problems:
        raise ProblemError(f"an ensemble takes a list of problems; got {problems!r}")
    weights = [1.0] * len(problems) if weights is None else weights
    if not isinstance(weights, list | tuple) or len(weights) != len(problems):
        raise ProblemError(f"an ensemble of {len(problems)} problems takes as many weights; got {weights!r}")
    members = [(_member(entry), checks.number("each weight", w)) for entry, w in zip(problems, weights, strict=True)]

    def loss(seed: tf.Tensor | None = None) -> tf.Tensor:
        seeds, terms = tf.random.split(or_random(seed), len(members)), []
        for index, (member, weight) in enumerate(members):
            with (
                tf.compat.v1.variable_scope(f"problem_{index}", auxiliary_name_scope=False),
                tf.name_scope(f"problem_{index}"),
            ):
                terms.append(
                    weight * (member(seed=seeds[index]) if "seed" in inspect.signature(member).parameters else member())
                )
        widest = max((term.dtype for term in terms), key=lambda dtype: dtype.size)
        return tf.add_n([tf.cast(term, widest) for term in terms])

    return loss


def rescaled(problem: Any, low: float = 0.1, high: float = 10.0) -> Problem:
    """The problem, with each variable that it makes measured in a unit drawn log-uniformly from [low, high].

    An episode starts at the same loss, but needs other step sizes: Lv et al. (2017), arXiv:1703.03633.
    """
    problem = _member(problem)
    bounds = math.log(checks.number("low", low, 1e-30)), math.log(checks.number("high", high, low))

    def create(next_creator: Any, initial_value: Any, **options: Any) -> Any:
        if options.get("trainable") is False:
            return next_creator(initial_value=initial_value, **options)
        as_data = options | {"name": f"{options.get('name') or 'Variable'}_unit", "trainable": False, "dtype": None}
        unit = next_creator(initial_value=lambda: tf.exp(tf.random.uniform([], *bounds)), **as_data)

        def start() -> tf.Tensor:
            value = tf.convert_to_tensor(
                initial_value() if callable(initial_value) else initial_value, options.get("dtype")
            )
            return value / tf.cast(unit, value.dtype)

        variable = next_creator(initial_value=start, **options)
        return variable * tf.cast(unit, variable.dtype)

    @wraps(problem)
    def loss(*arguments: Any, **named: Any) -> tf.Tensor:
        with tf.variable_creator_scope(create):
            return problem(*arguments, **named)

    return loss


def _member(entry: Any) -> Problem:
    if callable(entry):
        return entry
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or not {"name"} <= entry.keys() <= {"name", "options"}:
        raise ProblemError(f"expected a problem or {{name, options}}; got {entry!r}")
    factory = getattr(built_in, checks.one_of("problem", entry["name"], [n for n in built_in.__all__ if n.islower()]))
    options = entry.get("options") or {}
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise ProblemError(
            f"{entry['name']}: {error} (it takes: {', '.join(inspect.signature(factory).parameters)})"
        ) from None
    return factory(**options)
