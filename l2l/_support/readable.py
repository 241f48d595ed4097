"""Any value as JSON, for people to read."""

import math
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

Json = Any  # None, a boolean, a number, a text, or a list or dict of these

_MOST_ARRAY_ITEMS = 10_000
_MOST_CHARACTERS = 200


def readable(value: object) -> Json:
    """Converts any value to JSON values. Numbers that aren't finite become None, and objects their names."""
    if isinstance(value, Mapping):
        return {str(key): readable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [readable(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_array(value):
        array = as_numpy(value)
        is_listed = array.size <= _MOST_ARRAY_ITEMS and array.dtype.kind in "biufU"
        return readable(array.tolist()) if is_listed else f"array{array.shape}"
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, bool | int | str):
        return value
    return getattr(value, "__name__", None) or stable_repr(value)[:_MOST_CHARACTERS]


def is_array(value: object) -> bool:
    """Whether NumPy can take it as an array of its own, as it can a tensor."""
    return hasattr(value, "__array__") and not isinstance(value, type)


def as_numpy(array: Any) -> np.ndarray:
    """Converts any framework's array, on any device, to NumPy. Types that NumPy lacks become float32."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        return (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)
    if is_random_key(array):
        array = sys.modules["jax"].random.key_data(array)
    plain = np.asarray(array)
    return plain.astype(np.float32) if plain.dtype.name == "bfloat16" else plain


def is_random_key(array: object) -> bool:
    """Whether it is what `jax.random.key` returns."""
    jax = sys.modules.get("jax")
    return bool(jax and isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def stable_repr(value: object) -> str:
    """Gives `repr` without the addresses, which differ from run to run."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
