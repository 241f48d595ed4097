"""Digests that recognize a value again in another process."""

import functools
import hashlib
import json
import os
import sys
import types
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from l2l._support.readable import Json, as_numpy, is_array, stable_repr

# Our own public names are known by their package, since their modules may move.
OWN_PACKAGES = ("l2l", "problems")


def fingerprint(value: object) -> str:
    """Digests a value. Equal values agree, whatever the order of their keys and wherever they lie in memory.

    What can be imported is known by its module and name, and any other object by its contents, or by what its
    `__known_as__` method returns.
    """
    return _Fingerprinter().digest(value)


def version_1_fingerprint(value: object) -> str:
    """Digests a value as version 1 did. It seeds a sweep's draws and names a run's folder, so it must never change.

    It equals `fingerprint` on JSON values, but takes functions that share a name for one.
    """
    return _Version1Fingerprinter().digest(value)


def function_outline(function: types.FunctionType) -> list[object]:
    """Lists what tells a function from others, apart from its code."""
    if _is_importable(function):
        return [function]
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [_full_name(function), defaults, _closure(function)]


class _Version1Fingerprinter:
    depth = 4  # how far it looks into objects

    def __init__(self) -> None:
        self._open_containers: set[int] = set()

    def digest(self, value: object) -> str:
        return _sha256(self._content(value, self.depth))

    def _content(self, value: object, depth: int) -> Json:
        if hasattr(value if isinstance(value, types.FunctionType) else type(value), "__known_as__"):
            value = value.__known_as__()  # type: ignore[attr-defined]
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple | Mapping | set | frozenset):
            return self._container(value, depth)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if is_array(value):
            with suppress(TypeError, ValueError, NotImplementedError):  # Symbolic tensors have no values.
                return self._array(as_numpy(value), depth)
        if isinstance(value, type | types.ModuleType) or _is_importable(value):
            return self._named(value)
        return self._object(value, depth)

    def _container(self, container: list | tuple | Mapping | set | frozenset, depth: int) -> Json:
        if id(container) in self._open_containers:
            return {"cycle": None}
        self._open_containers.add(id(container))
        items = container.items() if isinstance(container, Mapping) else container
        contents = [self._content(item, depth) for item in items]
        self._open_containers.remove(id(container))
        if isinstance(container, list | tuple):
            return contents
        return {"unordered": sorted(map(json.dumps, contents))}

    def _array(self, array: np.ndarray, depth: int) -> Json:
        if array.dtype.hasobject:
            return {"array": [array.shape, _sha256(self._content(array.tolist(), depth))]}
        return {"array": [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]}

    def _named(self, value: object) -> Json:
        return {"named": getattr(value, "__name__", "")}

    def _object(self, value: object, depth: int) -> Json:
        return {type(value).__name__: self._content(self._parts(value), depth - 1) if depth else None}

    def _parts(self, value: object) -> object:
        if isinstance(value, types.FunctionType):
            return value.__code__, value.__defaults__, _closure(value)
        if isinstance(value, types.CodeType):
            return value.co_code.hex(), value.co_consts, value.co_names
        if isinstance(value, types.MethodType):
            return value.__name__, value.__self__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        return getattr(value, "__dict__", None) or stable_repr(value)


class _Fingerprinter(_Version1Fingerprinter):
    depth = 16

    def __init__(self) -> None:
        super().__init__()
        # Each object is read once. It is kept beside its digest, so that no other gets its id.
        self._digests: dict[int, tuple[object, str | None]] = {}

    def _array(self, array: np.ndarray, depth: int) -> Json:
        return super()._array(array, depth) | {"dtype": array.dtype.str}

    def _named(self, value: object) -> Json:
        return {"imported": _full_name(value)}

    def _object(self, value: object, depth: int) -> Json:
        if depth and id(value) not in self._digests:
            self._digests[id(value)] = (value, None)  # for what refers back to it
            self._digests[id(value)] = (value, _sha256(self._content(self._parts(value), depth - 1)))
        _, digest = self._digests.get(id(value), (value, None))
        return {"object": [_full_name(type(value)), digest]}

    def _parts(self, value: object) -> object:
        if isinstance(value, types.FunctionType):
            return value.__code__, function_outline(value)
        if hasattr(type(value), "__slots__"):
            return object.__getstate__(value) or stable_repr(value)
        return super()._parts(value)


def _sha256(content: Json) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _is_importable(value: object) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    name = getattr(value, "__qualname__", None)
    return isinstance(name, str) and getattr(module, name, None) is value


def _full_name(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return value.__name__
    module = getattr(value, "__module__", None) or ""
    package = module.partition(".")[0]
    return f"{package if package in OWN_PACKAGES else module}:{getattr(value, '__qualname__', '')}"


def _closure(function: types.FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that isn't set yet has an empty cell.
            values.append(cell.cell_contents)
    return values
