"""Arithmetic that several nets share."""

import math

import tensorflow as tf

# It goes inside square roots and logs, so that second derivatives are finite at a zero gradient.
EPSILON = 1e-16

_BLOCK_COLUMNS = 128  # Wider matrices go in blocks, which bounds the work for each coordinate.

# Muon's Newton-Schulz iteration (Jordan et al., 2024) takes each singular value s to a·s + b·s³ + c·s⁵.
QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4


def averaged(mean: tf.Tensor, value: tf.Tensor, decay: float | tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Adam's bias-corrected mean, after `value` has come in as the `count`-th."""
    share = tf.stop_gradient((1 - decay) / (1 - decay**count))
    return mean + share * (value - mean)


def as_matrix(tensor: tf.Tensor) -> tf.Tensor:
    """Inputs by outputs, as layers lay out their weights. A vector is one column."""
    shape = tensor.shape.as_list()
    if len(shape) < 2:
        return tf.reshape(tensor, [math.prod(shape), 1])
    return tf.reshape(tensor, [math.prod(shape[:-1]), shape[-1]])


def mean_square(tensor: tf.Tensor) -> tf.Tensor:
    """It is never zero."""
    return tf.reduce_mean(tf.square(tensor)) + EPSILON


def orthogonalized(matrix: tf.Tensor, damping: tf.Tensor) -> tf.Tensor:
    """The matrix with its singular values evened out, down to about `damping` / 140 of the largest."""
    rows, columns = matrix.shape
    if columns > rows:
        return tf.transpose(orthogonalized(tf.transpose(matrix), damping))
    if columns <= _BLOCK_COLUMNS:
        return _newton_schulz(matrix, damping)
    count = math.ceil(columns / _BLOCK_COLUMNS)
    width = math.ceil(columns / count)
    padded = tf.pad(matrix, [[0, 0], [0, count * width - columns]])
    blocks = tf.transpose(tf.reshape(padded, [rows, count, width]), [1, 0, 2])
    blocks = _newton_schulz(blocks, damping)
    padded = tf.reshape(tf.transpose(blocks, [1, 0, 2]), [rows, count * width])
    return padded[:, :columns]


def _newton_schulz(tall: tf.Tensor, damping: tf.Tensor) -> tf.Tensor:
    """Iterates on the small Gram matrix, so that the tall one is in only two products."""
    a, b, c = QUINTIC
    gram = tf.matmul(tall, tall, transpose_a=True)
    squared_norm = tf.reduce_sum(tf.square(gram), [-2, -1], keepdims=True)
    scale = tf.math.rsqrt(squared_norm + EPSILON) / tf.square(damping)
    gram = gram * scale
    identity = tf.eye(gram.shape[-1], dtype=gram.dtype)
    factor = a * identity + b * gram + c * (gram @ gram)
    product = factor
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = a * identity + b * gram + c * (gram @ gram)
        product = product @ factor
    return tall @ (product * tf.sqrt(scale))
