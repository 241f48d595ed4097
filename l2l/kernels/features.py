"""FeatureMLP's pass over all coordinates: features, layers and step. `nets/built_in/feature_mlp.py` defines them.

The features are never stored, since finding them again on the way back is faster than fetching them from memory.
A name that starts with `d_` is a derivative by what follows: the meta-loss's by steps and weights, else the step's.
"""

from typing import NamedTuple

import numpy as np

from l2l.kernels.arithmetic import exp, load, log, row_of
from l2l.kernels.averages import (
    FAST,
    FAST_BY_COLUMN,
    GRADIENT,
    GRADIENT_POWER,
    SLOW,
    SLOW_BY_COLUMN,
    SLOW_POWER,
    SQUARE,
    SQUARE_BY_COLUMN,
    SQUARE_BY_ROW,
    VALUE,
    get,
    put,
)
from l2l.kernels.compiling import inlined
from l2l.kernels.threads import Workspace
from l2l.kernels.tile import GROUP, NO, add_weight_gradients, step, step_back
from l2l.kernels.vectors import TILE, Pointer, Vector, fma, prefetch, sqrt, start_of, store

Array = np.ndarray

FEATURES = 11  # all but the clocks, which are the same for all coordinates

# The features' places in a record. A "unit" one is over its tensor's RMS, and a "centred" one less its column's mean.
_G, _FAST, _ADAM, _LOG, _VALUE, _UNIT_G, _UNIT_SLOW, _CENTRED_FAST, _CENTRED_SLOW, _COLUMN_LOG, _ROW_LOG = range(
    0, FEATURES * TILE, TILE
)
_DIRECTION, _LOG_SIZE = 0, TILE  # the outputs' places


class Constants(NamedTuple):
    """FeatureMLP's numbers. They are arguments, since Numba's cache wouldn't notice a change in their file."""

    scale: float
    adam_share: float
    log_scale: float
    epsilon: float


class FeatureSteps(NamedTuple):
    """A pass through one step. Going backwards, it finds the step's Jacobian, the weights' gradients, or both.

    A Jacobian holds the derivative of each coordinate's step by each of its rows, so it needs nothing from later steps.
    """

    history: Array  # the rows of `averages.update` for each step, or only for the present one
    jacobians: Array  # likewise
    steps: Array  # one row. For the weights' gradients it holds the steps' derivatives.
    wanted: Array  # whether to find a Jacobian, and whether the weights' gradients
    constants: Constants

    def take_chunk(self, space: Workspace, t: int, tiles: range, d_weights: Pointer) -> None:
        if t >= 0:
            _forward(self, space, t, tiles)
        else:
            _backward(self, space, ~t, tiles, d_weights)


@inlined
def _forward(work: FeatureSteps, space: Workspace, t: int, tiles: range) -> None:
    rows = work.history[t % len(work.history)]
    record = start_of(space.records)
    for tile in tiles:
        _, proposed = _propose(rows, work.constants, tile * TILE, space, record)
        put(work.steps, 0, tile * TILE, proposed)


@inlined
def _backward(work: FeatureSteps, space: Workspace, t: int, tiles: range, d_weights: Pointer) -> None:
    """Takes one step again and goes back through it."""
    layers, weights, records, spare = space
    rows = work.history[t]
    wants_jacobian, wants_weights = work.wanted
    jacobian = work.jacobians[t % len(work.jacobians)]
    d_outputs = d_features = row_of(spare, 1)
    for first in range(tiles.start, tiles.stop, GROUP):
        count = min(GROUP, tiles.stop - first)
        for tile in range(first, first + count):
            at = tile * TILE
            record = row_of(records, tile - first if wants_weights else 0)  # One alone stays in the nearest cache.
            size, proposed = _propose(rows, work.constants, at, space, record)
            _prefetch_tile(jacobian if wants_jacobian else work.steps, at)
            store(d_outputs + _DIRECTION, size)
            store(d_outputs + _LOG_SIZE, proposed)
            step_back(layers, start_of(weights), record, d_outputs, start_of(spare), wants_jacobian)
            if wants_jacobian:
                _encode_back(rows, work.constants, at, size, record, d_features, jacobian)
            if wants_weights:
                _scale_gates(layers, record, get(work.steps, 0, at))
        if wants_weights:
            add_weight_gradients(layers, d_weights, start_of(records), count, records.shape[1])


@inlined
def _scale_gates(layers: Array, record: Pointer, d_step: Vector) -> None:
    """Turns the step's derivatives by the gates into the meta-loss's."""
    for layer in layers:
        for unit in range(layer.size):
            gate = record + (layer.gates + unit * TILE)
            store(gate, load(gate) * d_step)


@inlined
def _propose(rows: Array, constants: Constants, at: int, space: Workspace, record: Pointer) -> tuple[Vector, Vector]:
    """Fills a tile's record, and returns its steps' sizes and its steps."""
    _encode(rows, constants, at, record)
    _prefetch_tile(rows, at + TILE)
    no_state = start_of(space.spare)
    step(space.layers, start_of(space.weights), record, no_state, no_state, NO)
    outputs = record + space.layers[-1].end
    size = constants.scale * exp(load(outputs + _LOG_SIZE))
    return size, size * (load(outputs + _DIRECTION) - constants.adam_share * load(record + _ADAM))


@inlined
def _prefetch_tile(rows: Array, at: int) -> None:
    """The processor doesn't fetch ahead in so many rows by itself."""
    for row in range(len(rows)):
        prefetch(row_of(rows, row) + at)


@inlined
def _encode(rows: Array, constants: Constants, at: int, features: Pointer) -> None:
    epsilon = constants.epsilon
    gradient = get(rows, GRADIENT, at)
    fast = get(rows, FAST, at)
    slow = get(rows, SLOW, at)
    inverse_rms = 1.0 / sqrt(get(rows, SQUARE, at) + epsilon)
    store(features + _G, gradient * inverse_rms)
    store(features + _FAST, fast * inverse_rms)
    store(features + _ADAM, slow * inverse_rms)
    store(features + _VALUE, get(rows, VALUE, at))
    store(features + _UNIT_G, gradient / sqrt(get(rows, GRADIENT_POWER, at) + epsilon))
    store(features + _UNIT_SLOW, slow / sqrt(get(rows, SLOW_POWER, at) + epsilon))
    store(features + _CENTRED_FAST, (fast - get(rows, FAST_BY_COLUMN, at)) * inverse_rms)
    store(features + _CENTRED_SLOW, (slow - get(rows, SLOW_BY_COLUMN, at)) * inverse_rms)
    for place, row in ((_LOG, SQUARE), (_COLUMN_LOG, SQUARE_BY_COLUMN), (_ROW_LOG, SQUARE_BY_ROW)):
        store(features + place, fma(constants.log_scale, log(get(rows, row, at) + epsilon), 1.0))


@inlined
def _encode_back(
    rows: Array, constants: Constants, at: int, size: Vector, features: Pointer, d_features: Pointer, d_rows: Array
) -> None:
    """Sets a tile of the step's derivatives by the rows."""
    store(d_features + _ADAM, load(d_features + _ADAM) - constants.adam_share * size)  # It is a term of the step too.
    epsilon = constants.epsilon
    inverse_rms = 1.0 / sqrt(get(rows, SQUARE, at) + epsilon)
    d_log = constants.log_scale * load(d_features + _LOG)
    for place in (_G, _FAST, _ADAM, _CENTRED_FAST, _CENTRED_SLOW):  # Each is divided by √v.
        d_log = fma(-0.5 * load(d_features + place), load(features + place), d_log)
    put(d_rows, SQUARE, at, d_log * inverse_rms * inverse_rms)
    put(d_rows, FAST, at, load(d_features + _FAST) * inverse_rms)
    put(d_rows, SLOW, at, load(d_features + _ADAM) * inverse_rms)
    put(d_rows, GRADIENT, at, load(d_features + _G) * inverse_rms)
    put(d_rows, VALUE, at, load(d_features + _VALUE))

    for place, row, mean in ((_CENTRED_FAST, FAST, FAST_BY_COLUMN), (_CENTRED_SLOW, SLOW, SLOW_BY_COLUMN)):
        d_difference = load(d_features + place) * inverse_rms
        put(d_rows, row, at, get(d_rows, row, at) + d_difference)
        put(d_rows, mean, at, 0.0 - d_difference)
    for place, row, power in ((_UNIT_G, GRADIENT, GRADIENT_POWER), (_UNIT_SLOW, SLOW, SLOW_POWER)):
        inverse_norm = 1.0 / sqrt(get(rows, power, at) + epsilon)
        d_numerator = load(d_features + place) * inverse_norm
        put(d_rows, row, at, get(d_rows, row, at) + d_numerator)
        put(d_rows, power, at, -0.5 * d_numerator * load(features + place) * inverse_norm)
    for place, mean in ((_COLUMN_LOG, SQUARE_BY_COLUMN), (_ROW_LOG, SQUARE_BY_ROW)):
        put(d_rows, mean, at, constants.log_scale * load(d_features + place) / (get(rows, mean, at) + epsilon))
