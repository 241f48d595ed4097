"""One step of a stack of layers on one tile, forwards and backwards. `layout` describes the records.

A name that starts with `d_` is the meta-loss's derivative by what follows.
"""

import numpy as np

from l2l.kernels.arithmetic import add_products, add_rows, affine, copy_rows, elu, load, multiply, sigmoid, tanh
from l2l.kernels.compiling import compiled, inlined
from l2l.kernels.layout import BLOCK, ELU, GATES, LSTM, TANH, LayerRecord
from l2l.kernels.vectors import PARTS, TILE, Pointer, Vector, fma, store, where_less

GROUP = 10  # records whose weight gradients are summed together, while they are still in cache

# Numba would compile once for each of Python's own True and False.
YES = np.bool_(True)
NO = np.bool_(False)

_FORGET_BIAS = 1.0
_HALF_BLOCK = BLOCK // 2


@compiled
def step(layers: np.ndarray, weights: Pointer, record: Pointer, before: Pointer, after: Pointer, keep: bool) -> None:
    """Fills `record` from its first rows and moves the state on. `step_back` needs what `keep` keeps."""
    for layer in layers:
        store(record + (layer.gates - TILE), 1.0)  # the bias's row
        if layer.kind == LSTM:
            _lstm(layer, weights + layer.weights, record, before + layer.state, after + layer.state, keep)
        else:
            _dense(layer, weights + layer.weights, record)


@inlined
def _lstm(layer: LayerRecord, weights: Pointer, record: Pointer, before: Pointer, after: Pointer, keep: bool) -> None:
    size = layer.size
    depth = layer.depth
    span = size * TILE  # of the outputs, or of the cells
    rows = record + layer.start
    cells = record + layer.cells
    outputs = record + layer.end
    copy_rows(before, rows + layer.inputs * TILE, size)
    for unit in range(size):
        at = unit * TILE
        sums = affine(weights + GATES * unit, GATES * size, rows, depth)
        input_gate = sigmoid(sums[0])
        candidate = tanh(sums[1])
        forget_gate = sigmoid(sums[2] + _FORGET_BIAS)
        output_gate = sigmoid(sums[3])
        previous_cell = load(before + (span + at))
        cell = fma(forget_gate, previous_cell, input_gate * candidate)
        squashed = tanh(cell)
        output = squashed * output_gate
        store(after + (span + at), cell)
        store(after + at, output)
        store(outputs + at, output)
        if keep:
            gates = record + (layer.gates + GATES * at)
            store(gates, input_gate)
            store(gates + TILE, candidate)
            store(gates + 2 * TILE, forget_gate)
            store(gates + 3 * TILE, output_gate)
            store(cells + at, previous_cell)
            store(cells + (span + at), squashed)


@inlined
def _dense(layer: LayerRecord, weights: Pointer, record: Pointer) -> None:
    kind = layer.kind
    size = layer.size
    outputs = record + layer.end
    rows = record + layer.start
    if size <= _HALF_BLOCK:  # The compiler drops the sums that can't be stored.
        _store_block(outputs, 0, min(size, _HALF_BLOCK), affine(weights, layer.width, rows, layer.depth))
    else:
        for first in range(0, size, BLOCK):
            _store_block(outputs, first, size, affine(weights + first, layer.width, rows, layer.depth))
    for unit in range(size):
        row = outputs + unit * TILE
        if kind == TANH:
            store(row, tanh(load(row)))
        elif kind == ELU:
            store(row, elu(load(row)))


@inlined
def _store_block(rows: Pointer, first: int, count: int, values: tuple[Vector, ...]) -> None:
    """Writes four rows from `first` on, but none past `count`."""
    store(rows + first * TILE, values[0])
    if first + 1 < count:
        store(rows + (first + 1) * TILE, values[1])
    if first + 2 < count:
        store(rows + (first + 2) * TILE, values[2])
    if first + 3 < count:
        store(rows + (first + 3) * TILE, values[3])


@compiled
def step_back(
    layers: np.ndarray, weights: Pointer, record: Pointer, d_rows: Pointer, d_state: Pointer, to_inputs: bool
) -> None:
    """Takes the derivatives in `d_rows` and `d_state` from after the step to before it, in place.

    The record's gates become their derivatives, for `add_weight_gradients`.
    """
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        width = layer.width
        d_gates = record + layer.gates
        matrix = weights + layer.weights
        if layer.kind == LSTM:
            _lstm_back(layer, record, d_rows, d_state + layer.state)
            _multiply_back(matrix + layer.inputs * width, width, d_gates, width, d_state + layer.state, layer.size)
        else:
            _dense_back(layer, record, d_rows)
        if number or to_inputs:
            _multiply_back(matrix, width, d_gates, layer.columns, d_rows, layer.inputs)


@inlined
def _multiply_back(matrix: Pointer, width: int, d_gates: Pointer, columns: int, out: Pointer, count: int) -> None:
    for first in range(0, count, BLOCK):
        _store_block(out, first, count, multiply(matrix + first * width, width, 1, d_gates, columns))


@inlined
def _lstm_back(layer: LayerRecord, record: Pointer, d_outputs: Pointer, d_state: Pointer) -> None:
    span = layer.size * TILE
    for unit in range(layer.size):
        at = unit * TILE
        gates = record + (layer.gates + GATES * at)
        cells = record + (layer.cells + at)
        input_gate = load(gates)
        candidate = load(gates + TILE)
        forget_gate = load(gates + 2 * TILE)
        output_gate = load(gates + 3 * TILE)
        squashed = load(cells + span)
        d_squashed = (load(d_outputs + at) + load(d_state + at)) * output_gate
        d_cell = fma(d_squashed, 1.0 - squashed * squashed, load(d_state + (span + at)))
        store(d_state + (span + at), d_cell * forget_gate)
        store(gates, d_cell * input_gate * candidate * (1.0 - input_gate))
        store(gates + TILE, d_cell * input_gate * (1.0 - candidate * candidate))
        store(gates + 2 * TILE, d_cell * forget_gate * load(cells) * (1.0 - forget_gate))
        store(gates + 3 * TILE, d_squashed * squashed * (1.0 - output_gate))


@inlined
def _dense_back(layer: LayerRecord, record: Pointer, d_outputs: Pointer) -> None:
    for unit in range(layer.size):
        output = load(record + (layer.end + unit * TILE))
        d_sum = load(d_outputs + unit * TILE)
        if layer.kind == TANH:
            d_sum = d_sum * (1.0 - output * output)
        elif layer.kind == ELU:
            d_sum = where_less(output, 0.0, d_sum * (output + 1.0), d_sum)
        store(record + (layer.gates + unit * TILE), d_sum)


@compiled
def add_weight_gradients(layers: np.ndarray, out: Pointer, records: Pointer, count: int, stride: int) -> None:
    """Adds to `out` the share of `count` records, `stride` floats apart, that `step_back` has been through."""
    for layer in layers:
        width = layer.width
        for column in range(0, width, BLOCK):
            d_gates = records + (layer.gates + column * TILE)
            for row in range(0, layer.depth, PARTS):
                place = out + (layer.weights + row * width + column)
                if row == layer.depth - 1:  # Only the bias is left.
                    add_rows(place, d_gates, count, stride)
                else:
                    add_products(place, width, records + (layer.start + row * TILE), d_gates, count, stride)
