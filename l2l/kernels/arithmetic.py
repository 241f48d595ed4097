"""Products and nonlinearities on the rows of a tile."""

from l2l.kernels.processor import inlined
from l2l.kernels.vectors import LANES, PARTS, TILE, Pointer, Vector, add_sums, fma, gather, spread, where_less


@inlined
def load(row: Pointer) -> Vector:
    return gather(row, LANES)


@inlined
def multiply(weights: Pointer, across: int, along: int, rows: Pointer, count: int) -> tuple[Vector, ...]:
    """Four weighted sums of `count` rows. Sum s gives row k the weight `weights[s · across + k · along]`."""
    a = b = c = d = spread(0.0)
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
    add_sums(out, width, a)
    add_sums(out + 1, width, b)
    add_sums(out + 2, width, c)
    add_sums(out + 3, width, d)


@inlined
def tanh(x: Vector) -> Vector:
    """A minimax rational fit on [0, 9], good to rounding. It passes 1 by 9.5, so it saturates exactly."""
    s = x * x
    s = where_less(90.25, s, 90.25, s)
    p = fma(fma(fma(fma(1.34198291e-8, s, 2.06612676e-5), s, 3.49899637e-3), s, 0.133839805), s, 1.0)
    q = fma(fma(fma(fma(7.80473226e-7, s, 3.29103887e-4), s, 2.58902075e-2), s, 0.46717302), s, 1.0)
    y = x * p / q
    y = where_less(1.0, y, 1.0, y)
    return where_less(y, -1.0, -1.0, y)


@inlined
def sigmoid(x: Vector) -> Vector:
    return fma(tanh(x * 0.5), 0.5, 0.5)


@inlined
def elu(x: Vector) -> Vector:
    half = tanh(x * 0.5)
    return where_less(x, 0.0, 2.0 * half / (1.0 - half), x)
