"""Explicit SIMD for Numba: a `Vector` is one row of a tile, held in a few machine registers.

Numba calls an intrinsic with its arguments' types, and gets a signature and a function that generates the code.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature
from numba.extending import models, overload, register_model

from l2l.kernels.compiling import Kernel

# These two exist only in compiled code.
Pointer = Any  # to float32; adding an integer moves it by that many floats
Vector = Any

Values = Sequence[ir.Value]
Typed = tuple[Signature, Callable[..., ir.Value | None]]

intrinsic: Callable[[Kernel], Kernel] = extending.intrinsic  # Callers leave out an intrinsic's first parameter.


_ASKED_FEATURES = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES
FEATURES = (get_host_cpu_features() if _ASKED_FEATURES is None else _ASKED_FEATURES).split(",")


def _vector_shape() -> tuple[int, int]:
    """Floats per register, and registers per vector: as many as leave room for four running sums."""
    if "+avx512f" in FEATURES:
        return 16, 4
    if "+avx" in FEATURES:
        return 8, 3
    return 4, 4


LANES, PARTS = _vector_shape()
TILE = LANES * PARTS

_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)
_REGISTER = ir.VectorType(_FLOAT, LANES)
_INDICES = ir.VectorType(_INDEX, LANES)
FLOAT_BYTES = 4
_MANTISSA_BITS = 23
_READ_INTO_NEAREST_DATA_CACHE = (0, 3, 1)  # as LLVM's prefetch is told
_QUAD = 4  # lanes; shuffles within a quad are the cheap ones


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: types.Type) -> None:
        super().__init__(manager, kind, ir.ArrayType(_REGISTER, PARTS))


_vector = _VectorType()
_pointer = types.CPointer(types.float32)


@intrinsic
def start_of(typing: object, array: types.Array) -> Typed:
    """Gives a pointer to an array's first float."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        return context.make_array(array)(context, builder, values[0]).data

    return _pointer(array), generate


@intrinsic
def gather(typing: object, pointer: types.Type, stride: types.Type) -> Typed:
    """Loads a vector whose registers are read `stride` floats apart."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        places = [builder.bitcast(place, _REGISTER.as_pointer()) for place in _places(builder, *values)]
        return cgutils.pack_array(builder, [builder.load(place, align=FLOAT_BYTES) for place in places])

    return _vector(_pointer, types.intp), generate


@intrinsic
def store(typing: object, pointer: types.Type, value: types.Type) -> Typed:
    """Writes a vector, or a number in every lane."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        start, stored = values
        registers = _registers(context, builder, stored, value)
        for place, register in zip(_places(builder, start, _INDEX(LANES)), registers, strict=True):
            builder.store(register, builder.bitcast(place, _REGISTER.as_pointer()), align=FLOAT_BYTES)

    return types.void(_pointer, value), generate


@intrinsic
def prefetch(typing: object, pointer: types.Type) -> Typed:
    """Starts to bring a vector into the cache. It does no harm at any address."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        for place in _places(builder, values[0], _INDEX(LANES)):
            call(builder, "llvm.prefetch.p0", ir.VoidType(), place, *map(_INDEX, _READ_INTO_NEAREST_DATA_CACHE))

    return types.void(_pointer), generate


@intrinsic
def add_sums(typing: object, pointer: types.Type, stride: types.Type, vectors: types.Type) -> Typed:
    """Adds the sum of the lanes of register l of vector r to `pointer[l · stride + r]`, for four vectors."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        start, step, four = values
        registers = [
            _registers(context, builder, vector, _vector) for vector in cgutils.unpack_tuple(builder, four, _QUAD)
        ]
        for place, a, b, c, d in zip(_places(builder, start, step), *registers, strict=True):
            a_and_b = _pair_sums(builder, a, b, (0, LANES, 1, LANES + 1))
            c_and_d = _pair_sums(builder, c, d, (0, LANES, 1, LANES + 1))
            quads = _pair_sums(builder, a_and_b, c_and_d, (0, 1, LANES, LANES + 1))  # Each holds a, b, c and d.
            target = builder.bitcast(place, ir.VectorType(_FLOAT, _QUAD).as_pointer())
            total = builder.load(target, align=FLOAT_BYTES)
            for first in range(0, LANES, _QUAD):
                mask = ir.VectorType(_INDEX, _QUAD)(list(range(first, first + _QUAD)))
                total = builder.fadd(total, builder.shuffle_vector(quads, quads, mask))
            builder.store(total, target, align=FLOAT_BYTES)

    return types.void(_pointer, types.intp, vectors), generate


@intrinsic
def spread(typing: object, number: types.Type) -> Typed:
    """Puts a number in every lane."""
    return _lanewise(lambda builder, register: register, number)


@intrinsic
def fma(typing: object, a: types.Type, b: types.Type, c: types.Type) -> Typed:
    """Computes a · b + c in each lane."""
    return _lanewise(partial(_call_llvm, "fmuladd"), a, b, c)


@intrinsic
def sqrt(typing: object, vector: types.Type) -> Typed:
    """Takes the square root of each lane."""
    return _lanewise(partial(_call_llvm, "sqrt"), vector)


@intrinsic
def bits_of(typing: object, vector: types.Type) -> Typed:
    """Reads each lane's bits as an integer, and converts that to a float."""
    return _lanewise(lambda builder, register: builder.sitofp(builder.bitcast(register, _INDICES), _REGISTER), vector)


@intrinsic
def where_less(typing: object, a: types.Type, b: types.Type, yes: types.Type, no: types.Type) -> Typed:
    """Chooses `yes` where a < b, and `no` elsewhere, NaN included."""

    def choose(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lanewise(choose, a, b, yes, no)


@intrinsic
def as_exponent(typing: object, vector: types.Type) -> Typed:
    """Makes the floats whose exponent fields are the lowest bits of these."""

    def shift(builder: ir.IRBuilder, register: ir.Value) -> ir.Value:
        bits = builder.shl(builder.bitcast(register, _INDICES), _INDICES([_MANTISSA_BITS] * LANES))
        return builder.bitcast(bits, _REGISTER)

    return _lanewise(shift, vector)


@intrinsic
def _advance(typing: object, pointer: types.Type, count: types.Type) -> Typed:
    return _pointer(_pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], values[1:])


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Generates a call of one of LLVM's or the system's functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def in_every_lane(builder: ir.IRBuilder, number: ir.Value, lanes: int) -> ir.Value:
    """Generates a vector that repeats a number."""
    in_first_lane = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, _INDEX(0))
    return builder.shuffle_vector(in_first_lane, in_first_lane, ir.VectorType(_INDEX, lanes)(None))


def _call_llvm(name: str, builder: ir.IRBuilder, *registers: ir.Value) -> ir.Value:
    return call(builder, f"llvm.{name}.v{LANES}f32", _REGISTER, *registers)


def _registers(context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> Values:
    """Gives the registers of a vector, or those of a number repeated in every lane."""
    if kind == _vector:
        return cgutils.unpack_tuple(builder, value, PARTS)
    return [in_every_lane(builder, context.cast(builder, value, kind, types.float32), LANES)] * PARTS


def _places(builder: ir.IRBuilder, pointer: ir.Value, stride: ir.Value) -> Values:
    return [builder.gep(pointer, [builder.mul(stride, stride.type(part))]) for part in range(PARTS)]


def _pair_sums(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, places: tuple[int, ...]) -> ir.Value:
    """In each quad, adds the lanes at `places` to those two further on. `b`'s lanes count from LANES."""
    lanes = [first + place for first in range(0, LANES, _QUAD) for place in places]
    left = builder.shuffle_vector(a, b, _INDICES(lanes))
    right = builder.shuffle_vector(a, b, _INDICES([lane + 2 for lane in lanes]))
    return builder.fadd(left, right)


def _lanewise(operation: Callable[..., ir.Value], *kinds: types.Type) -> Typed:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        operands = [_registers(context, builder, value, kind) for value, kind in zip(values, kinds, strict=True)]
        return cgutils.pack_array(builder, [operation(builder, *parts) for parts in zip(*operands, strict=True)])

    return _vector(*kinds), generate


def _define_operator(symbol: Kernel, instruction: str) -> None:
    @intrinsic
    def apply(typing: object, a: types.Type, b: types.Type) -> Typed:
        return _lanewise(lambda builder, *registers: getattr(builder, instruction)(*registers), a, b)

    @overload(symbol, strict=False)
    def choose(a: types.Type, b: types.Type) -> Kernel | None:
        if _vector in (a, b):
            return lambda a, b: apply(a, b)
        if symbol is operator.add and a == _pointer:
            return lambda a, b: _advance(a, b)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
