"""Finds problems whose gradients TensorFlow can't differentiate, or would differentiate wrongly with no word."""

import tensorflow as tf

from l2l._tensorflow import graphs
from l2l.errors import UserError
from l2l.meta.binding import batches
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.tracing import SEED

_PYTHON_CALL = "PyFunc"  # in the name of the operations of `tf.numpy_function` and `tf.py_function`


def check(binding: Binding) -> None:
    """Raises a UserError if second derivatives would miss a part of the problem."""
    if _has_python_in_gradients(binding):
        raise UserError(
            "the problem's gradients come from tf.numpy_function or tf.py_function, which TensorFlow can't "
            "differentiate again; turn second derivatives off, or write that part in TensorFlow",
            "second_derivatives",
        )


def is_possible(binding: Binding) -> bool:
    """Whether second derivatives are right for this problem. They evaluate each step twice."""
    if not batches.is_repeatable(binding) or _has_python_in_gradients(binding):
        return False
    x = graphs.specs_of(list(binding.variables.values()))
    try:
        binding.hessian_product.get_concrete_function(x, SEED, x)
    except (LookupError, NotImplementedError):  # An operation has no gradient.
        return False
    return True


def _has_python_in_gradients(binding: Binding) -> bool:
    """Whether a gradient depends on the variables through Python code, other than by a custom gradient."""
    if not any(_PYTHON_CALL in op_type for op_type in binding.discovery.op_types):
        return False
    x = graphs.specs_of(list(binding.variables.values()))
    graph = binding.value_and_gradients.get_concrete_function(x, SEED).graph
    _, *gradients = graph.outputs
    calls_python = any(_PYTHON_CALL in op_type for op_type in graphs.called_op_types(graph))
    python_ops = [op for op in _sources(gradients) if _PYTHON_CALL in op.type or (calls_python and graphs.is_call(op))]

    stepped = {id(variable.handle) for variable in binding.variables.values()}
    handles = {inner.op for outer, inner in graph.captures if id(outer) in stepped}
    return bool(handles & _sources([tensor for op in python_ops for tensor in op.inputs]))


def _sources(tensors: graphs.Tensors) -> set[tf.Operation]:
    """Collects the operations that the tensors depend on, as differentiation follows them."""
    found = set()
    waiting = [tensor.op for tensor in tensors]
    while waiting:
        op = waiting.pop()
        if op not in found:
            found.add(op)
            waiting += [tensor.op for tensor in _differentiated_inputs(op)]
    return found


def _differentiated_inputs(op: tf.Operation) -> graphs.Tensors:
    """Gives the inputs that an operation's gradient reaches.

    A custom gradient is an IdentityN of a function's results and arguments, and reaches only the latter.
    """
    if op.type in ("Shape", "ShapeN", "Size", "Rank", "VariableShape"):
        return []
    if op.type == "IdentityN" and "_gradient_op_type" in op.node_def.attr:
        return [given for given, passed in zip(op.inputs, op.outputs, strict=True) if not passed.consumers()]
    return list(op.inputs)
