"""The differences between Keras's backends."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple

import keras
import numpy as np

from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.nets.arrays import Array, Arrays, Nest

ModelVariable = Any  # Keras's or TensorFlow's


def _take_rows(array: Array, places: list[int]) -> Array:
    return keras.ops.take(array, np.array(places, np.int32), axis=0)


def _with_rows(array: Array, places: list[int], rows: Array) -> Array:
    return keras.ops.scatter_update(array, np.array(places, np.int32)[:, None], rows)


class Backend(NamedTuple):
    """The functions that KerasOptimizer needs from one of Keras's backends."""

    xp: Arrays
    compiled: Callable[[Callable[..., Nest]], Callable[..., Nest]]  # for a step, which is a pure function
    rounded: Callable[[Array, Array], Array]  # a float32 array, at the precision of another's type
    value_and_gradients: Callable[[Callable[..., Array]], Callable[..., Nest]]  # by a first argument, a list
    outlined: Callable[[Callable[[], Nest]], Nest] = operator.call  # gives results of which only shapes and types count
    adapt: nets.Adapter = nets.refuse
    dense: Callable[[Array], Array] = lambda gradient: keras.ops.convert_to_tensor(gradient, sparse=False)
    take_rows: Callable[[Array, list[int]], Array] = _take_rows
    with_rows: Callable[[Array, list[int], Array], Array] = _with_rows  # a copy in which those are replaced
    outside_graphs: Callable[[], AbstractContextManager[object]] = nullcontext
    is_distributed: Callable[[], bool] = lambda: False
    replicas: Callable[[], int] = lambda: 1  # Keras divides each loss by their number.

    def value_of(self, variable: ModelVariable) -> Array:
        """Reads a variable as a tensor."""
        return self.dense(variable.value if isinstance(variable, keras.Variable) else variable)


def current() -> Backend:
    """Gives Keras's present backend. No other framework is imported."""
    name = keras.backend.backend()
    if name == "tensorflow":
        return import_module("l2l.frameworks.keras.on_tensorflow").BACKEND
    if name == "jax":
        return _on_jax()
    if name == "torch":
        return _on_torch()
    raise UserError(f"KerasOptimizer needs Keras's tensorflow, jax or torch backend, not {name}; set KERAS_BACKEND")


def _on_jax() -> Backend:
    import jax

    from l2l.frameworks.jax.arrays import JAX, full_precision, rounded

    def compiled(function: Callable[..., Nest]) -> Callable[..., Nest]:
        def precise(*arguments: Nest) -> Nest:
            with full_precision():
                return function(*arguments)

        return jax.jit(precise)

    return Backend(JAX, compiled, rounded, jax.value_and_grad, outlined=jax.eval_shape)


def _on_torch() -> Backend:
    import torch

    from l2l.frameworks.torch.arrays import TORCH

    def value_and_gradients(function: Callable[..., Array]) -> Callable[..., Nest]:
        @torch.enable_grad()
        def differentiated(values: list[Array], *others: Nest) -> Nest:
            values = [value.detach().requires_grad_() for value in values]
            loss = function(values, *others)
            return loss.detach(), list(torch.autograd.grad(loss, values, materialize_grads=True))

        return differentiated

    def with_rows(array: Array, places: list[int], rows: Array) -> Array:
        return array.index_copy(0, torch.tensor(places, device=array.device), rows)

    return Backend(
        TORCH,
        value_and_gradients=value_and_gradients,
        compiled=torch.no_grad(),
        rounded=lambda array, like: array.to(like).to(array),
        # Keras's own functions would round float64 to float32 here.
        dense=lambda array: torch.as_tensor(array).to_dense(),
        take_rows=operator.getitem,
        with_rows=with_rows,
    )
