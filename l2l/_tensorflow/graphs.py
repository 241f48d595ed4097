"""Small tools for writing graphs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

Tensors = list[tf.Tensor]


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # TensorFlow counts traces by code object, and would take many optimizers for one that keeps retracing.
    return tf.function(partial(function), autograph=False, **options)


def traced(function: Callable[..., Any], specs: tuple[Any, ...]) -> Callable[..., Any]:
    """Traces `function` once. Calls skip TensorFlow's checks of the arguments, which cost as much as a small step."""
    graph = compiled(lambda *flat: function(*tf.nest.pack_sequence_as(specs, flat))).get_concrete_function(
        *tf.nest.flatten(specs)
    )
    return lambda *arguments: graph._call_flat(tf.nest.flatten(arguments), graph.captured_inputs)


def loop(count: tf.Tensor, body: Callable[[tf.Tensor, Any], Any], carry: Any) -> Any:
    """`for t in range(count): carry = body(t, carry)`, one pass at a time, since passes have side effects."""

    def advance(t: tf.Tensor, flat: list[Any]) -> tuple[tf.Tensor, list[Any]]:
        return t + 1, tf.nest.flatten(body(t, tf.nest.pack_sequence_as(carry, flat)))

    _, flat = tf.while_loop(lambda t, _: t < count, advance, (0, tf.nest.flatten(carry)), parallel_iterations=1)
    return tf.nest.pack_sequence_as(carry, flat)


def history_of(example: Any, size: tf.Tensor) -> Any:
    """Room for `size` nests like `example`."""
    return tf.nest.map_structure(lambda leaf: tf.TensorArray(leaf.dtype, size, element_shape=leaf.shape), example)


def write(history: Any, t: tf.Tensor, nest: Any) -> Any:
    leaves = zip(tf.nest.flatten(history), tf.nest.flatten(nest), strict=True)
    return tf.nest.pack_sequence_as(history, [array.write(t, leaf) for array, leaf in leaves])


def read(history: Any, t: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda array: array.read(t), history)


def plain_variable(initial_value: Any, trainable: Any, name: Any, dtype: Any = None, **_: Any) -> tf.Variable:
    """`tf.Variable`, past any creator scope."""
    return ResourceVariable(initial_value, trainable, name=name, dtype=dtype)


def array_of(variable: tf.Variable) -> np.ndarray:
    """`variable.numpy()` in a third of the time, which counts on small problems."""
    return tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype).numpy()


def assign(variables: Sequence[tf.Variable], values: Sequence[Any]) -> None:
    """Likewise for `variable.assign`. The values must have the variables' shapes and types."""
    for variable, value in zip(variables, values, strict=True):
        if tf.executing_eagerly():
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
        else:
            variable.assign(value, read_value=False)


def subtract(variable: tf.Variable, amount: np.ndarray) -> None:
    tf.raw_ops.AssignSubVariableOp(resource=variable.handle, value=amount)


def floats(nest: Any) -> Tensors:
    return [leaf for leaf in tf.nest.flatten(nest) if leaf.dtype.is_floating]


def zeros_like(tensors: Sequence[tf.Tensor]) -> Tensors:
    return [tf.zeros(tensor.shape, tensor.dtype) for tensor in tensors]


def added(left: Sequence[tf.Tensor], right: Sequence[tf.Tensor]) -> Tensors:
    return [a + b for a, b in zip(left, right, strict=True)]


def gradient(tape: tf.GradientTape, outputs: Any, sources: Any, d_outputs: Any = None) -> Any:
    """Dense, of known shape, and zero for a source that the outputs don't reach."""

    def dense(found: Any, source: tf.Tensor) -> tf.Tensor:
        if found is None:
            return tf.zeros(source.shape, source.dtype)
        found = tf.convert_to_tensor(found)
        return found if found.shape.is_fully_defined() else tf.reshape(found, source.shape)

    flat = tf.nest.flatten(sources)
    found = tape.gradient(outputs, flat, d_outputs) if flat else []
    return tf.nest.pack_sequence_as(sources, list(map(dense, found, flat)))
