"""The suites' models that are trained from a random start. Each has its classes last in its outputs."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from problems.data.sources import CLASSES
from problems.suites.text import CHARACTERS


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
    """Makes two strided convolutions and an MLP, for 28×28 pixels."""
    convolutions = [nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()]
    return nn.Sequential(*convolutions, mlp(32 * 5 * 5, 96, CLASSES))


def pooled_convolutional(side: int) -> nn.Module:
    """Makes two convolutions with pooling, and an MLP, for square images with this many pixels on a side."""
    blocks = [nn.Sequential(nn.Conv2d(*sizes, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for sizes in ((1, 8), (8, 16))]
    return nn.Sequential(*blocks, mlp(16 * (side // 4) ** 2, 64, CLASSES))


def autoencoder(*sizes: int) -> nn.Module:
    """Makes an MLP from 28×28 pixels to as many, through hidden layers of these sizes."""
    return nn.Sequential(mlp(784, *sizes, 784), nn.Sigmoid())


def conv_mixer(width: int) -> nn.Module:
    """Makes a ConvMixer (Trockman and Kolter, 2022, arXiv:2201.09792), for grey images."""

    def normalized(convolution: nn.Conv2d) -> list[nn.Module]:
        return [convolution, nn.GELU(), nn.BatchNorm2d(width)]

    layers = normalized(nn.Conv2d(1, width, 4, 4))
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
    """Makes a ResNet of three blocks, for grey images."""
    stem = [nn.Conv2d(1, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    blocks = [Block(16, 16), Block(16, 32), Block(32, 64)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), mlp(64, CLASSES))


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
    """Makes a vision transformer, for 28×28 pixels."""
    patches = [nn.Conv2d(1, width, 7, 7), Apply(lambda maps: maps.flatten(2).mT)]
    return nn.Sequential(*patches, Encoder(16, width, 3, False), Apply(lambda x: x.mean(1)), nn.Linear(width, CLASSES))


def next_character(cell: type[nn.GRU | nn.LSTM], width: int) -> nn.Module:
    """Makes a recurrent model that predicts the next character."""
    recurrent = [cell(32, width, batch_first=True), Apply(lambda pair: pair[0])]
    return nn.Sequential(nn.Embedding(CHARACTERS, 32), *recurrent, nn.Linear(width, CHARACTERS))


def spelling_lstm(classes: int) -> nn.Module:
    """Makes an LSTM of two layers that predicts a word's class from its characters."""
    recurrent = [nn.LSTM(24, 64, num_layers=2, batch_first=True), Apply(lambda pair: pair[0][:, -1])]
    return nn.Sequential(nn.Embedding(CHARACTERS, 24), *recurrent, nn.Linear(64, classes))


def row_reader(width: int) -> nn.Module:
    """Makes an LSTM that reads an image of 28×28 pixels two rows at a time, and predicts its class."""
    recurrent = [nn.LSTM(56, width, batch_first=True), Apply(lambda pair: pair[0][:, -1])]
    return nn.Sequential(Apply(lambda images: images.reshape(-1, 14, 56)), *recurrent, nn.Linear(width, CLASSES))


def bag_of_words(words: int, classes: int) -> nn.Module:
    """Makes a mean of embeddings with a last layer. The word 0 is padding."""
    return nn.Sequential(nn.EmbeddingBag(words, 24, padding_idx=0), nn.Linear(24, classes))


def embedded_mlp(ids: int, columns: int, *sizes: int, width: int = 8) -> nn.Module:
    """Makes an MLP on the embeddings of a table's columns."""
    return nn.Sequential(nn.Embedding(ids, width), mlp(columns * width, *sizes))


class Factorization(nn.Module):
    """Predicts a rating as the product of a user's embedding and an item's, and perhaps a bias for each."""

    def __init__(self, ids: int, has_biases: bool = False) -> None:
        super().__init__()
        self.factors = nn.Embedding(ids, 16)
        nn.init.normal_(self.factors.weight, std=0.1)
        self.biases = nn.Embedding.from_pretrained(torch.zeros(ids, 1), freeze=False) if has_biases else None

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        users, items = self.factors(pairs).unbind(1)
        products = (users * items).sum(1)
        return products if self.biases is None else products + self.biases(pairs).sum((1, 2))


def started_as_in_keras(model: nn.Module) -> nn.Module:
    """Draws a model's weights anew as Keras would, so that the tasks don't all share PyTorch's start."""
    for layer in model.modules():
        for name, weight in layer.named_parameters(recurse=False):
            if isinstance(layer, nn.Embedding):
                nn.init.uniform_(weight, -0.05, 0.05)
            elif weight.dim() > 1:
                nn.init.xavier_uniform_(weight)
            elif "bias" in name:
                nn.init.zeros_(weight)
    return model
