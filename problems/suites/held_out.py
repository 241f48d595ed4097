"""The held-out tasks. None takes part in designing, training or choosing an optimizer."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from problems.suites import data, models


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Computes the mean cross-entropy, of logits whose last axis has the classes."""
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


class Task(NamedTuple):
    """A PyTorch model with its data, its loss and the length of its run."""

    data: Callable[[], data.Data]
    model: Callable[[], nn.Module]
    batch_size: int
    steps: int
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] = cross_entropy
    first_rates: tuple[float, ...] = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1)  # The grid grows until its best is inside.
    checks: int = 20  # of the validation loss


@cache
def _dictionary() -> tuple[data.Data, torch.Tensor]:
    """Gives the dictionary's data, whose targets are places among the tokens that occur, and those tokens."""
    splits = data.dictionary()
    tokens = torch.cat([split.targets for split in splits]).unique()
    return data.Data(*(data.Split(inputs, torch.searchsorted(tokens, targets)) for inputs, targets in splits)), tokens


_regression = partial(Task, loss=functional.mse_loss)
_large = partial(Task, first_rates=(1e-3, 3e-3, 1e-2), checks=10)
_letters = partial(data.table, "LetterRecognition", "lettr", [14_000, 2000, 4000])
_satellite = partial(data.table, "Satellite", "classes", [3400, 1000, 2000])
_dna = partial(data.table, "DNA", "Class", [400, 700, 2000])

# The longest come first, so that the workers end together.
HELD_OUT = {
    "distilgpt2": _large(
        lambda: _dictionary()[0],
        lambda: models.PretrainedGPT2(_dictionary()[1]),
        8,
        200,
        first_rates=(1e-4, 3e-4, 1e-3),
    ),
    "resnet18": _large(data.cifar, models.pretrained_resnet, 16, 200, first_rates=(3e-4, 1e-3, 3e-3)),
    "text-transformer-3m": _large(
        data.characters, partial(models.transformer, data.CHARACTERS, 32, 256, 4, True), 8, 300
    ),
    "text-gru": Task(data.characters, models.gru, 32, 800),
    "spelling-lstm": Task(data.spellings, models.lstm, 64, 1500),
    "sorting-transformer": Task(data.sorting, partial(models.transformer, data.SYMBOLS, 16, 48, 2, False), 32, 600),
    "fashion-resnet": Task(partial(data.fashion, 60_000), models.small_resnet, 64, 500),
    "fashion-vit": Task(partial(data.fashion, 60_000), models.vision_transformer, 32, 1000),
    "fashion-mislabelled": Task(partial(data.mislabelled_fashion, 5000, 0.3), models.convolutional, 64, 1500),
    "fashion-denoiser": _regression(data.noisy_fashion, models.denoiser, 32, 800),
    "cifar-mixer": Task(data.cifar, models.conv_mixer, 32, 600),
    "topics-bag": Task(data.glosses, models.bag_of_words, 128, 2000),
    "ratings": _regression(data.ratings, models.factorization, 256, 3000),
    "letters-long": Task(_letters, partial(models.mlp, 16, 96, 96, 26), 64, 10_000),
    "satellite-residual": Task(_satellite, partial(models.residual_mlp, 36, 6), 128, 1500),
    "dna-little": Task(_dna, partial(models.mlp, 180, 128, 3), 32, 200),
    "friedman-noisy": _regression(data.friedman, partial(models.mlp, 10, 128, 128, 1), 64, 3000),
    "arm-clean": _regression(data.arm, partial(models.mlp, data.JOINTS, 64, 64, 64, 2, activation=nn.Tanh), 128, 6000),
}
