"""Stateless seeds for problems that are also called without one."""

from collections.abc import Callable

import tensorflow as tf

Problem = Callable[..., tf.Tensor]


def or_random(seed: tf.Tensor | None) -> tf.Tensor:
    return tf.random.uniform([2], maxval=2**31 - 1, dtype=tf.int32) if seed is None else tf.cast(seed, tf.int32)
