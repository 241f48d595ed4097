"""Seeds for code that draws from Python's and NumPy's global generators."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def derive_seed(*parts: int | str) -> int:
    """A 32-bit seed that is unrelated to that of any other parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "little")


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds `random` and `np.random` within, and leaves the caller's streams as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
