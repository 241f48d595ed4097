"""The values in a spec that vary: grids, computed values and random ones."""

import inspect
import math
import random
import reprlib
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from l2l._support.validation import Finite, Positive, check
from l2l.errors import UserError, inside
from l2l.space import expressions, trees
from l2l.space.trees import Path


@dataclass
class Literal:
    value: Any


@dataclass
class Grid:
    values: list[Any]


@dataclass
class Computed:
    function: Callable[[Any], Any]

    def __call__(self, spec: Any) -> Any:
        return self.function(spec)


@dataclass
class Choice:
    options: list[Any]

    def sample(self) -> Any:
        return random.choice(self.options)


@dataclass
class Range:
    kind: str
    low: Any
    high: Any

    def sample(self) -> Any:
        if self.kind == "randint":
            return random.randrange(self.low, self.high)
        if self.kind == "uniform":
            return random.uniform(self.low, self.high)
        return min(max(math.exp(random.uniform(math.log(self.low), math.log(self.high))), self.low), self.high)


Varying = Grid | Computed | Choice | Range


def _as_list(values: Any) -> Any:
    return (
        values.tolist()
        if isinstance(values, np.ndarray)
        else list(values)
        if isinstance(values, range | tuple)
        else values
    )


def _filled_list(kind: str, values: Any) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise UserError(f"{kind} takes a list of at least one value; got {reprlib.repr(values)}")
    return values


def grid_search(values: Sequence[Any]) -> dict[str, Any]:
    """Each of the values in turn."""
    return {"grid_search": _as_list(values)}


def sample_from(function: Callable[[Any], Any]) -> Computed:
    """What `function` returns for the variant."""
    if not callable(function):
        raise UserError(f"sample_from takes a function; got {function!r}")
    return Computed(function if inspect.signature(function).parameters else lambda spec: function())  # type: ignore[call-arg]


def literal(value: Any) -> Literal:
    """The value itself, even if it looks like a grid or a computed value."""
    return Literal(value)


def choice(options: Sequence[Any]) -> Choice:
    return Choice(_filled_list("choice", _as_list(options)))


def _range(kind: str, number: Any, low: Any, high: Any) -> Range:
    low, high = check(number, low), check(number, high)
    if low > high or (low == high and kind == "randint"):
        raise UserError(f"{kind} takes the lower bound first; got {low} and {high}")
    return Range(kind, low, high)


def uniform(lower: float, upper: float) -> Range:
    return _range("uniform", Finite, lower, upper)


def loguniform(lower: float, upper: float) -> Range:
    return _range("loguniform", Positive, lower, upper)


def randint(lower: int, upper: int) -> Range:
    """An integer from `lower` up to, but not including, `upper`."""
    return _range("randint", int, lower, upper)


_RANGES: dict[str, Callable[..., Range]] = {"uniform": uniform, "loguniform": loguniform, "randint": randint}


def meaning(value: Any) -> Varying | Literal | None:
    """What a value stands for, in whichever way it is written; None for a plain value or container."""
    if isinstance(value, dict):
        return _written(*next(iter(value.items()))) if len(value) == 1 else None
    if isinstance(value, types.FunctionType):
        names = list(inspect.signature(value).parameters)
        return Computed(value) if names == ["spec"] or (len(names) == 1 and value.__name__ == "<lambda>") else None
    return value if isinstance(value, Varying | Literal) else None


def _written(key: Any, argument: Any) -> Varying | Literal | None:
    if key == "grid_search":
        return Grid(_filled_list(key, argument))
    if key == "eval" and isinstance(argument, str):
        return Computed(expressions.compiled(argument))
    if key == "literal":
        return Literal(argument)
    if key == "choice":
        return choice(argument)
    if key in _RANGES and not isinstance(argument, bool):
        if not isinstance(argument, list | tuple) or len(argument) != 2:
            raise UserError(f"{key} takes [lower, upper]; got {reprlib.repr(argument)}")
        return _RANGES[key](*argument)
    return None


def meaning_at(value: Any, path: Path) -> Varying | Literal | None:
    try:
        return meaning(value)
    except UserError:
        with inside(trees.place(path)):
            raise


def find_varying(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Varying]]:
    """The outermost values that vary."""
    if (found := meaning_at(tree, path)) is None:
        for key, child in trees.children(tree, path):
            yield from find_varying(child, (*path, key))
    elif not isinstance(found, Literal):
        yield path, found


def plain(tree: Any, as_is: bool = False) -> Any:
    """A copy of the containers in a tree where nothing varies any more."""
    if not as_is and isinstance(found := meaning(tree), Literal):
        return plain(found.value, as_is=True)
    if trees.is_container(tree):
        return trees.mapped(tree, lambda _, child: plain(child, as_is))
    return set(tree) if type(tree) is set else tree


def least_variants(tree: Any, path: Path = ()) -> int:
    """Counts without expanding, and checks every option. Only computed grids and choices can make it more."""
    count = 1
    for place, found in find_varying(tree, path):
        if isinstance(found, Grid):
            count *= sum(least_variants(value, place) for value in found.values)
        elif isinstance(found, Choice):
            count *= min(least_variants(option, place) for option in found.options)
    return count
