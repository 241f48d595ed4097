"""The `spec` that a computed value sees: the variant, with other computed values worked out as they are read."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from l2l.errors import listing
from l2l.space import trees
from l2l.space.trees import Tree

Getter = Callable[[Hashable], Tree]


class _MissingError(KeyError, AttributeError):
    def __str__(self) -> str:
        return str(self.args[0])


class DictView(Mapping[Hashable, Tree]):
    """A dict that is read by index or by attribute. Keys that it lacks are looked for in `fallback`."""

    def __init__(
        self, keys: Mapping[Hashable, Tree], get: Getter, fallback: Mapping[Hashable, Tree] | None = None
    ) -> None:
        self._keys = keys
        self._get = get
        self._fallback = {} if fallback is None else fallback

    def __getattribute__(self, name: str) -> Tree:
        # A key such as "values" comes before the method of that name.
        if not name.startswith("_") and name in self._keys:
            return self[name]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Tree:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Hashable) -> Tree:
        if key in self._keys:
            return self._get(key)
        if key in self._fallback:
            return self._fallback[key]
        raise _MissingError(f'there is no "{key}" (keys: {listing([*self._keys, *self._fallback])})')

    def __contains__(self, key: object) -> bool:
        return key in self._keys or key in self._fallback

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return repr(read_in_full(self))


class ListView(Sequence[Tree]):
    """A list or a tuple in which some items are still to be worked out."""

    def __init__(self, items: Sequence[Tree], get: Getter) -> None:
        self.kind = tuple if isinstance(items, tuple) else list
        self._indices = range(len(items))
        self._get = get

    def __getitem__(self, index: int | slice) -> Tree:
        if isinstance(index, slice):
            return self.kind(map(self._get, self._indices[index]))
        return self._get(self._indices[index])

    def __len__(self) -> int:
        return len(self._indices)

    def __add__(self, other: Tree) -> Tree:
        return self[:] + read_in_full(other)

    def __radd__(self, other: Tree) -> Tree:
        return other + self[:]

    def __mul__(self, count: int) -> Tree:
        return self[:] * count

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return bool(read_in_full(self) == read_in_full(other))

    def __repr__(self) -> str:
        return repr(read_in_full(self))


def with_fallback(view: DictView, fallback: Mapping[Hashable, Tree]) -> DictView:
    """Extends a view, so that it also answers for `fallback`'s keys."""
    return DictView(view, view.__getitem__, fallback)


def read_in_full(value: Tree) -> Tree:
    """Copies a value with plain containers in place of views, and Python's numbers in place of NumPy's."""
    if isinstance(value, DictView):
        return {key: read_in_full(value[key]) for key in value}
    if isinstance(value, ListView):
        return value.kind(map(read_in_full, value))
    if trees.is_container(value):
        return trees.mapped(value, lambda _, child: read_in_full(child))
    return value.item() if isinstance(value, np.generic) else value
