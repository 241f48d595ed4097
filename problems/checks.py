"""Checks of a problem's options."""

import math
from collections.abc import Collection
from numbers import Integral, Real

MAX_NUMBERS = 2**31 - 1  # in one tensor
MAX_PARTS = 10_000  # layers or variables; each adds operations to a graph


class ProblemError(ValueError):
    """A mistake in a problem's options or data."""


def count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Checks that an option is a whole number within bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ProblemError(f"{name} should be a whole number of at least {least}; got {value!r}")
    if int(value) > most:
        raise ProblemError(f"{name} is {int(value):,}, past the limit of {most:,}; lower it")
    return int(value)


def counts(name: str, values: object) -> tuple[int, ...]:
    """Checks that an option is a list of layers' sizes."""
    if not isinstance(values, list | tuple):
        raise ProblemError(f"{name} should be a list of sizes, such as [20]; got {values!r}")
    count(f"the length of {name}", len(values), least=0, most=MAX_PARTS)
    return tuple(count(f"each of {name}", value) for value in values)


def tensor_size(options: str, *lengths: int) -> None:
    """Refuses a tensor of this shape if it is too large. `options` names those that set it."""
    size = math.prod(lengths)
    if size > MAX_NUMBERS:
        raise ProblemError(f"a tensor would hold {size:,} numbers, past the limit of {MAX_NUMBERS:,}; lower {options}")


def number(name: str, value: object, least: float = -math.inf, below: float = math.inf) -> float:
    """Checks that an option is a finite number within bounds."""
    if isinstance(value, Real) and not isinstance(value, bool):
        as_float = float(value)
        if math.isfinite(as_float) and least <= as_float < below:
            return as_float
    raise ProblemError(f"{name} should be a finite number in [{least}, {below}); got {value!r}")


def one_of(name: str, value: object, known: Collection[str]) -> str:
    """Checks that an option is one of the known names."""
    if not isinstance(value, str) or value not in known:
        raise ProblemError(f"unknown {name} {value!r} (known: {', '.join(known)})")
    return value
