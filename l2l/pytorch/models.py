"""An episode's PyTorch model: its start, its modes, and the seeds of its evaluations."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from l2l._support.seeds import derive_seed, seeded_globals
from l2l.frameworks.torch.validation import evaluation_mode

Tensors = dict[str, torch.Tensor]

CPU = torch.device("cpu")
_SEEDS = 2**31  # A step's seed is less.


class TorchProblem(Protocol):
    """What `problems.from_torch` returns. Its draws come from the global generators."""

    has_validation: bool
    gives_feedback: bool
    most_steps: int | None

    def new_model(self) -> nn.Module:
        """Builds or copies the model for an episode."""

    def batch(self, model: nn.Module, validation: bool) -> Any:
        """Draws a batch, on the model's device."""

    def feedback_batch(self, model: nn.Module) -> Any:
        """Draws a validation batch of a training batch's size, on the model's device."""

    def outputs(self, model: nn.Module, batch: Any, tensors: Mapping[str, torch.Tensor] | None = None) -> Any:
        """Runs the model on a batch, with any `tensors` in place of its own."""

    def loss(self, outputs: Any, batch: Any) -> torch.Tensor:
        """Computes a batch's loss."""

    def metrics(self, model: nn.Module) -> dict[str, float]:
        """Measures a model that is in evaluation mode."""


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Turns gradients on within, and leaves the caller's random generators as they were."""
    devices = [] if device.type == "cpu" else [device]
    forked = torch.random.fork_rng(devices, device_type=device.type if devices else "cuda")
    with seeded_globals(0), forked, torch.enable_grad():
        yield


def seed_generators(seed: int, device: torch.device) -> None:
    """Seeds all that a model or its data may draw from. `torch.manual_seed` would take as long as a small step."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def feedback_batch(problem: TorchProblem, model: nn.Module, seed: int, device: torch.device) -> Any:
    """Draws the validation batch for the review at the step that has this seed."""
    seed_generators(seed + _SEEDS, device)
    return problem.feedback_batch(model)


def started_model(problem: TorchProblem, key: int, device: torch.device) -> nn.Module:
    """Makes an episode's model, in training mode. A frozen layer that came in evaluation mode stays in it."""
    seed_generators(derive_seed(key, "start"), device)
    model = problem.new_model()
    kept = [layer for layer in model.modules() if not layer.training and _is_a_frozen_layer_with_buffers(layer)]
    model.train()
    for layer in kept:
        layer.training = False
    return model


def trained_parameters(model: nn.Module) -> Tensors:
    """Lists the parameters that an optimizer steps, by name. A tied one comes once."""
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Puts a model in evaluation mode within, without gradients."""
    with evaluation_mode([model]), torch.no_grad():
        yield


@contextmanager
def restoring(tensors: list[torch.Tensor]) -> Iterator[None]:
    """Gives these tensors their values back afterwards."""
    kept = [tensor.detach().clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, value in zip(tensors, kept, strict=True):
            tensor.data.copy_(value)


def _is_a_frozen_layer_with_buffers(layer: nn.Module) -> bool:
    weights = list(layer.parameters(recurse=False))
    return bool(weights and list(layer.buffers(recurse=False))) and not any(w.requires_grad for w in weights)
