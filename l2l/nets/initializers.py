"""Turns the `initializer` option into start weights."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from l2l._support.naming import Weights, flattened
from l2l.errors import UserError, inside, unknown
from l2l.nets.arrays import Shape
from l2l.nets.layers import Initializer, LayerShapes, StackRule

_TRUNCATION = 2  # standard deviations
_TRUNCATED_STDDEV = 0.87962566  # of a standard normal that is cut there


class Initializers(NamedTuple):
    """One library's initializers. Each takes a shape and a `dtype`."""

    named: Mapping[str, Initializer]
    truncated_normal: Callable[[float], Initializer]  # given its standard deviation
    dtype: object = np.float32


def in_numpy(random: np.random.Generator) -> Initializers:
    """Gives initializers with the distributions of Sonnet's, which draw from a NumPy generator."""

    def truncated(shape: Shape) -> np.ndarray:
        values = random.normal(size=shape)
        while (is_outside := np.abs(values) > _TRUNCATION).any():
            values[is_outside] = random.normal(size=is_outside.sum())
        return values

    def mean_fan(shape: Shape) -> float:
        return (shape[0] + shape[-1]) / 2

    named = {
        "zeros": np.zeros,
        "ones": np.ones,
        "random_normal": lambda shape, dtype: random.normal(size=shape),
        "random_uniform": lambda shape, dtype: random.random(shape),
        "truncated_normal": lambda shape, dtype: truncated(shape),
        "glorot_uniform": lambda shape, dtype: random.uniform(-1, 1, shape) * (3 / mean_fan(shape)) ** 0.5,
        "glorot_normal": lambda shape, dtype: truncated(shape) / _TRUNCATED_STDDEV / mean_fan(shape) ** 0.5,
        "variance_scaling": lambda shape, dtype: truncated(shape) / _TRUNCATED_STDDEV / shape[0] ** 0.5,
    }
    return Initializers(named, lambda stddev: lambda shape, dtype: stddev * truncated(shape))


def initial_weights(initializer: Initializer, shapes: dict[str, LayerShapes], library: Initializers) -> Weights:
    """Draws a value for every field of every layer. What `initializer` leaves out gets the default."""
    with inside("initializer"):
        field_names = dict.fromkeys(field for layer in shapes.values() for field in layer)
        _check_keys(initializer, [*shapes, *field_names], "layer or field")
        return {layer: _layer_weights(initializer, layer, fields, library) for layer, fields in shapes.items()}


def drawn_weights(rule: StackRule, library: Initializers) -> dict[str, np.ndarray]:
    """Draws a built-in net's start weights. Its `output_stddev` applies unless its `initializer` covers that matrix."""
    initializer = {} if rule.initializer is None else rule.initializer
    is_open = isinstance(initializer, Mapping) and not initializer.keys() & {"linear", "w"}
    if is_open and rule.output_stddev is not None:
        output = library.truncated_normal(rule.output_stddev) if rule.output_stddev else "zeros"
        initializer = {"linear": {"w": output}, **initializer}
    return flattened(initial_weights(initializer, rule.shapes, library))


def _layer_weights(
    initializer: Initializer, layer: str, shapes: LayerShapes, library: Initializers
) -> dict[str, np.ndarray]:
    rows = next(iter(shapes.values()))[0]
    choices = dict.fromkeys(shapes, library.truncated_normal(rows**-0.5)) | {"b": "zeros"}
    choices |= _by_field(initializer, shapes)
    weights = {}
    with inside(layer):
        if isinstance(initializer, Mapping) and layer in initializer:
            _check_keys(initializer[layer], shapes, "field")
            choices |= _by_field(initializer[layer], shapes)
        for field, shape in shapes.items():
            with inside(field):
                weights[field] = _draw(choices[field], shape, library)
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


def _draw(choice: Initializer, shape: Shape, library: Initializers) -> np.ndarray:
    if isinstance(choice, str):
        if choice not in library.named:
            raise unknown("initializer", choice, library.named)
        choice = library.named[choice]
    if isinstance(choice, type):
        choice = choice()
    drawn = choice(shape, dtype=library.dtype) if callable(choice) else choice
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
