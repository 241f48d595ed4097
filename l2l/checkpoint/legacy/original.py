"""Reads the original's .l2l files, which are pickles, without running anything that they name.

Each name that such a pickle may use has a stand-in here, which can make only dicts and numeric arrays.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from l2l._support.naming import Weights
from l2l.errors import UserError

Unpickled = Any  # whatever the file says

MAX_BYTES = 2**29

_PICKLE_STARTS = (b"\x80", b"(", b"}", b"c")
_DICT_TYPES = ("dict", "DictType", "DictionaryType")


def is_pickle(path: Path) -> bool:
    """Tells the original's files from ours by their first bytes."""
    with path.open("rb") as file:
        start = file.read(9)
    is_safetensors = start[4:] == b"\0\0\0\0{"  # a header's length in eight bytes, and then JSON
    return start.startswith(_PICKLE_STARTS) and not is_safetensors


def read(path: Path) -> Weights:
    """Reads the weights in a pickle of `{layer: {field: array}}`, under our names."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    content = path.read_bytes()
    try:
        _check_lengths(content)
        layers = _Unpickler(io.BytesIO(content), encoding="latin1").load()
        return _with_our_names({str(layer): _arrays(fields) for layer, fields in layers.items()})
    except pickle.UnpicklingError as error:
        reason = str(error)
    except Exception:  # Unpickling documents no limit to what damaged input raises.
        reason = "it is damaged, cut short or holds something else"
    raise UserError(f"{path} is not a pickle of {{layer: {{field: array}}}}: {reason}")


def _check_lengths(content: bytes) -> None:
    """Finds lengths and memo slots that the file can't back, before memory is set aside for them."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name.endswith("PUT") and int(argument or 0) > len(content):
            raise pickle.UnpicklingError("it is damaged")


def _arrays(fields: Unpickled) -> dict[str, np.ndarray]:
    return {str(name): value if isinstance(value, np.ndarray) else value.array for name, value in fields.items()}


def _with_our_names(weights: Weights) -> Weights:
    """Renames the first layer of Open-L2O's RNNprop, and reorders its inputs, which have m̂ before g."""
    if "input_projection" in weights:
        layer = weights.pop("input_projection")
        weights["input"] = layer | {"w": layer["w"][::-1]}
    return weights


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Unpickled:
        return _stand_in(module, name)


def _stand_in(module: str, name: str) -> Callable[..., Unpickled]:
    if f"{module}.{name}" not in _STAND_INS:
        raise pickle.UnpicklingError(f"it names {module}.{name}")
    # A pickle can set attributes on what it is given, so it gets a wrapper of its own.
    return lambda *arguments: _STAND_INS[f"{module}.{name}"](*arguments)


class _Module(NamedTuple):
    """Stands in for a module that dill would import."""

    name: str


class _Dtype:
    """Stands in for `numpy.dtype`, whose own unpickling can make object arrays."""

    def __init__(self, code: str, *flags: object) -> None:
        if not re.fullmatch(r"[fiu][1248]", code):
            raise pickle.UnpicklingError(f'it holds an array of type "{code}", which is not numeric')
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Unpickled) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for `numpy.ndarray`, which is made empty and then given its state."""

    def __init__(self, *ignored: object) -> None:
        pass

    def __setstate__(self, state: Unpickled) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes | str, dtype: _Dtype, shape: tuple[int, ...], order: Literal["C", "F"]) -> np.ndarray:
    if isinstance(data, str):  # Python 2 wrote bytes as text.
        data = data.encode("latin1")
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _dill_array(reconstruct: object, arguments: object, state: Unpickled, attributes: object = None) -> _Array:
    array = _Array()
    array.__setstate__(state)
    return array


def _dill_type(name: str) -> Callable[..., Unpickled]:
    if name not in _DICT_TYPES:
        raise pickle.UnpicklingError(f'it names the type "{name}"')
    return dict


def _stand_ins() -> dict[str, Callable[..., Unpickled]]:
    table: dict[str, Callable[..., Unpickled]] = {
        "builtins.dict": dict,
        "__builtin__.dict": dict,
        "collections.OrderedDict": dict,
        "collections.defaultdict": lambda factory=None: {},
        "_codecs.encode": lambda text, encoding: text.encode("latin1"),
        "numpy.ndarray": _Array,
        "numpy.dtype": _Dtype,
    }
    for core in ("numpy.core", "numpy._core"):
        table[f"{core}.multiarray._reconstruct"] = _Array
        table[f"{core}._multiarray_umath._reconstruct"] = _Array
        table[f"{core}.numeric._frombuffer"] = _from_buffer
    for dill in ("dill.dill", "dill._dill"):
        table[f"{dill}._load_type"] = _dill_type
        table[f"{dill}._create_array"] = _dill_array
        table[f"{dill}._import_module"] = lambda name, safe=False: _Module(name)
        table[f"{dill}._get_attr"] = lambda module, name: _stand_in(module.name, name)
    return table


_STAND_INS = _stand_ins()
