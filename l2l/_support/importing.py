"""Turns `package.module:name` into the object, and back."""

import importlib
from typing import Any

from l2l.errors import UserError, unknown


def import_module(name: str) -> Any:
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(f'"{name}" is not a module name; write it as package.module')
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f'cannot import "{name}": {error}') from None


def import_object(path: str) -> Any:
    module, _, attributes = path.partition(":")
    found = import_module(module)
    for name in attributes.split("."):
        if not hasattr(found, name):
            raise unknown(f"name in {module}", name, [n for n in dir(found) if not n.startswith("_")])
        found = getattr(found, name)
    return found


def import_extra(module: str) -> Any:
    """Imports an optional dependency, whose extra is named after its package."""
    try:
        return importlib.import_module(module)
    except ImportError:
        extra = module.partition(".")[0]
        raise UserError(f'{extra} is not installed; in the l2l folder, run: pip install ".[{extra}]"') from None


def path_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"
