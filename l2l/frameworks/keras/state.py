"""The Keras variables that hold the nets' states, read and written as the stacks that a step takes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import keras

from l2l.frameworks.keras.backend import Backend, ModelVariable
from l2l.frameworks.keras.plan import Groups, Plan
from l2l.nets.arrays import Array
from l2l.nets.stepper import Group, StackedSlopes, StackedStates

Assign = Callable[[ModelVariable, Array], object]
Variables = Sequence[keras.Variable]


class _Stacked(NamedTuple):
    """The rows that some variables have in a batch's stacked arrays. The last of those is its slopes."""

    backend: Backend
    arrays: Variables
    rows: list[int]

    def read(self, array: keras.Variable) -> Array:
        value = self.backend.value_of(array)
        return value if self._is_whole() else self.backend.take_rows(value, self.rows)

    def write(self, array: keras.Variable, rows: Array, assign: Assign) -> None:
        if not self._is_whole():
            rows = self.backend.with_rows(self.backend.value_of(array), self.rows, rows)
        assign(array, rows)

    def _is_whole(self) -> bool:
        return self.rows == list(range(self.arrays[0].shape[0]))


class SelectedState:
    """The state of those of a model's variables that are being stepped.

    A net with reviews keeps a stack for each batch of variables, since hundreds of small arrays are slow to compile and
    to pass. Any other keeps arrays for each variable, as stored checkpoints have them.

    Args:
        plan: The optimizer's.
        separate: For each variable, its own arrays.
        stacked: For each batch of each net with reviews, its arrays.
        indices: The selected variables.

    Attributes:
        groups: Their batches, by their places in `indices`.
    """

    def __init__(
        self, plan: Plan, separate: Sequence[Variables], stacked: Sequence[Variables], indices: Sequence[int]
    ) -> None:
        self._backend = plan.backend
        by_net = {index: _by_net(separate[index], plan.separate_sizes[index]) for index in indices}
        self.roundings = [separate[index][sum(plan.separate_sizes[index].values()) :] for index in indices]
        place_of = {index: place for place, index in enumerate(indices)}
        remaining = iter(stacked)
        groups = []
        self._stores: list[list[_Stacked | list[Variables]]] = []
        for net_id, batches in plan.groups:
            places = []
            stores: list[_Stacked | list[Variables]] = []
            for batch in batches:
                arrays = next(remaining) if plan.is_stacked(net_id) else None
                rows = [row for row, index in enumerate(batch) if index in place_of]
                if not rows:
                    continue
                places.append(tuple(place_of[batch[row]] for row in rows))
                if arrays:
                    stores.append(_Stacked(plan.backend, arrays, rows))
                else:
                    stores.append([by_net[batch[row]][net_id] for row in rows])
            if places:
                groups.append(Group(net_id, tuple(places)))
                self._stores.append(stores)
        self.groups: Groups = tuple(groups)

    def read(self) -> StackedStates:
        """Reads the nets' states."""
        xp, value_of = self._backend.xp, self._backend.value_of

        def of_batch(store: _Stacked | list[Variables]) -> list[Array]:
            if isinstance(store, _Stacked):
                return list(map(store.read, store.arrays[:-1]))
            return [xp.stack(list(map(value_of, arrays))) for arrays in zip(*store, strict=True)]

        return [list(map(of_batch, stores)) for stores in self._stores]

    def write(self, before: StackedStates, after: StackedStates, assign: Assign) -> None:
        """Writes the nets' states, given those that `read` gave."""
        for (store, leaves), old_leaves in zip(self._paired(after), chain(*before), strict=True):
            if isinstance(store, _Stacked):
                for array, leaf, old_leaf in zip(store.arrays[:-1], leaves, old_leaves, strict=True):
                    if leaf is not old_leaf:  # Most change only at a review.
                        store.write(array, leaf, assign)
                continue
            for arrays, leaf in zip(zip(*store, strict=True), leaves, strict=True):
                for array, row in zip(arrays, self._backend.xp.unstack(leaf), strict=True):
                    assign(array, row)

    def read_slopes(self) -> StackedSlopes:
        """Reads the last validation batch's slopes."""
        return [
            [store.read(store.arrays[-1]) if isinstance(store, _Stacked) else None for store in stores]
            for stores in self._stores
        ]

    def write_slopes(self, slopes: StackedSlopes) -> None:
        """Keeps a validation batch's slopes."""
        for store, rows in self._paired(slopes):
            if isinstance(store, _Stacked):
                store.write(store.arrays[-1], rows, keras.Variable.assign)

    def _paired(self, by_batch: Sequence[Sequence[Array]]) -> Iterator[tuple[_Stacked | list[Variables], Array]]:
        for stores, entries in zip(self._stores, by_batch, strict=True):
            yield from zip(stores, entries, strict=True)


def _by_net(arrays: Variables, sizes: dict[str, int]) -> dict[str, Variables]:
    remaining = iter(arrays)
    return {net_id: list(islice(remaining, size)) for net_id, size in sizes.items()}
