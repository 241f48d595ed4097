"""Passes over all coordinates. Every thread runs the same one, and claims chunks of tiles as it goes.

Inputs and outputs are `[rows, coordinates]`. States are `[tiles, floats]`. Each chunk sums its own weight
gradients, so results don't depend on which thread took it.
"""

import numpy as np

from l2l.kernels.arithmetic import copy_rows, load
from l2l.kernels.compiling import compiled, inlined
from l2l.kernels.processor import FLUSH, add_to, float_mode, give_way, raise_to, set_float_mode
from l2l.kernels.tile import add_weight_gradients, step, step_back
from l2l.kernels.vectors import TILE, Pointer, start_of, store

Array = np.ndarray

GROUP = 10  # records whose weight gradients are summed together, while they are still in cache

# The places of a team's counters.
BEGUN = 0  # passes
FINISHED = 1  # chunks, in all passes
PATIENCE = 2  # the turns that a helper may wait
STEP = 3  # t forwards, and ~t backwards
CLAIMS = 4  # From here on, each chunk has the last pass in which a thread took it.

# Numba would compile once for each of Python's own True and False.
_YES = np.bool_(True)
_NO = np.bool_(False)


@inlined
def _peek(counters: Array, index: int) -> int:
    """Reads a counter that other threads change."""
    return add_to(counters, index, 0)


@inlined
def _read(source: Array, tile: int, rows: Pointer) -> None:
    count = source.shape[1]
    first = tile * TILE
    for row in range(source.shape[0]):
        if first + TILE <= count:
            store(rows + row * TILE, load(start_of(source) + (row * count + first)))
        else:
            store(rows + row * TILE, 0.0)
            for lane in range(count - first):
                rows[row * TILE + lane] = source[row, first + lane]


@inlined
def _write(rows: Pointer, tile: int, target: Array) -> None:
    count = target.shape[1]
    first = tile * TILE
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
        step(layers, start_of(weights), record, _row(state, tile), _row(state, tile), _NO)
        _write(record + layers[-1].end, tile, outputs)


@inlined
def _backward(
    tiles: range, records: Array, spare: Array, layers: Array, weights: Array,
    inputs: Array, before: Array, d_inputs: Array, d_outputs: Array, d_state: Array, d_weights: Pointer,
) -> None:  # fmt: skip
    """Takes one step again and goes back through it, as far as its inputs."""
    after = _row(spare, 0)
    d_rows = _row(spare, 1)
    for first in range(tiles.start, tiles.stop, GROUP):
        count = min(GROUP, tiles.stop - first)
        for tile in range(first, first + count):
            record = _row(records, tile - first)
            _read(inputs, tile, record)
            step(layers, start_of(weights), record, _row(before, tile), after, _YES)
            _read(d_outputs, tile, d_rows)
            step_back(layers, start_of(weights), record, d_rows, _row(d_state, tile), _YES)
            _write(d_rows, tile, d_inputs)
        add_weight_gradients(layers, d_weights, start_of(records), count, records.shape[1])


@compiled
def _join(
    counters: Array, first: int, chunks: Array, records: Array, spare: Array, layers: Array, weights: Array,
    inputs: Array, outputs: Array, state: Array, history: Array, states: Array, d_state: Array, d_weights: Array,
) -> int:  # fmt: skip
    """Returns the pass that it joined. A thread always starts at one chunk, so that its states stay in its cache.

    If steps are recorded, `history` has the inputs of each, or of the present one. Going backwards, `inputs` and
    `outputs` hold derivatives.
    """
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    number = _peek(counters, BEGUN)
    count = len(chunks) - 1
    for offset in range(count):
        chunk = (first + offset) % count
        is_ours = raise_to(counters, CLAIMS + chunk, number) < number
        if is_ours:
            t = _peek(counters, STEP)
            tiles = range(chunks[chunk], chunks[chunk + 1])
            if t >= 0:
                step_inputs = history[t % len(history)] if len(history) else inputs
                _forward(t, tiles, records, layers, weights, step_inputs, outputs, state, states)
            else:
                kept = history[~t % len(history)], states[~t]
                sums = _row(d_weights, chunk)
                _backward(tiles, records, spare, layers, weights, *kept, inputs, outputs, d_state, sums)
            add_to(counters, FINISHED, 1)
    set_float_mode(mode)
    return number


@compiled
def lead(counters: Array, first: int, chunks: Array, *arguments: Array) -> None:
    """Takes one step, with whichever helpers `follow`."""
    add_to(counters, BEGUN, 1)
    number = _join(counters, first, chunks, *arguments)
    while _peek(counters, FINISHED) < number * (len(chunks) - 1):
        give_way()


@compiled
def follow(counters: Array, *arguments: Array | int) -> None:
    """Joins step after step for as long as they come quickly, since waking a thread can take longer than a step."""
    joined = 0
    waited = 0
    while waited < _peek(counters, PATIENCE):
        if joined < _peek(counters, BEGUN):
            joined = _join(counters, *arguments)
            waited = 0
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
    steps = len(inputs)
    state = _row(spare, 0)
    d_rows = _row(spare, 1)
    chunk = add_to(counter, 0, 1)
    while chunk < len(chunks) - 1:
        for tile in range(chunks[chunk], chunks[chunk + 1]):
            for t in range(steps):
                _read(inputs[t], tile, _row(records, t))
                before = state if t else _row(start, tile)
                step(layers, start_of(weights), _row(records, t), before, state, _YES)
            spare[0] = 0  # From here on it holds the state's derivative.
            for t in range(steps - 1, -1, -1):
                _read(d_outputs[t], tile, d_rows)
                step_back(layers, start_of(weights), _row(records, t), d_rows, state, _NO)
                if t % GROUP == 0:
                    count = min(GROUP, steps - t)
                    add_weight_gradients(layers, _row(d_weights, chunk), _row(records, t), count, records.shape[1])
        chunk = add_to(counter, 0, 1)
    set_float_mode(mode)
