"""Preprocessing: maps each gradient to one or more features."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated

import pydantic
import tensorflow as tf

from l2l._support.signatures import complete_options
from l2l._support.validation import Finite, Positive, check
from l2l.errors import UserError, inside, unknown

Elementwise = Callable[[tf.Tensor], tf.Tensor]
Preprocess = Callable[[tf.Tensor], list[tf.Tensor]]

# A saved file names its preprocessing, so only these functions can be reached by name.
_MATH = (
    "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor log log1p log_sigmoid negative "
    "reciprocal rint round rsqrt sigmoid sign sin sinh softplus sqrt square tan tanh"
)
_ACTIVATIONS = "elu gelu leaky_relu relu relu6 selu silu softsign swish"
_ELEMENTWISE: dict[str, Elementwise] = {
    "identity": tf.identity,
    **{name: getattr(tf.math, name) for name in _MATH.split()},
    **{name: getattr(tf.nn, name) for name in _ACTIVATIONS.split()},
}
_LARGEST_K = 80  # eᵏ must fit in float32.


def clamp(min_value: float | None = None, max_value: float | None = None) -> Preprocess:
    """The gradient, clipped."""
    low = -math.inf if min_value is None else check(Finite, min_value, "min_value")
    high = math.inf if max_value is None else check(Finite, max_value, "max_value")
    if low > high:
        raise UserError(f"should be at most max_value ({high}); got {low}", "min_value")
    return lambda gradient: [tf.clip_by_value(gradient, low, high)]


def log_and_sign(k: float) -> Preprocess:
    """max(ln(|g| + ε)/k, −1) and clip(g·eᵏ, −1, 1): appendix A of Andrychowicz et al. (2016)."""
    k = check(Annotated[Positive, pydantic.Field(le=_LARGEST_K)], k, "k")

    def features(gradient: tf.Tensor) -> list[tf.Tensor]:
        epsilon = float(tf.experimental.numpy.finfo(gradient.dtype).eps)
        log = tf.maximum(tf.math.log(tf.abs(gradient) + epsilon) / k, -1)
        sign = tf.clip_by_value(gradient * math.exp(k), -1, 1)
        return [log, sign]

    return features


_WITH_OPTIONS: dict[str, Callable[..., Preprocess]] = {"Clamp": clamp, "LogAndSign": log_and_sign}


def name_of(function: object) -> str | None:
    """The name of an element-wise function, if it has one."""
    return next((name for name, known in _ELEMENTWISE.items() if known is function), None)


def make_preprocess(name: str | Elementwise, options: Mapping[str, float] | None) -> Preprocess:
    """The preprocessing for a net's `preprocess_name` and `preprocess_options`."""
    known = [*_WITH_OPTIONS, *_ELEMENTWISE]
    if callable(name):
        factory: Callable[..., Preprocess] = partial(_alone, name)
    elif name in known:
        factory = _WITH_OPTIONS.get(name) or partial(_alone, _ELEMENTWISE[name])
    else:
        raise unknown("preprocessing", name, known, "preprocess_name")
    with inside("preprocess_options"):
        return factory(**complete_options(factory, check(dict[str, object], options or {})))


def _alone(function: Elementwise) -> Preprocess:
    return lambda gradient: [function(gradient)]
