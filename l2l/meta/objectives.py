"""Meta-losses: how an unroll's losses f_0 … f_T, along the first axis, become one number."""

from collections.abc import Callable

import tensorflow as tf

Objective = Callable[[tf.Tensor], tf.Tensor]

OBJECTIVES: dict[str, Objective] = {
    "sum": lambda losses: tf.reduce_sum(losses, axis=0),
    "log": lambda losses: tf.reduce_mean(tf.math.log(losses + 1e-8), axis=0),
    "final": lambda losses: losses[-1],
}
