"""Where a stack's weights, state and activations lie in memory.

A tile is TILE coordinates, one to a vector lane. A record holds a tile's activations for one step, as rows.
Each layer has, in order: its inputs, its previous outputs if it is an LSTM, a row of ones for the bias, its
gates, and for an LSTM the previous cell and the tanh of the new one. Its outputs are the next layer's inputs.
"""

from collections.abc import Sequence

import numpy as np

from l2l.kernels.vectors import PARTS, TILE

KINDS = ("lstm", "tanh", "elu", "linear")
LSTM, TANH, ELU, LINEAR = range(4)

_FIELDS = (
    "kind",
    "inputs",
    "size",
    "depth",  # rows of its matrix, the bias being the last
    "columns",  # columns of its matrix
    "width",  # those, padded
    "weights",  # this and the rest are offsets, in floats
    "state",  # an LSTM's outputs, and then its cells
    "start",
    "gates",
    "cells",
    "end",
)
_LAYER = np.dtype([(field, np.int64) for field in _FIELDS])


class Layout:
    def __init__(self, inputs: int, layers: Sequence[tuple[str, int]]) -> None:
        self.inputs = inputs
        self.layers = np.zeros(len(layers), _LAYER)
        self.weights = self.state = start = 0
        for number, (name, size) in enumerate(layers):
            kind = KINDS.index(name)
            memory, columns = (size, 4 * size) if kind == LSTM else (0, size)
            depth, width = inputs + memory + 1, -(-columns // 4) * 4
            gates = start + depth * TILE
            cells = gates + width * TILE
            end = cells + 2 * memory * TILE
            shape = (kind, inputs, size, depth, columns, width)
            self.layers[number] = (*shape, self.weights, self.state, start, gates, cells, end)
            self.weights += (depth + max(4, PARTS)) * width  # Products take whole blocks of rows.
            self.state += 2 * memory * TILE
            inputs, start = size, end
        self.outputs = inputs
        self.record = start + self.outputs * TILE
        self.widest = max(self.inputs, *(size for _, size in layers)) * TILE

    def views(self, packed: np.ndarray) -> list[np.ndarray]:
        """Each layer's matrix and bias within `packed`."""
        views = []
        for layer in self.layers:
            block = packed[layer["weights"] :][: layer["depth"] * layer["width"]].reshape(-1, layer["width"])
            views += [block[:-1, : layer["columns"]], block[-1, : layer["columns"]]]
        return views
