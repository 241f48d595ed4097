"""Every private name of TensorFlow's that l2l uses. An upgrade may remove any of them, which the tests would show."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks
from tensorflow.python.ops import resource_variable_ops, script_ops

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction

NEVER_INLINED = {"_noinline": True}  # a `tf.function`'s attributes


def plain_variable(
    initial_value: object, trainable: bool | None, name: str | None, dtype: tf.DType | None = None, **_: object
) -> tf.Variable:
    """Makes a `tf.Variable` that no creator scope sees."""
    return resource_variable_ops.ResourceVariable(initial_value, trainable, name=name, dtype=dtype)


def call_unchecked(function: ConcreteFunction, tensors: list[tf.Tensor]) -> object:
    """Calls a graph without TensorFlow's checks of the arguments, which cost as much as a small step.

    The graph is optimized so that it gives the same bits in every process.
    """
    eager = context.context()
    usual = eager.function_call_options
    eager.function_call_options = _with_sums_in_order(usual.executor_type, usual.config_proto_serialized)
    try:
        return function._call_flat(tensors, function.captured_inputs)
    finally:
        eager.function_call_options = usual


def next_unchecked(iterator: tf.data.Iterator) -> list[tf.Tensor]:
    """Gives the tensors of an iterator's next element, without the checks that cost as much as a small step."""
    types, shapes = iterator._flat_output_types, iterator._flat_output_shapes
    return tf.raw_ops.IteratorGetNext(iterator=iterator._iterator_resource, output_types=types, output_shapes=shapes)


@cache
def _with_sums_in_order(executor_type: str | None, serialized_config: bytes) -> context.FunctionCallOptions:
    """Turns off TensorFlow's memory optimizer, which adds up a sum's terms in another order in each graph."""
    config = tf.compat.v1.ConfigProto.FromString(serialized_config)
    rewriting = config.graph_options.rewrite_options
    rewriting.memory_optimization = rewriting.NO_MEM_OPT
    return context.FunctionCallOptions(executor_type, config)


def living_variables(function: ConcreteFunction) -> list[tf.Variable]:
    """Lists a graph's variables that still exist. `function.variables` fails once one of them is gone."""
    variables = [reference() for reference in function.graph._weak_variables]
    return [variable for variable in variables if variable is not None]


def global_seed() -> int | None:
    """Gives what `tf.random.set_seed` was last given. The public way to ask would use up a draw."""
    return context.global_seed()


@contextmanager
def replacing_ops(replace: Callable[..., list[tf.Tensor] | None]) -> Iterator[None]:
    """Shows `replace` each new operation. The outputs that it returns take the place of the operation's own."""
    op_callbacks.add_op_callback(replace)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(replace)


class UncheckedCallback(script_ops.EagerFunc):
    """A function for the PyFunc operation, without `tf.numpy_function`'s checks of the result.

    Those take a quarter as long as a small step's kernel. It must outlive the graphs that hold its `token`.
    """

    def __init__(self, function: Callable[[Sequence[np.ndarray]], np.ndarray]) -> None:
        self._function = function
        self.token = script_ops._py_funcs.insert(self)

    def __call__(self, device: str | None, token: str, arguments: Sequence[np.ndarray]) -> np.ndarray:
        return self._function(arguments)
