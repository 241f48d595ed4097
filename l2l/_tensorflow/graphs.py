"""Small tools for writing graphs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from l2l._tensorflow import private

Tensors = list[tf.Tensor]
Nest = Any  # tensors, or their specs, within any lists, tuples and dicts
History = Any  # a nest of TensorArrays
Compiled: TypeAlias = tf.types.experimental.PolymorphicFunction
Structure = TypeVar("Structure")


def compiled(function: Callable[..., Nest], **options: object) -> Compiled:
    """Applies `tf.function` without AutoGraph."""
    # TensorFlow counts traces by code object, and would take many optimizers for one that keeps retracing.
    return tf.function(partial(function), autograph=False, **options)


def traced(function: Callable[..., Nest], specs: tuple[Nest, ...]) -> Callable[..., Nest]:
    """Traces `function` once. The result must be called with tensors that fit `specs`, which it doesn't check."""
    flat_function = compiled(lambda *flat: function(*tf.nest.pack_sequence_as(specs, flat)))
    graph = flat_function.get_concrete_function(*tf.nest.flatten(specs))
    return lambda *arguments: private.call_unchecked(graph, tf.nest.flatten(arguments))


def specs_of(nest: Nest) -> Nest:
    """Gives the shape and type of each tensor or variable."""
    return tf.nest.map_structure(lambda leaf: tf.TensorSpec(leaf.shape, leaf.dtype), nest)


def bytes_of(nest: Nest) -> int:
    """Counts the bytes that a nest's tensors take."""
    return sum(leaf.shape.num_elements() * leaf.dtype.size for leaf in tf.nest.flatten(nest) if leaf.dtype.is_numeric)


def loop(count: tf.Tensor, body: Callable[[tf.Tensor, Structure], Structure], carry: Structure) -> Structure:
    """Runs `for t in range(count): carry = body(t, carry)` in a graph.

    Passes have side effects, so they never overlap.
    """

    def advance(t: tf.Tensor, flat: Tensors) -> tuple[tf.Tensor, Tensors]:
        return t + 1, tf.nest.flatten(body(t, tf.nest.pack_sequence_as(carry, flat)))

    _, flat = tf.while_loop(lambda t, _: t < count, advance, (0, tf.nest.flatten(carry)), parallel_iterations=1)
    return tf.nest.pack_sequence_as(carry, flat)


def history_of(example: Nest, size: tf.Tensor) -> History:
    """Makes TensorArrays with room for `size` nests like `example`."""
    return tf.nest.map_structure(lambda leaf: tf.TensorArray(leaf.dtype, size, element_shape=leaf.shape), example)


def write(history: History, t: tf.Tensor, nest: Nest) -> History:
    """Returns the history with `nest` as its entry `t`."""
    leaves = zip(tf.nest.flatten(history), tf.nest.flatten(nest), strict=True)
    return tf.nest.pack_sequence_as(history, [array.write(t, leaf) for array, leaf in leaves])


def read(history: History, t: tf.Tensor) -> Nest:
    """Reads the history's entry `t`."""
    return tf.nest.map_structure(lambda array: array.read(t), history)


def values_of(variables: Sequence[tf.Variable]) -> Tensors:
    """Reads the variables' present values."""
    return [_read_unchecked(variable) if tf.executing_eagerly() else variable.value() for variable in variables]


def array_of(variable: tf.Variable) -> np.ndarray:
    """Copies a variable's present value."""
    return _read_unchecked(variable).numpy()


def _read_unchecked(variable: tf.Variable) -> tf.Tensor:
    """Takes a third of the time of the variable's own methods, which counts on small problems."""
    return tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)


def assign(variables: Sequence[tf.Variable], values: Sequence[tf.Tensor]) -> None:
    """Assigns without TensorFlow's checks of shapes and types, which cost as much as a small step."""
    for variable, value in zip(variables, values, strict=True):
        if tf.executing_eagerly():
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
        else:
            variable.assign(value, read_value=False)


@contextmanager
def restoring(variables: Sequence[tf.Variable]) -> Iterator[None]:
    """Gives the variables their values back afterwards."""
    before = values_of(variables)
    try:
        yield
    finally:
        assign(variables, before)


def floats(nest: Nest) -> Tensors:
    """Picks a nest's floating-point tensors, which are those that have derivatives."""
    return [leaf for leaf in tf.nest.flatten(nest) if leaf.dtype.is_floating]


def zeros_like(tensors: Sequence[tf.Tensor]) -> Tensors:
    """Makes constant zeros like the tensors, which don't wait for them to be computed."""
    return [tf.zeros(tensor.shape, tensor.dtype) for tensor in tensors]


def added(left: Sequence[tf.Tensor], right: Sequence[tf.Tensor]) -> Tensors:
    """Adds two lists of tensors pairwise."""
    return [a + b for a, b in zip(left, right, strict=True)]


def gradient(tape: tf.GradientTape, outputs: Nest, sources: Structure, d_outputs: Nest = None) -> Structure:
    """Calls `tape.gradient`, and makes its results dense, of known shape, and zero in place of None."""
    flat = tf.nest.flatten(sources)
    found = tape.gradient(outputs, flat, d_outputs) if flat else []
    return tf.nest.pack_sequence_as(sources, list(map(_dense, found, flat)))


def _dense(found: tf.Tensor | tf.IndexedSlices | None, source: tf.Tensor) -> tf.Tensor:
    if found is None:
        return tf.zeros(source.shape, source.dtype)
    dense = tf.convert_to_tensor(found)
    return dense if dense.shape.is_fully_defined() else tf.reshape(dense, source.shape)


def used_variables(function: private.ConcreteFunction) -> list[tf.Variable]:
    """Lists the variables that a graph uses, in the order of first use."""
    by_handle = {id(variable.handle): variable for variable in private.living_variables(function)}
    return [by_handle[id(handle)] for handle in function.captured_inputs if id(handle) in by_handle]


def called_op_types(graph: tf.Graph) -> set[str]:
    """Collects the types of the operations in the functions, loops and branches that a graph calls, at any depth."""
    if not any(map(is_call, graph.get_operations())):
        return set()
    return {node.op for function in graph.as_graph_def().library.function for node in function.node_def}


def is_call(op: tf.Operation) -> bool:
    """Whether an operation runs functions, as a loop or a branch does."""
    return any(attribute.type in ("func", "list(func)") for attribute in op.op_def.attr)
