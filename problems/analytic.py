"""Problems that need no data."""

import tensorflow as tf

from problems import checks
from problems.seeds import Problem

_DTYPES = ("float32", "float64")
_DISTRIBUTIONS = {"uniform": tf.random.uniform, "normal": tf.random.normal}


def simple() -> Problem:
    """The problem of minimizing x², from x = 1.

    Returns:
        The problem. Its variable is `x`.

    Examples:
        >>> float(simple()())
        1.0
    """
    return lambda: tf.square(tf.Variable(1.0, name="x"))


def simple_multi_optimizer(num_dims: int = 2) -> Problem:
    """Σ xᵢ², over separate scalar variables that start at 1.

    Args:
        num_dims: How many there are, up to 10,000.

    Returns:
        The problem. Its variables are `x_0`, `x_1`, …

    Raises:
        ProblemError: If `num_dims` is out of range.
    """
    checks.count("num_dims", num_dims, most=checks.MAX_PARTS)
    return lambda: tf.add_n([tf.square(tf.Variable(1.0, name=f"x_{i}")) for i in range(num_dims)])


def quadratic(
    batch_size: int = 128,
    num_dims: int = 10,
    stddev: float = 0.01,
    dtype: str | tf.DType = "float32",
    distribution: str = "uniform",
) -> Problem:
    """The mean of ‖Wx − y‖² over a batch of independent quadratics.

    Args:
        batch_size: How many quadratics there are.
        num_dims: The length of each x.
        stddev: The standard deviation of x's start values.
        dtype: `float32` or `float64`.
        distribution: For W and y, `uniform` on [0, 1) as in the original's code, or `normal` as in its paper.

    Returns:
        The problem. Its variable is `x`, and W and y are drawn for each episode.

    Raises:
        ProblemError: If an option is out of range.
    """
    shape = [checks.count("batch_size", batch_size), checks.count("num_dims", num_dims)]
    checks.tensor_size("num_dims or batch_size", *shape, num_dims)
    checks.number("stddev", stddev, least=0)
    dtype = checks.one_of("dtype", dtype if isinstance(dtype, str) else tf.as_dtype(dtype).name, _DTYPES)
    draw = _DISTRIBUTIONS[checks.one_of("distribution", distribution, _DISTRIBUTIONS)]

    def loss() -> tf.Tensor:
        x = tf.Variable(lambda: tf.random.normal(shape, stddev=stddev, dtype=dtype), name="x")
        w = tf.Variable(lambda: draw([*shape, num_dims], dtype=dtype), trainable=False, name="w")
        y = tf.Variable(lambda: draw(shape, dtype=dtype), trainable=False, name="y")
        return tf.reduce_sum(tf.square(tf.reduce_sum(w * x[:, None], axis=2) - y)) / batch_size

    return loss
