"""Checks of a problem's options."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class ProblemError(ValueError):
    """A mistake in a problem's options or data."""


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ProblemError(f"{name} should be a whole number of at least {least}; got {value!r}")
    return int(value)


def counts(name: str, values: Any) -> tuple[int, ...]:
    if not isinstance(values, list | tuple):
        raise ProblemError(f"{name} should be a list of sizes, such as [20]; got {values!r}")
    return tuple(count(f"each of {name}", value) for value in values)


def number(name: str, value: Any, least: float = -math.inf, below: float = math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not math.isfinite(value)
        or not least <= float(value) < below
    ):
        raise ProblemError(f"{name} should be a finite number in [{least}, {below}); got {value!r}")
    return float(value)


def one_of(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ProblemError(f"unknown {name} {value!r} (known: {', '.join(known)})")
    return value
