"""Passes over all coordinates. Every thread runs the same one, and claims chunks of tiles as it goes.

Inputs and outputs are `[rows, coordinates]`. States are `[tiles, floats]`. Each chunk sums its own weight
gradients, so results don't depend on which thread took it.
"""

from typing import Any

import numpy as np

from l2l.kernels.arithmetic import copy_rows, load
from l2l.kernels.processor import FLUSH, add_to, compiled, float_mode, give_way, inlined, raise_to, set_float_mode
from l2l.kernels.tile import add_weight_gradients, step, step_back
from l2l.kernels.vectors import TILE, Pointer, start_of, store

GROUP = 10  # records whose weight gradients are summed together, while they are still in cache
Array = np.ndarray
# A team's counters: the passes begun, the chunks finished, the turns that a helper may wait, the step (t forwards and
# ~t backwards), and each chunk's last pass.
BEGUN, FINISHED, PATIENCE, STEP, CLAIMS = range(5)


@inlined
def _read(source: Array, tile: int, rows: Pointer) -> None:
    count, first = source.shape[1], tile * TILE
    for row in range(source.shape[0]):
        if first + TILE <= count:
            store(rows + row * TILE, load(start_of(source) + (row * count + first)))
        else:
            store(rows + row * TILE, 0.0)
            for lane in range(count - first):
                rows[row * TILE + lane] = source[row, first + lane]


@inlined
def _write(rows: Pointer, tile: int, target: Array) -> None:
    count, first = target.shape[1], tile * TILE
    for row in range(target.shape[0]):
        if first + TILE <= count:
            store(start_of(target) + (row * count + first), load(rows + row * TILE))
        else:
            for lane in range(count - first):
                target[row, first + lane] = rows[row * TILE + lane]


@inlined
def _row(array: Array, index: int) -> Pointer:
    return start_of(array) + index * array.shape[1]


@inlined
def _forward(
    t: int, tiles: range, records: Array, layers: Array, weights: Array,
    inputs: Array, outputs: Array, state: Array, states: Array,
) -> None:  # fmt: skip
    record = start_of(records)
    for tile in tiles:
        _read(inputs, tile, record)
        if len(states):
            copy_rows(_row(state, tile), _row(states[t], tile), state.shape[1] // TILE)
        step(layers, start_of(weights), record, _row(state, tile), _row(state, tile), np.bool_(False))
        _write(record + layers[-1].end, tile, outputs)


@inlined
def _backward(
    tiles: range, records: Array, spare: Array, layers: Array, weights: Array,
    inputs: Array, before: Array, d_inputs: Array, d_outputs: Array, d_state: Array, d_weights: Pointer,
) -> None:  # fmt: skip
    """Takes one step again and goes back through it, as far as its inputs."""
    after, d_rows = _row(spare, 0), _row(spare, 1)
    for first in range(tiles.start, tiles.stop, GROUP):
        count = min(GROUP, tiles.stop - first)
        for tile in range(first, first + count):
            record = _row(records, tile - first)
            _read(inputs, tile, record)
            step(layers, start_of(weights), record, _row(before, tile), after, np.bool_(True))
            _read(d_outputs, tile, d_rows)
            step_back(layers, start_of(weights), record, d_rows, _row(d_state, tile), np.bool_(True))
            _write(d_rows, tile, d_inputs)
        add_weight_gradients(layers, d_weights, start_of(records), count, records.shape[1])


@compiled
def _join(
    counters: Array, first: int, chunks: Array, records: Array, spare: Array, layers: Array, weights: Array,
    inputs: Array, outputs: Array, state: Array, history: Array, states: Array, d_state: Array, d_weights: Array,
) -> int:  # fmt: skip
    """Returns the pass that it joined. A thread always starts at one chunk, so that its states stay in its cache.

    Going backwards, `inputs` and `outputs` hold derivatives, and `history` has the inputs of each step.
    """
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    number, count = add_to(counters, BEGUN, 0), len(chunks) - 1
    for offset in range(count):
        chunk = (first + offset) % count
        if raise_to(counters, CLAIMS + chunk, number) < number:
            t, tiles = add_to(counters, STEP, 0), range(chunks[chunk], chunks[chunk + 1])
            if t >= 0:
                _forward(t, tiles, records, layers, weights, inputs, outputs, state, states)
            else:
                kept, sums = (history[~t], states[~t]), _row(d_weights, chunk)
                _backward(tiles, records, spare, layers, weights, *kept, inputs, outputs, d_state, sums)
            add_to(counters, FINISHED, 1)
    set_float_mode(mode)
    return number


@compiled
def lead(counters: Array, first: int, chunks: Array, *arguments: Array) -> None:
    """Takes one step, with whichever helpers `follow`."""
    add_to(counters, BEGUN, 1)
    number = _join(counters, first, chunks, *arguments)
    while add_to(counters, FINISHED, 0) < number * (len(chunks) - 1):
        give_way()


@compiled
def follow(counters: Array, *arguments: Any) -> None:
    """Joins step after step for as long as they come quickly, since waking a thread can take longer than a step."""
    joined = waited = 0
    while waited < add_to(counters, PATIENCE, 0):
        if joined < add_to(counters, BEGUN, 0):
            joined, waited = _join(counters, *arguments), 0
        give_way()
        waited += 1


@compiled
def replay(
    counter: Array, chunks: Array, records: Array, spare: Array, layers: Array, weights: Array,
    inputs: Array, start: Array, d_outputs: Array, d_weights: Array,
) -> None:  # fmt: skip
    """Takes each tile through all steps and back. Here inputs and `d_outputs` have a leading axis of steps."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    steps, state, d_rows = len(inputs), _row(spare, 0), _row(spare, 1)
    chunk = add_to(counter, 0, 1)
    while chunk < len(chunks) - 1:
        for tile in range(chunks[chunk], chunks[chunk + 1]):
            for t in range(steps):
                _read(inputs[t], tile, _row(records, t))
                before = state if t else _row(start, tile)
                step(layers, start_of(weights), _row(records, t), before, state, np.bool_(True))
            spare[0] = 0  # From here on it holds the state's derivative.
            for t in range(steps - 1, -1, -1):
                _read(d_outputs[t], tile, d_rows)
                step_back(layers, start_of(weights), _row(records, t), d_rows, state, np.bool_(False))
                if t % GROUP == 0:
                    count = min(GROUP, steps - t)
                    add_weight_gradients(layers, _row(d_weights, chunk), _row(records, t), count, records.shape[1])
        chunk = add_to(counter, 0, 1)
    set_float_mode(mode)
