"""The values in a spec that vary: grids, computed values and random ones.

These classes' names and fields are part of stored trials' identities.
"""

import inspect
import itertools
import math
import random
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from l2l._support.validation import Finite, Positive, check
from l2l.errors import UserError
from l2l.space.limits import MAX_TRIALS
from l2l.space.trees import Tree

_LONGEST_RANGE = 10_000_000  # It is listed in memory.


@dataclass
class Literal:
    """A value that stands for itself."""

    value: Tree


@dataclass
class Grid:
    """A value that takes each of some values in turn."""

    values: list[Tree]


@dataclass
class Computed:
    """A function of the rest of the variant."""

    function: Callable[[Tree], Tree]

    @property
    def parameter(self) -> str:
        """The name that the function has for its argument."""
        return next(iter(inspect.signature(self.function).parameters))


@dataclass
class Choice:
    """One of the options, at random."""

    options: list[Tree]

    def sample(self) -> Tree:
        """Draws from Python's global generator."""
        return random.choice(self.options)


@dataclass
class Range:
    """A random number: `uniform`, `loguniform` or `randint`."""

    kind: str
    low: Any  # an int for randint, and otherwise a float
    high: Any

    def sample(self) -> float:
        """Draws from Python's global generator."""
        if self.kind == "randint":
            return random.randrange(self.low, self.high)
        if self.kind == "uniform":
            return random.uniform(self.low, self.high)
        drawn = math.exp(random.uniform(math.log(self.low), math.log(self.high)))
        return min(max(drawn, self.low), self.high)  # Rounding may carry it past a bound.


Varying = Grid | Computed | Choice | Range


def grid_search(values: Iterable[Tree]) -> dict[str, Tree]:
    """Makes a grid, which takes each of the values in turn. Grids multiply, and a value may hold more grids.

    Args:
        values: Any finite iterable, such as a list, a range or `itertools.product(...)`.

    Returns:
        `{"grid_search": [...]}`, as a file would have it.

    Raises:
        UserError: If an iterator has more values than an experiment may have trials.

    Examples:
        >>> grid_search(range(2))
        {'grid_search': [0, 1]}
    """
    return {"grid_search": _listed(values)}


def sample_from(function: Callable[..., Tree]) -> Computed:
    """Makes a value that a function computes for each variant.

    Args:
        function: Takes no argument, or one that holds both the spec's keys and the config's. So `spec.config.a`
            and `config["a"]` both work. It may read other computed values, and may return a grid.

    Returns:
        A value for a spec.

    Raises:
        UserError: If `function` isn't callable.
    """
    if not callable(function):
        raise UserError(f"sample_from takes a function; got {function!r}")
    return Computed(function if inspect.signature(function).parameters else lambda spec: function())


def literal(value: Tree) -> Literal:
    """Marks a value as standing for itself, even if it looks like a grid or a computed value.

    Args:
        value: Anything, such as a one-argument lambda that a trial should get as it is.

    Returns:
        A value for a spec.
    """
    return Literal(value)


def choice(options: Iterable[Tree]) -> Choice:
    """Makes a value that is drawn from the options for each variant.

    Args:
        options: Any finite iterable.

    Returns:
        A value for a spec.

    Raises:
        UserError: If there are no options.
    """
    return Choice(checked_values("choice", options))


def uniform(lower: float, upper: float) -> Range:
    """Makes a number that is drawn uniformly for each variant.

    Args:
        lower: The least value.
        upper: The greatest value.

    Returns:
        A value for a spec.

    Raises:
        UserError: If the bounds aren't finite numbers in order.
    """
    return _range("uniform", check(Finite, lower), check(Finite, upper))


def loguniform(lower: float, upper: float) -> Range:
    """Makes a number whose logarithm is drawn uniformly for each variant.

    Args:
        lower: The least value.
        upper: The greatest value.

    Returns:
        A value for a spec.

    Raises:
        UserError: If the bounds aren't positive numbers in order.
    """
    return _range("loguniform", check(Positive, lower), check(Positive, upper))


def randint(lower: int, upper: int) -> Range:
    """Makes an integer that is drawn uniformly for each variant.

    Args:
        lower: The least value.
        upper: One more than the greatest value.

    Returns:
        A value for a spec.

    Raises:
        UserError: If the bounds aren't integers with a value between them.
    """
    return _range("randint", check(int, lower), check(int, upper))


def checked_values(kind: str, values: object) -> list[Tree]:
    """Checks a grid's or a choice's values, and returns them as a list of at least one."""
    listed = _listed(values)
    if not isinstance(listed, list) or not listed:
        raise UserError(f"{kind} takes a list of at least one value; got {reprlib.repr(listed)}")
    return listed


def _listed(values: object) -> object:
    """Lists an iterable. Anything else stays as it is, for an error that can name its place."""
    if isinstance(values, list | str | bytes) or not isinstance(values, Iterable):
        return values
    if isinstance(values, np.ndarray):
        return values.tolist()
    if isinstance(values, set | frozenset):
        return sorted(values, key=repr)  # A set's own order differs from run to run.
    if isinstance(values, tuple) or (isinstance(values, range) and not values[_LONGEST_RANGE:]):
        return list(values)
    listed = list(itertools.islice(values, MAX_TRIALS + 1))
    if len(listed) > MAX_TRIALS:
        raise UserError(f"{reprlib.repr(values)} has more values than the limit of {MAX_TRIALS:,}")
    return listed


def _range(kind: str, low: float, high: float) -> Range:
    if low > high or (low == high and kind == "randint"):
        raise UserError(f"{kind} takes the lower bound first; got {low} and {high}")
    return Range(kind, low, high)
