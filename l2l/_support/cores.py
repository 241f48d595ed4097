"""The cores that this process may use, and its threads on them."""

import ctypes
import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache

import threadpoolctl

from l2l._support.validation import Count, check

THREADS_VARIABLE = "L2L_NUM_THREADS"
_LIBRARY_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LEAST_GRAPH_THREADS = 4  # A tf.function within tf.py_function holds one and waits for another.


@cache
def thread_count() -> int:
    """Counts the threads to use: `L2L_NUM_THREADS`, or else the cores that this process is allowed."""
    asked = os.environ.get(THREADS_VARIABLE)
    if asked:
        return check(Count, asked, THREADS_VARIABLE)
    import loky  # It honours affinity and container quotas, but is slow to import.

    return loky.cpu_count()


def keep_off_this_core(thread_ids: Iterable[int]) -> None:
    """Keeps threads to the calling thread's other cores.

    In a virtual machine, Linux may wake a thread on the waker's core though another is idle, and leave it for 10 ms.
    """
    if sys.platform == "linux":
        others = os.sched_getaffinity(0) - {_c_library().sched_getcpu()}
        with suppress(OSError):  # There are no others, or a sandbox forbids it.
            for thread_id in thread_ids:
                os.sched_setaffinity(thread_id, others)


def limiting_variables(threads: int) -> dict[str, str]:
    """Gives the environment that keeps a child process, and its numeric libraries, to `threads` threads."""
    variables = dict.fromkeys([THREADS_VARIABLE, *_LIBRARY_VARIABLES], str(threads))
    return variables | {"TF_NUM_INTEROP_THREADS": str(max(threads, _LEAST_GRAPH_THREADS))}


def one_blas_thread() -> AbstractContextManager[object]:
    """Keeps BLAS to one thread within. Its threads stall on a busy machine, and their number changes the rounding."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.PyDLL(None)
