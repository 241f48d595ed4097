"""The optimizers that are compared. Those that aren't l2l's are PyTorch's, or their authors' own."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.05
CONVOLUTIONS = nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d


class Scheduled:
    """Steps several optimizers as one, with a warm-up and a cosine decay."""

    def __init__(self, optimizers: Sequence[torch.optim.Optimizer], steps: int, warms_up: bool = True) -> None:
        share = partial(_share_of_rate, steps=steps, warm_up=_warm_up(steps) if warms_up else 0)
        self._schedules = [torch.optim.lr_scheduler.LambdaLR(optimizer, share) for optimizer in optimizers]

    def step(self) -> None:
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.step()


class RoundedProducts(TorchFunctionMode):
    """Multiplies Muon's bfloat16 matrices in float32, and rounds. A CPU without AVX-512 would otherwise take days."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function in (torch.addmm, torch.Tensor.matmul):
            return function(*(matrix.float() for matrix in args), **kwargs or {}).bfloat16()
        return function(*args, **kwargs or {})


class Muon(Scheduled):
    """On hidden matrices, and on filters taken as matrices, at the size of AdamW's step. The rest get AdamW."""

    def __init__(self, model: nn.Module, steps: int, rate: float) -> None:
        outer = outer_weights(model)
        self._views = {
            weight: weight.detach().view(len(weight), -1)
            for weight in trained(model)
            if weight not in outer and 1 < len(weight) < weight.numel()
        }
        rest = [weight for weight in trained(model) if weight not in self._views]
        optimizers = [torch.optim.AdamW(rest, rate, weight_decay=WEIGHT_DECAY)]
        if self._views:
            matrices = self._views.values()
            optimizers.append(torch.optim.Muon(matrices, rate, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"))
        super().__init__(optimizers, steps)

    def step(self) -> None:
        for weight, view in self._views.items():
            view.grad = weight.grad.reshape(view.shape)
        with RoundedProducts():
            super().step()


def outer_weights(model: nn.Module) -> set[nn.Parameter]:
    """Finds the weights that Muon's authors leave to AdamW: embeddings, a first convolution and the last layer."""
    tables = [layer for layer in model.modules() if isinstance(layer, nn.Embedding | nn.EmbeddingBag)]
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | CONVOLUTIONS)]
    first_convolution = [layer for layer in layers[:1] if isinstance(layer, CONVOLUTIONS)]
    return {layer.weight for layer in tables + first_convolution + layers[-1:]}


def adamw(model: nn.Module, steps: int, rate: float) -> Scheduled:
    return Scheduled([torch.optim.AdamW(trained(model), rate, weight_decay=WEIGHT_DECAY)], steps)


def prodigy(model: nn.Module, steps: int) -> Scheduled:
    """At its defaults, with the cosine decay that its authors advise."""
    from prodigyopt import Prodigy

    return Scheduled([Prodigy(trained(model))], steps, warms_up=False)


def schedule_free(model: nn.Module, steps: int) -> torch.optim.Optimizer:
    """At its defaults, with the warm-up that its authors advise."""
    from schedulefree import AdamWScheduleFree

    optimizer = AdamWScheduleFree(trained(model), warmup_steps=_warm_up(steps))
    optimizer.train()
    return optimizer


def trained(model: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in model.parameters() if weight.requires_grad]


def _warm_up(steps: int) -> int:
    return math.ceil(WARM_UP_SHARE * steps)


def _share_of_rate(step: int, steps: int, warm_up: int) -> float:
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
