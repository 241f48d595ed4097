"""A benchmark's task, and the three splits of its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from problems.pytorch import from_torch

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Task(NamedTuple):
    """A problem, and the length of a run on it.

    Attributes:
        problem: A function without arguments that builds the problem, with validation and test data.
        steps: The steps in a run.
    """

    problem: Callable[[], Any]
    steps: int


class Split(NamedTuple):
    """Inputs and targets, with a row for each example."""

    inputs: torch.Tensor
    targets: torch.Tensor


class Data(NamedTuple):
    """A task's three splits."""

    training: Split
    validation: Split
    test: Split


@dataclass(frozen=True)
class Supervised:
    """Builds the problem of a built-in task when it is called."""

    data: Callable[[], Data]
    model: Callable[[], nn.Module]
    loss: Loss
    batch_size: int

    def __call__(self) -> Any:
        training, validation, test = self.data()
        return from_torch(self.model, training, self.loss, validation, test_data=test, batch_size=self.batch_size)


def classification(data: Callable[[], Data], model: Callable[[], nn.Module], *, batch: int, steps: int) -> Task:
    """Makes a task with the cross-entropy as its loss. The last axis of the model's outputs has the classes."""
    return Task(Supervised(data, model, cross_entropy, batch), steps)


def regression(data: Callable[[], Data], model: Callable[[], nn.Module], *, batch: int, steps: int) -> Task:
    """Makes a task with the mean squared error as its loss."""
    return Task(Supervised(data, model, functional.mse_loss, batch), steps)


def split(inputs: np.ndarray, targets: np.ndarray, sizes: Sequence[int]) -> Data:
    """Deals examples into three splits of these sizes, in a fixed random order."""
    if sum(sizes) > len(inputs):
        raise ValueError(f"there are only {len(inputs):,} examples for splits of {sizes}")
    order = np.random.default_rng(0).permutation(len(inputs))
    *parts, _ = np.split(order, np.cumsum(sizes))
    return Data(*(Split(tensor_of(inputs[rows]), tensor_of(targets[rows])) for rows in parts))


def tensor_of(array: np.ndarray) -> torch.Tensor:
    """Converts an array to single precision, or to PyTorch's type for indices."""
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.int64)


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Computes the mean cross-entropy of logits whose last axis has the classes."""
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
