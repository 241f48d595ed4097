"""One step of a stack of layers on one tile, forwards and backwards. `layout` describes the records."""

from typing import Any

import numpy as np

from l2l.kernels.arithmetic import add_products, affine, copy_rows, elu, load, multiply, sigmoid, tanh
from l2l.kernels.layout import ELU, LSTM, TANH
from l2l.kernels.processor import compiled, inlined
from l2l.kernels.vectors import PARTS, TILE, Pointer, fma, store, where_less


@compiled
def step(layers: np.ndarray, weights: Pointer, record: Pointer, before: Pointer, after: Pointer, keep: bool) -> None:
    """Fills `record` from its first rows and moves the state on. `step_back` needs what `keep` keeps."""
    for layer in layers:
        store(record + (layer.gates - TILE), 1.0)
        if layer.kind == LSTM:
            _lstm(layer, weights + layer.weights, record, before + layer.state, after + layer.state, keep)
        else:
            _dense(layer, weights + layer.weights, record)


@inlined
def _lstm(layer: Any, weights: Pointer, record: Pointer, before: Pointer, after: Pointer, keep: bool) -> None:
    size, depth, span = layer.size, layer.depth, layer.size * TILE
    rows, gates, cells, outputs = record + layer.start, record + layer.gates, record + layer.cells, record + layer.end
    copy_rows(before, rows + layer.inputs * TILE, size)
    for unit in range(size):
        at = unit * TILE
        i, j, f, o = affine(weights + unit, size, 4 * size, rows, depth)
        i, j, f, o = sigmoid(i), tanh(j), sigmoid(f + 1.0), sigmoid(o)
        previous = load(before + (span + at))
        cell = fma(f, previous, i * j)
        squashed = tanh(cell)
        store(after + (span + at), cell)
        store(after + at, squashed * o)
        store(outputs + at, squashed * o)
        if keep:
            store(gates + at, i)
            store(gates + (span + at), j)
            store(gates + (2 * span + at), f)
            store(gates + (3 * span + at), o)
            store(cells + at, previous)
            store(cells + (span + at), squashed)


@inlined
def _dense(layer: Any, weights: Pointer, record: Pointer) -> None:
    kind, size, outputs = layer.kind, layer.size, record + layer.end
    for first in range(0, size, 4):
        _store_four(outputs, first, size, multiply(weights + first, 1, layer.width, record + layer.start, layer.depth))
    for unit in range(size):
        row = outputs + unit * TILE
        if kind == TANH:
            store(row, tanh(load(row)))
        elif kind == ELU:
            store(row, elu(load(row)))


@inlined
def _store_four(rows: Pointer, first: int, count: int, values: Any) -> None:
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
        width, gates = layer.width, record + layer.gates
        matrix = weights + layer.weights
        if layer.kind == LSTM:
            _lstm_back(layer, record, d_rows, d_state + layer.state)
            _multiply_back(matrix + layer.inputs * width, width, gates, width, d_state + layer.state, layer.size)
        else:
            _dense_back(layer, record, d_rows)
        if number or to_inputs:
            _multiply_back(matrix, width, gates, layer.columns, d_rows, layer.inputs)


@inlined
def _multiply_back(matrix: Pointer, width: int, gates: Pointer, columns: int, out: Pointer, count: int) -> None:
    for first in range(0, count, 4):
        _store_four(out, first, count, multiply(matrix + first * width, width, 1, gates, columns))


@inlined
def _lstm_back(layer: Any, record: Pointer, d_outputs: Pointer, d_state: Pointer) -> None:
    span = layer.size * TILE
    for unit in range(layer.size):
        at = unit * TILE
        gates, cells = record + (layer.gates + at), record + (layer.cells + at)
        i, j, f, o = load(gates), load(gates + span), load(gates + 2 * span), load(gates + 3 * span)
        squashed = load(cells + span)
        d_squashed = (load(d_outputs + at) + load(d_state + at)) * o
        d_cell = fma(d_squashed, 1.0 - squashed * squashed, load(d_state + (span + at)))
        store(d_state + (span + at), d_cell * f)
        store(gates, d_cell * i * j * (1.0 - i))
        store(gates + span, d_cell * i * (1.0 - j * j))
        store(gates + 2 * span, d_cell * f * load(cells) * (1.0 - f))
        store(gates + 3 * span, d_squashed * squashed * (1.0 - o))


@inlined
def _dense_back(layer: Any, record: Pointer, d_outputs: Pointer) -> None:
    for unit in range(layer.size):
        output, derivative = load(record + (layer.end + unit * TILE)), load(d_outputs + unit * TILE)
        if layer.kind == TANH:
            derivative = derivative * (1.0 - output * output)
        elif layer.kind == ELU:
            derivative = where_less(output, 0.0, derivative * (output + 1.0), derivative)
        store(record + (layer.gates + unit * TILE), derivative)


@compiled
def add_weight_gradients(layers: np.ndarray, out: Pointer, records: Pointer, count: int, stride: int) -> None:
    for layer in layers:
        width = layer.width
        for column in range(0, width, 4):
            gates = records + (layer.gates + column * TILE)
            for row in range(0, layer.depth, PARTS):
                place = out + (layer.weights + row * width + column)
                add_products(place, width, records + (layer.start + row * TILE), gates, count, stride)
