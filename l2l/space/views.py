"""What a computed value sees as `spec`: the variant, with other computed values worked out as they are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from l2l.errors import listing
from l2l.space import trees

Getter = Callable[[Any], Any]


class _MissingError(KeyError, AttributeError):
    def __str__(self) -> str:
        return str(self.args[0])


class DictView(Mapping[Any, Any]):
    def __init__(self, keys: Mapping[Any, Any], get: Getter) -> None:
        self._keys, self._get = keys, get

    def __getattribute__(self, name: str) -> Any:
        # A key such as "values" comes before the method of that name.
        return self[name] if not name.startswith("_") and name in self._keys else super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if key not in self._keys:
            raise _MissingError(f'there is no "{key}" (keys: {listing(self._keys)})')
        return self._get(key)

    def __contains__(self, key: Any) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return repr(solid(self))


class ListView(Sequence[Any]):
    def __init__(self, items: Sequence[Any], get: Getter) -> None:
        self.kind, self._indices, self._get = tuple if isinstance(items, tuple) else list, range(len(items)), get

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return self.kind(map(self._get, chosen)) if isinstance(chosen, range) else self._get(chosen)

    def __len__(self) -> int:
        return len(self._indices)

    def __add__(self, other: Any) -> Any:
        return self[:] + solid(other)

    def __radd__(self, other: Any) -> Any:
        return other + self[:]

    def __mul__(self, count: int) -> Any:
        return self[:] * count

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return bool(solid(self) == solid(other))

    def __repr__(self) -> str:
        return repr(solid(self))


def solid(value: Any) -> Any:
    """The value with views read in full, and NumPy's numbers as Python's."""
    if isinstance(value, DictView):
        return {key: solid(value[key]) for key in value}
    if isinstance(value, ListView):
        return value.kind(map(solid, value))
    if trees.is_container(value):
        return trees.mapped(value, lambda _, child: solid(child))
    return value.item() if isinstance(value, np.generic) else value
