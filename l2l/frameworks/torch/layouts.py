"""Transposes PyTorch's weights, which mostly have their outputs first, into the Keras layouts that nets know."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import nn

from l2l._support.instances import living_instances

Order = list[int]  # a parameter's axes, as Keras would order them
Kind = Literal["outputs first", "outputs last", "bilinear"]
Kinds = dict[torch.Tensor, Kind]

_AS_IN_KERAS = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)
_GPT_2_LINEAR = "Conv1D"  # Hugging Face's dense layer with its inputs first


def order_of(parameter: torch.Tensor, kind: Kind) -> Order:
    """Gives the order of axes that brings a parameter into Keras's layout.

    With outputs first it is [out, in, *size].
    """
    if kind == "outputs last" or parameter.dim() < 2:
        return list(range(parameter.dim()))
    return [1, 2, 0] if kind == "bilinear" else [*range(2, parameter.dim()), 1, 0]


def in_layers(layers: Iterable[nn.Module]) -> Kinds:
    """Finds the kind of each of the layers' own parameters. One that is tied to an embedding is an embedding."""
    kinds: Kinds = {}
    for layer in layers:
        for name, parameter in vars(layer).get("_parameters", {}).items():
            if isinstance(layer, _AS_IN_KERAS) or type(layer).__name__ == _GPT_2_LINEAR:
                kinds[parameter] = "outputs last"
            else:
                kinds.setdefault(parameter, _in_other_layer(layer, name))
    return kinds


def without_module(parameters: list[torch.Tensor]) -> Kinds:
    """Finds the parameters' layers. A tensor that is in none is taken for a linear layer's or a convolution's."""
    kinds = in_layers(living_instances(nn.Module)) if parameters else {}
    return {parameter: kinds.get(parameter, "outputs first") for parameter in parameters}


def _in_other_layer(layer: nn.Module, name: str) -> Kind:
    if isinstance(layer, nn.Bilinear) and name == "weight":
        return "bilinear"
    is_a_weight = "weight" in name or name.startswith("original")  # as a parametrization renames it
    return "outputs first" if is_a_weight else "outputs last"
