"""The suites' pretrained models, from Hugging Face. Each is cut down, so that a CPU can tune optimizers on it."""

import copy
from collections import OrderedDict
from functools import cache
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from problems.data.sources import CLASSES
from problems.suites import text
from problems.suites.models import Apply, Block, mlp

_RESNET = "timm/resnet18.a1_in1k"
_RESNET_50 = "microsoft/resnet-50"
_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
_ADAPTER_RANK = 8
_ADAPTED_GPT_2_BLOCKS = 2


class Adapted(nn.Module):
    """A frozen dense layer, with a trained change of low rank: LoRA (Hu et al., 2021, arXiv:2106.09685)."""

    def __init__(self, frozen: nn.Module, inputs: int, outputs: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(inputs, _ADAPTER_RANK, bias=False)
        self.up = nn.Linear(_ADAPTER_RANK, outputs, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.frozen(x) + self.up(self.down(x))


class MiniLM(nn.Module):
    """MiniLM's first blocks, frozen, with a new last layer."""

    def __init__(self, blocks: int, classes: int) -> None:
        super().__init__()
        self.body = _frozen_copy(_pretrained(text.MINI_LM, num_hidden_layers=blocks, add_pooling_layer=False))
        self.head = nn.Linear(self.body.config.hidden_size, classes)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(tokens).last_hidden_state.mean(1))


def tuned_mini_lm(blocks: int, classes: int, trained: str) -> nn.Module:
    """Makes a MiniLM in which the parameters with `trained` in their names are trained too."""
    model = MiniLM(blocks, classes)
    for name, parameter in model.body.named_parameters():
        if trained in name:
            parameter.data = parameter.data.clone()
            parameter.requires_grad_(True)
    return model


def adapted_mini_lm(blocks: int, classes: int) -> nn.Module:
    """Makes a MiniLM with adapters on its queries, its values and its MLPs' first layers."""
    model = MiniLM(blocks, classes)
    for name, layer in list(model.body.named_modules()):
        if name.endswith(("query", "value", "intermediate.dense")):
            model.body.set_submodule(name, Adapted(layer, layer.in_features, layer.out_features))
    return model


class AdaptedGPT2(nn.Module):
    """DistilGPT2 with adapters in its last blocks. It chooses only among the given tokens."""

    def __init__(self, tokens: np.ndarray) -> None:
        super().__init__()
        self.body = _frozen_copy(_pretrained(text.GPT_2))
        for block in self.body.h[-_ADAPTED_GPT_2_BLOCKS:]:
            block.attn.c_attn = Adapted(block.attn.c_attn, *block.attn.c_attn.weight.shape)
            block.mlp.c_fc = Adapted(block.mlp.c_fc, *block.mlp.c_fc.weight.shape)
        self.head = nn.Linear(self.body.config.hidden_size, len(tokens), bias=False)
        self.head.weight = nn.Parameter(self.body.wte.weight[tokens], requires_grad=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(tokens, use_cache=False).last_hidden_state)


def resnet() -> nn.Module:
    """Loads the first two stages of a ResNet-18, with a new last layer, for grey images. Every layer is trained."""
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        pool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(Block(64, 64), Block(64, 64)),
        layer2=nn.Sequential(Block(64, 128), Block(128, 128)),
    )
    body = nn.Sequential(layers)
    body.load_state_dict({name: _resnet_weights()[name] for name in body.state_dict()})
    scaled = Apply(lambda images: (images - _IMAGENET_MEAN) / _IMAGENET_STD)
    return nn.Sequential(scaled, body, nn.AdaptiveAvgPool2d(1), mlp(128, CLASSES))


def resnet_50_stem(blocks: int) -> nn.Module:
    """Loads a ResNet-50's stem and first blocks, with a new last layer. Every layer is trained."""
    body = _pretrained(_RESNET_50)
    layers = copy.deepcopy([body.embedder, *body.encoder.stages[0].layers[:blocks]])
    coloured = Apply(lambda images: images.expand(-1, body.config.num_channels, -1, -1))
    return nn.Sequential(coloured, *layers, nn.AdaptiveAvgPool2d(1), mlp(body.config.hidden_sizes[0], CLASSES))


@cache
def _resnet_weights() -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(_RESNET, "model.safetensors"))


@cache
def _pretrained(name: str, **options: Any) -> Any:
    from transformers import AutoModel  # It is slow to import.

    with torch.random.fork_rng(devices=[]):  # Only the first episode loads it, and all must draw alike.
        return AutoModel.from_pretrained(name, **options)


def _frozen_copy(model: nn.Module) -> Any:
    """Copies a model's layers, and freezes their parameters, which share their memory with the model's."""
    frozen = {id(parameter): nn.Parameter(parameter.data, requires_grad=False) for parameter in model.parameters()}
    return copy.deepcopy(model, frozen)
