"""Turns the `initializer` option into start weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from l2l.errors import UserError, inside, unknown

Shapes = dict[str, dict[str, tuple[int, ...]]]

_NAMED = {
    "zeros": snt.initializers.Zeros(),
    "ones": snt.initializers.Ones(),
    "random_normal": snt.initializers.RandomNormal(),
    "random_uniform": snt.initializers.RandomUniform(),
    "truncated_normal": snt.initializers.TruncatedNormal(),
    "glorot_uniform": snt.initializers.VarianceScaling(1.0, "fan_avg", "uniform"),
    "glorot_normal": snt.initializers.VarianceScaling(1.0, "fan_avg", "truncated_normal"),
    "variance_scaling": snt.initializers.VarianceScaling(),
}


def initial_weights(initializer: Any, shapes: Shapes) -> dict[str, dict[str, np.ndarray]]:
    """A value for every field of every layer; what `initializer` leaves out gets the default."""
    with inside("initializer"):
        if isinstance(initializer, Mapping):
            fields = dict.fromkeys(field for layer in shapes.values() for field in layer)
            _check_keys(initializer, [*shapes, *fields], "layer or field")
        return {layer: _layer_weights(initializer, layer, fields) for layer, fields in shapes.items()}


def _layer_weights(initializer: Any, layer: str, shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    rows = next(iter(shapes.values()))[0]
    default = snt.initializers.TruncatedNormal(stddev=rows**-0.5)
    weights = {}
    with inside(layer):
        choices = _by_field(initializer, shapes)
        if isinstance(initializer, Mapping) and layer in initializer:
            if isinstance(initializer[layer], Mapping):
                _check_keys(initializer[layer], list(shapes), "field")
            choices |= _by_field(initializer[layer], shapes)
        for field, shape in shapes.items():
            with inside(field):
                weights[field] = _draw(choices.get(field, "zeros" if field == "b" else default), shape)
    return weights


def _by_field(initializer: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    choices = initializer if isinstance(initializer, Mapping) else dict.fromkeys(fields, initializer)
    return {field: choices[field] for field in fields if choices.get(field) is not None}


def _check_keys(initializer: Mapping[str, Any], known: list[str], kind: str) -> None:
    for key in initializer:
        if key not in known:
            raise unknown(kind, key, known)


def _draw(choice: Any, shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(choice, str):
        if choice not in _NAMED:
            raise unknown("initializer", choice, _NAMED)
        choice = _NAMED[choice]
    if isinstance(choice, type):
        choice = choice()
    drawn = choice(shape, dtype=tf.float32) if callable(choice) else choice
    try:
        value = np.asarray(drawn, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"should be a name, an array or an initializer; got {choice!r}") from None
    if not np.isfinite(value).all():
        raise UserError("holds values that are not finite")
    if value.size == 1:
        return np.full(shape, value.item(), np.float32)
    if value.squeeze().shape != tuple(size for size in shape if size != 1):
        raise UserError(f"should have shape {list(shape)}; got {list(value.shape)}")
    return value.reshape(shape)
