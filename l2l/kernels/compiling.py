"""Numba's settings for the kernel, and its cache of compiled code."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

Kernel = Callable[..., Any]  # Numba checks its types, which Python's can't express.

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_compile: Kernel = partial(numba.njit, **OPTIONS)


class _MendingCache(FunctionCache):
    """A cache of compiled code that compiles again if a file is empty or cut short, as after a power cut."""

    def load_overload(self, signature: object, target_context: object) -> object:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # The files are pickles, and unpickling documents no limit to what it raises.
            self.flush()
            return None


def inlined(function: Kernel) -> Kernel:
    """Compiles a function into the compiled code that calls it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def reordered(function: Kernel) -> Kernel:
    """Compiles a function for other compiled code, and lets it reorder sums so that they can use vectors."""
    return _compile(function, fastmath={"reassoc"}, no_cpython_wrapper=True)


def compiled(function: Kernel) -> Kernel:
    """Compiles on first use. The code is cached beside the source, or else in the user's cache folder."""
    function.__qualname__ += f"_{_SOURCES:x}"  # Numba itself notices changes only in the function's own file.
    dispatcher = _compile(function)
    with suppress(RuntimeError):  # Neither folder is writable.
        dispatcher._cache = _MendingCache(function)
    return dispatcher
