"""Seeds for code that draws from Python's and NumPy's global generators."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_NUMPY_SEED_LIMIT = 2**32


def derive_seed(*parts: int | str) -> int:
    """A 32-bit seed that is unrelated to that of any other parts."""
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return int.from_bytes(digest[:4], "little")


def seed_globals(seed: int) -> None:
    """Seeds `random` and `np.random`, with a number of any size."""
    random.seed(seed)
    np.random.seed(seed if seed < _NUMPY_SEED_LIMIT else derive_seed(seed))


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds `random` and `np.random` within, and leaves the caller's streams as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def globals_position() -> int:
    """A number that changes when `random` or `np.random` is drawn from."""
    _, numpy_words, *numpy_rest = np.random.get_state(legacy=True)
    return hash((random.getstate(), np.asarray(numpy_words).tobytes(), *numpy_rest))
