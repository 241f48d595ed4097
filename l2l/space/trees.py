"""Nested dicts, lists and tuples, and paths into them."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from l2l.errors import UserError

Path = tuple[Any, ...]
MAX_DEPTH = 100


def is_container(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)


def children(value: Any, path: Path = ()) -> Iterable[tuple[Any, Any]]:
    if len(path) > MAX_DEPTH:
        raise UserError(f"nesting is deeper than the limit of {MAX_DEPTH}, or a value holds itself", place(path[:3]))
    return value.items() if isinstance(value, dict) else enumerate(value) if is_container(value) else ()


def mapped(container: Any, function: Callable[[Any, Any], Any], path: Path = ()) -> Any:
    """A container of the same type that holds `function(key, child)` for each child."""
    items = {key: function(key, child) for key, child in children(container, path)}
    if type(container) is dict:
        return items
    if isinstance(container, dict):
        result = copy.copy(container)
        result.update(items)
        return result
    return getattr(container, "_make", type(container))(items.values())


def at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def replaced(tree: Any, values: Mapping[Path, Any]) -> Any:
    """The tree with `values` at their paths. The branches that don't change are shared."""
    if () in values:
        return values[()]
    inner: dict[Any, dict[Path, Any]] = {}
    for path, value in values.items():
        inner.setdefault(path[0], {})[path[1:]] = value
    return mapped(tree, lambda key, child: replaced(child, inner[key]) if key in inner else child)


def order(path: Path) -> list[tuple[bool, Any]]:
    """Sorts indices as numbers and all else as text."""
    return [(False, key) if isinstance(key, int) else (True, str(key)) for key in path]


def place(path: Path) -> str:
    return ".".join(map(str, path))
