"""Moving averages that carry no bias from starting at zero."""

import tensorflow as tf

# It goes inside square roots and logs, so that second derivatives are finite at a zero gradient.
EPSILON = 1e-16


def averaged(mean: tf.Tensor, value: tf.Tensor, decay: float | tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Adam's bias-corrected mean, after `value` has come in as the `count`-th."""
    return mean + tf.stop_gradient((1 - decay) / (1 - decay**count)) * (value - mean)
