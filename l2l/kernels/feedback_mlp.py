"""FeedbackMLP's passes over one tensor, in place. `nets/built_in/feedback_mlp.py` defines them.

A matrix is in the order that its weights have in memory, so it may be the transpose of the net's. A gradient has a row
for each of `rows`, which are the indices of the rows that are stepped.
"""

from typing import NamedTuple

import numpy as np

from l2l.kernels import whitening
from l2l.kernels.compiling import compiled, inlined, reordered
from l2l.kernels.processor import FLUSH, float_mode, set_float_mode
from l2l.kernels.products import transposed
from l2l.nets.built_in.feedback_mlp import LEAST_LOG_SCALE, MOST_LOG_SCALE, SCALE_DECAY, SQUARE_DECAY
from l2l.nets.maths import EPSILON

Array = np.ndarray

_ZERO = np.float32(0)
_SQUARE_SHARE = np.float32(1 - SQUARE_DECAY)


class Tensor(NamedTuple):
    """A variable and its state. An array that it doesn't have is empty."""

    value: Array
    momentum: Array
    second_moment: Array
    anchor: Array
    log_scale: Array
    total_decay: Array
    last_steps: Array
    last_decays: Array
    row_gram: Array
    row_root: Array
    column_gram: Array
    column_root: Array
    hyperparameters: Array


@compiled
def rows_with_gradient(g: Array) -> Array:
    """Lists the rows that aren't all zero."""
    rows = np.empty(len(g), np.int64)
    count = 0
    for row in range(len(g)):
        rows[count] = row
        count += _absolute_sum(g[row]) != 0
    return rows[:count]


@compiled
def step(
    g: Array, rows: Array, count: int, rate: float, multiplier: float, is_transposed: bool, *arrays: Array
) -> None:
    """Takes a tensor's `count`-th step, times `multiplier`."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    tensor = Tensor(*arrays)
    step_size, momentum_rate, epsilon, weight_decay, shrinkage, pull, damping = tensor.hyperparameters
    is_table = len(tensor.last_steps) > 0

    log_size = np.log(_mean_size(g))
    tensor.log_scale[0] += (1 - SCALE_DECAY) / (1 - SCALE_DECAY**count) * (log_size - tensor.log_scale[0])
    gain = np.float32(np.exp(min(max(log_size - tensor.log_scale[0], LEAST_LOG_SCALE), MOST_LOG_SCALE) - log_size))
    correction = np.float32(1 / (1 - SQUARE_DECAY**count))
    direction = np.empty_like(g)
    for at, row in enumerate(rows):
        gap = count - int(tensor.last_steps[row]) if is_table else 1
        rates = np.float32(1 - (1.0 - momentum_rate) ** gap), np.float32(SQUARE_DECAY**gap), momentum_rate
        _move_moments(
            g[at], gain, tensor.momentum[row], tensor.second_moment[row], rates, correction, epsilon, direction[at]
        )

    size = rate * step_size
    if len(tensor.column_root):
        size *= np.sqrt(whitening.squared_norm(direction) + EPSILON)
        whitening.whiten(direction, tensor.row_root, tensor.column_root)
        if not is_table:
            whitening.even_out(direction, is_transposed, damping)
        size /= np.sqrt(whitening.squared_norm(direction) + EPSILON)

    decay = np.float32(rate * weight_decay + shrinkage)
    past_decay = tensor.total_decay[0]
    tensor.total_decay[0] += decay
    shrink = np.expm1(-decay)
    for at, row in enumerate(rows):
        if is_table:
            shrink = np.expm1(-(past_decay - tensor.last_decays[row] + decay))
            tensor.last_steps[row] = count
            tensor.last_decays[row] = tensor.total_decay[0]
        shares = np.float32(multiplier * shrink), np.float32(multiplier * size), np.float32(multiplier * pull)
        _move_value(tensor.value[row], direction[at], tensor.anchor[row], tensor.second_moment[row], shares)
    set_float_mode(mode)


@compiled
def measure(g: Array, rows: Array, count: int, usual_square: float, *arrays: Array) -> tuple[Array, Array]:
    """Computes the `Measurements` from `log_gradient` to `training_drift`, and the momentum over √v.

    The mean square is the harmonic one if `usual_square` isn't 0.
    """
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    tensor = Tensor(*arrays)
    epsilon = tensor.hyperparameters[2]
    correction = np.float32(1 / (1 - SQUARE_DECAY ** max(count, 1)))
    direction = np.empty_like(g)
    sums = np.zeros(4)
    for at, row in enumerate(rows):
        _normalize(tensor.momentum[row], tensor.second_moment[row], correction, epsilon, direction[at])
        for place, term in enumerate(_products(g[at], tensor.value[row], tensor.anchor[row])):
            sums[place] += term
    g_value, g_drift, value_value, drift_drift = sums
    entries = max(len(rows), 1) * g.shape[1]
    size = _mean_size(g)
    mean_square = value_value / entries
    if usual_square:
        mean_square = 1 / np.mean(1 / (tensor.value**2 + usual_square)) - usual_square
    measured = [
        np.log(size),
        mean_square,
        whitening.squared_norm(direction) / entries,
        g_value / size / np.sqrt(value_value + EPSILON),
        g_drift / size / np.sqrt(drift_drift + EPSILON),
    ]
    set_float_mode(mode)
    return np.array(measured), direction


@compiled
def slopes(g: Array, rows: Array, value: Array, anchor: Array) -> tuple[float, float]:
    """Computes a gradient's inner products with the value and with the drift."""
    along_value = along_drift = 0.0
    for at, row in enumerate(rows):
        g_value, g_drift, _, _ = _products(g[at], value[row], anchor[row])
        along_value += g_value
        along_drift += g_drift
    return along_value, along_drift


@compiled
def finish_review(direction: Array, rows: Array, anchor_rate: float, is_transposed: bool, *arrays: Array) -> None:
    """Moves the anchor, and refits the whiteners, the outputs' first."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    tensor = Tensor(*arrays)
    for row in rows:
        _move_anchor(tensor.anchor[row], tensor.value[row], np.float32(anchor_rate))
    damping = tensor.hyperparameters[6]
    for of_rows in (is_transposed, not is_transposed):
        if of_rows and len(tensor.row_gram):
            whitening.refit(tensor.row_gram, tensor.row_root, transposed(direction), tensor.column_root, damping)
        if not of_rows and len(tensor.column_gram):
            whitening.refit(tensor.column_gram, tensor.column_root, direction, tensor.row_root, damping)
    set_float_mode(mode)


@inlined
def _mean_size(g: Array) -> float:
    total = 0.0
    for row in range(len(g)):
        total += _absolute_sum(g[row])
    return total / max(g.size, 1) + EPSILON


@reordered
def _absolute_sum(numbers: Array) -> np.float32:
    total = _ZERO
    for at in range(len(numbers)):
        total += abs(numbers[at])
    return total


@reordered
def _products(g: Array, value: Array, anchor: Array) -> tuple[np.float32, ...]:
    g_value = g_drift = value_value = drift_drift = _ZERO
    for at in range(len(g)):
        drift = value[at] - anchor[at]
        g_value += g[at] * value[at]
        g_drift += g[at] * drift
        value_value += value[at] * value[at]
        drift_drift += drift * drift
    return g_value, g_drift, value_value, drift_drift


@inlined
def _move_moments(
    g: Array,
    gain: float,
    momentum: Array,
    square: Array,
    rates: tuple[float, float, float],
    correction: float,
    epsilon: float,
    direction: Array,
) -> None:
    momentum_rate, square_decay, gradient_share = rates
    for at in range(len(g)):
        scaled = g[at] * gain
        moved = momentum[at] + momentum_rate * (scaled - momentum[at])
        next_square = square_decay * square[at] + _SQUARE_SHARE * scaled * scaled
        momentum[at] = moved
        square[at] = next_square
        direction[at] = (moved + gradient_share * (scaled - moved)) / np.sqrt(next_square * correction + epsilon)


@inlined
def _normalize(momentum: Array, square: Array, correction: float, epsilon: float, direction: Array) -> None:
    for at in range(len(momentum)):
        direction[at] = momentum[at] / np.sqrt(square[at] * correction + epsilon)


@inlined
def _move_value(
    value: Array, direction: Array, anchor: Array, square: Array, shares: tuple[float, float, float]
) -> None:
    shrink, size, pull = shares
    for at in range(len(value)):
        change = shrink * value[at] - size * direction[at] - pull * (value[at] - anchor[at])
        value[at] += change if square[at] != 0 else _ZERO


@inlined
def _move_anchor(anchor: Array, value: Array, rate: float) -> None:
    for at in range(len(anchor)):
        anchor[at] += rate * (value[at] - anchor[at])
