"""The few things that Numba doesn't offer on a processor: atomic counters, yielding, and the floating-point mode."""

import sys

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

from l2l.kernels.compiling import Kernel
from l2l.kernels.vectors import Typed, Values, call, intrinsic

ARCHITECTURE = binding.get_process_triple().partition("-")[0]
_IS_X86 = ARCHITECTURE == "x86_64"
_IS_ARM = ARCHITECTURE in ("aarch64", "arm64")

# The control bits that flush subnormal numbers to zero, as TensorFlow does: they can be 100 times slower.
FLUSH = 0x8040 if _IS_X86 else 1 << 24

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


def _atomic(operation: str) -> Kernel:
    """Makes an atomic function that changes `counters[index]`, and returns what it held."""

    @intrinsic
    def apply(typing: object, counters: types.Array, index: types.Type, value: types.Type) -> Typed:
        def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, values: Values) -> ir.Value:
            array, offset, operand = values
            place = builder.gep(context.make_array(counters)(context, builder, array).data, [offset])
            return builder.atomic_rmw(operation, place, operand, "seq_cst")

        return types.int64(counters, types.int64, types.int64), generate

    return apply


add_to = _atomic("add")
raise_to = _atomic("max")


@intrinsic
def give_way(typing: object) -> Typed:
    """Lets another thread have this core, if one is waiting for it."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, values: Values) -> None:
        call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", _INT32)

    return types.void(), generate


@intrinsic
def float_mode(typing: object) -> Typed:
    """Reads this thread's floating-point control bits."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, values: Values) -> ir.Value:
        if _IS_X86:
            place = cgutils.alloca_once(builder, _INT32)
            call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), place)
            return builder.zext(builder.load(place), _INT64)
        if _IS_ARM:
            return call(builder, "llvm.aarch64.get.fpcr", _INT64)
        return _INT64(0)

    return types.int64(), generate


@intrinsic
def set_float_mode(typing: object, mode: types.Type) -> Typed:
    """Sets them."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: object, values: Values) -> None:
        (bits,) = values
        if _IS_X86:
            place = cgutils.alloca_once_value(builder, builder.trunc(bits, _INT32))
            call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), place)
        elif _IS_ARM:
            call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), bits)

    return types.void(types.int64), generate
