"""Arithmetic that several nets share. Each function of a matrix also takes a stack of matrices."""

import math
from collections.abc import Sequence

from l2l.nets.arrays import Array, Arrays, Shape, shape_of

# It goes inside square roots and logs, so that second derivatives are finite at a zero gradient.
EPSILON = 1e-16

_BLOCK_COLUMNS = 128  # Wider matrices go in blocks, which bounds the work for each coordinate.

# Muon's Newton-Schulz iteration (Jordan et al., 2024) takes each singular value s to a·s + b·s³ + c·s⁵.
QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4


def averaged(xp: Arrays, mean: Array, value: Array, decay: float | Array, count: Array) -> Array:
    """Updates a bias-corrected running mean, as Adam keeps, with its `count`-th value."""
    return xp.lerp(mean, value, xp.stop_gradient(corrected_share(decay, count)))


def corrected_share(decay: float | Array, count: Array) -> Array:
    """Gives the weight of the `count`-th value in a bias-corrected running mean."""
    return (1 - decay) / (1 - decay**count)


def matrix_shape(shape: Shape) -> tuple[int, int]:
    """Gives a variable's shape as a matrix of inputs by outputs. A vector is one column."""
    if len(shape) < 2:
        return math.prod(shape), 1
    return math.prod(shape[:-1]), shape[-1]


def as_matrix(xp: Arrays, array: Array) -> Array:
    """Reshapes a variable into a matrix of inputs by outputs."""
    return xp.reshape(array, matrix_shape(shape_of(array)))


def matrix_mean(xp: Arrays, matrix: Array) -> Array:
    """Averages a matrix's entries into a 1×1 matrix."""
    return xp.mean(matrix, (-2, -1), keepdims=True)


def matrix_sum(xp: Arrays, matrix: Array) -> Array:
    """Sums a matrix's entries into a 1×1 matrix."""
    return xp.sum(matrix, (-2, -1), keepdims=True)


def mean_square(xp: Arrays, matrix: Array) -> Array:
    """Averages a matrix's squared entries into a 1×1 matrix that is never zero."""
    return matrix_mean(xp, xp.square(matrix)) + EPSILON


def columns_of(xp: Arrays, array: Array) -> Sequence[Array]:
    """Splits the last axis into arrays of width 1."""
    return xp.split(array, [1] * array.shape[-1], -1)


def orthogonalized(xp: Arrays, matrix: Array, damping: Array) -> Array:
    """Evens out a matrix's singular values, down to about `damping` / 140 of the largest.

    The matrix is made tall, and split into the fewest blocks of up to 128 columns, all but the last of equal width.
    Each block keeps its singular vectors, and its singular values s go through Muon's Newton-Schulz iteration:

        s ← s / (damping · (Σ s⁴)^¼)
        s ← 3.4445·s − 4.7750·s³ + 2.0315·s⁵, four times
    """
    *stack, rows, columns = shape_of(matrix)
    if columns > rows:
        return xp.swap_axes(orthogonalized(xp, xp.swap_axes(matrix, -2, -1), damping), -2, -1)
    if columns <= _BLOCK_COLUMNS:
        return _newton_schulz(xp, matrix, damping)
    count = math.ceil(columns / _BLOCK_COLUMNS)
    width = math.ceil(columns / count)
    padding = count * width - columns
    if padding:
        matrix = xp.concat([matrix, xp.zeros((*stack, rows, padding), matrix)], -1)
    blocks = xp.swap_axes(xp.reshape(matrix, (*stack, rows, count, width)), -3, -2)
    blocks = _newton_schulz(xp, blocks, damping[..., None])
    matrix = xp.reshape(xp.swap_axes(blocks, -3, -2), (*stack, rows, count * width))
    return matrix[..., :columns] if padding else matrix


def _newton_schulz(xp: Arrays, tall: Array, damping: Array) -> Array:
    """Iterates on the small Gram matrix, so that the tall one is in only two products."""
    a, b, c = QUINTIC
    gram = xp.matmul(tall, tall, transpose_a=True)
    squared_norm = xp.sum(xp.square(gram), (-2, -1), keepdims=True)
    scale = xp.rsqrt(squared_norm + EPSILON) / xp.square(damping)
    gram = gram * scale
    constant_term = a * xp.eye(gram.shape[-1], gram)
    factor = constant_term + b * gram + c * (gram @ gram)
    product = factor
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = constant_term + b * gram + c * (gram @ gram)
        product = product @ factor
    return tall @ (product * xp.sqrt(scale))
