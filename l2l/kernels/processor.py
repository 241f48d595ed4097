"""Compiling for this processor, and the few things that Numba doesn't offer on it."""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from l2l.kernels.vectors import Typed, intrinsic

ARCHITECTURE = binding.get_process_triple().partition("-")[0]
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_compile: Any = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def compiled(function: Callable[..., Any]) -> Any:
    """Compiles on first use. The code is cached beside the source, or else in the user's cache folder."""
    function.__qualname__ += f"_{_SOURCES:x}"  # Numba itself notices changes only in the function's own file.
    try:
        return _compile(function, cache=True)
    except RuntimeError:  # Neither is writable.
        return _compile(function)


def _atomic(operation: str) -> Any:
    @intrinsic
    def apply(typing: Any, counters: Any, index: Any, value: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            place = builder.gep(context.make_array(counters)(context, builder, values[0]).data, [values[1]])
            return builder.atomic_rmw(operation, place, values[2], "seq_cst")

        return types.int64(counters, types.int64, types.int64), generate

    return apply


add_to, raise_to = _atomic("add"), _atomic("max")  # Each changes `counters[index]`, and returns what it held.


@intrinsic
def give_way(typing: Any) -> Typed:
    """Lets another thread have this core, if one is waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", ir.IntType(32))

    return types.void(), generate


# The control bits that flush subnormal numbers to zero, as TensorFlow does: they can be 100 times slower.
FLUSH = 0x8040 if ARCHITECTURE == "x86_64" else 1 << 24


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def float_mode(typing: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if ARCHITECTURE == "x86_64":
            place = cgutils.alloca_once(builder, ir.IntType(32))
            _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), place)
            return builder.zext(builder.load(place), ir.IntType(64))
        if ARCHITECTURE in ("aarch64", "arm64"):
            return _call(builder, "llvm.aarch64.get.fpcr", ir.IntType(64))
        return ir.IntType(64)(0)

    return types.int64(), generate


@intrinsic
def set_float_mode(typing: Any, mode: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if ARCHITECTURE == "x86_64":
            place = cgutils.alloca_once_value(builder, builder.trunc(values[0], ir.IntType(32)))
            _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), place)
        elif ARCHITECTURE in ("aarch64", "arm64"):
            _call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), values[0])

    return types.void(types.int64), generate
