"""Swaps a config's objects for placeholders that can be stored and searched over, and back."""

import hashlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from l2l._support.fingerprints import readable
from l2l.errors import UserError
from l2l.space import distributions as space
from l2l.space import trees
from l2l.space.distributions import Choice, Computed, Grid, Literal, Range
from l2l.space.resolver import Resolver
from l2l.space.trees import Path
from l2l.space.views import solid

Resolvers = dict[tuple[str, str], Any]
_OBJECT, _FUNCTION = "__ref_ph", "__fn_ph"


def create_resolvers_map() -> Resolvers:
    return {}


def inject_placeholders(config: Any, resolvers: Resolvers) -> Any:
    """A copy of `config` that holds only primitives and distributions. `resolvers` gets what was taken out."""

    def hold(kind: str, value: Any, path: Path) -> tuple[str, str]:
        resolvers[_placeholder(kind, path)] = value
        return _placeholder(kind, path)

    def inject(value: Any, path: Path) -> Any:
        found = space.meaning_at(value, path)
        if isinstance(found, Grid | Choice):
            options = inject(found.values if isinstance(found, Grid) else found.options, path)
            return dict.fromkeys(value, options) if isinstance(value, dict) else Choice(options)
        if isinstance(found, Literal):
            return hold(_OBJECT, found.value, path)
        if isinstance(found, Computed) and not isinstance(value, dict):
            return hold(_FUNCTION, found, path)
        if trees.is_container(value):
            return trees.mapped(value, lambda key, child: inject(child, (*path, key)), path)
        is_kept = value is None or isinstance(value, bool | int | float | str | Range)
        return value if is_kept else hold(_OBJECT, value, path)

    return inject(config, ())


def resolve_placeholders(config: Any, resolvers: Resolvers) -> None:
    """Puts the objects back, in place, and then the functions' results."""
    functions: dict[Path, Computed] = {}

    def mark(value: Any, path: Path) -> Any:
        """A tree in which only the functions are left to work out."""
        if not _is_placeholder(value):
            if not trees.is_container(value):
                return Literal(value)
            marked = trees.mapped(value, lambda key, child: mark(child, (*path, key)), path)
            return marked if any(own[: len(path)] == path for own in functions) else Literal(_restored(value, held))
        if value[0] == _FUNCTION:
            functions[path] = held(value, path)
            return functions[path]
        return Literal(held(value, path))

    def held(placeholder: Any, path: Path) -> Any:
        if tuple(placeholder) not in resolvers:
            raise UserError(f"the placeholder {placeholder[1]} is not in this map", trees.place(path))
        return resolvers[tuple(placeholder)]

    results, _ = Resolver(mark(config, ()), lambda _, function, view: Literal(solid(function(view)))).resolve(functions)

    def final(placeholder: Any, path: Path) -> Any:
        return space.plain(trees.at(results, path)) if path in functions else held(placeholder, path)

    _restored(config, final, in_place=True)


def storable(config: Any, path: Path = ()) -> Any:
    """A resolved config as JSON, with placeholders for its objects."""
    if isinstance(config, dict):
        return {str(key): storable(child, (*path, key)) for key, child in config.items()}
    if trees.is_container(config):
        return [storable(child, (*path, index)) for index, child in enumerate(config)]
    if config is None or isinstance(config, bool | int | float | str):
        return config
    return readable(config) if isinstance(config, os.PathLike | np.generic) else _placeholder(_OBJECT, path)


def _placeholder(kind: str, path: Path) -> tuple[str, str]:
    return kind, hashlib.sha256(str(path).encode()).hexdigest()[:8]


def _is_placeholder(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(part, str) for part in value)
    return is_pair and value[0] in (_OBJECT, _FUNCTION)


def _restored(value: Any, held: Callable[[Any, Path], Any], in_place: bool = False, path: Path = ()) -> Any:
    if _is_placeholder(value):
        return held(value, path)
    if not trees.is_container(value):
        return value
    restored = trees.mapped(value, lambda key, child: _restored(child, held, in_place, (*path, key)), path)
    if not in_place or isinstance(value, tuple):
        return restored
    for key, child in trees.children(restored):
        value[key] = child
    return value
