"""A bound problem as functions of values, for XLA and for batching."""

from typing import NamedTuple

import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Compiled, Tensors
from l2l._tensorflow.pure import Contents, ImpureError, Pure
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.binding.tracing import SEED


class Draws(NamedTuple):
    """The random numbers of one evaluation."""

    seed: tf.Tensor
    training: Tensors
    validation: Tensors
    feedback: Tensors


class PureProblem:
    """A bound problem as functions of values, without variables or random operations. Its methods run in graphs.

    Attributes:
        can_batch: Whether `tf.vectorized_map` can take it.

    Raises:
        ImpureError: If the problem can't be such functions.
    """

    def __init__(self, binding: Binding, gives_feedback: bool) -> None:
        if binding.has_counters:
            raise ImpureError("it counts its evaluations")
        self._binding = binding
        self._training = _pure(binding.value_and_gradients, binding)
        self._validation = _pure(binding.target_value, binding) if binding.validates else None
        self._feedback = _pure(binding.target_value_and_gradients, binding) if gives_feedback else None
        functions = self._training, self._validation, self._feedback
        self.can_batch = all(function.can_batch for function in functions if function)

    def draw(self, data: Tensors, seed: tf.Tensor) -> Draws:
        """Draws one evaluation's random numbers. All particles share them, so they can't depend on `x` or the state."""
        unknown = Values([None] * len(self._binding.variables), data, [None] * len(self._binding.state_variables))
        arguments = (unknown.x, seed), self._contents(unknown)
        functions = self._training, self._validation, self._feedback
        return Draws(seed, *(function.draws(*arguments) if function else [] for function in functions))

    def evaluate(self, values: Values, draws: Draws) -> tuple[tf.Tensor, Tensors, Tensors]:
        """Computes the training loss, its gradients, and the next state."""
        (loss, gradients), contents = self._training((values.x, draws.seed), self._contents(values), draws.training)
        return loss, gradients, [contents[id(variable.handle)] for variable in self._binding.state_variables]

    def validate(self, values: Values, draws: Draws) -> tf.Tensor:
        """Computes the validation loss."""
        assert self._validation
        loss, _ = self._validation((values.x, draws.seed), self._contents(values), draws.validation)
        return loss

    def feedback(self, values: Values, draws: Draws) -> tuple[tf.Tensor, Tensors]:
        """Computes the validation loss and its gradients."""
        assert self._feedback
        results, _ = self._feedback((values.x, draws.seed), self._contents(values), draws.feedback)
        return results

    def _contents(self, values: Values) -> Contents:
        variables = self._binding.data_variables + self._binding.state_variables
        return {
            id(variable.handle): value for variable, value in zip(variables, values.data + values.state, strict=True)
        }


def _pure(function: Compiled, binding: Binding) -> Pure:
    if any("While" in op_type for op_type in binding.discovery.op_types):
        # XLA takes a loop's gradient only if it was traced for XLA.
        function = graphs.compiled(function.python_function, jit_compile=True)
    return Pure(function.get_concrete_function(graphs.specs_of(list(binding.variables.values())), SEED))
