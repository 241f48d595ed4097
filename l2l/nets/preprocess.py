"""Preprocessing: maps each gradient to one or more features."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, NamedTuple

import pydantic

from l2l._support.signatures import complete_options
from l2l._support.validation import Finite, Positive, check
from l2l.errors import UserError, inside, unknown
from l2l.nets.arrays import ELEMENTWISE, Array, Arrays, Elementwise

_LARGEST_K = 80  # eᵏ must fit in float32.


class Preprocess(NamedTuple):
    """A function that gives each gradient's features, and how many it gives."""

    features: Callable[[Arrays, Array], list[Array]]
    size: int = 1
    k: float = 0.0  # LogAndSign's, for the fused kernel


def clamp(min_value: float | None = None, max_value: float | None = None) -> Preprocess:
    """Makes the preprocessing that clips the gradient."""
    low = -math.inf if min_value is None else check(Finite, min_value, "min_value")
    high = math.inf if max_value is None else check(Finite, max_value, "max_value")
    if low > high:
        raise UserError(f"should be at most max_value ({high}); got {low}", "min_value")
    return Preprocess(lambda xp, gradient: [xp.clip(gradient, low, high)])


def log_and_sign(k: float) -> Preprocess:
    """Makes the preprocessing max(ln(|g| + ε)/k, −1), clip(g·eᵏ, −1, 1) of Andrychowicz et al. (2016)."""
    k = check(Annotated[Positive, pydantic.Field(le=_LARGEST_K)], k, "k")

    def features(xp: Arrays, gradient: Array) -> list[Array]:
        log = xp.maximum(xp.log(xp.abs(gradient) + xp.epsilon(gradient)) / k, -1)
        sign = xp.clip(gradient * math.exp(k), -1, 1)
        return [log, sign]

    return Preprocess(features, size=2, k=k)


_WITH_OPTIONS: dict[str, Callable[..., Preprocess]] = {"Clamp": clamp, "LogAndSign": log_and_sign}


def make_preprocess(name: str | Elementwise, options: Mapping[str, float] | None) -> Preprocess:
    """Makes the preprocessing that a net's options name. A file can name no other function than these."""
    known = [*_WITH_OPTIONS, *ELEMENTWISE]
    if not callable(name) and name not in known:
        raise unknown("preprocessing", name, known, "preprocess_name")
    factory = _WITH_OPTIONS[name] if isinstance(name, str) and name in _WITH_OPTIONS else partial(_alone, name)
    with inside("preprocess_options"):
        return factory(**complete_options(factory, check(dict[str, object], options or {})))


def _alone(function: str | Elementwise) -> Preprocess:
    if callable(function):
        return Preprocess(lambda xp, gradient: [function(gradient)])
    return Preprocess(lambda xp, gradient: [xp.elementwise[function](gradient)])
