"""How many cores this process may use."""

import os
from functools import cache

from l2l._support.validation import Count, check

VARIABLE = "L2L_NUM_THREADS"


@cache
def thread_count() -> int:
    if text := os.environ.get(VARIABLE):
        return check(Count, text, VARIABLE)
    import loky  # It honours affinity and container quotas, but is slow to import.

    return loky.cpu_count()


def limiting_environment(threads: int) -> dict[str, str]:
    """What makes a child process, and the numeric libraries in it, keep to `threads`."""
    libraries = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTEROP_THREADS"]
    return dict.fromkeys([VARIABLE, *libraries], str(threads))
