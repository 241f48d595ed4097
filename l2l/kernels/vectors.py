"""Explicit SIMD for Numba: a `Vector` is one row of a tile, held in a few machine registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

_ASKED = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES
FEATURES = (get_host_cpu_features() if _ASKED is None else _ASKED).split(",")

# Floats per register, and registers per vector: as many as leave room for four running sums.
LANES, PARTS = (16, 4) if "+avx512f" in FEATURES else (8, 3) if "+avx" in FEATURES else (4, 4)
TILE = LANES * PARTS

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_REGISTER = ir.VectorType(_FLOAT, LANES)
_REGISTERS = ir.ArrayType(_REGISTER, PARTS)

intrinsic: Any = extending.intrinsic  # Callers leave out the first parameter, which its types don't show.
Pointer = Any  # to float32; adding an integer moves it by that many floats
Vector = Any
Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic gives Numba: a signature and a code generator


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTERS)


_vector, _pointer = _VectorType(), types.CPointer(types.float32)


def _split(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """The registers of a vector, or those of a number repeated in every lane."""
    if kind == _vector:
        return cgutils.unpack_tuple(builder, value, PARTS)
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_REGISTER(None), number, _INDEX(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))] * PARTS


def _places(builder: Any, pointer: Any, stride: Any) -> list[Any]:
    return [builder.gep(pointer, [builder.mul(stride, stride.type(part))]) for part in range(PARTS)]


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments)


@intrinsic
def start_of(typing: Any, array: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return _pointer(array), generate


@intrinsic
def _advance(typing: Any, pointer: Any, count: Any) -> Typed:
    return _pointer(_pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], values[1:])


@intrinsic
def gather(typing: Any, pointer: Any, stride: Any) -> Typed:
    """A vector whose registers are read `stride` floats apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = [builder.bitcast(place, _REGISTER.as_pointer()) for place in _places(builder, *values)]
        return cgutils.pack_array(builder, [builder.load(place, align=4) for place in places])

    return _vector(_pointer, types.intp), generate


@intrinsic
def store(typing: Any, pointer: Any, value: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers = _split(context, builder, values[1], value)
        for place, register in zip(_places(builder, values[0], _INDEX(LANES)), registers, strict=True):
            builder.store(register, builder.bitcast(place, _REGISTER.as_pointer()), align=4)

    return types.void(_pointer, value), generate


def _pair_sums(builder: Any, a: Any, b: Any, places: tuple[int, ...], partner: int) -> Any:
    """In each group of four lanes, adds those at `places` to those `partner` further on. `b`'s count from LANES."""
    lanes = [group + place for group in range(0, LANES, 4) for place in places]
    masks = [ir.VectorType(_INDEX, LANES)([lane + shift for lane in lanes]) for shift in (0, partner)]
    return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))


@intrinsic
def add_sums(typing: Any, pointer: Any, stride: Any, vectors: Any) -> Typed:
    """Adds the sum of the lanes of register l of vector r to `pointer[l · stride + r]`, for four vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers = [_split(context, builder, own, _vector) for own in cgutils.unpack_tuple(builder, values[2], 4)]
        for place, a, b, c, d in zip(_places(builder, *values[:2]), *registers, strict=True):
            halves = [_pair_sums(builder, *pair, (0, LANES, 1, LANES + 1), 2) for pair in ((a, b), (c, d))]
            groups = _pair_sums(builder, halves[0], halves[1], (0, 1, LANES, LANES + 1), 2)
            target = builder.bitcast(place, ir.VectorType(_FLOAT, 4).as_pointer())
            total = builder.load(target, align=4)
            for group in range(0, LANES, 4):
                mask = ir.VectorType(_INDEX, 4)(list(range(group, group + 4)))
                total = builder.fadd(total, builder.shuffle_vector(groups, groups, mask))
            builder.store(total, target, align=4)

    return types.void(_pointer, types.intp, vectors), generate


def _lanewise(operation: Callable[..., Any], *kinds: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_split(context, builder, value, kind) for value, kind in zip(values, kinds, strict=True)]
        return cgutils.pack_array(builder, [operation(builder, *parts) for parts in zip(*operands, strict=True)])

    return _vector(*kinds), generate


@intrinsic
def spread(typing: Any, number: Any) -> Typed:
    return _lanewise(lambda builder, register: register, number)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Typed:
    """a · b + c"""
    return _lanewise(lambda builder, *registers: _call(builder, "fmuladd", *registers), a, b, c)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Typed:
    """`yes` where a < b, and `no` elsewhere, NaN included."""

    def choose(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lanewise(choose, a, b, yes, no)


@intrinsic
def as_exponent(typing: Any, vector: Any) -> Typed:
    """The floats whose exponent fields are the lowest bits of these."""

    def shift(builder: Any, register: Any) -> Any:
        bits = builder.bitcast(register, ir.VectorType(_INDEX, LANES))
        return builder.bitcast(builder.shl(bits, bits.type([23] * LANES)), _REGISTER)

    return _lanewise(shift, vector)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Typed:
        return _lanewise(lambda builder, *registers: getattr(builder, instruction)(*registers), a, b)

    @overload(symbol, strict=False)
    def choose(a: Any, b: Any) -> Any:
        if _vector in (a, b):
            return lambda a, b: apply(a, b)
        if symbol is operator.add and a == _pointer:
            return lambda a, b: _advance(a, b)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
