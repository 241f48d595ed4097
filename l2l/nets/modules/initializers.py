"""Turns the `initializer` option into start weights."""

from collections.abc import Collection, Mapping

import numpy as np
import sonnet as snt
import tensorflow as tf

from l2l._support.naming import Weights, flattened
from l2l.errors import UserError, inside, unknown
from l2l.nets.arrays import Shape
from l2l.nets.layers import Initializer, LayerShapes, StackRule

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


def initial_weights(initializer: Initializer, shapes: dict[str, LayerShapes]) -> Weights:
    """Draws a value for every field of every layer. What `initializer` leaves out gets the default."""
    with inside("initializer"):
        field_names = dict.fromkeys(field for layer in shapes.values() for field in layer)
        _check_keys(initializer, [*shapes, *field_names], "layer or field")
        return {layer: _layer_weights(initializer, layer, fields) for layer, fields in shapes.items()}


def drawn_weights(rule: StackRule) -> dict[str, np.ndarray]:
    """Draws a built-in net's start weights. Its `output_stddev` applies unless its `initializer` covers that matrix."""
    initializer = {} if rule.initializer is None else rule.initializer
    is_open = isinstance(initializer, Mapping) and not initializer.keys() & {"linear", "w"}
    if is_open and rule.output_stddev is not None:
        output = snt.initializers.TruncatedNormal(stddev=rule.output_stddev) if rule.output_stddev else "zeros"
        initializer = {"linear": {"w": output}, **initializer}
    return flattened(initial_weights(initializer, rule.shapes))


def _layer_weights(initializer: Initializer, layer: str, shapes: LayerShapes) -> dict[str, np.ndarray]:
    rows = next(iter(shapes.values()))[0]
    choices = dict.fromkeys(shapes, snt.initializers.TruncatedNormal(stddev=rows**-0.5)) | {"b": "zeros"}
    choices |= _by_field(initializer, shapes)
    weights = {}
    with inside(layer):
        if isinstance(initializer, Mapping) and layer in initializer:
            _check_keys(initializer[layer], shapes, "field")
            choices |= _by_field(initializer[layer], shapes)
        for field, shape in shapes.items():
            with inside(field):
                weights[field] = _draw(choices[field], shape)
    return weights


def _by_field(initializer: Initializer, fields: Collection[str]) -> dict[str, Initializer]:
    choices = initializer if isinstance(initializer, Mapping) else dict.fromkeys(fields, initializer)
    return {field: choices[field] for field in fields if choices.get(field) is not None}


def _check_keys(initializer: Initializer, known: Collection[str], kind: str) -> None:
    if not isinstance(initializer, Mapping):
        return
    for key in initializer:
        if key not in known:
            raise unknown(kind, key, known)


def _draw(choice: Initializer, shape: Shape) -> np.ndarray:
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
