"""Whitens a matrix in place, as `nets/whitening.py` defines it, one tile at a time.

A tile is a block of rows by a block of columns. It stays in the cache, and BLAS multiplies it without threads, which
would compete with PyTorch's. A side without a whitener has empty arrays.
"""

import numpy as np

from l2l.kernels.compiling import inlined, reordered
from l2l.nets.maths import EPSILON
from l2l.nets.whitening import BLOCK_ROWS, NEWEST_GRAM_SHARE, NEWTON_SCHULZ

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
    """Multiplies each tile by the root of its rows and by that of its columns."""
    height, width = _width_of(row_roots), _width_of(column_roots)
    tile = np.empty((height, width), np.float32)
    product = np.empty_like(tile)
    for top in range(0, matrix.shape[0], height):
        for left in range(0, matrix.shape[1], width):
            _read(matrix, top, left, tile)
            if len(row_roots):
                tile, product = np.dot(row_roots[top // height], tile, product), tile
            if len(column_roots):
                tile, product = np.dot(tile, column_roots[left // width], product), tile
            _write(matrix, top, left, tile)


@reordered
def refit(grams: Array, roots: Array, matrix: Array, other_roots: Array, of_rows: bool, damping: float) -> None:
    """Refits one side's whitener to a matrix, as the other side's roots leave it."""
    own, other = _width_of(roots), _width_of(other_roots)
    height, width = (own, other) if of_rows else (other, own)
    tile = np.empty((height, width), np.float32)
    whitened = np.empty_like(tile) if len(other_roots) else tile
    product = np.empty((own, own), np.float32)
    newest = np.zeros_like(grams)
    for top in range(0, matrix.shape[0], height):
        for left in range(0, matrix.shape[1], width):
            _read(matrix, top, left, tile)
            if of_rows:
                if len(other_roots):
                    np.dot(tile, other_roots[left // width], whitened)
                _mix(newest[top // height], 1.0, np.dot(whitened, whitened.T, product), 1.0)
            else:
                if len(other_roots):
                    np.dot(other_roots[top // height], tile, whitened)
                _mix(newest[left // width], 1.0, np.dot(whitened.T, whitened, product), 1.0)

    trace = EPSILON
    for block in range(len(grams)):
        for at in range(own):
            trace += newest[block, at, at]
    for block in range(len(grams)):
        _mix(grams[block], 1 - NEWEST_GRAM_SHARE, newest[block], NEWEST_GRAM_SHARE / trace)
        inverse_norm = 1 / np.sqrt(squared_norm(grams[block]) + EPSILON)
        _affine(grams[block], inverse_norm / (1 + damping), damping / (1 + damping), product)
        _inverse_root(product, roots[block])


@inlined
def _inverse_root(gram: Array, root: Array) -> None:
    """Fills `root`, and overwrites `gram`."""
    factor = np.empty_like(gram)
    product = np.empty_like(gram)
    for iteration, (constant, linear) in enumerate(NEWTON_SCHULZ):
        _affine(gram, linear, constant, factor)
        _affine(np.dot(root, factor, product) if iteration else factor, 1.0, 0.0, root)
        if iteration < len(NEWTON_SCHULZ) - 1:
            np.dot(np.dot(factor, gram, product), factor, gram)


@inlined
def _width_of(roots: Array) -> int:
    return roots.shape[1] if len(roots) else BLOCK_ROWS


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
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            matrix[row, column] = (
                np.float32(factor) * matrix[row, column] + np.float32(other_factor) * other[row, column]
            )


@inlined
def _read(matrix: Array, top: int, left: int, tile: Array) -> None:
    """Copies a tile out, with zeros past the matrix's edges."""
    rows = min(tile.shape[0], matrix.shape[0] - top)
    columns = min(tile.shape[1], matrix.shape[1] - left)
    if rows * columns < tile.size:
        tile.fill(0)
    for row in range(rows):
        _copy(matrix[top + row, left : left + columns], tile[row, :columns])


@inlined
def _write(matrix: Array, top: int, left: int, tile: Array) -> None:
    columns = min(tile.shape[1], matrix.shape[1] - left)
    for row in range(min(tile.shape[0], matrix.shape[0] - top)):
        _copy(tile[row, :columns], matrix[top + row, left : left + columns])


@inlined
def _copy(source: Array, target: Array) -> None:
    """Copies a row. Numba's assignment to a slice takes several times as long."""
    for at in range(len(source)):
        target[at] = source[at]
