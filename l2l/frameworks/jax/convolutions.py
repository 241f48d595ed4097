"""Keeps a function's convolutions fast inside `cond` on a CPU.

XLA's fast code there needs one order of axes. It transposes a program's other convolutions into that order, but not
those inside control flow, and a convolution's gradient is always one of the others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core


def with_fast_convolutions(function: Callable[[], Any]) -> Callable[[], Any]:
    """Traces a function of no arguments, and gives the same function with its convolutions' axes in XLA's order."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    return lambda: jax.tree.unflatten(jax.tree.structure(shapes), core.jaxpr_as_fun(_rewritten(traced))())


def _rewritten(part: Any) -> Any:
    """Rewrites the convolutions of a jaxpr and of those within it. Anything else stays as it is."""
    if isinstance(part, core.ClosedJaxpr):
        return part.replace(jaxpr=_rewritten(part.jaxpr))
    if isinstance(part, core.Jaxpr):
        return part.replace(eqns=list(map(_rewritten_equation, part.eqns)))
    return part


def _rewritten_equation(equation: core.JaxprEqn) -> core.JaxprEqn:
    if equation.primitive is not jax.lax.conv_general_dilated_p or equation.params.get("out_sharding"):
        return equation.replace(params={name: _rewritten(value) for name, value in equation.params.items()})
    convolution = jax.jit(partial(_channels_last, **equation.params))
    (call,) = jax.make_jaxpr(convolution)(*(operand.aval for operand in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _channels_last(inputs: jax.Array, kernel: jax.Array, dimension_numbers: Any, **options: Any) -> jax.Array:
    """Convolves `[batch, *places, channels]` with `[*places, inputs, outputs]`, between transposes."""
    input_axes, kernel_axes, output_axes = dimension_numbers
    last = inputs.ndim - 1
    image_order = (0, last, *range(1, last))
    kernel_order = (last, last - 1, *range(last - 1))
    outputs = jax.lax.conv_general_dilated_p.bind(
        jnp.moveaxis(inputs, input_axes, image_order),
        jnp.moveaxis(kernel, kernel_axes, kernel_order),
        dimension_numbers=jax.lax.ConvDimensionNumbers(image_order, kernel_order, image_order),
        **options,
    )
    return jnp.moveaxis(outputs, image_order, output_axes)
