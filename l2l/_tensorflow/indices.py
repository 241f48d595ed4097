"""Checks of indices, which TensorFlow's own operations make and XLA's leave out."""

from collections.abc import Sequence

import tensorflow as tf

UNCHECKED_IN_CALLS = ("Gather", "Scatter")  # in the names of operations


def are_in_range(op: tf.Operation, inputs: Sequence[tf.Tensor]) -> tf.Tensor | None:
    """Whether TensorFlow would take the indices among an operation's inputs, or None if it has none to check."""
    if op.type in ("Gather", "GatherV2", "ResourceGather"):
        values, indices, *given_axis = inputs
        axis = op.get_attr("batch_dims") if op.type == "ResourceGather" else (*given_axis, 0)[0]
        return _within(indices, tf.shape(values)[axis])
    if op.type in ("GatherNd", "ResourceGatherNd") or op.type.startswith("TensorScatter"):
        values, indices, *_ = inputs
        return _within(indices, tf.shape(values)[: tf.shape(indices)[-1]])
    if op.type == "ScatterNd":
        indices, _, shape = inputs
        return _within(indices, shape[: tf.shape(indices)[-1]])
    if op.type.startswith("UnsortedSegment"):
        _, segments, count = inputs
        return _within(tf.maximum(segments, 0), count)  # Negative ones are dropped.
    if op.type == "Slice" and tf.get_static_value(inputs[1]) is None:
        values, begin, size = inputs
        return _within(begin, tf.shape(values, begin.dtype) - tf.maximum(size, 0) + 1)
    if op.type == "StridedSlice" and op.get_attr("shrink_axis_mask") and tf.get_static_value(inputs[1]) is None:
        return _single_indices_in_range(op, *inputs[:2])
    return None


def _single_indices_in_range(op: tf.Operation, values: tf.Tensor, begin: tf.Tensor) -> tf.Tensor:
    """Checks the indices of `values[i]` or `values[..., None, i]`, which may count from the end."""

    def has(mask: str, entry: int) -> bool:
        return bool(op.get_attr(mask) >> entry & 1)

    entries = [entry for entry in range(begin.shape[0]) if not has("new_axis_mask", entry)]
    checks = []
    for axis, entry in enumerate(entries):
        if has("shrink_axis_mask", entry):
            follows_ellipsis = any(has("ellipsis_mask", earlier) for earlier in range(entry))
            size = tf.shape(values, begin.dtype)[axis - len(entries) if follows_ellipsis else axis]
            checks.append(_within(begin[entry] + size, 2 * size))
    return tf.reduce_all(checks)


def _within(indices: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    indices = tf.cast(indices, tf.int64)
    return tf.reduce_all((indices >= 0) & (indices < tf.cast(size, tf.int64)))
