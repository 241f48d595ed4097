"""Runs the loop around a light problem on one thread, since its operations take less time than waking another.

TensorFlow doesn't optimize such a loop's body, which would cost a larger problem more than it saves.
"""

from collections.abc import Callable

import tensorflow as tf

from l2l._tensorflow import graphs, private, randomness
from l2l._tensorflow.graphs import Compiled, Nest

_MOST_ELEMENTS = 2**20  # in all the tensors that one evaluation computes


def is_light(function: Compiled, *arguments: Nest) -> bool:
    """Whether a function is small, with no convolution, call or control flow, and no state but variables."""
    graph = function.get_concrete_function(*graphs.specs_of(arguments)).graph
    ops = [op for op in _used_ops(graph) if op.type != "Placeholder"]
    sizes = [output.shape.num_elements() for op in ops for output in op.outputs]
    return (
        None not in sizes
        and sum(sizes) <= _MOST_ELEMENTS
        and not any("Conv" in op.type for op in ops)
        and all("Variable" in op.type or "Resource" in op.type for op in ops if op.op_def.is_stateful)
        and not graph.as_graph_def().library.function
        and len(tf.config.list_logical_devices()) == 1
    )


def inline(function: Compiled, *arguments: Nest) -> Nest:
    """Copies a function's operations into this graph. Tracing it again could draw other NumPy constants."""
    concrete = function.get_concrete_function(*graphs.specs_of(arguments))
    nodes = [op.node_def for op in _used_ops(concrete.graph)]
    definition = tf.compat.v1.GraphDef(node=nodes, versions=concrete.graph.graph_def_versions)

    captured = [tf.compat.v1.get_default_graph().capture(tensor) for tensor in concrete.captured_inputs]
    inputs = {}
    for placeholder, tensor in zip(concrete.inputs, tf.nest.flatten(arguments) + captured, strict=True):
        inputs[placeholder.name] = tensor
        inputs[f"^{placeholder.op.name}"] = tensor  # for control dependencies

    outputs = tf.import_graph_def(definition, inputs, [output.name for output in concrete.outputs])
    for output, original in zip(outputs, concrete.outputs, strict=True):
        output.set_shape(original.shape)  # A definition doesn't hold what `set_shape` added.
    return tf.nest.pack_sequence_as(concrete.structured_outputs, outputs)


def on_one_thread(function: Callable[..., Nest], *arguments: Nest) -> Nest:
    """Calls a function on one thread. The call is inside a graph, so that Ctrl-C can't land in a callback."""
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        return graphs.compiled(function, experimental_attributes=private.NEVER_INLINED)(*arguments)


def _used_ops(graph: tf.Graph) -> list[tf.Operation]:
    return [op for op in graph.get_operations() if not randomness.is_swapped_out(op)]
