"""Seeds for code that draws from global generators."""

import hashlib
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import wrapt

_NUMPY_SEED_LIMIT = 2**32

_framework_seed: int | None = None


def derive_seed(*parts: int | str) -> int:
    """Hashes the parts into a 32-bit seed, which is unrelated to that of any other parts."""
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return int.from_bytes(digest[:4], "little")


def seed_globals(seed: int) -> None:
    """Seeds `random` and `np.random`, with a number of any size."""
    random.seed(seed)
    np.random.seed(seed if seed < _NUMPY_SEED_LIMIT else derive_seed(seed))


def seed_frameworks(seed: int) -> None:
    """Seeds PyTorch and TensorFlow: now if they are loaded, and otherwise as soon as they are."""
    global _framework_seed
    is_first_call = _framework_seed is None
    _framework_seed = derive_seed(seed, "frameworks")
    for name in ("torch", "tensorflow"):
        if is_first_call or name in sys.modules:
            wrapt.register_post_import_hook(_seed_framework, name)


def framework_seed() -> int | None:
    """Gives the seed that `seed_frameworks` set, by which it can be told from one of the user's."""
    return _framework_seed


def _seed_framework(module: ModuleType) -> None:
    set_seed = module.manual_seed if module.__name__ == "torch" else module.random.set_seed
    set_seed(_framework_seed)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds `random` and `np.random` within, and leaves the caller's streams as they were."""
    restore = globals_restorer()
    seed_globals(seed)
    try:
        yield
    finally:
        restore()


def globals_restorer() -> Callable[[], None]:
    """Makes a function that puts `random` and `np.random` back to where they are now."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()

    def restore() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

    return restore


def globals_position() -> int:
    """Gives a number that changes when `random` or `np.random` is drawn from."""
    _, numpy_words, *numpy_rest = np.random.get_state(legacy=True)
    return hash((random.getstate(), np.asarray(numpy_words).tobytes(), *numpy_rest))
