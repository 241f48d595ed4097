"""Arithmetic that several nets share. What takes a matrix also takes a stack of them."""

import math

from l2l.nets.rules.arrays import Array, Arrays, Shape, shape_of

# It goes inside square roots and logs, so that second derivatives are finite at a zero gradient.
EPSILON = 1e-16

_BLOCK_COLUMNS = 128  # Wider matrices go in blocks, which bounds the work for each coordinate.

# Muon's Newton-Schulz iteration (Jordan et al., 2024) takes each singular value s to a·s + b·s³ + c·s⁵.
QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4


def averaged(xp: Arrays, mean: Array, value: Array, decay: float | Array, count: Array) -> Array:
    """Adam's bias-corrected mean, after `value` has come in as the `count`-th."""
    return xp.lerp(mean, value, xp.stop_gradient(corrected_share(decay, count)))


def corrected_share(decay: float | Array, count: Array) -> Array:
    """That of the `count`-th value in a bias-corrected mean."""
    return (1 - decay) / (1 - decay**count)


def matrix_shape(shape: Shape) -> tuple[int, int]:
    """Inputs by outputs, as layers lay out their weights. A vector is one column."""
    if len(shape) < 2:
        return math.prod(shape), 1
    return math.prod(shape[:-1]), shape[-1]


def as_matrix(xp: Arrays, array: Array) -> Array:
    """One variable, in its `matrix_shape`."""
    return xp.reshape(array, matrix_shape(shape_of(array)))


def matrix_mean(xp: Arrays, matrix: Array) -> Array:
    """As a 1×1 matrix."""
    return xp.mean(matrix, (-2, -1), keepdims=True)


def mean_square(xp: Arrays, matrix: Array) -> Array:
    """As a 1×1 matrix. It is never zero."""
    return matrix_mean(xp, xp.square(matrix)) + EPSILON


def orthogonalized(xp: Arrays, matrix: Array, damping: Array) -> Array:
    """The matrix with its singular values evened out, down to about `damping` / 140 of the largest."""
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
