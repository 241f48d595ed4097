"""Turns a graph that uses variables and random numbers into a function of values alone.

Only such a function can be batched. XLA's generators differ from TensorFlow's, so its draws are made apart.
"""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import TypeAlias

import tensorflow as tf

from l2l._tensorflow import graphs, indices, randomness
from l2l._tensorflow.graphs import Nest, Tensors
from l2l._tensorflow.private import ConcreteFunction

Known: TypeAlias = tf.Tensor | None  # None is a value that isn't known yet, as is all that depends on it.
Contents = Mapping[int, Known]  # by the id of a variable's handle

_DRAW = re.compile("Stateless(?!If|While|Case|RandomGet).*")
_EFFECT = re.compile("Assert|CheckNumerics|Print|PyFunc|Iterator|Dataset|Summary|Rng")  # XLA drops or refuses these.
_UPDATES = {"AssignAddVariableOp": tf.add, "AssignSubVariableOp": tf.subtract}
_ACCESSES = {"ReadVariableOp", "AssignVariableOp", "ResourceGather", "VariableShape", *_UPDATES}


class ImpureError(Exception):
    """Says what keeps a graph from being a function of values."""


class Pure:
    """Copies a function's operations into the current graph, with values in place of its variables.

    Attributes:
        can_batch: False if it has loops, branches or rare uses of variables. Those still run on the real variables.

    Raises:
        ImpureError: If it has other effects, or draws where they can't be taken out.
    """

    def __init__(self, function: ConcreteFunction) -> None:
        self._function = function
        self._ops = _needed_ops(function)
        other_ops = [op for op in self._ops if op.type not in _ACCESSES]
        self.can_batch = not any(graphs.is_call(op) or op.op_def.is_stateful for op in other_ops)

        inner_types = graphs.called_op_types(function.graph)
        if any(map(_DRAW.fullmatch, inner_types)):
            raise ImpureError("it draws random numbers within a loop, a branch or a tf.function")
        if any(word in op_type for op_type in inner_types for word in indices.UNCHECKED_IN_CALLS):
            raise ImpureError(
                "it looks up indices within a loop, a branch or a tf.function, where XLA won't check them"
            )
        effects = sorted(filter(_EFFECT.search, inner_types | {op.type for op in other_ops}))
        if effects:
            raise ImpureError(f"it uses the operation {effects[0]}")

    def draws(self, arguments: Nest, contents: Contents) -> Tensors:
        """Draws the function's random numbers, which must follow from the arguments and contents that are known."""
        copy = _Copy(self._function, arguments, contents)
        drawn = []
        for op in self._ops:
            copy.add(op)
            if _DRAW.fullmatch(op.type):
                drawn += copy.tensors_for(op.outputs)
        if any(draw is None or not draw.shape.is_fully_defined() for draw in drawn):
            raise ImpureError("its random draws depend on its variables, or vary in shape")
        return drawn

    def __call__(self, arguments: Nest, contents: Contents, draws: Tensors) -> tuple[Nest, Contents]:
        """Computes the function's results, and what its variables would then hold.

        Those that `contents` lacks are read.

        XLA would clamp an index that is out of range, so the first result is NaN if any is.
        """
        copy = _Copy(self._function, arguments, contents)
        remaining = iter(draws)
        checks = []
        for op in self._ops:
            if _DRAW.fullmatch(op.type):
                copy.set_outputs(op, [next(remaining) for _ in op.outputs])
            else:
                checks.append(indices.are_in_range(op, copy.values_for(op)))
                copy.add(op)
        results = copy.tensors_for(self._function.outputs)
        for is_in_range in checks:
            if is_in_range is not None:
                results[0] = tf.where(is_in_range, results[0], math.nan)
        return tf.nest.pack_sequence_as(self._function.structured_outputs, results), copy.contents


class _Copy:
    """Maps each of a function's tensors and variables to its copy, as its operations are added in order."""

    def __init__(self, function: ConcreteFunction, arguments: Nest, contents: Contents) -> None:
        self.contents = dict(contents)
        inputs = zip(function.inputs, tf.nest.flatten(arguments) + function.captured_inputs, strict=True)
        self._tensors: dict[str, Known] = {inner.name: outer for inner, outer in inputs}

    def tensors_for(self, originals: Sequence[tf.Tensor]) -> list[Known]:
        return [self._tensors[original.name] for original in originals]

    def values_for(self, op: tf.Operation) -> list[Known]:
        """Gives an operation's inputs. One that looks up indices in a variable gets the variable's value."""
        inputs = self.tensors_for(op.inputs)
        if op.type in ("ResourceGather", "ResourceGatherNd"):
            handle = inputs[0]
            known = self.contents.get(id(handle))
            inputs[0] = (
                tf.raw_ops.ReadVariableOp(resource=handle, dtype=op.get_attr("dtype")) if known is None else known
            )
        return inputs

    def set_outputs(self, op: tf.Operation, outputs: Sequence[Known]) -> None:
        self._tensors |= {original.name: output for original, output in zip(op.outputs, outputs, strict=True)}

    def add(self, op: tf.Operation) -> None:
        inputs = self.tensors_for(op.inputs)
        if op.type == "AssignVariableOp" or (op.type in _ACCESSES and id(inputs[0]) in self.contents):
            self.set_outputs(op, self._access(op, *inputs))
        else:
            self.set_outputs(op, self._repeat(op, inputs))

    def _access(self, op: tf.Operation, handle: tf.Tensor, *operands: Known) -> list[Known]:
        if op.type == "AssignVariableOp":
            (self.contents[id(handle)],) = operands
            return []
        value = self.contents[id(handle)]
        is_known = _are_known([value, *operands])
        if op.type in _UPDATES:
            self.contents[id(handle)] = _UPDATES[op.type](value, *operands) if is_known else None
            return []
        if not is_known:
            return [None]
        if op.type == "ResourceGather":
            return [tf.gather(value, *operands, batch_dims=op.get_attr("batch_dims"))]
        if op.type == "VariableShape":
            return [tf.shape(value, op.outputs[0].dtype)]
        return [value]

    def _repeat(self, op: tf.Operation, inputs: list[Known]) -> Sequence[Known]:
        """Copies an operation. If it takes variables in an unknown way, it gets the real ones, with their contents."""
        handles = [tensor for tensor in inputs if id(tensor) in self.contents]
        values = [self.contents[id(handle)] for handle in handles]
        if not _are_known(inputs + values):
            self.contents |= dict.fromkeys(map(id, handles))
            return [None] * len(op.outputs)
        for handle, value in zip(handles, values, strict=True):
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        dtypes = [output.dtype for output in op.outputs]
        outputs = tf.compat.v1.get_default_graph().create_op(op.type, inputs, dtypes, attrs=op.node_def.attr).outputs
        for output, original in zip(outputs, op.outputs, strict=True):
            output.set_shape(original.shape)
        for handle, value in zip(handles, values, strict=True):
            self.contents[id(handle)] = _read(handle, like=value)
        return outputs


def _read(handle: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=handle, dtype=like.dtype), like.shape)


def _are_known(tensors: Sequence[Known]) -> bool:
    return all(tensor is not None for tensor in tensors)


def _needed_ops(function: ConcreteFunction) -> list[tf.Operation]:
    """Lists, in order, the operations that lead to a function's results or have effects."""
    effects = [op for op in function.graph.get_operations() if op.op_def.is_stateful]
    effects = [op for op in effects if not randomness.is_swapped_out(op)]
    earlier_effect = {later.name: [earlier] for earlier, later in itertools.pairwise(effects)}
    waiting = effects + [output.op for output in function.outputs]
    sources: dict[str, list[str]] = {}  # The order of making won't do: a loop gains inputs from its gradient.
    while waiting:
        op = waiting.pop()
        if op.name not in sources:
            before = [tensor.op for tensor in op.inputs] + earlier_effect.get(op.name, [])
            sources[op.name] = [source.name for source in before]
            waiting += before
    ops = map(function.graph.get_operation_by_name, TopologicalSorter(sources).static_order())
    return [op for op in ops if op.type != "Placeholder"]
