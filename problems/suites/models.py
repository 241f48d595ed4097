"""The benchmark's models. Each has its classes last in its outputs."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from problems.data.sources import CLASSES
from problems.suites import data

RESNET = "timm/resnet18.a1_in1k"
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
TUNED_BLOCKS = 2  # of DistilGPT2's 6. Muon would take hours on all of them.


class Apply(nn.Module):
    """A function as a layer."""

    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.forward = function


class Residual(nn.Sequential):
    """Layers whose output is added to their input."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def mlp(*sizes: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    """Makes an MLP with layers of these sizes."""
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(nn.Flatten(), *layers[:-1])


def residual_mlp(inputs: int, classes: int, width: int = 128) -> nn.Module:
    """Makes an MLP of three residual blocks, with batch normalization and dropout."""
    blocks = [Residual(nn.BatchNorm1d(width), mlp(width, width, width), nn.Dropout(0.1)) for _ in range(3)]
    return nn.Sequential(nn.Linear(inputs, width), *blocks, nn.Linear(width, classes))


def convolutional() -> nn.Module:
    """Makes two strided convolutions and an MLP, for Fashion-MNIST."""
    convolutions = [nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()]
    return nn.Sequential(*convolutions, mlp(32 * 5 * 5, 96, CLASSES))


def denoiser() -> nn.Module:
    """Makes a convolutional autoencoder, for Fashion-MNIST."""
    down = [nn.Conv2d(1, 16, 4, 2, 1), nn.SiLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.SiLU()]
    middle = Residual(nn.GroupNorm(4, 32), nn.Conv2d(32, 32, 3, 1, 1), nn.SiLU())
    up = [nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.SiLU(), nn.ConvTranspose2d(16, 1, 4, 2, 1)]
    return nn.Sequential(*down, middle, *up)


def conv_mixer(width: int = 64) -> nn.Module:
    """Makes a ConvMixer (Trockman and Kolter, 2022, arXiv:2201.09792), for CIFAR-10."""

    def normalized(convolution: nn.Conv2d) -> list[nn.Module]:
        return [convolution, nn.GELU(), nn.BatchNorm2d(width)]

    layers = normalized(nn.Conv2d(3, width, 4, 4))
    for _ in range(3):
        layers += [Residual(*normalized(nn.Conv2d(width, width, 3, padding=1, groups=width)))]
        layers += normalized(nn.Conv2d(width, width, 1))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), mlp(width, CLASSES))


class Block(nn.Module):
    """A ResNet's block, with the names that timm's weights have."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(hidden)) + self.downsample(x)).relu()


def small_resnet() -> nn.Module:
    """Makes a ResNet of three blocks, for Fashion-MNIST."""
    stem = [nn.Conv2d(1, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    blocks = [Block(16, 16), Block(16, 32), Block(32, 64)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), mlp(64, CLASSES))


def pretrained_resnet() -> nn.Module:
    """Loads a ResNet-18 with a new last layer, for images at twice their size. Every layer is trained."""
    from huggingface_hub import hf_hub_download

    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64), relu=nn.ReLU(), pool=nn.MaxPool2d(3, 2, 1)
    )
    for number, (inputs, outputs) in enumerate(pairwise([64, 64, 128, 256, 512]), start=1):
        layers[f"layer{number}"] = nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
    body = nn.Sequential(layers)
    weights = load_file(hf_hub_download(RESNET, "model.safetensors"))
    body.load_state_dict({name: weight for name, weight in weights.items() if not name.startswith("fc.")})
    scaled = Apply(lambda images: (images - IMAGENET_MEAN) / IMAGENET_STD)
    enlarged = nn.Upsample(scale_factor=2, mode="bilinear")
    return nn.Sequential(scaled, enlarged, body, nn.AdaptiveAvgPool2d(1), mlp(512, CLASSES))


class PretrainedGPT2(nn.Module):
    """DistilGPT2 with its last blocks trained. It chooses among the given tokens only, which halves a step's cost."""

    def __init__(self, tokens: Sequence[int]) -> None:
        from transformers import AutoModel  # It is slow to import.

        super().__init__()
        self.body = AutoModel.from_pretrained(data.GPT_2).requires_grad_(False)
        self.body.h[-TUNED_BLOCKS:].requires_grad_(True)
        self.body.ln_f.requires_grad_(True)
        self.head = self.body.wte.weight[tokens]

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.body(tokens, use_cache=False).last_hidden_state @ self.head.T


class Attention(nn.Module):
    """Multi-head self-attention."""

    def __init__(self, width: int, is_causal: bool, heads: int = 4) -> None:
        super().__init__()
        self.projections = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.heads = heads
        self.is_causal = is_causal

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.projections(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=self.is_causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Encoder(nn.Sequential):
    """A pre-norm transformer with learned positions."""

    def __init__(self, length: int, width: int, depth: int, is_causal: bool) -> None:
        super().__init__(Positions(length, width))
        for _ in range(depth):
            self.append(Residual(nn.LayerNorm(width), Attention(width, is_causal)))
            wide = 4 * width
            self.append(Residual(nn.LayerNorm(width), nn.Linear(width, wide), nn.GELU(), nn.Linear(wide, width)))
        self.append(nn.LayerNorm(width))


class Positions(nn.Embedding):
    """Learned positions, which are added to the input."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.weight


def transformer(symbols: int, length: int, width: int, depth: int, is_causal: bool) -> nn.Module:
    """Makes a transformer from symbols to logits at each position."""
    encoder = Encoder(length, width, depth, is_causal)
    return nn.Sequential(nn.Embedding(symbols, width), encoder, nn.Linear(width, symbols))


def vision_transformer(width: int = 48) -> nn.Module:
    """Makes a vision transformer, for Fashion-MNIST."""
    patches = [nn.Conv2d(1, width, 7, 7), Apply(lambda maps: maps.flatten(2).mT)]
    return nn.Sequential(*patches, Encoder(16, width, 3, False), Apply(lambda x: x.mean(1)), nn.Linear(width, CLASSES))


def gru() -> nn.Module:
    """Makes a GRU that predicts the next character."""
    recurrent = [nn.GRU(48, 128, batch_first=True), Apply(lambda pair: pair[0])]
    return nn.Sequential(nn.Embedding(data.CHARACTERS, 48), *recurrent, nn.Linear(128, data.CHARACTERS))


def lstm() -> nn.Module:
    """Makes an LSTM of two layers that predicts a word's topic."""
    recurrent = [nn.LSTM(24, 64, num_layers=2, batch_first=True), Apply(lambda pair: pair[0][:, -1])]
    return nn.Sequential(nn.Embedding(data.CHARACTERS, 24), *recurrent, nn.Linear(64, data.TOPICS))


def bag_of_words() -> nn.Module:
    """Makes a mean of embeddings that predicts a definition's topic."""
    return nn.Sequential(nn.EmbeddingBag(data.WORDS, 24, padding_idx=0), nn.Linear(24, data.TOPICS))


def factorization() -> nn.Module:
    """Makes a matrix factorization, which predicts a rating from a user and an item."""
    table = nn.Embedding(data.USERS + data.ITEMS, 16)
    nn.init.normal_(table.weight, std=0.1)
    return nn.Sequential(table, Apply(lambda pairs: pairs.prod(1).sum(1)))
