"""TorchOptimizer: a learned optimizer wherever PyTorch takes one."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.optim.optimizer import ParamsT

from l2l._support.naming import unique_name
from l2l._support.validation import NonNegative, check
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.stepper import Inputs, Setting, States, Stepper, Totals
from l2l.frameworks.torch import layouts
from l2l.frameworks.torch.arrays import TORCH, full_precision
from l2l.nets.assignments import Assignments
from l2l.nets.rules.base import Rule
from l2l.nets.rules.steered.horizon_mlp import HorizonMLP

FORMAT_VERSION = 1

Group = dict[str, Any]

_MOST_AT_ONCE = 2**22  # numbers. It bounds the memory that a step takes besides its state.


class _Slot(NamedTuple):
    """How one parameter is stepped."""

    order: layouts.Order
    net_ids: tuple[str, ...]


class _Due(NamedTuple):
    """A parameter that has a gradient."""

    parameter: torch.Tensor
    group: Group
    value: torch.Tensor  # a view of it, in Keras's layout
    states: States


class TorchOptimizer(torch.optim.Optimizer):
    """A PyTorch optimizer that takes a net's steps: parameter += lr · step.

    Args:
        params: A module, parameters, named parameters or groups. Without a module, a matrix is taken for a linear
            layer's weight, and more axes for a convolution's.
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
            By default `general-2` if `steps` is given, and otherwise `general`.
        lr: Multiplies the step. Groups and schedulers may set it.
        weight_decay: Decoupled, as in AdamW: each step first multiplies a parameter by 1 − lr · weight_decay.
        steps: How many steps the run will have. The nets are told, and it may go on past them.
        net_assignments: Which net steps which parameters, by their names, or by their numbers if they have none. By
            default, those that the nets were saved or last bound with.
        module: The model, if `params` is something else, for its parameters' names and layouts.

    Raises:
        UserError: If there are no such nets, one is written in TensorFlow, or a parameter is complex.

    Examples:
        >>> model = nn.Linear(4, 1)
        >>> optimizer = TorchOptimizer(model)
        >>> model(torch.ones(4)).backward()
        >>> optimizer.step()
    """

    _steps_left: int | None = None  # for pickles that have none

    def __init__(
        self,
        params: nn.Module | ParamsT,
        optimizer: "nets.Source | None" = None,
        lr: float | torch.Tensor = 1.0,
        weight_decay: float = 0.0,
        *,
        steps: int | None = None,
        net_assignments: Assignments | None = None,
        module: nn.Module | None = None,
    ) -> None:
        if isinstance(params, nn.Module):
            module = params
            params = list(params.parameters())
        self._steps_left = nets.checked_steps(steps)
        self._use(nets.load(nets.chosen(optimizer, steps)))
        self._patterns = nets.patterns_for(self._nets, net_assignments)
        self._orders = layouts.in_module(module) if module is not None else {}
        self._names = {parameter: name for name, parameter in module.named_parameters()} if module is not None else {}
        self._slots: dict[torch.Tensor, _Slot] = {}
        rate = lr if isinstance(lr, torch.Tensor) else check(NonNegative, lr, "lr")
        super().__init__(params, {"lr": rate, "weight_decay": check(NonNegative, weight_decay, "weight_decay")})
        if net_assignments is not None:  # Saved ones may yet be replaced by a state_dict's.
            self._assign()

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Steps each parameter that has a gradient.

        Args:
            closure: Computes the gradients, and returns the loss.

        Returns:
            What the closure returned.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        self._assign()
        with torch.no_grad():
            rounds = list(self._rounds())
            totals = self._totals([due for all_due in rounds for due in all_due])
            while rounds:  # so that each part's old states are freed before the next is stepped
                self._step_together(rounds.pop(), totals)
        if self._steps_left is not None:
            self._steps_left -= 1
        return loss

    def state_dict(self) -> dict[str, Any]:
        """PyTorch's usual one, with the nets and each parameter's layout as plain values under the key `l2l`."""
        self._assign()
        slots = [self._slots[parameter] for parameter in self._parameters()]
        own = {
            "format_version": FORMAT_VERSION,
            "nets": [list(pair) for pair in nets.packed(self._nets)],
            "net_assignments": self._patterns,
            "layout": [[slot.order, list(slot.net_ids)] for slot in slots],
            "steps_left": self._steps_left,
        }
        return super().state_dict() | {"l2l": own}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes the saved nets in place of its own, and goes on exactly."""
        own = state_dict.get("l2l")
        if own and own["format_version"] != FORMAT_VERSION:
            raise UserError(f"the optimizer was saved in format {own['format_version']}, by a newer l2l; upgrade l2l")
        loaded = nets.unpacked(own["nets"]) if own else self._nets
        for state in state_dict["state"].values():
            if not all(key == "step" or key.rpartition("/")[0] in loaded for key in state):
                raise UserError(f"the state_dict is another optimizer's: its state has {list(state)}")
        super().load_state_dict({key: value for key, value in state_dict.items() if key != "l2l"})
        if own:
            self._use(loaded)
            self._patterns = own["net_assignments"]
            self._steps_left = own.get("steps_left")
            pairs = zip(self._parameters(), own["layout"], strict=True)
            self._slots = {parameter: _Slot(list(order), tuple(net_ids)) for parameter, (order, net_ids) in pairs}
        # PyTorch has rounded the states to their parameters' types.
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        for parameter, key in zip(self._parameters(), keys, strict=True):
            for name, tensor in state_dict["state"].get(key, {}).items():
                self.state[parameter][name] = tensor.to(parameter.device, copy=True)

    def __getstate__(self) -> dict[str, Any]:
        """For copies and pickles, which PyTorch would make of its own attributes alone."""
        own = {name: getattr(self, name) for name in ("_patterns", "_orders", "_names", "_slots", "_steps_left")}
        return super().__getstate__() | own | {"_packed": nets.packed(self._nets)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_packed"})
        if "_packed" in state:
            self._use(nets.unpacked(state["_packed"]))

    def _use(self, loaded: nets.Nets) -> None:
        self._nets = loaded
        self._stepper = _stepper_for({net_id: net.rule for net_id, net in loaded.items()})
        self._weights: dict[torch.device, dict[str, dict[str, torch.Tensor]]] = {}

    def _parameters(self) -> list[torch.Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _assign(self) -> None:
        """Finds the layouts and nets of any parameters that are new."""
        parameters = self._parameters()
        if all(parameter in self._slots for parameter in parameters):
            return
        given_names = [name for group in self.param_groups for name in group.get("param_names", [])]
        orders = {parameter: self._orders.get(parameter) or layouts.assumed(parameter) for parameter in parameters}
        shapes: dict[str, tuple[int, ...]] = {}
        for number, parameter in enumerate(parameters):
            name = given_names[number] if given_names else self._names.get(parameter, str(number))
            if parameter.is_complex():
                raise UserError(f'the parameter "{name}" is complex, but nets step real ones; keep it as two')
            shapes[unique_name(name, shapes)] = tuple(parameter.shape[axis] for axis in orders[parameter])
        for parameter, net_ids in zip(parameters, self._stepper.net_ids(self._patterns, shapes), strict=True):
            self._slots.setdefault(parameter, _Slot(orders[parameter], net_ids))

    def _rounds(self) -> Iterator[list[_Due]]:
        """The parameters to step, in parts that are on one device. Those of one shape stay together."""
        by_device: dict[torch.device, dict[torch.Tensor, _Due]] = defaultdict(dict)
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and self._slots[parameter].net_ids:
                    by_device[parameter.device][parameter] = self._due(parameter, group)
        for all_due in by_device.values():
            part: list[_Due] = []
            size = 0
            for due in sorted(all_due.values(), key=lambda due: due.parameter.numel()):
                if part and size + due.parameter.numel() > _MOST_AT_ONCE:
                    yield part
                    part = []
                    size = 0
                part.append(due)
                size += due.parameter.numel()
            yield part

    def _due(self, parameter: torch.Tensor, group: Group) -> _Due:
        """It also gives the parameter a state if it has none yet."""
        order, net_ids = self._slots[parameter]
        value = parameter.permute(order)
        state = self.state[parameter]
        if not state:
            with full_precision(parameter.device):
                states = self._stepper.first_states(net_ids, value)
            state.update(_by_key(states), step=torch.zeros((), dtype=torch.int32, device=parameter.device))
        return _Due(parameter, group, value, _by_net(state, net_ids))

    def _totals(self, all_due: list[_Due]) -> Totals:
        return self._stepper.totals([due.value for due in all_due], [due.states for due in all_due])

    def _step_together(self, all_due: list[_Due], totals: Totals) -> None:
        device = all_due[0].parameter.device
        for parameter, group, _, _ in all_due:
            if group["weight_decay"]:
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
        inputs = list(map(self._inputs_of, all_due))
        setting = Setting(self._weights_on(device), self._steps_left, totals)
        with full_precision(device):
            steps, next_states = self._stepper.step(setting, inputs, [due.states for due in all_due])
        for due, before, step, own_states in zip(all_due, inputs, steps, next_states, strict=True):
            self.state[due.parameter].update(_by_key(own_states), step=before.step + 1)
            _add(due.value, due.group["lr"], step)

    def _inputs_of(self, due: _Due) -> Inputs:
        gradient = due.parameter.grad.to_dense().permute(self._slots[due.parameter].order)
        return Inputs(gradient, due.value, self.state[due.parameter]["step"])

    def _weights_on(self, device: torch.device) -> dict[str, dict[str, torch.Tensor]]:
        if device not in self._weights:
            self._weights[device] = {
                net_id: {name: torch.tensor(weight, device=device) for name, weight in net.weights.items()}
                for net_id, net in self._nets.items()
            }
        return self._weights[device]


def _stepper_for(rules: dict[str, Rule]) -> Stepper:
    """The package of only the optimizers may lack Numba."""
    (net_id, rule), *others = rules.items()
    if type(rule) is HorizonMLP and not others and find_spec("numba"):
        from l2l.frameworks.torch.fused import FusedStepper

        return FusedStepper(net_id, rule)
    return Stepper(TORCH, rules)


def _add(value: torch.Tensor, rate: float | torch.Tensor, step: torch.Tensor) -> None:
    if isinstance(rate, torch.Tensor):  # As a number, it would wait for the device.
        value.addcmul_(step, rate.reshape(()))
    else:
        value.add_(step, alpha=rate)


def _by_key(states: States) -> dict[str, torch.Tensor]:
    """Other tools expect each of a parameter's states to be a tensor."""
    return {f"{net_id}/{number}": leaf for net_id, leaves in states.items() for number, leaf in enumerate(leaves)}


def _by_net(state: dict[str, torch.Tensor], net_ids: tuple[str, ...]) -> States:
    states: States = {net_id: [] for net_id in net_ids}
    for net_id, leaves in states.items():
        while (key := f"{net_id}/{len(leaves)}") in state:
            leaves.append(state[key])
    return states
