"""TensorFlow's functions, for rules."""

from collections.abc import Sequence

import tensorflow as tf

from l2l.nets.arrays import Arrays, find_elementwise, plain_lerp


def _swap_axes(tensor: tf.Tensor, axis: int, other_axis: int) -> tf.Tensor:
    order = list(range(tensor.shape.rank))
    order[axis], order[other_axis] = order[other_axis], order[axis]
    return tf.transpose(tensor, order)


def _split(tensor: tf.Tensor, sizes: Sequence[int], axis: int) -> list[tf.Tensor]:
    """Splits a tensor. Equal parts have a cheaper operation and gradient."""
    return tf.split(tensor, len(sizes) if len(set(sizes)) == 1 else list(sizes), axis)


TENSORFLOW = Arrays(
    elementwise=find_elementwise([tf.math, tf.nn], identity=tf.identity),
    zeros=lambda shape, like: tf.zeros(shape, like.dtype),
    constant=lambda numbers, like: tf.constant(numbers, like.dtype),
    eye=lambda size, like: tf.eye(size, dtype=like.dtype),
    cast=lambda tensor, like: tf.cast(tensor, like.dtype),
    widened=lambda tensor: tf.cast(tensor, tf.float32) if tensor.dtype.size < tf.float32.size else tensor,
    epsilon=lambda like: float(tf.experimental.numpy.finfo(like.dtype).eps),
    stop_gradient=tf.stop_gradient,
    where=tf.where,
    maximum=tf.maximum,
    clip=tf.clip_by_value,
    lerp=plain_lerp,
    sum=tf.reduce_sum,
    mean=tf.reduce_mean,
    matmul=tf.matmul,
    reshape=lambda tensor, shape: tensor if tuple(tensor.shape) == tuple(shape) else tf.reshape(tensor, shape),
    broadcast_to=tf.broadcast_to,
    swap_axes=_swap_axes,
    stack=tf.stack,
    concat=lambda tensors, axis: tf.concat(list(tensors), axis),
    unstack=tf.unstack,
    split=_split,
    map=lambda function, nest: tf.vectorized_map(function, nest, warn=False),
)


def name_of(function: object) -> str | None:
    """Gives the name of an element-wise function of TensorFlow's, if a file can hold it."""
    return next((name for name, known in TENSORFLOW.elementwise.items() if known is function), None)
