"""Names of weights and variables."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

Weights = dict[str, dict[str, np.ndarray]]  # {layer: {field: array}}


def nested(arrays: Mapping[str, Any]) -> Weights:
    weights: Weights = {}
    for name, array in arrays.items():
        layer, _, field = name.rpartition("/")
        weights.setdefault(layer, {})[field] = np.asarray(array)
    return weights


def flattened(weights: Weights) -> dict[str, np.ndarray]:
    return {f"{layer}/{field}": array for layer, fields in weights.items() for field, array in fields.items()}


def unique_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 0
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
