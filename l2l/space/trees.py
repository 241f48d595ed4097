"""Nested dicts, lists and tuples, and paths into them."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from l2l.errors import UserError

Tree = Any  # a dict, list or tuple of trees, or any other value as a leaf
Path = tuple[Hashable, ...]  # the keys and indices that lead to a value

MAX_DEPTH = 100
_CONTAINERS = (dict, list, tuple)
_KEYS_SHOWN = 3  # of a path that is too deep to show whole


def is_container(value: object) -> bool:
    """Whether a spec is searched within this value."""
    return isinstance(value, _CONTAINERS)


def children(tree: Tree, path: Path = ()) -> Iterable[tuple[Hashable, Tree]]:
    """Gives each key or index with its value. A leaf has none."""
    if len(path) > MAX_DEPTH:
        message = f"nesting is deeper than the limit of {MAX_DEPTH}, or a value holds itself"
        raise UserError(message, place(path[:_KEYS_SHOWN]))
    if isinstance(tree, dict):
        return tree.items()
    return enumerate(tree) if is_container(tree) else ()


def mapped(container: Tree, function: Callable[[Hashable, Tree], Tree], path: Path = ()) -> Tree:
    """Makes a container of the same type that holds `function(key, child)` for each child."""
    if type(container) is list:
        return [function(index, child) for index, child in children(container, path)]
    items = {key: function(key, child) for key, child in children(container, path)}
    if type(container) is dict:
        return items
    if isinstance(container, dict):
        result = copy.copy(container)
        result.update(items)
        return result
    make = getattr(container, "_make", type(container))  # Named tuples have the first.
    return make(items.values())


def at(tree: Tree, path: Path) -> Tree:
    """Looks up the value that `path` leads to."""
    for key in path:
        tree = tree[key]
    return tree


def replaced(tree: Tree, values: Mapping[Path, Tree]) -> Tree:
    """Copies a tree with `values` at their paths. The branches that don't change are shared."""
    if () in values:
        return values[()]
    by_branch: dict[Hashable, dict[Path, Tree]] = {}
    for path, value in values.items():
        by_branch.setdefault(path[0], {})[path[1:]] = value
    return mapped(tree, lambda key, child: replaced(child, by_branch[key]) if key in by_branch else child)


def order(path: Path) -> list[tuple[bool, int | str]]:
    """Gives a path's sort key, with indices as numbers and all else as text."""
    return [(False, key) if isinstance(key, int) else (True, str(key)) for key in path]


def place(path: Path) -> str:
    """Writes a path as errors show it."""
    return ".".join(map(str, path))
