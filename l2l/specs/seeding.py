"""The framework's global seed, which fixes the nets' start weights and what a problem draws as it is built."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from l2l._tensorflow.private import global_seed


def set_global_seed(seed: int) -> None:
    """Seeds TensorFlow from now on."""
    tf.random.set_seed(seed)


@contextmanager
def keeping_global_seed() -> Iterator[None]:
    """Undoes any `set_global_seed` within. The caller's later draws follow their own seed, or none."""
    is_seeded = global_seed() is not None
    later_seed = int(tf.random.uniform([], maxval=tf.int32.max, dtype=tf.int32)) if is_seeded else None
    try:
        yield
    finally:
        tf.random.set_seed(later_seed)
