"""Runs the loop around a light problem on one thread, since its operations take less time than waking another.

TensorFlow doesn't optimize such a loop's body, which would cost a larger problem more than it saves.
"""

import math
from collections.abc import Callable

import optree
import tensorflow as tf

from l2l._tensorflow import graphs, private, randomness
from l2l._tensorflow.graphs import Compiled, Nest

_MOST_ELEMENTS = 2**20  # in all the tensors that one evaluation computes
_MOST_MULTIPLY_ADDS = 2**24  # in its products of matrices


def is_light(function: Compiled, *arguments: Nest) -> bool:
    """Whether a function is small, with no convolution, call or control flow, and no state but variables."""
    graph = function.get_concrete_function(*graphs.specs_of(arguments)).graph
    ops = [op for op in _used_ops(graph) if op.type != "Placeholder"]
    sizes = [output.shape.num_elements() for op in ops for output in op.outputs]
    return (
        None not in sizes
        and sum(sizes) <= _MOST_ELEMENTS
        and sum(map(_multiply_adds, ops)) <= _MOST_MULTIPLY_ADDS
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


def traced(function: Callable[..., Nest], specs: tuple[Nest, ...]) -> Callable[..., Nest]:
    """Does what `graphs.traced` does, but the graph runs on one thread.

    Only tf.data can keep one graph's operations from each taking several threads. So each call is the next element
    of a data set, and its arguments are passed in variables.
    """
    variables = list(map(_variable_like, tf.nest.flatten(specs)))

    def apply() -> Nest:
        return function(*tf.nest.pack_sequence_as(specs, graphs.values_of(variables)))

    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        graph = graphs.compiled(apply, experimental_attributes=private.NEVER_INLINED).get_concrete_function()
        element = tf.autograph.experimental.do_not_convert(lambda _: tuple(optree.tree_leaves(graph())))
        elements = tf.data.Dataset.from_tensors(0).repeat().map(element)
    calls = iter(elements.with_options(_options()))
    structure = optree.tree_structure(graph.structured_outputs)

    def call(*arguments: Nest) -> Nest:
        graphs.assign(variables, tf.nest.flatten(arguments))
        return structure.unflatten(private.next_unchecked(calls))

    return call


def _variable_like(spec: tf.TensorSpec) -> tf.Variable:
    zeros = tf.zeros([size or 0 for size in spec.shape], spec.dtype)
    return tf.Variable(zeros, trainable=False, shape=spec.shape)


def _options() -> tf.data.Options:
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    options.threading.private_threadpool_size = 1
    # Either of these would compute elements ahead, before their arguments are set.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return options


def _multiply_adds(op: tf.Operation) -> float:
    """Counts those of a product of matrices, and at least as many as a batch of products has."""
    if "MatMul" not in op.type and op.type != "Einsum":
        return 0
    return math.sqrt(math.prod(tensor.shape.num_elements() for tensor in [*op.inputs, *op.outputs]))


def _used_ops(graph: tf.Graph) -> list[tf.Operation]:
    return [op for op in graph.get_operations() if not randomness.is_swapped_out(op)]
