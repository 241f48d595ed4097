"""The passes of a stack of layers over all coordinates.

Inputs and outputs are `[rows, coordinates]`. States are `[tiles, floats]`.
"""

from typing import NamedTuple

import numpy as np

from l2l.kernels.arithmetic import copy_rows, load, log_and_sign, row_of
from l2l.kernels.compiling import inlined
from l2l.kernels.threads import Workspace
from l2l.kernels.tile import GROUP, NO, YES, add_weight_gradients, step, step_back
from l2l.kernels.vectors import TILE, Pointer, fma, spread, start_of, store

Array = np.ndarray


class LogAndSign(NamedTuple):
    """The preprocessing that turns a pass's one row of inputs into the layers' two. With a `k` of 0 there is none."""

    k: float
    sign_scale: float  # eᵏ


class Steps(NamedTuple):
    """A pass through one step. Going backwards, `inputs` and `outputs` hold derivatives."""

    inputs: Array
    outputs: Array
    start: Array  # the state before the first step
    state: Array  # after the latest
    history: Array  # each step's inputs, if they are recorded
    states: Array  # before each step, for second derivatives
    d_state: Array
    preprocess: LogAndSign  # none for second derivatives

    def take_chunk(self, space: Workspace, t: int, tiles: range, d_weights: Pointer) -> None:
        if t >= 0:
            _forward(self, space, t, tiles)
        else:
            _backward(self, space, ~t, tiles, d_weights)


class Replay(NamedTuple):
    """A pass that takes each tile through all steps and back. Inputs and `d_outputs` have a leading axis of steps.

    Given `d_losses`, `d_outputs` holds the gradient after each step, and the derivative by a step is the sum of the
    later gradients, each times its `d_losses`.
    """

    inputs: Array
    start: Array
    d_outputs: Array
    d_losses: Array
    preprocess: LogAndSign

    def take_chunk(self, space: Workspace, t: int, tiles: range, d_weights: Pointer) -> None:
        for tile in tiles:
            _replay(self, space, tile, d_weights)


@inlined
def _forward(work: Steps, space: Workspace, t: int, tiles: range) -> None:
    record = start_of(space.records)
    inputs = work.history[t] if len(work.history) else work.inputs
    for tile in tiles:
        state = row_of(work.state, tile)
        before = state if t else row_of(work.start, tile)
        _read_inputs(inputs, work.preprocess, tile, record)
        if len(work.states):
            copy_rows(before, row_of(work.states[t], tile), work.state.shape[1] // TILE)
        step(space.layers, start_of(space.weights), record, before, state, NO)
        _write(record + space.layers[-1].end, tile, work.outputs)


@inlined
def _backward(work: Steps, space: Workspace, t: int, tiles: range, d_weights: Pointer) -> None:
    """Takes one step again and goes back through it, as far as its inputs."""
    layers, weights, records, spare = space
    after = row_of(spare, 0)
    d_rows = row_of(spare, 1)
    for first in range(tiles.start, tiles.stop, GROUP):
        count = min(GROUP, tiles.stop - first)
        for tile in range(first, first + count):
            record = row_of(records, tile - first)
            _read(work.history[t], tile, record)
            step(layers, start_of(weights), record, row_of(work.states[t], tile), after, YES)
            _read(work.outputs, tile, d_rows)
            step_back(layers, start_of(weights), record, d_rows, row_of(work.d_state, tile), YES)
            _write(d_rows, tile, work.inputs)
        add_weight_gradients(layers, d_weights, start_of(records), count, records.shape[1])


@inlined
def _replay(work: Replay, space: Workspace, tile: int, d_weights: Pointer) -> None:
    layers, weights, records, spare = space
    steps = len(work.inputs)
    state = row_of(spare, 0)
    d_rows = row_of(spare, 1)
    for t in range(steps):
        _read_inputs(work.inputs[t], work.preprocess, tile, row_of(records, t))
        before = state if t else row_of(work.start, tile)
        step(layers, start_of(weights), row_of(records, t), before, state, YES)
    spare[0] = 0  # From here on it holds the state's derivative.
    d_x = spread(0.0)
    for t in range(steps - 1, -1, -1):
        _read(work.d_outputs[t], tile, d_rows)
        if len(work.d_losses):
            d_x = fma(work.d_losses[t], load(d_rows), d_x)
            store(d_rows, d_x)
        step_back(layers, start_of(weights), row_of(records, t), d_rows, state, NO)
        if t % GROUP == 0:
            add_weight_gradients(layers, d_weights, row_of(records, t), min(GROUP, steps - t), records.shape[1])


@inlined
def _read_inputs(inputs: Array, preprocess: LogAndSign, tile: int, record: Pointer) -> None:
    _read(inputs, tile, record)
    if preprocess.k:
        size, sign = log_and_sign(load(record), preprocess.k, preprocess.sign_scale)
        store(record, size)
        store(record + TILE, sign)


@inlined
def _read(source: Array, tile: int, rows: Pointer) -> None:
    count = source.shape[1]
    first = tile * TILE
    for row in range(source.shape[0]):
        if first + TILE <= count:
            store(rows + row * TILE, load(row_of(source, row) + first))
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
            store(row_of(target, row) + first, load(rows + row * TILE))
        else:
            for lane in range(count - first):
                target[row, first + lane] = rows[row * TILE + lane]
