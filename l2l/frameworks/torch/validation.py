"""Takes a validation loss and its gradients, and leaves the model as it was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import nn

from l2l._support.instances import living_instances
from l2l.errors import UserError
from l2l.frameworks.torch import sharding

ValidationLoss = Callable[[], torch.Tensor]


class Feedback(NamedTuple):
    """A validation batch's loss, and its gradients by parameter. Without validation data it is empty."""

    loss: torch.Tensor | None = None
    gradients: Mapping[torch.Tensor, torch.Tensor | None] = {}


def models_of(parameters: Sequence[torch.Tensor]) -> list[nn.Module]:
    """Finds the outermost modules that have any of these parameters."""
    wanted = set(parameters)
    modules = [module for module in living_instances(nn.Module) if "_modules" in vars(module)]
    inner = {id(child) for module in modules for child in module.children()}
    return [module for module in modules if id(module) not in inner and not wanted.isdisjoint(module.parameters())]


def feedback_of(validation: ValidationLoss, parameters: Sequence[torch.Tensor], models: list[nn.Module]) -> Feedback:
    """Calls a user's function with the models in evaluation mode, and differentiates its loss."""
    with evaluation_mode(models), _differentiable_recurrence(models), torch.enable_grad():
        if _is_distributed(parameters, models):
            return _by_backward(validation, parameters, models)
        loss = _checked(validation())
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
    return Feedback(loss.detach(), dict(zip(parameters, gradients, strict=True)))


@contextmanager
def evaluation_mode(models: Sequence[nn.Module]) -> Iterator[None]:
    """Puts models in evaluation mode within, and then gives each layer its own mode back."""
    modes = [(layer, layer.training) for model in models for layer in model.modules()]
    were_training = [model.training for model in models]
    for model in models:
        model.eval()
    try:
        yield
    finally:
        for model, was_training in zip(models, were_training, strict=True):
            model.train(was_training)  # A layer may do more in it than set its flag.
        for layer, is_training in modes:
            if layer.training != is_training:
                layer.training = is_training


@contextmanager
def _differentiable_recurrence(models: Sequence[nn.Module]) -> Iterator[None]:
    """Has recurrent layers train without dropout within, since cuDNN can't differentiate them in evaluation mode."""
    layers = [layer for model in models for layer in model.modules() if isinstance(layer, nn.RNNBase)]
    rates = [layer.dropout for layer in layers]
    for layer in layers:
        layer.training = True
        layer.dropout = 0.0
    try:
        yield
    finally:
        for layer, rate in zip(layers, rates, strict=True):
            layer.dropout = rate


def _is_distributed(parameters: Sequence[torch.Tensor], models: Sequence[nn.Module]) -> bool:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return False
    layers = (layer for model in models for layer in model.modules())
    is_replicated = any(isinstance(layer, nn.parallel.DistributedDataParallel) for layer in layers)
    return is_replicated or any(map(sharding.is_sharded, parameters))


def _by_backward(validation: ValidationLoss, parameters: Sequence[torch.Tensor], models: list[nn.Module]) -> Feedback:
    """Takes the gradients from `backward`, in which DDP and FSDP average them over their processes."""
    all_parameters = {*parameters, *(parameter for model in models for parameter in model.parameters())}
    # They are copied, since they may be views of DDP's buckets.
    kept = {parameter: None if parameter.grad is None else parameter.grad.clone() for parameter in all_parameters}
    for parameter in all_parameters:
        parameter.grad = None
    try:
        loss = _checked(validation())
        loss.backward()
        gradients = {parameter: parameter.grad for parameter in parameters}
    finally:
        for parameter, gradient in kept.items():
            parameter.grad = gradient
    return Feedback(loss.detach(), gradients)


def _checked(loss: object) -> torch.Tensor:
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
        found = f"a tensor of shape {list(loss.shape)}" if isinstance(loss, torch.Tensor) else type(loss).__name__
        raise UserError(
            f"should return a batch's loss as a scalar tensor, without `.item()`; got {found}", "validation"
        )
    if not loss.requires_grad:
        raise UserError("its loss has no gradient; compute it without `torch.no_grad` or `detach`", "validation")
    return loss.reshape(())
