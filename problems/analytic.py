"""Problems that need no data."""

from typing import Any

import tensorflow as tf

from problems import checks
from problems.seeds import Problem


def simple() -> Problem:
    """x², from x = 1."""
    return lambda: tf.square(tf.Variable(1.0, name="x"))


def simple_multi_optimizer(num_dims: int = 2) -> Problem:
    """Σ xᵢ², over separate scalar variables that start at 1."""
    checks.count("num_dims", num_dims)
    return lambda: tf.add_n([tf.square(tf.Variable(1.0, name=f"x_{i}")) for i in range(num_dims)])


def quadratic(
    batch_size: int = 128,
    num_dims: int = 10,
    stddev: float = 0.01,
    dtype: Any = "float32",
    distribution: str = "uniform",
) -> Problem:
    """The mean of ‖Wx − y‖² over a batch of independent quadratics."""
    shape = [checks.count("batch_size", batch_size), checks.count("num_dims", num_dims)]
    checks.number("stddev", stddev, 0)
    dtype = checks.one_of("dtype", dtype if isinstance(dtype, str) else tf.as_dtype(dtype).name, ["float32", "float64"])
    distribution = checks.one_of("distribution", distribution, ["uniform", "normal"])
    draw = tf.random.uniform if distribution == "uniform" else tf.random.normal

    def loss() -> tf.Tensor:
        x = tf.Variable(lambda: tf.random.normal(shape, stddev=stddev, dtype=dtype), name="x")
        w = tf.Variable(lambda: draw([*shape, num_dims], dtype=dtype), trainable=False, name="w")
        y = tf.Variable(lambda: draw(shape, dtype=dtype), trainable=False, name="y")
        return tf.reduce_sum(tf.square(tf.reduce_sum(w * x[:, None], axis=2) - y)) / batch_size

    return loss
