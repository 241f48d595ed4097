"""The functions that a fused step calls on small arrays, in NumPy, whose calls cost far less than PyTorch's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from l2l.frameworks.torch.arrays import MOST_CONSTANTS, TORCH
from l2l.nets.arrays import plain_lerp

_constant = lru_cache(MOST_CONSTANTS)(np.array)


def _split(array: np.ndarray, sizes: Sequence[int], axis: int) -> list[np.ndarray]:
    """Splits an array several times as fast as `np.split`."""
    whole_axes = (slice(None),) * (axis % array.ndim)
    return [array[(*whole_axes, slice(*ends))] for ends in pairwise(accumulate(sizes, initial=0))]


NUMPY = replace(
    TORCH,
    elementwise={
        "abs": np.abs,
        "exp": np.exp,
        "expm1": np.expm1,
        "log": np.log,
        "relu": lambda array: np.maximum(array, 0),
        "rsqrt": lambda array: 1 / np.sqrt(array),
        "sigmoid": lambda array: 1 / (1 + np.exp(-array)),
        "sqrt": np.sqrt,
        "square": np.square,
        "tanh": np.tanh,
    },
    zeros=lambda shape, like: np.zeros(shape, like.dtype),
    constant=lambda numbers, like: _constant(numbers, like.dtype),
    eye=lambda size, like: np.eye(size, dtype=like.dtype),
    stop_gradient=np.asarray,
    where=np.where,
    clip=lambda array, low, high: np.minimum(np.maximum(array, low), high),  # `np.clip` is slower.
    lerp=plain_lerp,
    sum=lambda array, axis, keepdims: array.sum(axis, keepdims=keepdims),
    swap_axes=np.ndarray.swapaxes,
    broadcast_to=np.broadcast_to,
    concat=np.concatenate,
    split=_split,
)
