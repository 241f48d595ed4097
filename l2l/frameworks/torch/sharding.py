"""Parameters that are DTensors, as under FSDP2. Nets see whole tensors, so each process gathers one to step it."""

import sys

import torch

_LEAST_SHARDED = 1024  # numbers. Smaller states aren't worth gathering.


def is_sharded(tensor: torch.Tensor) -> bool:
    """Whether it is a DTensor. Their module is slow to import, and there are none until it has been."""
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def gathered(tensor: torch.Tensor) -> torch.Tensor:
    """Gathers the whole of a tensor that may be sharded. Every process must ask."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def store_whole(parameter: torch.Tensor, whole: torch.Tensor) -> None:
    """Sets this process's part of a sharded parameter."""
    from torch.distributed.tensor import distribute_tensor

    parameter.copy_(distribute_tensor(whole, parameter.device_mesh, parameter.placements, src_data_rank=None))


def sharded_like(parameter: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
    """Shards a tensor of a parameter's state by rows, among the parameter's processes, if it is large."""
    from torch.distributed.tensor import Shard, distribute_tensor

    if state.numel() < max(parameter.numel(), _LEAST_SHARDED):
        return state
    placements = [placement if placement.is_replicate() else Shard(0) for placement in parameter.placements]
    return distribute_tensor(state.contiguous(), parameter.device_mesh, placements, src_data_rank=None)
