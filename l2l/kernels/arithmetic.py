"""Products and nonlinearities on the rows of a tile."""

import math

import numpy as np

from l2l.kernels.compiling import inlined
from l2l.kernels.vectors import (
    LANES,
    PARTS,
    TILE,
    Pointer,
    Vector,
    add_sums,
    as_exponent,
    bits_of,
    fma,
    gather,
    spread,
    start_of,
    store,
    where_less,
)

_LN_2 = math.log(2)
_EPSILON = float(np.finfo(np.float32).eps)
_EXPONENT_BIAS = 127
# Adding this to a float n leaves, in the lowest bits, the exponent field of 2ⁿ: the nearest integer plus the bias.
_TO_EXPONENT = 1.5 * 2**23 + _EXPONENT_BIAS

# tanh(x) ≈ x · P(x²) / Q(x²), a minimax fit on [0, 9]. The highest powers come first.
_TANH_NUMERATOR = (1.34198291e-8, 2.06612676e-5, 3.49899637e-3, 0.133839805, 1.0)
_TANH_DENOMINATOR = (7.80473226e-7, 3.29103887e-4, 2.58902075e-2, 0.46717302, 1.0)
_TANH_LARGEST_SQUARE = 9.5**2  # The fit has passed 1 by then, so it saturates exactly.

# exp(−r) ≈ (r² − a·r + b) / (r² + a·r + b), a minimax fit for |r| ≤ ln(2)/2.
_EXP_A = 6.01501952
_EXP_B = 12.0301143
_EXP_BOUND = 88.0  # 2ⁿ then reaches 0 or is about to overflow, so the sigmoid too saturates exactly.

_LOG_SERIES = (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0)  # ln((1 + z) / (1 − z)) / z, in powers of z²


@inlined
def load(row: Pointer) -> Vector:
    """Loads one row of a tile."""
    return gather(row, LANES)


@inlined
def row_of(array: np.ndarray, index: int) -> Pointer:
    """Points to the start of a matrix's row."""
    return start_of(array) + index * array.shape[1]


@inlined
def copy_rows(source: Pointer, target: Pointer, count: int) -> None:
    """Copies `count` rows."""
    for row in range(count):
        store(target + row * TILE, load(source + row * TILE))


@inlined
def affine(weights: Pointer, along: int, rows: Pointer, count: int) -> tuple[Vector, ...]:
    """Computes four units of a dense layer. It is `multiply` with `across` 1, and a last row of ones."""
    bias = weights + (count - 1) * along
    sums = spread(bias[0]), spread(bias[1]), spread(bias[2]), spread(bias[3])
    return _accumulate(sums, weights, 1, along, rows, count - 1)


@inlined
def multiply(weights: Pointer, across: int, along: int, rows: Pointer, count: int) -> tuple[Vector, ...]:
    """Computes four weighted sums of `count` rows. Sum s gives row k the weight `weights[s · across + k · along]`."""
    zero = spread(0.0)
    return _accumulate((zero, zero, zero, zero), weights, across, along, rows, count)


@inlined
def _accumulate(
    sums: tuple[Vector, ...], weights: Pointer, across: int, along: int, rows: Pointer, count: int
) -> tuple[Vector, ...]:
    a, b, c, d = sums
    for k in range(count):
        row = load(rows + k * TILE)
        weight = weights + k * along
        a = fma(weight[0], row, a)
        b = fma(weight[across], row, b)
        c = fma(weight[2 * across], row, c)
        d = fma(weight[3 * across], row, d)
    return a, b, c, d


@inlined
def add_products(out: Pointer, width: int, left: Pointer, right: Pointer, tiles: int, stride: int) -> None:
    """Adds to `out[l · width + r]` the dot product of rows l < PARTS and r < 4, over tiles `stride` apart."""
    a = b = c = d = spread(0.0)
    for tile in range(tiles):
        for part in range(PARTS):
            at = tile * stride + part * LANES
            rows = gather(left + at, TILE)
            a = fma(gather(right + at, 0), rows, a)
            b = fma(gather(right + (at + TILE), 0), rows, b)
            c = fma(gather(right + (at + 2 * TILE), 0), rows, c)
            d = fma(gather(right + (at + 3 * TILE), 0), rows, d)
    add_sums(out, width, (a, b, c, d))


@inlined
def add_rows(out: Pointer, rows: Pointer, tiles: int, stride: int) -> None:
    """Adds to `out[r]` the sum of row r < 4, over tiles `stride` apart."""
    a = b = c = d = spread(0.0)
    for tile in range(tiles):
        at = tile * stride
        a = a + load(rows + at)
        b = b + load(rows + (at + TILE))
        c = c + load(rows + (at + 2 * TILE))
        d = d + load(rows + (at + 3 * TILE))
    add_sums(out, 0, (a, b, c, d))


@inlined
def _clamp(x: Vector, bound: float) -> Vector:
    x = where_less(bound, x, bound, x)
    return where_less(x, -bound, -bound, x)


@inlined
def _quartic(coefficients: tuple[float, ...], x: Vector) -> Vector:
    a, b, c, d, e = coefficients
    return fma(fma(fma(fma(a, x, b), x, c), x, d), x, e)


@inlined
def tanh(x: Vector) -> Vector:
    """Computes tanh by a rational fit, which is good to rounding."""
    square = x * x
    square = where_less(_TANH_LARGEST_SQUARE, square, _TANH_LARGEST_SQUARE, square)
    return _clamp(x * _quartic(_TANH_NUMERATOR, square) / _quartic(_TANH_DENOMINATOR, square), 1.0)


@inlined
def _exp_of_minus(x: Vector) -> tuple[Vector, Vector, Vector]:
    """Gives exp(−x) = 2ⁿ · exp(−r) as that power of two, a numerator and a denominator."""
    x = _clamp(x, _EXP_BOUND)
    exponent = fma(x, -1 / _LN_2, _TO_EXPONENT)
    r = fma(exponent - _TO_EXPONENT, _LN_2, x)
    return as_exponent(exponent), fma(r - _EXP_A, r, _EXP_B), fma(r + _EXP_A, r, _EXP_B)


@inlined
def exp(x: Vector) -> Vector:
    """Computes exp x to about 1e-6 of itself."""
    power, numerator, denominator = _exp_of_minus(0.0 - x)
    return power * (numerator / denominator)


@inlined
def sigmoid(x: Vector) -> Vector:
    """Computes the sigmoid to about 1e-7."""
    power, numerator, denominator = _exp_of_minus(x)
    return denominator / fma(power, numerator, denominator)


@inlined
def log(x: Vector) -> Vector:
    """Computes ln x, with x = 2ⁿ · m for an m near 1. A float's bits are nearly 2²³ · (log₂ x + the bias)."""
    exponent = fma(bits_of(x), -(2.0**-23), _TO_EXPONENT + _EXPONENT_BIAS)  # of 2⁻ⁿ
    m = x * as_exponent(exponent)
    z = (m - 1.0) / (m + 1.0)
    return fma(_TO_EXPONENT - exponent, _LN_2, z * _quartic(_LOG_SERIES, z * z))


@inlined
def log_and_sign(x: Vector, k: float, sign_scale: float) -> tuple[Vector, Vector]:
    """Computes the preprocessing of that name. `sign_scale` is eᵏ."""
    size = log(where_less(x, 0.0, 0.0 - x, x) + _EPSILON) / k
    return where_less(size, -1.0, -1.0, size), _clamp(x * sign_scale, 1.0)


@inlined
def elu(x: Vector) -> Vector:
    """Computes the ELU, with exp(x) − 1 = 2 · tanh(x/2) / (1 − tanh(x/2))."""
    half = tanh(x * 0.5)
    return where_less(x, 0.0, 2.0 * half / (1.0 - half), x)
