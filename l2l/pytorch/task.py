"""A PyTorch problem as a task."""

import reprlib
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import nn

from l2l.baselines.adamw import AdamW
from l2l.baselines.base import NET_ID as BASELINE_ID
from l2l.errors import UserError
from l2l.frameworks.nets import Nets
from l2l.frameworks.torch import layouts
from l2l.frameworks.torch.optimizer import fused_feedback_for
from l2l.nets.assignments import Model, NamesByNet
from l2l.nets.rule import Rule
from l2l.pytorch.adamw import FusedAdamW
from l2l.pytorch.batched import BatchedRun
from l2l.pytorch.loop import InTurnLoop, TorchLoop
from l2l.pytorch.models import CPU, TorchProblem, isolated, started_model, trained_parameters
from l2l.pytorch.optimizers import (
    ModelOptimizer,
    NetOptimizer,
    UsersOptimizer,
    WrappedOptimizer,
    loaded_net,
    takes_parameters,
)
from l2l.pytorch.runs import SingleRun
from l2l.tasks.base import PYTORCH, InnerLoop, InnerOptimizer
from l2l.tasks.options import RunSize, UnrollOptions
from l2l.tasks.problems import require_validation_loss

_NET_ID = "net"
_MOST_BATCHED_WEIGHTS = 100_000  # A larger model's arithmetic outweighs the cost of calling each operation.
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_PROBES = 2
_SLOW_FALLBACK = "There is a performance drop"  # as `torch.vmap` warns of an operation that it loops over


class TorchTask:
    """Meets `l2l.tasks.base.Task` for a problem from `problems.from_torch`.

    Args:
        problem: The problem.
        key: Fixes the model that is built to look at.
        validates: Whether the target is the validation loss.
    """

    framework = PYTORCH

    def __init__(self, problem: TorchProblem, key: int, validates: bool) -> None:
        if validates:
            require_validation_loss(problem)
        self._problem = problem
        self.validates = validates
        self.most_steps = problem.most_steps
        self._gives_feedback = validates and problem.gives_feedback
        with isolated(CPU):
            model = started_model(problem, key, CPU)
        parameters = trained_parameters(model).values()
        self.model = _described(model)
        self._device = next(iter(parameters)).device
        self._size = sum(parameter.numel() for parameter in parameters)
        self._has_half_precision = any(parameter.dtype.itemsize < torch.float32.itemsize for parameter in parameters)

    def inner_loop(self, optimizer: InnerOptimizer, options: UnrollOptions) -> TorchLoop:
        users = optimizer.nets.get(_NET_ID)
        baseline = optimizer.nets.get(BASELINE_ID)
        is_users = isinstance(users, UsersOptimizer)
        nets, variables = ({}, {}) if is_users else self._nets_of(optimizer)

        def new_optimizer(model: nn.Module, horizon: int | None) -> ModelOptimizer:
            if isinstance(users, UsersOptimizer):
                return WrappedOptimizer(model, users)
            if isinstance(baseline, AdamW) and not self._has_half_precision:  # The rule keeps its state in float32.
                return FusedAdamW(model, baseline, optimizer.variables[BASELINE_ID])
            return NetOptimizer(model, nets, variables, horizon)

        def new_run(key: int, horizon: int | None) -> SingleRun:
            model = self._started_model(key)
            return SingleRun(self._problem, model, new_optimizer(model, horizon), self._device, self._gives_feedback)

        samples = options.estimator != "backprop" and _has_features(nets)  # Only evolution strategies read them.
        return TorchLoop(self._problem, new_run, list(nets), self.validates, self._device, samples_features=samples)

    def particle_loop(self, optimizer: InnerOptimizer, options: UnrollOptions, run_size: RunSize) -> InnerLoop:
        nets, variables = self._nets_of(optimizer)

        def new_run(key: int, horizon: int | None) -> BatchedRun:
            model = self._started_model(key)
            return BatchedRun(self._problem, model, nets, variables, horizon, options.particles, self._gives_feedback)

        batched = TorchLoop(
            self._problem, new_run, list(nets), self.validates, self._device, options.particles, _has_features(nets)
        )
        obstacle = self._obstacle_to_batching(batched, nets, options)
        return InTurnLoop(self.inner_loop(optimizer, options), options.particles, obstacle) if obstacle else batched

    def adopt(self, make: Callable[..., object], rate: float) -> InnerOptimizer:
        variables = {_NET_ID: list(self.model.shapes)}
        if takes_parameters(make):
            users = UsersOptimizer(lambda parameters: make(parameters, rate))
            with isolated(self._device):
                WrappedOptimizer(self._started_model(key=0), users)  # for its errors
            return InnerOptimizer({_NET_ID: users}, variables)
        net = make(rate)
        if not hasattr(net, "initial_state"):
            raise UserError(
                "on a PyTorch problem, write it as `lambda parameters, rate: torch.optim.Adamax(parameters, rate)`; "
                f"given only a rate, it returned {reprlib.repr(net)}"
            )
        return InnerOptimizer({_NET_ID: net}, variables)

    def untouched(self) -> AbstractContextManager[None]:
        return nullcontext()

    def require_repeatable(self, who_needs: str) -> None:
        if not np.allclose(self.probe(), self.probe(), rtol=1e-3, equal_nan=True):
            raise UserError(
                f"{who_needs} a problem that follows the seed, but this one gave other losses from the same seed. Have "
                "the model and the data draw from the global generators of PyTorch, NumPy or `random`"
            )

    def warn_if_unseeded(self) -> None:
        pass

    def supports_second_derivatives(self) -> bool:
        return False

    def probe(self) -> list[float]:
        with isolated(self._device):
            model = self._started_model(key=0)
            optimizer = WrappedOptimizer(model, UsersOptimizer(torch.optim.SGD))
            run = SingleRun(self._problem, model, optimizer, self._device)
            losses = [run.training_loss(seed) for seed in range(_PROBES)]
            losses += [run.validation_loss(seed=0)] if self.validates else []
            return [float(tensor.float().norm()) for tensor in (*losses, *run.gradients(seed=0).values())]

    def _started_model(self, key: int) -> nn.Module:
        model = started_model(self._problem, key, self._device)
        if list(trained_parameters(model)) != list(self.model.shapes):
            raise UserError("the function should build the same model each time, but its parameters' names differ")
        return model

    def _nets_of(self, optimizer: InnerOptimizer) -> tuple[Nets, NamesByNet]:
        """Picks the nets that step some of this task's variables, with those variables' names."""
        variables = {
            net_id: present
            for net_id, names in optimizer.variables.items()
            if (present := [name for name in names if name in self.model.shapes])
        }
        return {net_id: loaded_net(optimizer.nets[net_id], net_id) for net_id in variables}, variables

    def _obstacle_to_batching(self, batched: TorchLoop, nets: Nets, options: UnrollOptions) -> str | None:
        """Says why the particles shouldn't run together, if so. It takes one step to find out."""
        if options.compile == "never":
            return 'compile is "never"'
        if self._has_half_precision:
            return "the model has half precision"
        if self._size > _MOST_BATCHED_WEIGHTS and options.compile != "always":
            return f"the model has over {_MOST_BATCHED_WEIGHTS:,} weights"
        if self._device == CPU and fused_feedback_for(nets) and options.compile != "always":
            return "the net's fused kernel is faster"
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", _SLOW_FALLBACK)
                batched.unroll({}, batched.start(key=0, horizon=None), length=1)
        except (RuntimeError, UserWarning, ValueError, TypeError, AssertionError):
            return "torch.vmap can't run the model"
        return None


def _has_features(nets: Nets) -> bool:
    return any(type(net.rule).last_features is not Rule.last_features for net in nets.values())


def _described(model: nn.Module) -> Model:
    """Describes a model's parameters as nets see them."""
    trained = trained_parameters(model)
    for name, parameter in trained.items():
        if parameter.is_complex():
            raise UserError(f'the parameter "{name}" is complex, but nets step real ones; keep it as two')
    kinds = layouts.in_layers(model.modules())
    outer = _outer_weights(model)
    return Model(
        shapes={
            name: tuple(parameter.permute(layouts.order_of(parameter, kinds[parameter])).shape)
            for name, parameter in trained.items()
        },
        fixed=[name for name, _ in model.named_parameters() if name not in trained],
        outer=[name for name, parameter in trained.items() if parameter in outer],
    )


def _outer_weights(model: nn.Module) -> set[torch.Tensor]:
    """Finds the weights of the embeddings, of a first convolution and of the last layer."""
    tables = [layer for layer in model.modules() if isinstance(layer, nn.Embedding | nn.EmbeddingBag)]
    layers = [layer for layer in model.modules() if isinstance(layer, (nn.Linear, *_CONVOLUTIONS))]
    first_convolution = [layer for layer in layers[:1] if isinstance(layer, _CONVOLUTIONS)]
    return {weight for layer in tables + first_convolution + layers[-1:] for weight in layer.parameters()}
