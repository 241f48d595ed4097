"""One parameter and its state, on their way through a step."""

from functools import cached_property
from typing import Any, NamedTuple

import torch

from l2l.frameworks.rates import ADAMW_RATE
from l2l.frameworks.torch import layouts, sharding
from l2l.frameworks.torch.arrays import TORCH, full_precision
from l2l.nets.stepper import States, Stepper, VariableInputs

Group = dict[str, Any]

STEP = "step"
ROUNDING = "rounding"  # what a half-precision parameter lacks of its float32 value


class Slot(NamedTuple):
    """A parameter's order of axes and its nets."""

    order: layouts.Order
    net_ids: tuple[str, ...]


class ParameterStep:
    """A parameter that has a gradient. `start`, `begin` and `finish` are called in that order."""

    def __init__(self, parameter: torch.Tensor, group: Group, slot: Slot, state: dict[str, torch.Tensor]) -> None:
        self.parameter = parameter
        self._group = group
        self._slot = slot
        self._state = state
        self._is_sharded = sharding.is_sharded(parameter)

    def start(self, stepper: Stepper) -> None:
        """Gives the parameter a state if it has none yet."""
        if STEP in self._state:
            return
        value = sharding.gathered(self.parameter).permute(self._slot.order)
        with full_precision(value.device):
            first = _by_key(stepper.first_states(self._slot.net_ids, value))
        first = {key: leaf.clone() for key, leaf in first.items()}  # A step may change one in place, or the parameter.
        first[STEP] = torch.zeros((), dtype=torch.int32, device=value.device)
        if TORCH.widened(value).dtype != value.dtype:
            first[ROUNDING] = torch.zeros(self.parameter.shape, device=value.device)
        self._keep(first)

    def outline(self) -> torch.Tensor:
        """Gives a tensor of the shape that the nets see, without gathering anything."""
        if self._is_sharded:
            return torch.zeros((), device=self.parameter.device).expand(self.parameter.shape).permute(self._slot.order)
        return self.parameter.permute(self._slot.order)

    @cached_property
    def states(self) -> States:
        """Each net's state for this parameter, as it is stored before the step."""
        states: States = {net_id: [] for net_id in self._slot.net_ids}
        for net_id, leaves in states.items():
            while (key := f"{net_id}/{len(leaves)}") in self._state:
                leaves.append(self._state[key])
        return states

    def begin(self) -> tuple[VariableInputs, States]:
        """Decays the weights, and returns what the nets take: whole tensors, in at least single precision."""
        self._whole = TORCH.widened(sharding.gathered(self.parameter))
        if self._whole.dtype != self.parameter.dtype and ROUNDING in self._state:
            self._whole += sharding.gathered(self._state[ROUNDING])
        if self._group["weight_decay"]:
            self._whole.mul_(1 - self._group["lr"] * self._group["weight_decay"] * ADAMW_RATE)
        gradient = sharding.gathered(self.parameter.grad)
        if gradient.layout != torch.strided or gradient.dtype != self._whole.dtype:
            gradient = gradient.to_dense().to(self._whole.dtype)
        self._value = self._whole.permute(self._slot.order)
        states = self.states
        if self._is_sharded:
            states = {net_id: list(map(sharding.gathered, leaves)) for net_id, leaves in states.items()}
        return VariableInputs(gradient.permute(self._slot.order), self._value, self._state[STEP]), states

    def finish(self, step: torch.Tensor, states: States) -> None:
        """Takes the nets' step, and keeps their next states."""
        _add(self._value, self._group["lr"], step)
        kept = _by_key(states) | {STEP: self._state[STEP] + 1}
        rounded = self._whole if self._whole is self.parameter else self._whole.to(self.parameter.dtype)
        if rounded.dtype != self._whole.dtype:
            kept[ROUNDING] = self._whole - rounded
        if self._is_sharded:
            sharding.store_whole(self.parameter, rounded)
        elif rounded is not self.parameter:
            self.parameter.copy_(rounded)
        self._keep(kept)

    def _keep(self, tensors: dict[str, torch.Tensor]) -> None:
        if self._is_sharded:
            tensors = {key: sharding.sharded_like(self.parameter, tensor) for key, tensor in tensors.items()}
        self._state.update(tensors)


def _add(value: torch.Tensor, rate: float | torch.Tensor, step: torch.Tensor) -> None:
    if isinstance(rate, torch.Tensor):  # As a number, it would wait for the device.
        value.addcmul_(step, rate.reshape(()))
    else:
        value.add_(step, alpha=rate)


def _by_key(states: States) -> dict[str, torch.Tensor]:
    """Flattens the nets' states into one dict of tensors, as other tools expect of a parameter's state."""
    return {f"{net_id}/{number}": leaf for net_id, leaves in states.items() for number, leaf in enumerate(leaves)}
