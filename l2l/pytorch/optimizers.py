"""The optimizers that step a PyTorch task's model: nets, or a user's own `torch.optim.Optimizer`."""

import inspect
import math
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from l2l._support.signatures import requires
from l2l.checkpoint.net_file import Description
from l2l.errors import UserError
from l2l.frameworks.nets import LoadedNet, Nets
from l2l.frameworks.torch.arrays import TORCH
from l2l.frameworks.torch.optimizer import TorchOptimizer
from l2l.nets.assignments import FROZEN, NamesByNet
from l2l.nets.rule import Rule, initial_weight_arrays
from l2l.nets.stepper import Stepper
from l2l.nets.weights import TrainedWeights
from l2l.pytorch.models import Tensors, restoring, trained_parameters
from l2l.tasks.base import NetWeights

Closure = Callable[[], torch.Tensor]  # computes the gradients, and returns the loss

_UNSAVED = Description(net="", net_options={}, unsaved_options=[], variables=[], assignment=None, saved_with=[])


class ModelOptimizer(Protocol):
    """An optimizer of one episode's model.

    Attributes:
        averages: Whether losses are reported at other weights than the gradients are taken at, as in Schedule-Free.
    """

    averages: bool

    def use_weights(self, weights: NetWeights) -> None:
        """Sets the nets' weights. A net that is left out keeps its own."""

    def take_step(self, closure: Closure) -> torch.Tensor:
        """Takes one step, and returns the loss before it."""

    def at_averages(self) -> Any:
        """Gives a context within which the model has the weights that losses are reported at."""


def loaded_net(net: Any, net_id: str) -> LoadedNet:
    """Gives a net's rule and its present weights. A net that is written in TensorFlow is a UserError."""
    if isinstance(net, Rule):
        return LoadedNet(net, initial_weight_arrays(net), _UNSAVED)
    is_only_a_rule = type(net).__module__.startswith("l2l.") and not getattr(net.rule, "runs_users_code", False)
    if not is_only_a_rule:
        raise UserError(
            "it is written in TensorFlow. On a PyTorch problem, a net is a built-in one or a subclass of l2l.nets.Rule",
            net_id,
        )
    arrays = TrainedWeights({net_id: net}).get().get(net_id, [])
    return LoadedNet(net.rule, dict(zip(net.rule.initial_weights(), arrays, strict=True)), _UNSAVED)


def with_weights(nets: Nets, weights: NetWeights) -> dict[str, dict[str, np.ndarray]]:
    """Gives each net's weights by name: those in `weights`, or else its own."""
    return {
        net_id: dict(zip(net.weights, weights.get(net_id, net.weights.values()), strict=True))
        for net_id, net in nets.items()
    }


class NetOptimizer(TorchOptimizer):
    """The `TorchOptimizer` that users get, with weights that may change between steps."""

    most_at_once = math.inf  # A baseline such as Prodigy sums over the whole model.

    def __init__(self, model: nn.Module, nets: Nets, variables: NamesByNet, horizon: int | None) -> None:
        super().__init__(model, nets, steps=horizon, net_assignments=variables | {FROZEN: ["*"]})
        self._rate_check.is_over = True
        self._models = [model]
        self.averages = any(type(net.rule).averaged_value is not Rule.averaged_value for net in nets.values())

    def use_weights(self, weights: NetWeights) -> None:
        named = with_weights(self._nets, weights)
        self._use({net_id: net._replace(weights=named[net_id]) for net_id, net in self._nets.items()})

    def take_step(self, closure: Closure) -> torch.Tensor:
        loss = closure()
        self._step()
        return loss

    def proposed_steps(self, gradients: Tensors) -> Tensors:
        """Computes the steps that these gradients would lead to, for the parameters that have taken one before."""
        settings, variables, states = self._read()
        parameters = self._named()
        orders = {name: self._slots[parameters[name]].order for name in variables}
        inputs = [variables[name]._replace(gradient=gradients[name].permute(order)) for name, order in orders.items()]
        totals = self._stepper.totals([variable.value for variable in inputs], states)
        plain = Stepper(TORCH, {net_id: net.rule for net_id, net in self._nets.items()})  # A fused one changes states.
        steps, _ = plain.step(settings._replace(totals=totals), inputs, states)
        pairs = zip(orders.items(), steps, strict=True)
        return {name: step.permute(np.argsort(order).tolist()) for (name, order), step in pairs}

    def features(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Yields each variable's `Rule.last_features`, if it has any, with its net's id."""
        stepped = [parameter for parameter, state in self.state.items() if state]
        for pending in map(self._parameter_step, stepped):
            for net_id, leaves in pending.states.items():
                if (features := self._stepper.last_features(net_id, pending.outline(), leaves)) is not None:
                    yield net_id, features

    @contextmanager
    def at_averages(self) -> Iterator[None]:
        stepped = [parameter for parameter, state in self.state.items() if state and self.averages]
        with restoring(stepped):
            for pending in map(self._parameter_step, stepped):
                value = pending.outline().detach()
                average = self._stepper.averaged_value(value, pending.states)
                value.copy_(value if average is None else average)
            yield


class UsersOptimizer(NamedTuple):
    """A user's function from a model's parameters to a PyTorch optimizer, or to a pair of one and its scheduler."""

    make: Callable[[list[torch.Tensor]], Any]


class WrappedOptimizer:
    """A user's PyTorch optimizer. If it has `train` and `eval`, as Schedule-Free has, it is taken to average."""

    def __init__(self, model: nn.Module, users: UsersOptimizer) -> None:
        made = users.make(list(trained_parameters(model).values()))
        has_scheduler = isinstance(made, tuple) and len(made) == 2
        self._optimizer: Any = made[0] if has_scheduler else made
        self._scheduler: Any = made[1] if has_scheduler else None
        if not isinstance(self._optimizer, torch.optim.Optimizer):
            raise UserError(
                f"given parameters and a rate, it should return a PyTorch optimizer; got {reprlib.repr(made)}"
            )
        stepped = {parameter for group in self._optimizer.param_groups for parameter in group["params"]}
        if not stepped <= set(model.parameters()):
            raise UserError("should return a new optimizer of the parameters that it is given, but this one has others")
        self._needs_closure = requires(self._optimizer.step, "closure")
        self.averages = hasattr(self._optimizer, "train") and hasattr(self._optimizer, "eval")
        if self.averages:
            self._optimizer.train()

    def use_weights(self, weights: NetWeights) -> None:
        pass

    def take_step(self, closure: Closure) -> torch.Tensor:
        loss = closure()
        self._optimizer.step(*[closure] if self._needs_closure else [])
        if self._scheduler:
            self._scheduler.step()
        return loss

    @contextmanager
    def at_averages(self) -> Iterator[None]:
        if not self.averages:
            yield
            return
        # Going there and back would round the weights.
        with restoring([parameter for group in self._optimizer.param_groups for parameter in group["params"]]):
            self._optimizer.eval()
            try:
                yield
            finally:
                self._optimizer.train()


def takes_parameters(make: Callable[..., object]) -> bool:
    """Tells a function of the parameters and a rate from one of a rate alone, such as a net's class."""
    try:
        inspect.signature(make).bind("parameters", "rate")
    except TypeError:
        return False
    return not hasattr(make, "initial_state")
