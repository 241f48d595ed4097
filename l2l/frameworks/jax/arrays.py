"""JAX's functions, for rules."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from l2l.nets.arrays import LEAKY_SLOPE, Arrays, find_elementwise, plain_lerp


def _matmul(a: jax.Array, b: jax.Array, transpose_a: bool = False) -> jax.Array:
    return (a.mT if transpose_a else a) @ b


def _split(array: jax.Array, sizes: Sequence[int], axis: int) -> list[jax.Array]:
    return jnp.split(array, np.cumsum(sizes[:-1], dtype=int), axis)


def _unstack(array: jax.Array) -> Sequence[jax.Array]:
    """Splits an array into its rows, at indices that XLA can't see. Otherwise it would compile code for each row."""
    if len(array) == 1:
        return [array[0]]
    indices = jax.lax.optimization_barrier([np.array([row, 0], np.int32) for row in range(len(array))])
    return [_row(array, index) for index in indices]


@jax.jit
def _row(array: jax.Array, index: jax.Array) -> jax.Array:
    """Picks the row that the first entry of `index` names. A scalar would be compiled in, despite the barrier."""
    return jax.lax.dynamic_index_in_dim(array, index[0], keepdims=False, allow_negative_indices=False)


JAX = Arrays(
    elementwise=find_elementwise(
        [jnp, jax.nn, jax.lax],
        identity=lambda array: array,
        softsign=jax.nn.soft_sign,
        gelu=partial(jax.nn.gelu, approximate=False),
        leaky_relu=partial(jax.nn.leaky_relu, negative_slope=LEAKY_SLOPE),
    ),
    zeros=lambda shape, like: jnp.zeros(shape, like.dtype),
    constant=lambda numbers, like: jnp.asarray(np.array(numbers), like.dtype),
    eye=lambda size, like: jnp.eye(size, dtype=like.dtype),
    cast=lambda array, like: jnp.asarray(array, like.dtype),
    widened=lambda array: array.astype(jnp.promote_types(array.dtype, jnp.float32)),
    epsilon=lambda like: float(jnp.finfo(like.dtype).eps),
    stop_gradient=jax.lax.stop_gradient,
    where=jnp.where,
    maximum=jnp.maximum,
    clip=jnp.clip,
    lerp=plain_lerp,
    sum=jnp.sum,
    mean=jnp.mean,
    matmul=_matmul,
    reshape=jnp.reshape,
    broadcast_to=jnp.broadcast_to,
    swap_axes=jnp.swapaxes,
    stack=jnp.stack,
    concat=jnp.concatenate,
    unstack=_unstack,
    split=_split,
    map=lambda function, nest: jax.vmap(function)(nest),
)


def full_precision() -> AbstractContextManager[None]:
    """Multiplies matrices in full precision within. Accelerators default to half, and a Gram matrix needs more."""
    return jax.default_matmul_precision("highest")


def rounded(array: jax.Array, like: jax.Array) -> jax.Array:
    """Rounds an array to the precision of another's type. XLA would drop a cast to that type and back."""
    return jax.lax.reduce_precision(array, jnp.finfo(array.dtype).nexp, jnp.finfo(like.dtype).nmant)
