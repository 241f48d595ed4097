"""Runs the loop around a light problem on one thread, since its operations take less time than waking another.

TensorFlow doesn't optimize such a loop's body, which would cost a larger problem more than it saves.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from l2l._tensorflow import graphs, randomness

_MOST_ELEMENTS = 2**20  # in all the tensors that one evaluation computes


def is_light(function: Any, *arguments: Any) -> bool:
    """Whether a `tf.function` is small, with no convolution, call or control flow, and no state but variables."""
    graph = _concrete(function, arguments).graph
    ops = [op for op in graph.get_operations() if op.type != "Placeholder" and not randomness.is_swapped_out(op)]
    sizes = [output.shape.num_elements() for op in ops for output in op.outputs]
    return (
        None not in sizes
        and sum(sizes) <= _MOST_ELEMENTS
        and not any("Conv" in op.type for op in ops)
        and all("Variable" in op.type or "Resource" in op.type for op in ops if op.op_def.is_stateful)
        and not graph.as_graph_def().library.function
        and len(tf.config.list_logical_devices()) == 1
    )


def inline(function: Any, *arguments: Any) -> Any:
    """Copies a `tf.function`'s operations into this graph. Tracing it again could draw other NumPy constants."""
    concrete = _concrete(function, arguments)
    ops = [op for op in concrete.graph.get_operations() if not randomness.is_swapped_out(op)]
    definition = tf.compat.v1.GraphDef(node=[op.node_def for op in ops], versions=concrete.graph.graph_def_versions)
    inputs = tf.nest.flatten(arguments) + list(map(tf.compat.v1.get_default_graph().capture, concrete.captured_inputs))
    by_name = {placeholder.name: tensor for placeholder, tensor in zip(concrete.inputs, inputs, strict=True)}
    by_name |= {f"^{name.removesuffix(':0')}": tensor for name, tensor in by_name.items()}  # control dependencies
    outputs = tf.import_graph_def(definition, by_name, [output.name for output in concrete.outputs])
    for output, original in zip(outputs, concrete.outputs, strict=True):
        output.set_shape(original.shape)  # A definition doesn't hold what `set_shape` added.
    return tf.nest.pack_sequence_as(concrete.structured_outputs, outputs)


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """A call inside a graph, so that it is a thread of TensorFlow's and Ctrl-C can't land in a callback."""
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        return graphs.compiled(function, experimental_attributes={"_noinline": True})(*arguments)


def _concrete(function: Any, arguments: Any) -> Any:
    return function.get_concrete_function(*tf.nest.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), arguments))
