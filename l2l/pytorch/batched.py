"""All particles of an episode at once, as one model whose tensors have a first axis of particles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import optree
import torch
from torch import nn

from l2l.frameworks.nets import Nets
from l2l.frameworks.torch import layouts
from l2l.frameworks.torch.arrays import TORCH
from l2l.frameworks.torch.validation import evaluation_mode
from l2l.nets.assignments import NamesByNet
from l2l.nets.rule import REVIEW_PERIOD
from l2l.nets.stepper import StackedStates, Stepper, StepSettings, VariableInputs, Weights, with_validation
from l2l.pytorch.models import (
    Tensors,
    TorchProblem,
    evaluating,
    feedback_batch,
    restoring,
    seed_generators,
    trained_parameters,
)
from l2l.pytorch.optimizers import with_weights
from l2l.tasks.base import NetWeights


class BatchedRun:
    """Runs particles under `torch.vmap`. They share their start, their batches and their dropout.

    It takes the steps of a `SingleRun` for each particle, up to rounding.
    """

    def __init__(
        self,
        problem: TorchProblem,
        model: nn.Module,
        nets: Nets,
        variables: NamesByNet,
        horizon: int | None,
        particles: int,
        gives_feedback: bool,
    ) -> None:
        self._problem = problem
        self._model = model
        self._nets = nets
        self._horizon = horizon
        self._particles = particles
        self._gives_feedback = gives_feedback
        self._steps = 0

        parameters = trained_parameters(model)
        net_ids = {name: [net_id for net_id in nets if name in variables[net_id]] for name in parameters}
        stepped = {name: parameter for name, parameter in parameters.items() if net_ids[name]}
        kinds = layouts.in_layers(model.modules())
        self._orders = [layouts.order_of(parameter, kinds[parameter]) for parameter in stepped.values()]
        self._values = {
            name: self._for_each_particle(parameter).requires_grad_() for name, parameter in stepped.items()
        }
        self._buffers = {name: self._for_each_particle(buffer) for name, buffer in model.named_buffers()}
        self._device = next(iter(stepped.values())).device

        self._stepper = Stepper(TORCH, {net_id: net.rule for net_id, net in nets.items()})
        starts = self._as_nets_see([parameter.detach() for parameter in stepped.values()])
        states = [self._stepper.first_states(net_ids[name], start) for name, start in zip(stepped, starts, strict=True)]
        self._groups = self._stepper.groups(starts, states)
        self._states = optree.tree_map(self._for_each_particle, self._stepper.stacked(self._groups, states))
        self.use_weights({})

    def use_weights(self, weights: NetWeights) -> None:
        def tensor_of(weight: np.ndarray, like: np.ndarray) -> torch.Tensor:
            return torch.tensor(weight, device=self._device).expand(self._particles, *like.shape)

        own = with_weights(self._nets, {})
        self._weights = optree.tree_map(tensor_of, with_weights(self._nets, weights), own)

    def step(self, seed: int, is_reported: bool) -> torch.Tensor:
        losses = self._losses(seed, validation=False)
        values = list(self._values.values())
        gradients = torch.autograd.grad(losses.sum(), values)
        is_due = self._stepper.has_reviews and self._steps % REVIEW_PERIOD == 0
        feedback = self._feedback(seed) if is_due and self._gives_feedback else ()
        with torch.no_grad():
            particle_step = torch.vmap(partial(self._particle_step, is_due))
            steps, self._states = particle_step(self._weights, gradients, values, self._states, *feedback)
            torch._foreach_add_(values, steps)
        self._steps += 1
        return losses.detach()

    def training_loss(self, seed: int) -> torch.Tensor:
        with restoring(list(self._buffers.values())), torch.no_grad():
            return self._losses(seed, validation=False)

    def validation_loss(self, seed: int) -> torch.Tensor:
        with evaluating(self._model):
            return self._losses(seed, validation=True)

    def features(self) -> Iterator[tuple[str, torch.Tensor]]:
        values = self._as_nets_see([value[0] for value in self._values.values()])
        for group, states in zip(self._groups, self._states, strict=True):
            for places, leaves in zip(group.batches, states, strict=True):
                if (features := self._stepper.last_features(group.net_id, values[places[0]], leaves)) is not None:
                    yield group.net_id, features

    @contextmanager
    def reported_model(self) -> Iterator[nn.Module]:
        load_means(self._model, self._values | self._buffers)
        yield self._model

    def _feedback(self, seed: int) -> tuple[torch.Tensor, Sequence[torch.Tensor]]:
        """Computes the particles' losses on a validation batch, and their gradients."""
        with evaluation_mode([self._model]):
            losses = self._losses_on(feedback_batch(self._problem, self._model, seed, self._device))
        return losses.detach(), torch.autograd.grad(losses.sum(), list(self._values.values()), materialize_grads=True)

    def _losses(self, seed: int, validation: bool) -> torch.Tensor:
        seed_generators(seed, self._device)
        return self._losses_on(self._problem.batch(self._model, validation))

    def _losses_on(self, batch: Any) -> torch.Tensor:
        def loss(tensors: Tensors) -> torch.Tensor:
            return self._problem.loss(self._problem.outputs(self._model, batch, tensors), batch)

        return torch.vmap(loss, randomness="same")(self._values | self._buffers)

    def _particle_step(
        self,
        is_due: bool,
        weights: Weights,
        gradients: Any,
        values: Any,
        states: StackedStates,
        validation_loss: torch.Tensor | None = None,
        validation_gradients: Any = None,
    ) -> tuple[list[torch.Tensor], StackedStates]:
        values = self._as_nets_see(values)
        step = torch.tensor(self._steps, dtype=torch.int32, device=self._device)
        inputs = [VariableInputs(*pair, step) for pair in zip(self._as_nets_see(gradients), values, strict=True)]
        steps_left = None if self._horizon is None else self._horizon - self._steps
        settings = StepSettings(weights, steps_left, self._stepper.stacked_totals(values, self._groups, states))
        if is_due:
            informed = with_validation(inputs, validation_gradients and self._as_nets_see(validation_gradients))
            with_loss = settings._replace(validation_loss=validation_loss)
            states = self._stepper.review_stacked(with_loss, informed, self._groups, states)
        steps, states = self._stepper.step_stacked(settings, inputs, self._groups, states)
        return [
            step.permute(np.argsort(order).tolist()) for step, order in zip(steps, self._orders, strict=True)
        ], states

    def _as_nets_see(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        return [tensor.permute(order) for tensor, order in zip(tensors, self._orders, strict=True)]

    def _for_each_particle(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch.stack([tensor.detach()] * self._particles)


@torch.no_grad()
def load_means(model: nn.Module, by_particle: Tensors) -> None:
    """Sets a model's parameters and buffers of these names to the means over the first axis."""
    tensors = dict(model.named_parameters()) | dict(model.named_buffers())
    for name, stacked in by_particle.items():
        tensors[name].copy_(stacked.mean(0) if stacked.is_floating_point() else stacked[0])
