"""Reads the original's .l2l files, which are pickles, without running anything that they name."""

import io
import pickle
import pickletools
import re
from pathlib import Path
from typing import Any

import numpy as np

from l2l._support.naming import Weights
from l2l.errors import UserError

MAX_BYTES = 2**29


class _Dtype:
    """Stands in for `numpy.dtype`, whose own unpickling can make object arrays."""

    def __init__(self, code: str, *flags: Any) -> None:
        if not re.fullmatch(r"[fiu][1248]", code):
            raise pickle.UnpicklingError(f'it holds an array of type "{code}", which is not numeric')
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for `numpy.ndarray`."""

    value: np.ndarray

    def __init__(self, *ignored: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: Any, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    data = data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote bytes as text
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _dill_array(reconstruct: Any, arguments: Any, state: tuple[Any, ...], attributes: Any = None) -> _Array:
    array = _Array()
    array.__setstate__(state)
    return array


def _dill_type(name: str) -> type:
    if name not in ("dict", "DictType", "DictionaryType"):
        raise pickle.UnpicklingError(f'it names the type "{name}"')
    return dict


def _stand_ins() -> dict[str, Any]:
    # Made anew for each file, and wrapped, because a pickle can set attributes on what it is given.
    table: dict[str, Any] = {
        "builtins.dict": dict,
        "__builtin__.dict": dict,
        "collections.OrderedDict": dict,
        "collections.defaultdict": lambda factory=None: {},
        "_codecs.encode": lambda text, encoding: text.encode("latin1"),
        "numpy.ndarray": None,
        "numpy.dtype": lambda *arguments: _Dtype(*arguments),
    }
    for core in ("numpy.core", "numpy._core"):
        table[f"{core}.multiarray._reconstruct"] = lambda *arguments: _Array()
        table[f"{core}.numeric._frombuffer"] = lambda *arguments: _from_buffer(*arguments)
    for dill in ("dill.dill", "dill._dill"):
        table[f"{dill}._load_type"] = lambda name: _dill_type(name)
        table[f"{dill}._create_array"] = lambda *arguments: _dill_array(*arguments)
    return table


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return _stand_ins()[f"{module}.{name}"]
        except KeyError:
            raise pickle.UnpicklingError(f"it names {module}.{name}") from None


def is_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(9)
    is_safetensors = start[4:] == b"\0\0\0\0{"
    return not is_safetensors and start[:1] in (b"\x80", b"(", b"}", b"c")


def read(path: Path) -> Weights:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    content = path.read_bytes()
    try:
        # This pass finds lengths and memo slots that the file can't back, before memory is set aside for them.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and int(argument or 0) > len(content):
                raise pickle.UnpicklingError("it is damaged")
        layers = _Unpickler(io.BytesIO(content), encoding="latin1").load()
        return {str(layer): {str(f): _array(a) for f, a in fields.items()} for layer, fields in layers.items()}
    except pickle.UnpicklingError as error:
        reason = str(error)
    except Exception:  # Unpickling documents no limit to what damaged input raises.
        reason = "it is damaged, cut short or holds something else"
    raise UserError(f"{path} is not a pickle of {{layer: {{field: array}}}}: {reason}")


def _array(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else value.value
