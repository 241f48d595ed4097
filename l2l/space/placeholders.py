"""Swaps a config's objects for placeholders that can be stored and searched over, and back."""

import hashlib
import os
from collections.abc import Callable

import numpy as np

from l2l._support.readable import Json, readable
from l2l.errors import UserError
from l2l.space import limits, syntax, trees
from l2l.space.distributions import Choice, Computed, Grid, Literal, Range
from l2l.space.resolver import Resolver, Unresolved
from l2l.space.trees import Path, Tree
from l2l.space.views import read_in_full

Placeholder = tuple[str, str]  # its kind, and a digest of its path
Resolvers = dict[Placeholder, Tree]

_OBJECT = "__ref_ph"
_FUNCTION = "__fn_ph"
_DIGEST_LENGTH = 8


def create_resolvers_map() -> Resolvers:
    """Makes the map for the objects that `inject_placeholders` takes out of a config.

    Returns:
        An empty map.
    """
    return {}


def inject_placeholders(config: Tree, resolvers: Resolvers) -> Tree:
    """Copies a config with only primitives and distributions in it, for search tools that take nothing else.

    Args:
        config: Any nest of dicts, lists and tuples. It isn't changed.
        resolvers: From `create_resolvers_map`. It gets what was taken out.

    Returns:
        The copy, with each object as `("__ref_ph", id)` and each computed value as `("__fn_ph", id)`.

    Raises:
        UserError: If a grid is malformed, or lies inside an object.

    Examples:
        >>> resolvers = create_resolvers_map()
        >>> plain = inject_placeholders({"activation": abs}, resolvers)
        >>> plain["activation"][0]
        '__ref_ph'
        >>> resolve_placeholders(plain, resolvers)
        >>> plain
        {'activation': <built-in function abs>}
    """

    def hold(kind: str, value: Tree, path: Path) -> Placeholder:
        placeholder = _placeholder(kind, path)
        resolvers[placeholder] = value
        return placeholder

    def inject(value: Tree, path: Path) -> Tree:
        found = syntax.meaning(value, path)
        if isinstance(found, Grid | Choice):
            options = inject(found.values if isinstance(found, Grid) else found.options, path)
            return dict.fromkeys(value, options) if isinstance(value, dict) else Choice(options)
        if isinstance(found, Literal):
            return hold(_OBJECT, found.value, path)
        if isinstance(found, Computed) and not isinstance(value, dict):
            return hold(_FUNCTION, found, path)
        if trees.is_container(value):
            return trees.mapped(value, lambda key, child: inject(child, (*path, key)), path)
        if _is_primitive(value) or isinstance(value, Range):
            return value
        return hold(_OBJECT, value, path)

    syntax.refuse_spaces_in_objects(config)
    return inject(config, ())


def resolve_placeholders(config: Tree, resolvers: Resolvers) -> None:
    """Puts the very same objects back, in place, and then the results of the computed values.

    Args:
        config: A variant of what `inject_placeholders` returned. It may have been through JSON.
        resolvers: The map that `inject_placeholders` filled.

    Raises:
        UserError: If a placeholder isn't in the map, or a value can't be computed.
    """
    functions: list[Path] = []

    def held(placeholder: Placeholder, path: Path) -> Tree:
        if placeholder not in resolvers:
            raise UserError(f"the placeholder {placeholder[1]} is not in this map", trees.place(path))
        return resolvers[placeholder]

    def as_spec(value: Tree, path: Path) -> Tree:
        """Makes a tree in which only the functions are left to work out."""
        if _is_placeholder(value) and value[0] == _FUNCTION:
            functions.append(path)
            return held(tuple(value), path)
        if trees.is_container(value) and not _is_placeholder(value):
            functions_before = len(functions)
            spec = trees.mapped(value, lambda key, child: as_spec(child, (*path, key)), path)
            if len(functions) > functions_before:
                return spec
        return Literal(_restored(value, held, path, in_place=False))

    def evaluate(path: Path, computed: Unresolved, view: Tree) -> Literal:
        assert isinstance(computed, Computed)
        return Literal(read_in_full(computed.function(view)))

    def final(placeholder: Placeholder, path: Path) -> Tree:
        return syntax.without_literals(trees.at(results, path)) if path in functions else held(placeholder, path)

    with limits.counting_work():
        results, _ = Resolver(as_spec(config, ()), evaluate).resolve(functions)
    _restored(config, final, (), in_place=True)


def storable(config: Tree, path: Path = ()) -> Json:
    """Converts a resolved config to JSON, with placeholders for its objects."""
    if isinstance(config, dict):
        return {str(key): storable(child, (*path, key)) for key, child in config.items()}
    if trees.is_container(config):
        return [storable(child, (*path, index)) for index, child in enumerate(config)]
    if _is_primitive(config):
        return config
    if isinstance(config, os.PathLike | np.generic):
        return readable(config)
    return _placeholder(_OBJECT, path)


def _is_primitive(value: Tree) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def _placeholder(kind: str, path: Path) -> Placeholder:
    return kind, hashlib.sha256(str(path).encode()).hexdigest()[:_DIGEST_LENGTH]


def _is_placeholder(value: Tree) -> bool:
    match value:
        case [str(kind), str()]:
            return kind in (_OBJECT, _FUNCTION)
    return False


def _restored(value: Tree, held: Callable[[Placeholder, Path], Tree], path: Path, in_place: bool) -> Tree:
    if _is_placeholder(value):
        return held(tuple(value), path)
    if not trees.is_container(value):
        return value
    restored = trees.mapped(value, lambda key, child: _restored(child, held, (*path, key), in_place), path)
    if not in_place or isinstance(value, tuple):
        return restored
    for key, child in trees.children(restored):
        value[key] = child
    return value
