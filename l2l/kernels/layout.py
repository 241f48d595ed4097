"""The places in memory of a stack's weights, state and activations.

A tile is TILE coordinates, one to a vector lane. A record holds a tile's activations for one step, as rows.
Each layer has, in order: its inputs, its previous outputs if it is an LSTM, a row of ones for the bias, its
gates, and for an LSTM the previous cell and the tanh of the new one. Its outputs are the next layer's inputs.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from l2l.kernels.vectors import PARTS, TILE

LayerRecord = Any  # a LayerPlace, as compiled code reads it from an array

KINDS = ("lstm", "tanh", "elu", "linear")
LSTM, TANH, ELU, LINEAR = range(len(KINDS))

GATES = 4
BLOCK = 4  # Products compute this many sums at once.


class LayerPlace(NamedTuple):
    """One layer's sizes, and its offsets in floats."""

    kind: int
    inputs: int
    size: int
    depth: int  # rows of its matrix, the bias being the last
    columns: int  # columns of its matrix
    width: int  # those, padded to whole blocks
    weights: int  # among all weights
    state: int  # in a tile's state: an LSTM's outputs, and then its cells
    start: int  # this and the rest are in a record
    gates: int
    cells: int
    end: int


class Layout:
    """The places of a stack's layers, and the floats that its weights, a tile's state and a record take."""

    def __init__(self, inputs: int, layers: Sequence[tuple[str, int]]) -> None:
        self.inputs = inputs
        self.weights = 0
        self.state = 0
        self._places: list[LayerPlace] = []
        for kind, size in layers:
            self._add(KINDS.index(kind), size)
        last = self._places[-1]
        self.outputs = last.size
        self.record = last.end + last.size * TILE
        self.widest = max(inputs, *(place.size for place in self._places)) * TILE
        self.layers = np.array(self._places, [(field, np.int64) for field in LayerPlace._fields])

    def pack(self, weights: Sequence[np.ndarray], packed: np.ndarray) -> None:
        """Copies each layer's matrix and bias to their places."""
        for view, array in zip(self._views(packed), weights, strict=True):
            view[...] = array.reshape(view.shape)

    def unpacked(self, packed: np.ndarray) -> list[np.ndarray]:
        """Copies out each layer's matrix and bias."""
        return [view.reshape(*view.shape[:-2], -1) for view in self._views(packed)]

    def first_bias(self, packed: np.ndarray) -> np.ndarray:
        """Views the bias of a first layer that is dense, along the last axis."""
        first = self._places[0]
        start = (first.depth - 1) * first.width
        return packed[..., start : start + first.columns]

    def _views(self, packed: np.ndarray) -> list[np.ndarray]:
        """Views each matrix and bias by gates and units. In memory a unit's gates are neighbours, to save registers."""
        views = []
        for place in self._places:
            padded = packed[place.weights : place.weights + place.depth * place.width].reshape(place.depth, place.width)
            by_gate = padded[:, : place.columns].reshape(place.depth, place.size, -1).swapaxes(1, 2)
            views += [by_gate[:-1], by_gate[-1]]
        return views

    def _add(self, kind: int, size: int) -> None:
        inputs = self._places[-1].size if self._places else self.inputs
        start = self._places[-1].end if self._places else 0
        units_with_state = size if kind == LSTM else 0
        columns = GATES * size if kind == LSTM else size
        depth = inputs + units_with_state + 1
        width = math.ceil(columns / BLOCK) * BLOCK
        state_floats = 2 * units_with_state * TILE
        gates = start + depth * TILE
        cells = gates + width * TILE
        end = cells + state_floats
        self._places.append(
            LayerPlace(kind, inputs, size, depth, columns, width, self.weights, self.state, start, gates, cells, end)
        )
        self.weights += (depth + max(BLOCK, PARTS)) * width  # Products take whole blocks of rows.
        self.state += state_floats
