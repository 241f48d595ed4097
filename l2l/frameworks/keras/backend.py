"""The differences between Keras's backends."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import NamedTuple

import keras

from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.nets.arrays import Array, Arrays, Nest


class Backend(NamedTuple):
    """The functions that KerasOptimizer needs from one of Keras's backends."""

    xp: Arrays
    compiled: Callable[[Callable[..., Nest]], Callable[..., Nest]]  # for a step, which is a pure function
    rounded: Callable[[Array, Array], Array]  # a float32 array, at the precision of another's type
    value_and_gradients: Callable[[Callable[..., Array]], Callable[..., Nest]]  # by a first argument, a list
    outlined: Callable[[Callable[[], Nest]], Nest] = operator.call  # gives results of which only shapes and types count
    adapt: nets.Adapter = nets.refuse
    dense: Callable[[Array], Array] = lambda gradient: keras.ops.convert_to_tensor(gradient, sparse=False)
    outside_graphs: Callable[[], AbstractContextManager[object]] = nullcontext
    is_distributed: Callable[[], bool] = lambda: False
    replicas: Callable[[], int] = lambda: 1  # Keras divides each loss by their number.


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

    return Backend(
        TORCH,
        value_and_gradients=value_and_gradients,
        compiled=torch.no_grad(),
        rounded=lambda array, like: array.to(like).to(array),
        dense=torch.Tensor.to_dense,
    )
