"""FeatureMLP's averages over time and its means over coordinates, for all variables at once, forwards and backwards.

Arrays are `[rows, coordinates]`, in whole tiles. `shapes` has the rows and columns of each variable's matrix.
A name that starts with `d_` is the meta-loss's derivative by what follows.
"""

import numpy as np

from l2l.kernels.arithmetic import load, row_of
from l2l.kernels.compiling import compiled, inlined, reordered
from l2l.kernels.processor import FLUSH, float_mode, set_float_mode
from l2l.kernels.vectors import TILE, Vector, fma, spread, store

Array = np.ndarray

# The rows that a step's features are made of: the averages, the inputs, and then each coordinate's means.
ROWS = 11
FAST, SLOW, SQUARE, GRADIENT, VALUE = range(5)
FAST_BY_COLUMN, SLOW_BY_COLUMN, SQUARE_BY_COLUMN, SQUARE_BY_ROW, GRADIENT_POWER, SLOW_POWER = range(5, ROWS)
AVERAGES = GRADIENT
MEANS = FAST_BY_COLUMN


@inlined
def get(array: Array, row: int, at: int) -> Vector:
    """Reads the tile of a row that starts at coordinate `at`."""
    return load(row_of(array, row) + at)


@inlined
def put(array: Array, row: int, at: int, value: Vector) -> None:
    """Writes the tile of a row that starts at coordinate `at`."""
    store(row_of(array, row) + at, value)


@compiled
def update(shapes: Array, shares: Array, averages: Array, rows: Array) -> None:
    """Moves the averages by `shares` toward the gradient in `rows`, and fills `rows` with them and the means."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    for at in range(0, rows.shape[1], TILE):
        gradient = get(rows, GRADIENT, at)
        for row in (FAST, SLOW, SQUARE):
            newest = gradient * gradient if row == SQUARE else gradient
            average = fma(shares[row], newest - get(averages, row, at), get(averages, row, at))
            put(averages, row, at, average)
            put(rows, row, at, average)
        slow = get(rows, SLOW, at)
        put(rows, FAST_BY_COLUMN, at, get(rows, FAST, at))
        put(rows, SLOW_BY_COLUMN, at, slow)
        put(rows, SQUARE_BY_COLUMN, at, get(rows, SQUARE, at))
        put(rows, SQUARE_BY_ROW, at, get(rows, SQUARE, at))
        put(rows, GRADIENT_POWER, at, gradient * gradient)
        put(rows, SLOW_POWER, at, slow * slow)
    _spread_means(rows, shapes)
    set_float_mode(mode)


@compiled
def update_back(shapes: Array, shares: Array, rows: Array, jacobian: Array, d_steps: Array, d_rows: Array) -> None:
    """Takes `d_steps` back to `d_rows`, and those through `update`, to the gradient and the averages before it."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    for row in range(ROWS):
        for at in range(0, rows.shape[1], TILE):
            from_later_steps = get(d_rows, row, at) if row < AVERAGES else spread(0.0)
            put(d_rows, row, at, fma(get(d_steps, 0, at), get(jacobian, row, at), from_later_steps))
    _spread_means(d_rows, shapes)  # Taking a mean and spreading it is its own transpose.
    for at in range(0, rows.shape[1], TILE):
        d_fast = get(d_rows, FAST, at) + get(d_rows, FAST_BY_COLUMN, at)
        d_slow = get(d_rows, SLOW, at) + get(d_rows, SLOW_BY_COLUMN, at)
        d_slow = fma(2.0 * get(rows, SLOW, at), get(d_rows, SLOW_POWER, at), d_slow)
        d_square = get(d_rows, SQUARE, at) + get(d_rows, SQUARE_BY_COLUMN, at) + get(d_rows, SQUARE_BY_ROW, at)
        d_gradient = get(d_rows, GRADIENT, at) + shares[FAST] * d_fast + shares[SLOW] * d_slow
        d_squared_gradient = fma(shares[SQUARE], d_square, get(d_rows, GRADIENT_POWER, at))
        put(d_rows, GRADIENT, at, fma(2.0 * get(rows, GRADIENT, at), d_squared_gradient, d_gradient))
        put(d_rows, FAST, at, (1 - shares[FAST]) * d_fast)
        put(d_rows, SLOW, at, (1 - shares[SLOW]) * d_slow)
        put(d_rows, SQUARE, at, (1 - shares[SQUARE]) * d_square)
    set_float_mode(mode)


@reordered
def _spread_means(means: Array, shapes: Array) -> None:
    """Replaces each number by the mean of its column, its row or its tensor, as its row's name says."""
    end = 0
    for rows, columns in shapes:
        start = end
        end += rows * columns
        if start == end:
            continue
        for kind in (FAST_BY_COLUMN, SLOW_BY_COLUMN, SQUARE_BY_COLUMN):
            _spread_column_means(means[kind, start:end], columns)
        for first in range(start, end, columns):
            _spread_mean(means[SQUARE_BY_ROW, first : first + columns])
        for kind in (GRADIENT_POWER, SLOW_POWER):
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
