"""Whitens a matrix along its rows, as each side of Shampoo does. Each function also takes a stack of matrices.

The rows are split into the fewest blocks of up to 32, which bounds the work for each entry. What a whitener misses,
since it is a few steps old and has no products between blocks, `evened` takes out. Only matrix products are used, and
no decomposition, so that all frameworks agree.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from l2l.nets.arrays import Array, Arrays, shape_of
from l2l.nets.maths import EPSILON, matrix_sum

BLOCK_ROWS = 32
NEWEST_GRAM_SHARE = 0.3
EVENED_RANK = 16
EVENED_LEVEL = 0.7  # of the RMS singular value
HALF_EVENED_DAMPING = 0.1
_ITERATIONS = 5
_LEAST_SINGULAR_VALUE = 0.03  # that the iterations bring to 1. Smaller ones grow 30 to 60 times.


def _newton_schulz_coefficients() -> Iterator[tuple[float, float]]:
    least = _LEAST_SINGULAR_VALUE
    for _ in range(_ITERATIONS):
        stretch = math.sqrt(3 / (1 + least + least**2))
        constant, linear = 3 * stretch / 2, -(stretch**3) / 2
        yield constant, linear
        least *= constant + linear * least**2


NEWTON_SCHULZ = tuple(_newton_schulz_coefficients())  # of F in each iteration of `inverse_root`


class Whitener(NamedTuple):
    """A running Gram matrix for each block of rows, and its damped inverse square root. Both are `[blocks, w, w]`."""

    gram: Array
    root: Array


def identity_whitener(xp: Arrays, rows: int, like: Array) -> Whitener:
    """Makes a whitener for this many rows that changes nothing."""
    blocks = math.ceil(rows / BLOCK_ROWS)
    width = math.ceil(rows / max(blocks, 1))
    zeros = xp.zeros((blocks, width, width), like)
    return Whitener(zeros, zeros + xp.eye(width, like))


def whitened(xp: Arrays, matrix: Array, root: Array) -> Array:
    """Multiplies each block of a matrix's rows by its root."""
    *stack, rows, columns = shape_of(matrix)
    blocks, width, _ = shape_of(root)[-3:]
    product = xp.reshape(root @ _in_blocks(xp, matrix, root), (*stack, blocks * width, columns))
    return product if blocks * width == rows else product[..., :rows, :]


def refitted(xp: Arrays, whitener: Whitener, matrix: Array, damping: Array) -> Whitener:
    """Adds a matrix X to a whitener. For each block B of its rows, with the Frobenius norm:

    gram ← 0.7·gram + 0.3·BBᵀ/‖X‖²
    root = `inverse_root`((gram/‖gram‖ + damping·I) / (1 + damping))
    """
    blocks = _in_blocks(xp, matrix, whitener.gram)
    newest = blocks @ xp.swap_axes(blocks, -2, -1)
    identity = xp.eye(newest.shape[-1], newest)
    squared_norm = xp.sum(newest * identity, (-3, -2, -1), keepdims=True) + EPSILON
    gram = (1 - NEWEST_GRAM_SHARE) * whitener.gram + NEWEST_GRAM_SHARE / squared_norm * newest
    inverse_norm = xp.rsqrt(xp.sum(xp.square(gram), (-2, -1), keepdims=True) + EPSILON)
    damping = damping[..., None]
    return Whitener(gram, inverse_root(xp, gram * (inverse_norm / (1 + damping)) + damping / (1 + damping) * identity))


def evened(xp: Arrays, matrix: Array, damping: Array) -> Array:
    """Sets a matrix's 16 largest singular values to about a usual one, with a step of subspace iteration.

    For X of n rows and k columns, with r = min(16, n, k) and orth(Y) = Y/‖Y‖ · `inverse_root`(YᵀY/‖Y‖²):

        Ω = k rows of r columns, with a 1 where the row's index modulo r is the column's
        V = orth(XᵀXΩ)
        X ← X + (0.7·‖X‖/√min(n, k) · orth(XV) − XV)·Vᵀ / (1 + (damping/0.1)²)
    """
    *_, rows, columns = shape_of(matrix)
    rank = min(EVENED_RANK, rows, columns)
    repeats = math.ceil(columns / rank)
    identities = xp.broadcast_to(xp.eye(rank, matrix), (repeats, rank, rank))
    sketch = matrix @ xp.reshape(identities, (repeats * rank, rank))[:columns]
    right = _orthonormalized(xp, xp.matmul(matrix, sketch, transpose_a=True))
    left = matrix @ right
    level = EVENED_LEVEL * xp.sqrt(matrix_sum(xp, xp.square(matrix)) / min(rows, columns) + EPSILON)
    share = 1 / (1 + xp.square(damping / HALF_EVENED_DAMPING))
    return matrix + (share * (level * _orthonormalized(xp, left) - left)) @ xp.swap_axes(right, -2, -1)


def inverse_root(xp: Arrays, gram: Array) -> Array:
    """Approximates the inverse square root of a symmetric matrix, to 3% for its eigenvalues from 0.001 to 1.

    It is the scaled Newton-Schulz iteration of Chen and Chow (2014). From root = I and l = 0.03, five times:

        a = √(3/(1 + l + l²))
        F = (3a·I − a³·gram)/2
        root ← root·F      gram ← F·gram·F      l ← l·(3a − a³·l²)/2
    """
    identity = xp.eye(gram.shape[-1], gram)
    root = identity
    for iteration, (constant, linear) in enumerate(NEWTON_SCHULZ):
        factor = constant * identity + linear * gram
        root = xp.matmul(root, factor) if iteration else factor
        if iteration < _ITERATIONS - 1:
            gram = xp.matmul(xp.matmul(factor, gram), factor)
    return root


def _orthonormalized(xp: Arrays, thin: Array) -> Array:
    thin = thin * xp.rsqrt(matrix_sum(xp, xp.square(thin)) + EPSILON)
    return thin @ inverse_root(xp, xp.matmul(thin, thin, transpose_a=True))


def _in_blocks(xp: Arrays, matrix: Array, like: Array) -> Array:
    """Splits a matrix's rows into as many blocks as `like` has. Rows of zeros fill the last."""
    *stack, rows, columns = shape_of(matrix)
    blocks, width, _ = shape_of(like)[-3:]
    if blocks * width > rows:
        matrix = xp.concat([matrix, xp.zeros((*stack, blocks * width - rows, columns), matrix)], -2)
    return xp.reshape(matrix, (*stack, blocks, width, columns))
