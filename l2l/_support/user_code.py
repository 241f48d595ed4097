"""Digests of the user's code, which show whether it has been edited since a result was stored."""

import dis
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from l2l._support.fingerprints import OWN_PACKAGES, fingerprint

Digests = dict[str, str]  # by the name of a function, a constant or a file

PYTHON = "Python"  # the key of its version, which decides the bytecode
_DIGITS = 12
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_CONSTANT_TYPES = (bool, int, float, str, bytes, type(None), np.generic, np.ndarray)
_TENSOR_TYPES = ("EagerTensor", "Tensor", "ArrayImpl")  # TensorFlow's, PyTorch's and JAX's
_WRITES = ("STORE_GLOBAL", "STORE_DEREF")


def code_digests(value: object) -> Digests:
    """Digests each function of the user's that `value` leads to, and each constant that those read.

    It follows containers, attributes, closures and globals. Installed packages, comments and docstrings don't count.
    """
    search = _Search()
    search.visit(value)
    digests = {name: fingerprint(sorted(found))[:_DIGITS] for name, found in sorted(search.found.items())}
    return digests and digests | {PYTHON: sysconfig.get_python_version()}


def file_digests(paths: Iterable[str]) -> Digests:
    """Digests each of these files that can be read."""
    digests = {}
    for path in paths:
        with suppress(OSError), Path(path).expanduser().open("rb") as file:
            digests[path] = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]
    return digests


def edited(old: Digests, new: Digests) -> list[str]:
    """Lists the names whose digests differ. A name that only one side has came or went with an edit to its user."""
    return [name for name, digest in old.items() if new.get(name, digest) != digest]


def users_file(module: str) -> str | None:
    """Finds the file of a top-level module, unless it is missing, installed or l2l's. Nothing is imported."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module)
        if spec and spec.has_location and module not in OWN_PACKAGES and not _is_installed(str(spec.origin)):
            return spec.origin
    return None


class _Search:
    def __init__(self) -> None:
        self.found: dict[str, set[str]] = {}
        self._seen: dict[int, object] = {}  # It holds each object, so that no other gets its id.

    def visit(self, start: object) -> None:
        waiting = [start]
        while waiting:
            value = waiting.pop()
            if not issubclass(type(value), _CONSTANT_TYPES) and id(value) not in self._seen:
                self._seen[id(value)] = value
                waiting += self._parts_of(value)

    def _parts_of(self, value: object) -> Iterable[object]:
        match value:
            case dict():
                return value.values()
            case list() | tuple() | set():
                return value
            case FunctionType():
                return self._in_function(value)
            case type():
                return self._in_class(value)
            case MethodType():
                return value.__func__, value.__self__
            case functools.partial():
                return value.func, value.args, value.keywords
            case property():
                return [value.fget]
            case ModuleType():
                return []
        attributes = getattr(value, "__dict__", {})
        module = type(value).__module__
        if is_users_module(module) or module.partition(".")[0] == "problems":
            return type(value), *attributes.values()
        return attributes.get("__wrapped__"), getattr(value, "__func__", None), attributes.get("_modules")

    def _in_function(self, function: FunctionType) -> Iterator[object]:
        cells = _cells_of(function)
        yield from [*cells.values(), vars(function).get("__wrapped__")]
        module = function.__globals__.get("__name__", "")
        if not is_users_module(module):
            return
        name = f"{module}:{function.__code__.co_qualname}"
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        yield from defaults
        self._note(name, [_bytecode(function.__code__), list(filter(_is_constant, defaults))])

        instructions = list(_instructions(function.__code__))
        written = {instruction.argval for instruction in instructions if instruction.opname in _WRITES}
        names = {instruction.argval for instruction in instructions if instruction.opcode in dis.hasname} - written
        self._note_constants(f"{name}.", {key: cell for key, cell in cells.items() if key not in written})
        yield from self._in_namespace(function.__globals__, names, seen=set())
        imports = {
            instruction.argval.partition(".")[0] for instruction in instructions if instruction.opname == "IMPORT_NAME"
        }
        for file, digest in file_digests(filter(None, map(users_file, imports))).items():
            self._note(Path(file).name, digest)

    def _in_namespace(self, namespace: Mapping[str, object], names: set[str], seen: set[str]) -> Iterator[object]:
        """Yields the values of these names in a module, and in the user's modules among them."""
        seen.add(str(namespace.get("__name__")))
        used = {name: namespace[name] for name in names if name in namespace and not name.startswith("__")}
        self._note_constants(f"{namespace.get('__name__')}:", used)
        for value in used.values():
            if isinstance(value, ModuleType) and value.__name__ not in seen and is_users_module(value.__name__):
                yield from self._in_namespace(vars(value), names, seen)
            yield value

    def _in_class(self, defined: type) -> list[object]:
        if not is_users_module(defined.__module__):
            return []
        name = f"{defined.__module__}:{defined.__qualname__}"
        methods = [key for key, value in vars(defined).items() if isinstance(value, FunctionType)]
        self._note(name, [sorted(methods), [base.__name__ for base in defined.__bases__]])
        self._note_constants(
            f"{name}.", {key: attribute for key, attribute in vars(defined).items() if not key.startswith("__")}
        )
        return [*vars(defined).values(), *defined.__bases__]

    def _note_constants(self, prefix: str, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            if _is_constant(value):
                self._note(prefix + name, value)

    def _note(self, name: str, content: object) -> None:
        self.found.setdefault(name, set()).add(fingerprint(content))


def is_users_module(module: str | None) -> bool:
    """Whether a module is neither installed nor l2l's. A notebook or a script is the user's, even with no file."""
    package = (module or "").partition(".")[0]
    if package in OWN_PACKAGES or package in sys.stdlib_module_names:
        return False
    return not _is_installed(getattr(sys.modules.get(package), "__file__", None) or "")


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file


def _is_constant(value: object) -> bool:
    """Whether a value is data that code reads. An empty list or dict is waiting to be filled, as a cache is."""
    if type(value) in (list, dict, tuple):
        items = list(value.values() if isinstance(value, dict) else value)  # type: ignore[call-overload]
        return bool(items) and all(item is not value and _is_constant(item) for item in items)
    is_tensor = type(value).__name__ in _TENSOR_TYPES and not getattr(value, "requires_grad", False)
    return is_tensor or (value is not None and issubclass(type(value), _CONSTANT_TYPES))


def _cells_of(function: FunctionType) -> dict[str, object]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A variable that isn't set yet has an empty cell.
            cells[name] = cell.cell_contents
    return cells


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yields a function's instructions, and those of the functions within it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _bytecode(code: CodeType) -> list[object]:
    """Lists each instruction with its operand. No instruction loads a docstring."""
    return [
        (instruction.opname, None if isinstance(instruction.argval, CodeType) else instruction.argval)
        for instruction in _instructions(code)
    ]
