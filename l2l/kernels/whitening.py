"""Whitens a matrix in place, as `nets/whitening.py` defines it. A table's rows have no whitener: empty arrays."""

import numpy as np

from l2l.kernels.compiling import inlined, reordered
from l2l.kernels.products import multiply, transposed
from l2l.nets.maths import EPSILON
from l2l.nets.whitening import (
    BLOCK_ROWS,
    EVENED_LEVEL,
    EVENED_RANK,
    HALF_EVENED_DAMPING,
    NEWEST_GRAM_SHARE,
    NEWTON_SCHULZ,
)

Array = np.ndarray


@reordered
def squared_norm(matrix: Array) -> float:
    """Sums a matrix's squared entries."""
    total = 0.0
    for row in range(len(matrix)):
        part = np.float32(0)
        for column in range(matrix.shape[1]):
            part += matrix[row, column] * matrix[row, column]
        total += float(part)
    return total


@reordered
def whiten(matrix: Array, row_roots: Array, column_roots: Array) -> None:
    """Multiplies each block of rows by its root, and then each block of columns by its own."""
    height = row_roots.shape[1] if len(row_roots) else BLOCK_ROWS
    room = np.empty((height, matrix.shape[1]), np.float32)
    for top in range(0, len(matrix), height):
        rows = matrix[top : top + height]
        by_rows = _whitened_rows(rows, row_roots, top // height, room)
        for block, root in enumerate(column_roots):
            columns = slice(block * len(root), (block + 1) * len(root))
            width = rows[:, columns].shape[1]
            multiply(by_rows[:, columns], root[:width, :width], rows[:, columns])


@reordered
def even_out(matrix: Array, is_transposed: bool, damping: float) -> None:
    """Evens a matrix's largest singular values. With `is_transposed`, it does so as for the matrix's transpose."""
    level = EVENED_LEVEL * np.sqrt(squared_norm(matrix) / min(matrix.shape) + EPSILON)
    share = 1 / (1 + (damping / HALF_EVENED_DAMPING) ** 2)
    if is_transposed:
        change, right = _evening_factors(matrix.T, level, share)
        multiply(right, transposed(change), matrix, True)
    else:
        change, right = _evening_factors(matrix, level, share)
        multiply(change, transposed(right), matrix, True)


@reordered
def refit(grams: Array, roots: Array, matrix: Array, row_roots: Array, damping: float) -> None:
    """Refits the whitener of a matrix's columns to the matrix, as the roots of its rows leave it."""
    width = roots.shape[1]
    height = row_roots.shape[1] if len(row_roots) else BLOCK_ROWS
    room = np.empty((height, matrix.shape[1]), np.float32)
    newest = np.zeros_like(grams)
    for top in range(0, len(matrix), height):
        by_rows = _whitened_rows(matrix[top : top + height], row_roots, top // height, room)
        for block in range(len(grams)):
            columns = by_rows[:, block * width : (block + 1) * width]
            multiply(columns.T, columns, newest[block], True)

    trace = EPSILON
    for block in range(len(grams)):
        for at in range(width):
            trace += newest[block, at, at]
    damped = np.empty((width, width), np.float32)
    for block in range(len(grams)):
        _mix(grams[block], 1 - NEWEST_GRAM_SHARE, newest[block], NEWEST_GRAM_SHARE / trace)
        inverse_norm = 1 / np.sqrt(squared_norm(grams[block]) + EPSILON)
        _affine(grams[block], inverse_norm / (1 + damping), damping / (1 + damping), damped)
        _copy(_inverse_root(damped), roots[block])


@inlined
def _whitened_rows(rows: Array, roots: Array, block: int, room: Array) -> Array:
    """Multiplies a block of rows by its root, and gives the part of `room` that has the result."""
    result = room[: len(rows)]
    if len(roots):
        multiply(roots[block, : len(rows), : len(rows)], rows, result)
    else:
        _copy(rows, result)
    return result


@inlined
def _evening_factors(matrix: Array, level: float, share: float) -> tuple[Array, Array]:
    """Gives two thin matrices. The first times the second's transpose is what `evened` adds."""
    rank = min(EVENED_RANK, *matrix.shape)
    identities = np.zeros((matrix.shape[1], rank), np.float32)
    for row in range(len(identities)):
        identities[row, row % rank] = 1
    right = _orthonormalized(_product(matrix.T, _product(matrix, identities)))
    left = _product(matrix, right)
    _mix(left, -share, _orthonormalized(left), share * level)
    return left, right


@reordered
def _orthonormalized(thin: Array) -> Array:
    gram = _product(thin.T, thin)
    squared = EPSILON
    for at in range(len(gram)):
        squared += gram[at, at]
    _affine(gram, 1 / squared, 0.0, gram)
    root = _inverse_root(gram)
    _affine(root, 1 / np.sqrt(squared), 0.0, root)
    return _product(thin, root)


@reordered
def _inverse_root(gram: Array) -> Array:
    """Overwrites `gram`."""
    root, factor, product = np.empty_like(gram), np.empty_like(gram), np.empty_like(gram)
    for iteration, (constant, linear) in enumerate(NEWTON_SCHULZ):
        _affine(gram, linear, constant, factor)
        if iteration:
            multiply(root, factor, product)
            root, product = product, root
        else:
            _copy(factor, root)
        if iteration < len(NEWTON_SCHULZ) - 1:
            multiply(factor, gram, product)
            multiply(product, factor, gram)
    return root


@inlined
def _product(left: Array, right: Array) -> Array:
    result = np.empty((len(left), right.shape[1]), np.float32)
    multiply(left, right, result)
    return result


@inlined
def _affine(matrix: Array, factor: float, diagonal: float, result: Array) -> None:
    """Sets result = factor·matrix + diagonal·I."""
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            result[row, column] = np.float32(factor) * matrix[row, column]
        result[row, row] += np.float32(diagonal)


@inlined
def _mix(matrix: Array, factor: float, other: Array, other_factor: float) -> None:
    """Sets matrix = factor·matrix + other_factor·other."""
    entries, others = matrix.ravel(), other.ravel()
    for at in range(len(entries)):
        entries[at] = np.float32(factor) * entries[at] + np.float32(other_factor) * others[at]


@inlined
def _copy(source: Array, target: Array) -> None:
    """Copies a contiguous matrix. Numba's assignment to a slice takes several times as long."""
    sources, targets = source.ravel(), target.ravel()
    for at in range(len(sources)):
        targets[at] = sources[at]
