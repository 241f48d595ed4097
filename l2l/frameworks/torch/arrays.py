"""PyTorch's functions, for rules."""

from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial

import torch
from torch.nn import functional

from l2l.nets.arrays import LEAKY_SLOPE, Arrays, find_elementwise

MOST_CONSTANTS = 1024


@lru_cache(MOST_CONSTANTS)
def _constant(numbers: object, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Makes a constant once, since a copy to the device would wait for it at every step."""
    return torch.tensor(numbers, dtype=dtype, device=device)


def _matmul(a: torch.Tensor, b: torch.Tensor, transpose_a: bool = False) -> torch.Tensor:
    return (a.mT if transpose_a else a) @ b


TORCH = Arrays(
    elementwise=find_elementwise(
        [torch, functional],
        identity=lambda tensor: tensor,
        log_sigmoid=functional.logsigmoid,
        rint=torch.round,
        swish=functional.silu,
        leaky_relu=partial(functional.leaky_relu, negative_slope=LEAKY_SLOPE),
    ),
    zeros=lambda shape, like: torch.zeros(shape, dtype=like.dtype, device=like.device),
    constant=lambda numbers, like: _constant(numbers, like.dtype, like.device),
    eye=lambda size, like: torch.eye(size, dtype=like.dtype, device=like.device),
    cast=lambda tensor, like: tensor.to(like),
    widened=lambda tensor: tensor.float() if tensor.element_size() < torch.float32.itemsize else tensor,
    epsilon=lambda like: torch.finfo(like.dtype).eps,
    stop_gradient=torch.detach,
    where=torch.where,
    maximum=torch.clamp_min,
    clip=torch.clamp,
    lerp=torch.lerp,
    sum=lambda tensor, axis=None, keepdims=False: tensor.sum(axis, keepdims),
    mean=lambda tensor, axis=None, keepdims=False: tensor.mean(axis, keepdims),
    matmul=_matmul,
    reshape=torch.reshape,
    broadcast_to=torch.broadcast_to,
    swap_axes=torch.swapaxes,
    stack=torch.stack,
    concat=torch.cat,
    unstack=torch.unbind,
    split=lambda tensor, sizes, axis: tensor.split(list(sizes), axis),
    map=lambda function, nest: torch.vmap(function)(nest),
)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Turns `autocast` off within, for a step that is taken under it."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()
