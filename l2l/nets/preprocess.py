"""Preprocessing: maps each gradient to one or more features."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import pydantic
import tensorflow as tf

from l2l._support.validation import Finite, Positive, check, complete_options
from l2l.errors import UserError, inside, unknown

Preprocess = Callable[[tf.Tensor], tf.Tensor]
Features = Callable[[tf.Tensor], list[tf.Tensor]]

# A saved file names its preprocessing, so only these functions can be reached by name.
_MATH = (
    "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor log log1p log_sigmoid negative "
    "reciprocal rint round rsqrt sigmoid sign sin sinh softplus sqrt square tan tanh"
)
_ACTIVATIONS = "elu gelu leaky_relu relu relu6 selu silu softsign swish"
ELEMENTWISE: dict[str, Preprocess] = {
    "identity": tf.identity,
    **{name: getattr(tf.math, name) for name in _MATH.split()},
    **{name: getattr(tf.nn, name) for name in _ACTIVATIONS.split()},
}


def clamp(min_value: float | None = None, max_value: float | None = None) -> Features:
    low = -math.inf if min_value is None else check(Finite, min_value, "min_value")
    high = math.inf if max_value is None else check(Finite, max_value, "max_value")
    if low > high:
        raise UserError(f"should be at most max_value ({high}); got {low}", "min_value")
    return lambda gradient: [tf.clip_by_value(gradient, low, high)]


def log_and_sign(k: float) -> Features:
    """max(ln(|g| + ε)/k, −1) and clip(g·eᵏ, −1, 1): appendix A of Andrychowicz et al. (2016)."""
    k = check(Annotated[Positive, pydantic.Field(le=80)], k, "k")  # eᵏ must fit in float32

    def features(gradient: tf.Tensor) -> list[tf.Tensor]:
        epsilon = float(tf.experimental.numpy.finfo(gradient.dtype).eps)
        log = tf.maximum(tf.math.log(tf.abs(gradient) + epsilon) / k, -1)
        return [log, tf.clip_by_value(gradient * math.exp(k), -1, 1)]

    return features


_WITH_OPTIONS: dict[str, Callable[..., Features]] = {"Clamp": clamp, "LogAndSign": log_and_sign}


def name_of(function: Any) -> Any:
    """The name of an element-wise function if it has one, and otherwise `function` as it is."""
    return next((name for name, known in ELEMENTWISE.items() if known is function), function)


def make_preprocess(name: str | Preprocess, options: Mapping[str, Any] | None) -> Features:
    if not callable(name) and name not in (names := [*_WITH_OPTIONS, *ELEMENTWISE]):
        raise unknown("preprocessing", name, names, "preprocess_name")

    def elementwise() -> Features:
        function = name if callable(name) else ELEMENTWISE[name]
        return lambda gradient: [function(gradient)]

    factory = _WITH_OPTIONS.get(str(name), elementwise)
    with inside("preprocess_options"):
        return factory(**complete_options(factory, check(dict[str, Any], options or {})))
