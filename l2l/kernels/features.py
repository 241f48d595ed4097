"""FeatureMLP's features for all variables at once, forwards and backwards. `nets/built_in/feature_mlp.py` defines them.

Arrays are `[rows, coordinates]`, in whole tiles. `shapes` has the rows and columns of each variable's matrix.
A name that starts with `d_` is the meta-loss's derivative by what follows.
"""

import numpy as np

from l2l.kernels.arithmetic import load, log
from l2l.kernels.compiling import compiled, inlined, reordered
from l2l.kernels.processor import FLUSH, float_mode, set_float_mode
from l2l.kernels.vectors import TILE, Vector, fma, sqrt, start_of, store

Array = np.ndarray

MEMORY_ROWS = 5
FAST, SLOW, SQUARE, GRADIENT, VALUE = range(MEMORY_ROWS)

MEAN_ROWS = 6
_FAST_BY_COLUMN, _SLOW_BY_COLUMN, _SQUARE_BY_COLUMN, _SQUARE_BY_ROW, _GRADIENT_POWER, _SLOW_POWER = range(MEAN_ROWS)

# The features. A "unit" one is over its tensor's RMS, and a "centred" one is less its column's mean.
_G, _FAST, ADAM, _LOG, _VALUE, _UNIT_G, _UNIT_SLOW, _CENTRED_FAST, _CENTRED_SLOW, _COLUMN_LOG, _ROW_LOG = range(11)
CLOCKS = _ROW_LOG + 1


@inlined
def _get(array: Array, row: int, at: int) -> Vector:
    return load(start_of(array) + (row * array.shape[1] + at))


@inlined
def _set(array: Array, row: int, at: int, value: Vector) -> None:
    store(start_of(array) + (row * array.shape[1] + at), value)


@reordered
def _spread_means(means: Array, shapes: Array) -> None:
    """Replaces each number by the mean of its column, its row or its tensor, as its row's name in `means` says."""
    end = 0
    for rows, columns in shapes:
        start = end
        end += rows * columns
        if start == end:
            continue
        for kind in (_FAST_BY_COLUMN, _SLOW_BY_COLUMN, _SQUARE_BY_COLUMN):
            _spread_column_means(means[kind, start:end], columns)
        for first in range(start, end, columns):
            _spread_mean(means[_SQUARE_BY_ROW, first : first + columns])
        for kind in (_GRADIENT_POWER, _SLOW_POWER):
            _spread_mean(means[kind, start:end])


@inlined
def _spread_mean(numbers: Array) -> None:
    numbers[:] = numbers.sum() / np.float32(len(numbers))


@inlined
def _spread_column_means(matrix: Array, columns: int) -> None:
    """Folds the matrix in half until one row is left, and unfolds it again, so that loops are long and sums exact."""
    rows = len(matrix) // columns
    size = len(matrix)
    while size > columns:
        kept = (size // columns + 1) // 2 * columns
        folded = matrix[kept:size]
        for at in range(len(folded)):
            matrix[at] += folded[at]
        size = kept
    for at in range(columns):
        matrix[at] /= np.float32(rows)
    while size < len(matrix):
        copy = matrix[size : 2 * size]
        for at in range(len(copy)):
            copy[at] = matrix[at]
        size *= 2


@compiled
def _find_means(memory: Array, shapes: Array, means: Array) -> None:
    for at in range(0, memory.shape[1], TILE):
        gradient = _get(memory, GRADIENT, at)
        slow = _get(memory, SLOW, at)
        _set(means, _FAST_BY_COLUMN, at, _get(memory, FAST, at))
        _set(means, _SLOW_BY_COLUMN, at, slow)
        _set(means, _SQUARE_BY_COLUMN, at, _get(memory, SQUARE, at))
        _set(means, _SQUARE_BY_ROW, at, _get(memory, SQUARE, at))
        _set(means, _GRADIENT_POWER, at, gradient * gradient)
        _set(means, _SLOW_POWER, at, slow * slow)
    _spread_means(means, shapes)


@compiled
def average(shares: Array, memory: Array) -> None:
    """Moves the averages by `shares` toward the memory's gradient."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    for at in range(0, memory.shape[1], TILE):
        gradient = _get(memory, GRADIENT, at)
        for row in (FAST, SLOW, SQUARE):
            newest = gradient * gradient if row == SQUARE else gradient
            _set(memory, row, at, fma(shares[row], newest - _get(memory, row, at), _get(memory, row, at)))
    set_float_mode(mode)


@compiled
def encode(shapes: Array, epsilon: float, log_scale: float, memory: Array, means: Array, features: Array) -> None:
    """Fills the means, and all features but the clocks."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    _find_means(memory, shapes, means)
    for at in range(0, memory.shape[1], TILE):
        gradient = _get(memory, GRADIENT, at)
        fast = _get(memory, FAST, at)
        slow = _get(memory, SLOW, at)
        square = _get(memory, SQUARE, at) + epsilon
        inverse_rms = 1.0 / sqrt(square)
        _set(features, _G, at, gradient * inverse_rms)
        _set(features, _FAST, at, fast * inverse_rms)
        _set(features, ADAM, at, slow * inverse_rms)
        _set(features, _LOG, at, fma(log_scale, log(square), 1.0))
        _set(features, _VALUE, at, _get(memory, VALUE, at))
        _set(features, _UNIT_G, at, gradient / sqrt(_get(means, _GRADIENT_POWER, at) + epsilon))
        _set(features, _UNIT_SLOW, at, slow / sqrt(_get(means, _SLOW_POWER, at) + epsilon))
        _set(features, _CENTRED_FAST, at, (fast - _get(means, _FAST_BY_COLUMN, at)) * inverse_rms)
        _set(features, _CENTRED_SLOW, at, (slow - _get(means, _SLOW_BY_COLUMN, at)) * inverse_rms)
        _set(features, _COLUMN_LOG, at, fma(log_scale, log(_get(means, _SQUARE_BY_COLUMN, at) + epsilon), 1.0))
        _set(features, _ROW_LOG, at, fma(log_scale, log(_get(means, _SQUARE_BY_ROW, at) + epsilon), 1.0))
    set_float_mode(mode)


@compiled
def encode_back(
    shapes: Array, epsilon: float, log_scale: float, memory: Array, means: Array, features: Array,
    shares: Array, d_features: Array, d_means: Array, d_memory: Array,
) -> None:  # fmt: skip
    """Takes `d_memory` back through `encode` and `average`, and fills its rows for the gradient and the value."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    _means_back(shapes, epsilon, log_scale, memory, means, features, d_features, d_means)
    for at in range(0, memory.shape[1], TILE):
        inverse_rms = 1.0 / sqrt(_get(memory, SQUARE, at) + epsilon)
        d_log = log_scale * _get(d_features, _LOG, at)
        for row in (_G, _FAST, ADAM, _CENTRED_FAST, _CENTRED_SLOW):  # Each is divided by √v.
            d_log = fma(-0.5 * _get(d_features, row, at), _get(features, row, at), d_log)
        d_square = fma(d_log * inverse_rms, inverse_rms, _get(d_memory, SQUARE, at))
        d_square = d_square + _get(d_means, _SQUARE_BY_COLUMN, at) + _get(d_means, _SQUARE_BY_ROW, at)

        d_fast = (_get(d_features, _FAST, at) + _get(d_features, _CENTRED_FAST, at)) * inverse_rms
        d_fast = d_fast - _get(d_means, _FAST_BY_COLUMN, at) + _get(d_memory, FAST, at)
        d_slow = (_get(d_features, ADAM, at) + _get(d_features, _CENTRED_SLOW, at)) * inverse_rms
        d_slow = d_slow - _get(d_means, _SLOW_BY_COLUMN, at) + _get(d_memory, SLOW, at)
        d_slow = d_slow + _unit_back(_UNIT_SLOW, _SLOW_POWER, at, epsilon, means, features, d_features, d_means)

        d_gradient = _unit_back(_UNIT_G, _GRADIENT_POWER, at, epsilon, means, features, d_features, d_means)
        d_gradient = fma(_get(d_features, _G, at), inverse_rms, d_gradient)
        d_gradient = d_gradient + shares[FAST] * d_fast + shares[SLOW] * d_slow
        _set(d_memory, GRADIENT, at, fma(2 * shares[SQUARE] * _get(memory, GRADIENT, at), d_square, d_gradient))
        _set(d_memory, VALUE, at, _get(d_features, _VALUE, at))
        _set(d_memory, FAST, at, (1 - shares[FAST]) * d_fast)
        _set(d_memory, SLOW, at, (1 - shares[SLOW]) * d_slow)
        _set(d_memory, SQUARE, at, (1 - shares[SQUARE]) * d_square)
    set_float_mode(mode)


@inlined
def _means_back(
    shapes: Array, epsilon: float, log_scale: float, memory: Array, means: Array, features: Array,
    d_features: Array, d_means: Array,
) -> None:  # fmt: skip
    """Goes back through the means. Taking a mean and spreading it is its own transpose."""
    for at in range(0, memory.shape[1], TILE):
        inverse_rms = 1.0 / sqrt(_get(memory, SQUARE, at) + epsilon)
        for mean, row in ((_FAST_BY_COLUMN, _CENTRED_FAST), (_SLOW_BY_COLUMN, _CENTRED_SLOW)):
            _set(d_means, mean, at, _get(d_features, row, at) * inverse_rms)
        for mean, row in ((_SQUARE_BY_COLUMN, _COLUMN_LOG), (_SQUARE_BY_ROW, _ROW_LOG)):
            _set(d_means, mean, at, log_scale * _get(d_features, row, at) / (_get(means, mean, at) + epsilon))
        for mean, row in ((_GRADIENT_POWER, _UNIT_G), (_SLOW_POWER, _UNIT_SLOW)):
            _set(d_means, mean, at, _get(d_features, row, at) * _get(features, row, at))
    _spread_means(d_means, shapes)


@inlined
def _unit_back(
    row: int, power: int, at: int, epsilon: float, means: Array, features: Array, d_features: Array, d_means: Array
) -> Vector:
    """Goes back through a division by the tensor's RMS."""
    across = _get(d_features, row, at) - _get(features, row, at) * _get(d_means, power, at)
    return across / sqrt(_get(means, power, at) + epsilon)
