"""Checkpoints: a tree of JSON values and arrays in one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from l2l._support.readable import Json
from l2l.checkpoint.container import Arrays, Format
from l2l.errors import DamagedError, UserError

StateTree = Any  # JSON values and numeric arrays, within any dicts, lists and tuples

FILE = "checkpoint.safetensors"
FORMAT = Format("l2l checkpoint", version=2)


def encode(tree: StateTree) -> bytes:
    """Encodes a tree of JSON values and arrays as a checkpoint. Raises a UserError if it holds anything else."""
    arrays: Arrays = {}
    packed = _pack(tree, arrays)
    return FORMAT.encode({"tree": packed}, arrays)


def read(path: Path) -> StateTree:
    """Reads a checkpoint's tree."""
    description, arrays = FORMAT.read(path)
    try:
        return _unpack(description["tree"], arrays)
    except (KeyError, TypeError, ValueError):
        raise DamagedError(f"{path} is damaged") from None


def check(path: Path) -> None:
    """Raises a DamagedError if the file is cut short, without reading its arrays."""
    FORMAT.read_description(path)


def _pack(value: StateTree, arrays: Arrays) -> Json:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Mapping):
        return {"dict": [[_pack(key, arrays), _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_pack(item, arrays) for item in value]}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise UserError(f"a checkpoint holds JSON values and numeric arrays; got a {type(value).__name__}")


def _unpack(value: Json, arrays: Arrays) -> StateTree:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"dict": items}:
            return {_unpack(key, arrays): _unpack(item, arrays) for key, item in items}
        case {"list": items}:
            return [_unpack(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_unpack(item, arrays) for item in items)
    return value
