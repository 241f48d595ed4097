"""Nets are trained on Keras's layouts, which have a weight's outputs last. PyTorch mostly has them first."""

import torch
from torch import nn

Order = list[int]  # a parameter's axes, as Keras would order them

_AS_IN_KERAS = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)
_GPT_2_LINEAR = "Conv1D"  # Hugging Face's dense layer with its inputs first


def assumed(parameter: torch.Tensor) -> Order:
    """A matrix is taken for a linear layer's, and more axes for a convolution's: [out, in, *size]."""
    if parameter.dim() < 2:
        return list(range(parameter.dim()))
    return [*range(2, parameter.dim()), 1, 0]


def in_module(module: nn.Module) -> dict[torch.Tensor, Order]:
    """Those of its parameters. One that is tied to an embedding is an embedding."""
    orders: dict[torch.Tensor, Order] = {}
    for layer in module.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            if isinstance(layer, _AS_IN_KERAS) or type(layer).__name__ == _GPT_2_LINEAR:
                orders[parameter] = list(range(parameter.dim()))
            else:
                orders.setdefault(parameter, _in_other_layer(layer, name, parameter))
    return orders


def _in_other_layer(layer: nn.Module, name: str, parameter: torch.Tensor) -> Order:
    if isinstance(layer, nn.Bilinear) and name == "weight":
        return [1, 2, 0]
    is_a_weight = "weight" in name or name.startswith("original")  # as a parametrization renames it
    return assumed(parameter) if is_a_weight else list(range(parameter.dim()))
