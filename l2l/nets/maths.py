"""Variables seen as matrices."""

import math

import tensorflow as tf

from l2l.nets.averages import EPSILON

_BLOCK = 128  # Wider matrices go in blocks of columns, which bounds the work for each coordinate.
_QUINTIC = 3.4445, -4.7750, 2.0315  # Muon's Newton-Schulz iteration, from Jordan et al. (2024)
_ITERATIONS = 4


def as_matrix(tensor: tf.Tensor) -> tf.Tensor:
    """Inputs by outputs, as layers lay out their weights. A vector is one column."""
    shape = tensor.shape.as_list()
    return tf.reshape(tensor, [math.prod(shape[:-1]), shape[-1]] if len(shape) > 1 else [math.prod(shape), 1])


def mean_square(tensor: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(tensor)) + EPSILON


def orthogonalized(matrix: tf.Tensor, damping: tf.Tensor) -> tf.Tensor:
    """The matrix with its singular values evened out, down to about `damping` / 140 of the largest."""
    rows, columns = matrix.shape
    if columns > rows:
        return tf.transpose(orthogonalized(tf.transpose(matrix), damping))
    if columns <= _BLOCK:
        return _orthogonalized(matrix, damping)
    count = -(-columns // _BLOCK)
    width = -(-columns // count)
    blocks = tf.reshape(tf.pad(matrix, [[0, 0], [0, count * width - columns]]), [rows, count, width])
    blocks = _orthogonalized(tf.transpose(blocks, [1, 0, 2]), damping)
    return tf.reshape(tf.transpose(blocks, [1, 0, 2]), [rows, count * width])[:, :columns]


def _orthogonalized(tall: tf.Tensor, damping: tf.Tensor) -> tf.Tensor:
    """Iterates on the small Gram matrix, so that the tall one is in only two products."""
    a, b, c = _QUINTIC
    gram = tf.matmul(tall, tall, transpose_a=True)
    scale = tf.math.rsqrt(tf.reduce_sum(tf.square(gram), [-2, -1], keepdims=True) + EPSILON) / tf.square(damping)
    gram, identity = gram * scale, tf.eye(gram.shape[-1], dtype=gram.dtype)
    product = factor = a * identity + b * gram + c * (gram @ gram)
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = a * identity + b * gram + c * (gram @ gram)
        product @= factor
    return tall @ (product * tf.sqrt(scale))
