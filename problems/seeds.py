"""Stateless seeds for problems that are also called without one."""

from collections.abc import Callable

import tensorflow as tf

Metrics = dict[str, tf.Tensor]
Problem = Callable[..., tf.Tensor]  # Given `metrics=True`, one that takes it returns Metrics.


def or_random(seed: tf.Tensor | None) -> tf.Tensor:
    """Gives the seed, or a random one if there is none."""
    if seed is None:
        return tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32)
    return tf.cast(seed, tf.int32)
