"""Products and nonlinearities on the rows of a tile."""

import math

from l2l.kernels.processor import inlined
from l2l.kernels.vectors import (
    LANES,
    PARTS,
    TILE,
    Pointer,
    Vector,
    add_sums,
    as_exponent,
    fma,
    gather,
    spread,
    store,
    where_less,
)

_LN_2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # Adding it to a float leaves the nearest integer in the lowest bits.


@inlined
def load(row: Pointer) -> Vector:
    return gather(row, LANES)


@inlined
def copy_rows(source: Pointer, target: Pointer, count: int) -> None:
    for row in range(count):
        store(target + row * TILE, load(source + row * TILE))


@inlined
def affine(weights: Pointer, across: int, along: int, rows: Pointer, count: int) -> tuple[Vector, ...]:
    """As `multiply`, where the last row is of ones."""
    bias = weights + (count - 1) * along
    sums = spread(bias[0]), spread(bias[across]), spread(bias[2 * across]), spread(bias[3 * across])
    return _accumulate(sums, weights, across, along, rows, count - 1)


@inlined
def multiply(weights: Pointer, across: int, along: int, rows: Pointer, count: int) -> tuple[Vector, ...]:
    """Four weighted sums of `count` rows. Sum s gives row k the weight `weights[s · across + k · along]`."""
    zero = spread(0.0)
    return _accumulate((zero, zero, zero, zero), weights, across, along, rows, count)


@inlined
def _accumulate(
    sums: tuple[Vector, ...], weights: Pointer, across: int, along: int, rows: Pointer, count: int
) -> tuple[Vector, ...]:
    a, b, c, d = sums
    for k in range(count):
        row, weight = load(rows + k * TILE), weights + k * along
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
def _clamp(x: Vector, bound: float) -> Vector:
    x = where_less(bound, x, bound, x)
    return where_less(x, -bound, -bound, x)


@inlined
def tanh(x: Vector) -> Vector:
    """A minimax rational fit on [0, 9], good to rounding. It passes 1 by 9.5, so it saturates exactly."""
    s = x * x
    s = where_less(90.25, s, 90.25, s)
    p = fma(fma(fma(fma(1.34198291e-8, s, 2.06612676e-5), s, 3.49899637e-3), s, 0.133839805), s, 1.0)
    q = fma(fma(fma(fma(7.80473226e-7, s, 3.29103887e-4), s, 2.58902075e-2), s, 0.46717302), s, 1.0)
    return _clamp(x * p / q, 1.0)


@inlined
def sigmoid(x: Vector) -> Vector:
    """With exp(−x) = 2ⁿ · exp(−r), and a minimax rational fit of the second factor. It is good to 1e-7 or so."""
    x = _clamp(x, 88.0)  # 2ⁿ then reaches 0, and overflows, so this too saturates exactly.
    biased = fma(x, -1 / _LN_2, _ROUNDER + 127)
    r = fma(biased - (_ROUNDER + 127), _LN_2, x)
    p, q = fma(r - 6.01501952, r, 12.0301143), fma(r + 6.01501952, r, 12.0301143)
    return q / fma(as_exponent(biased), p, q)


@inlined
def elu(x: Vector) -> Vector:
    half = tanh(x * 0.5)
    return where_less(x, 0.0, 2.0 * half / (1.0 - half), x)
