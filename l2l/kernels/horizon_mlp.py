"""HorizonMLP's passes over one tensor, in place. `nets/built_in/horizon_mlp.py` defines them. Arrays are flat."""

import numpy as np

from l2l.kernels.compiling import compiled, reordered
from l2l.kernels.processor import FLUSH, float_mode, set_float_mode

Array = np.ndarray

_MEANS = 9
_ZERO = np.float32(0)
_ONE = np.float32(1)
_BLOCK = 2**14  # A sum of more numbers would lose digits in float32.


@compiled
def measure(
    g: Array, value: Array, momentum: Array, square: Array, drift: Array, share: float, epsilon: float
) -> Array:
    """Moves `square` by `share` toward the gradient's. Returns the `TensorMeans`, and then the `DriftMeans`."""
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    sums = np.zeros(_MEANS)
    for start in range(0, len(g), _BLOCK):
        at = slice(start, start + _BLOCK)
        sums += _sums(g[at], value[at], momentum[at], square[at], drift[at], np.float32(share), np.float32(epsilon))
    set_float_mode(mode)
    return sums / len(g)


@reordered
def _sums(g: Array, value: Array, momentum: Array, square: Array, drift: Array, share: float, epsilon: float) -> Array:
    g_g = m_m = g_m = m_value = value_value = power = g_d = d_d = rms = _ZERO
    for at in range(len(g)):
        next_square = square[at] + share * (g[at] * g[at] - square[at])
        square[at] = next_square
        inverse_rms = _ONE / np.sqrt(next_square + epsilon)
        scaled_g = g[at] * inverse_rms
        scaled_m = momentum[at] * inverse_rms
        g_g += scaled_g * scaled_g
        m_m += scaled_m * scaled_m
        g_m += scaled_g * scaled_m
        m_value += scaled_m * value[at]
        value_value += value[at] * value[at]
        power += next_square
        g_d += scaled_g * drift[at]
        d_d += drift[at] * drift[at]
        rms += next_square * inverse_rms
    return np.array([g_g, m_m, g_m, m_value, value_value, power, g_d, d_d, rms])


@compiled
def fill_direction(
    g: Array, momentum: Array, square: Array, hyperparameters: Array, epsilon: float, direction: Array
) -> float:
    """Moves the momentum, and fills `direction` with Adam's over its RMS. Returns that RMS."""
    _, momentum_rate, gradient_share, epsilon_square, _ = hyperparameters
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    for at in range(len(g)):
        moved = momentum[at] + momentum_rate * (g[at] - momentum[at])
        momentum[at] = moved
        direction[at] = (moved + gradient_share * (g[at] - moved)) / np.sqrt(square[at] + epsilon_square)
    rms = _rms(direction, epsilon)
    direction *= np.float32(1 / rms)
    set_float_mode(mode)
    return rms


@compiled
def finish(direction: Array, size: float, value: Array, drift: Array, regularization: Array, epsilon: float) -> None:
    """Makes the direction into the step, at an RMS of `size` before decay and pull, and moves the drift."""
    decay, pull, drift_decay = regularization
    mode = float_mode()
    set_float_mode(mode | FLUSH)
    factor = np.float32(-size / _rms(direction, epsilon))
    for at in range(len(direction)):
        step = factor * direction[at] - decay * value[at] - pull * drift[at]
        direction[at] = step
        drift[at] = (_ONE - drift_decay) * drift[at] + step
    set_float_mode(mode)


@reordered
def _rms(numbers: Array, epsilon: float) -> float:
    total = 0.0
    for at in range(len(numbers)):
        total += numbers[at] * numbers[at]
    return np.sqrt(total / len(numbers) + epsilon)
