"""Names of weights and variables."""

from collections.abc import Container, Mapping

import numpy as np
from numpy.typing import ArrayLike

Weights = dict[str, dict[str, np.ndarray]]  # {layer: {field: array}}


def nested(arrays: Mapping[str, ArrayLike]) -> Weights:
    """Turns `{"layer/field": array}` into `{layer: {field: array}}`."""
    weights: Weights = {}
    for name, array in arrays.items():
        layer, _, field = name.rpartition("/")
        weights.setdefault(layer, {})[field] = np.asarray(array)
    return weights


def flattened(weights: Weights) -> dict[str, np.ndarray]:
    """Turns `{layer: {field: array}}` into `{"layer/field": array}`."""
    return {f"{layer}/{field}": array for layer, fields in weights.items() for field, array in fields.items()}


def in_a_layer(name: str) -> str:
    """Gives a weight's name in a file, where one that is in no layer counts as in `net`."""
    return name if "/" in name else f"net/{name}"


def unique_name(name: str, taken: Container[str]) -> str:
    """Returns `name`, or the first of `name_1`, `name_2`, … that isn't taken."""
    candidate = name
    number = 0
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
