"""One episode of a PyTorch task while it is under way: a model that an optimizer trains."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import torch
from torch import nn

from l2l.pytorch.models import (
    Tensors,
    TorchProblem,
    evaluating,
    feedback_batch,
    restoring,
    seed_generators,
    trained_parameters,
)
from l2l.pytorch.optimizers import ModelOptimizer, NetOptimizer
from l2l.tasks.base import NetWeights


class Run(Protocol):
    """An episode that is under way. A seed fixes an evaluation's batch and dropout. Particles give a loss for each."""

    def use_weights(self, weights: NetWeights) -> None:
        """Sets the nets' weights."""

    def step(self, seed: int, is_reported: bool) -> torch.Tensor:
        """Takes a step, and returns the training loss before it. One that isn't reported may ignore averaging."""

    def training_loss(self, seed: int) -> torch.Tensor:
        """Computes the training loss, and changes nothing."""

    def validation_loss(self, seed: int) -> torch.Tensor:
        """Computes the validation loss, in evaluation mode."""

    def features(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Yields each variable's `Rule.last_features`, if it has any, with its net's id."""

    def reported_model(self) -> Any:
        """Gives a context whose value is the model with the weights that results are reported at."""


class SingleRun:
    """A model and its optimizer, as in a user's own training loop."""

    def __init__(
        self,
        problem: TorchProblem,
        model: nn.Module,
        optimizer: ModelOptimizer,
        device: torch.device,
        gives_feedback: bool = False,
    ) -> None:
        self._problem = problem
        self._model = model
        self.optimizer = optimizer
        self._device = device
        self._parameters = trained_parameters(model)
        self._has_buffers = bool(list(model.buffers()))
        self._seed = 0  # of the present step
        if gives_feedback and isinstance(optimizer, NetOptimizer):
            optimizer.validation = partial(SingleRun._feedback_loss, weakref.proxy(self))  # A cycle would hold memory.

    def use_weights(self, weights: NetWeights) -> None:
        self.optimizer.use_weights(weights)

    def step(self, seed: int, is_reported: bool) -> torch.Tensor:
        self._seed = seed
        if not (self.optimizer.averages and (is_reported or self._has_buffers)):
            return self.optimizer.take_step(partial(self._backward, seed))
        # The buffers, such as batch normalization's statistics, must be those of the averaged weights.
        with self.optimizer.at_averages(), torch.no_grad():
            loss = self._loss(seed, validation=False)
        with restoring(list(self._model.buffers())):
            self.optimizer.take_step(partial(self._backward, seed))
        return loss

    def training_loss(self, seed: int) -> torch.Tensor:
        with restoring(list(self._model.buffers())), self.optimizer.at_averages(), torch.no_grad():
            return self._loss(seed, validation=False)

    def validation_loss(self, seed: int) -> torch.Tensor:
        with self.optimizer.at_averages(), evaluating(self._model):
            return self._loss(seed, validation=True)

    def features(self) -> Iterator[tuple[str, torch.Tensor]]:
        if isinstance(self.optimizer, NetOptimizer):
            yield from self.optimizer.features()

    @contextmanager
    def reported_model(self) -> Iterator[nn.Module]:
        with self.optimizer.at_averages():
            yield self._model

    def gradients(self, seed: int) -> Tensors:
        """Computes the gradients that a step with this seed would follow, and changes nothing."""
        with restoring(list(self._model.buffers())):
            self._backward(seed)
        return {
            name: torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()
            for name, parameter in self._parameters.items()
        }

    def _backward(self, seed: int) -> torch.Tensor:
        for parameter in self._parameters.values():
            parameter.grad = None
        loss = self._loss(seed, validation=False)
        loss.backward()
        return loss.detach()

    def _feedback_loss(self) -> torch.Tensor:
        batch = feedback_batch(self._problem, self._model, self._seed, self._device)
        return self._problem.loss(self._problem.outputs(self._model, batch), batch)

    def _loss(self, seed: int, validation: bool) -> torch.Tensor:
        seed_generators(seed, self._device)
        batch = self._problem.batch(self._model, validation)
        return self._problem.loss(self._problem.outputs(self._model, batch), batch)
