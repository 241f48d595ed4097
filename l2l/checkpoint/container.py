"""A versioned safetensors file: named arrays and a JSON description."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from l2l.errors import DamagedError, UserError

_KEY = "l2l"  # One key, because safetensors writes several in a random order and files would differ.


def encode(kind: str, version: int, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    header = json.dumps({"format": kind, "format_version": version, **description})
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, metadata={_KEY: header})


def read(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            found, found_version = description.pop("format"), int(description.pop("format_version"))
            arrays = file.get_tensors()
    except FileNotFoundError:
        raise UserError(f"{path} does not exist") from None
    except (safetensors.SafetensorError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DamagedError(f"{path} is not an {kind} file, or is damaged or cut short") from None
    if found != kind:
        raise UserError(f"{path} is an {found} file, not an {kind} file")
    if found_version > version:
        raise UserError(f"{path} has format version {found_version}, and this l2l reads up to {version}; upgrade l2l")
    return description, arrays
