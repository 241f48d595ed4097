"""Products of small or thin float32 matrices, which may be views of larger ones.

BLAS would need each view copied, and its threads would compete with PyTorch's.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

from l2l.kernels.compiling import inlined, reordered
from l2l.kernels.vectors import FLOAT_BYTES, LANES, Typed, Values, call, in_every_lane, intrinsic, start_of

Array = np.ndarray

# A patch of the result stays in registers: enough of them to hide the latency of a multiply-add.
_PATCH_COLUMNS = 16
_PATCH_ROWS = 8 if LANES == _PATCH_COLUMNS else 4

_ROW = ir.VectorType(ir.FloatType(), _PATCH_COLUMNS)
_INDICES = ir.VectorType(ir.IntType(32), _PATCH_COLUMNS)


@inlined
def multiply(left: Array, right: Array, result: Array, adds: bool = False) -> None:
    """Writes `left @ right` in `result`, or adds it. In `right` and `result`, a row's entries must be adjacent."""
    strides = *left.strides, right.strides[0], result.strides[0]
    _multiply(start_of(left), start_of(right), start_of(result), (*left.shape, right.shape[1]), strides, adds)


@inlined
def transposed(matrix: Array) -> Array:
    """Copies a matrix's transpose, so that the entries of its rows are adjacent."""
    result = np.empty(matrix.shape[::-1], np.float32)
    for column in range(matrix.shape[1]):
        for row in range(len(matrix)):
            result[column, row] = matrix[row, column]
    return result


@reordered
def _multiply(left: Array, right: Array, result: Array, sizes: tuple, strides: tuple, adds: bool) -> None:
    rows, depth, columns = sizes
    left_row, left_column, right_row, result_row = strides
    steps = left_row // FLOAT_BYTES, left_column // FLOAT_BYTES, right_row // FLOAT_BYTES, result_row // FLOAT_BYTES
    for top in range(0, rows, _PATCH_ROWS):
        for first in range(0, columns, _PATCH_COLUMNS):
            starts = left + top * steps[0], right + first, result + (top * steps[3] + first)
            _patch(starts, (rows - top, depth, columns - first), steps, adds)


@intrinsic
def _patch(typing: object, starts: types.Type, sizes: types.Type, steps: types.Type, adds: types.Type) -> Typed:
    """Computes one patch of a product. `sizes` has the rows that are left, the depth, and the columns that are left."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, values: Values) -> None:
        columns = builder.extract_value(values[1], 2)
        with builder.if_else(builder.icmp_signed(">=", columns, columns.type(_PATCH_COLUMNS))) as (whole, at_edge):
            with whole:
                _generate_patch(builder, values, ir.Constant(ir.VectorType(ir.IntType(1), _PATCH_COLUMNS), True))
            with at_edge:
                edge = in_every_lane(builder, builder.trunc(columns, _INDICES.element), _PATCH_COLUMNS)
                _generate_patch(builder, values, builder.icmp_signed("<", _INDICES(list(range(_PATCH_COLUMNS))), edge))

    return types.void(starts, sizes, steps, adds), generate


def _generate_patch(builder: ir.IRBuilder, values: Values, mask: ir.Value) -> None:
    """Generates a patch's code, which touches only the columns in `mask`. Rows past the last one repeat it."""
    *tuples, adds = values
    (left, right, result), (rows, depth, _), steps = (cgutils.unpack_tuple(builder, each) for each in tuples)
    left_row, left_column, right_row, result_row = steps
    index = rows.type

    def moved(pointer: ir.Value, count: ir.Value, step: ir.Value) -> ir.Value:
        return builder.gep(pointer, [builder.mul(count, step)])

    def load(pointer: ir.Value) -> ir.Value:
        return _call_llvm(builder, "masked.load", _ROW, *_place(builder, pointer), mask, _ROW(None))

    last = builder.sub(rows, index(1))
    numbers = [builder.select(builder.icmp_signed("<", index(n), rows), index(n), last) for n in range(_PATCH_ROWS)]
    targets = [moved(result, number, result_row) for number in numbers]
    sums = [cgutils.alloca_once_value(builder, _ROW(None)) for _ in numbers]
    with builder.if_then(adds):
        for total, target in zip(sums, targets, strict=True):
            builder.store(load(target), total)
    with cgutils.for_range(builder, depth) as loop:
        row = load(moved(right, loop.index, right_row))
        column = moved(left, loop.index, left_column)
        for total, number in zip(sums, numbers, strict=True):
            factor = in_every_lane(builder, builder.load(moved(column, number, left_row)), _PATCH_COLUMNS)
            builder.store(_call_llvm(builder, "fmuladd", _ROW, factor, row, builder.load(total)), total)
    for total, target in zip(sums, targets, strict=True):
        _call_llvm(builder, "masked.store", ir.VoidType(), builder.load(total), *_place(builder, target), mask)


def _place(builder: ir.IRBuilder, pointer: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Gives the pointer to a patch's row and its alignment, as masked loads and stores take them."""
    return builder.bitcast(pointer, _ROW.as_pointer()), _INDICES.element(FLOAT_BYTES)


def _call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    return call(builder, f"llvm.{name}.v{_PATCH_COLUMNS}f32", result, *arguments)
