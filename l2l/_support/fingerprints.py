"""Any value as JSON: for people to read, or to recognize it again in another process."""

import functools
import hashlib
import json
import math
import os
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

_DEPTH = 4  # how far a fingerprint looks into objects


def readable(value: Any) -> Any:
    """Numbers that aren't finite become None, and objects their names."""
    if isinstance(value, Mapping):
        return {str(key): readable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [readable(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if _is_array(value):
        array = np.asarray(value)
        return (
            readable(array.tolist()) if array.size <= 10_000 and array.dtype.kind in "biufU" else f"array{array.shape}"
        )
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, bool | int | str):
        return value
    return getattr(value, "__name__", None) or _stable_repr(value)[:200]


def fingerprint(value: Any) -> str:
    """The same for equal values, whatever the order of their keys and wherever they lie in memory."""
    return hashlib.sha256(json.dumps(_content(value, _DEPTH)).encode()).hexdigest()


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, type)


def _stable_repr(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _content(value: Any, depth: int) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_content(item, depth) for item in value]
    if isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        return {"unordered": sorted(json.dumps(_content(item, depth)) for item in items)}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if _is_array(value):
        array = np.asarray(value)
        content = json.dumps(_content(array.tolist(), depth)).encode() if array.dtype.hasobject else array.tobytes()
        return {"array": [array.shape, hashlib.sha256(content).hexdigest()]}
    if isinstance(value, type | types.ModuleType) or _is_importable(value):
        return {"named": getattr(value, "__name__", "")}
    return {type(value).__name__: _content(_parts(value), depth - 1) if depth else None}


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    name = getattr(value, "__qualname__", None)
    return isinstance(name, str) and getattr(module, name, None) is value


def _parts(value: Any) -> Any:
    if isinstance(value, types.FunctionType):
        return value.__code__, value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]
    if isinstance(value, types.CodeType):
        return value.co_code.hex(), value.co_consts, value.co_names
    if isinstance(value, types.MethodType):
        return value.__name__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    return getattr(value, "__dict__", None) or _stable_repr(value)
