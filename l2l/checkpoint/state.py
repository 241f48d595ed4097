"""Checkpoints: a tree of JSON values and arrays in one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from l2l.checkpoint import container
from l2l.errors import DamagedError, UserError

FILE = "checkpoint.safetensors"
KIND, VERSION = "l2l checkpoint", 1


def encode(tree: Any) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if isinstance(value, Mapping):
            return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [pack(item) for item in value]}
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | float | str):
            return value
        raise UserError(f"a checkpoint holds JSON values and numeric arrays; got a {type(value).__name__}")

    return container.encode(KIND, VERSION, {"tree": pack(tree)}, arrays)


def read(path: Path) -> Any:
    description, arrays = container.read(path, KIND, VERSION)

    def unpack(value: Any) -> Any:
        match value:
            case {"array": name}:
                return arrays[name]
            case {"dict": items}:
                return {unpack(key): unpack(item) for key, item in items}
            case {"list": items}:
                return [unpack(item) for item in items]
            case {"tuple": items}:
                return tuple(unpack(item) for item in items)
        return value

    try:
        return unpack(description["tree"])
    except (KeyError, TypeError, ValueError):
        raise DamagedError(f"{path} is damaged") from None
