"""Problems made of other problems."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import tensorflow as tf

import problems as built_in
from problems import checks
from problems.checks import ProblemError
from problems.seeds import Problem, or_random

Member = Problem | str | Mapping[str, Any]  # a problem, a function's name, or `{name, options}`

_SMALLEST_UNIT = 1e-30


def ensemble(problems: Sequence[Member], weights: Sequence[float] | None = None) -> Problem:
    """A weighted sum of problems.

    Args:
        problems: Each is a problem, the name of a function here, or `{name, options}`.
        weights: One for each; by default, all are 1.

    Returns:
        The problem. Its variables are under `problem_0/`, `problem_1/`, … It has a validation loss if all members do.

    Raises:
        ProblemError: If a member is unknown, or the weights don't fit.

    Examples:
        >>> float(ensemble(["simple", "simple"], weights=[1, 2])())
        3.0
    """
    if not isinstance(problems, list | tuple) or not problems:
        raise ProblemError(f"an ensemble takes a list of problems; got {problems!r}")
    if weights is None:
        weights = [1.0] * len(problems)
    if not isinstance(weights, list | tuple) or len(weights) != len(problems):
        raise ProblemError(f"an ensemble of {len(problems)} problems takes as many weights; got {weights!r}")
    members = [(_member(entry), checks.number("each weight", w)) for entry, w in zip(problems, weights, strict=True)]
    if all("validation" in inspect.signature(member).parameters for member, _ in members):
        return _ValidatedEnsemble(members)
    return _weighted_sum(members)


class _ValidatedEnsemble:
    def __init__(self, members: list[tuple[Problem, float]]) -> None:
        self._members = members

    def __call__(self, seed: tf.Tensor | None = None, validation: bool | None = None) -> tf.Tensor:
        if validation is None:
            return _weighted_sum(self._members)(seed)
        return _weighted_sum([(partial(member, validation=validation), weight) for member, weight in self._members])(
            seed
        )

    def __known_as__(self) -> Problem:
        return _weighted_sum(self._members)


def _weighted_sum(members: list[tuple[Problem, float]]) -> Problem:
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


def rescaled(problem: Member, low: float = 0.1, high: float = 10.0) -> Problem:
    """A problem with each variable that it makes measured in a unit drawn log-uniformly from [low, high].

    An episode starts at the same loss, but needs other step sizes: Lv et al. (2017), arXiv:1703.03633.

    Args:
        problem: A problem, the name of a function here, or `{name, options}`.
        low: The least unit.
        high: The greatest.

    Returns:
        The problem. Each variable gets a new unit in each episode.

    Raises:
        ProblemError: If the bounds aren't positive and in order.
    """
    problem = _member(problem)
    low = checks.number("low", low, least=_SMALLEST_UNIT)
    high = checks.number("high", high, least=low)
    bounds = math.log(low), math.log(high)

    def create(next_creator: Callable[..., tf.Variable], initial_value: object, **options: Any) -> tf.Tensor:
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
    def loss(*arguments: object, **named: object) -> tf.Tensor:
        with tf.variable_creator_scope(create):
            return problem(*arguments, **named)

    return loss


def _member(entry: Member) -> Problem:
    if callable(entry):
        return entry
    if isinstance(entry, str):
        entry = {"name": entry}
    if not isinstance(entry, Mapping) or not {"name"} <= entry.keys() <= {"name", "options"}:
        raise ProblemError(f"expected a problem or {{name, options}}; got {entry!r}")
    functions = [name for name in built_in.__all__ if name.islower()]
    function = getattr(built_in, checks.one_of("problem", entry["name"], functions))
    options = entry.get("options") or {}
    signature = inspect.signature(function)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ProblemError(f"{entry['name']}: {error} (it takes: {', '.join(signature.parameters)})") from None
    return function(**options)
