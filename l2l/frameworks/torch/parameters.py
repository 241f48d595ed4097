"""One parameter and its state, on their way through a step."""

from functools import cached_property
from typing import Any, NamedTuple

import optree
import torch

from l2l.frameworks.rates import ADAMW_RATE
from l2l.frameworks.torch import layouts, sharding
from l2l.frameworks.torch.arrays import TORCH, full_precision
from l2l.nets.stepper import States, Stepper, VariableInputs

Group = dict[str, Any]

STEP = "step"
ROUNDING = "rounding"  # what a half-precision parameter lacks of its float32 value

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class Slot(NamedTuple):
    """A parameter's order of axes and its nets."""

    order: layouts.Order
    net_ids: tuple[str, ...]


class ParameterStep:
    """A parameter that has a gradient. `start`, `begin` and `finish` are called in that order."""

    def __init__(self, parameter: torch.Tensor, group: Group, slot: Slot, state: dict[str, torch.Tensor]) -> None:
        self.parameter = parameter
        self._group = group
        self.slot = slot
        self.state = state
        self._is_sharded = sharding.is_sharded(parameter)

    def start(self, stepper: Stepper) -> None:
        """Gives the parameter a state if it has none yet."""
        if STEP in self.state:
            return
        value = sharding.gathered(self.parameter).permute(self.slot.order)
        with full_precision(value.device):
            first = _by_key(stepper.first_states(self.slot.net_ids, value))
        first = {key: leaf.clone() for key, leaf in first.items()}  # A step may change one in place, or the parameter.
        first[STEP] = torch.zeros((), dtype=torch.int32, device=value.device)
        if TORCH.widened(value).dtype != value.dtype:
            first[ROUNDING] = torch.zeros(self.parameter.shape, device=value.device)
        self._keep(first)

    def outline(self) -> torch.Tensor:
        """Gives a tensor of the shape that the nets see, without gathering anything."""
        if self._is_sharded:
            return torch.zeros((), device=self.parameter.device).expand(self.parameter.shape).permute(self.slot.order)
        return self.parameter.permute(self.slot.order)

    @cached_property
    def states(self) -> States:
        """Each net's state for this parameter, as it is stored before the step."""
        states: States = {net_id: [] for net_id in self.slot.net_ids}
        for net_id, leaves in states.items():
            while (key := f"{net_id}/{len(leaves)}") in self.state:
                leaves.append(self.state[key])
        return states

    def read(self) -> tuple[VariableInputs, States]:
        """Gives the whole parameter and its states on the CPU, with no gradient. It is no part of a step."""
        variable = VariableInputs(None, self.parameter.detach(), self.state[STEP])
        variable, states = optree.tree_map(lambda leaf: sharding.gathered(leaf).cpu(), (variable, self.states))
        return variable._replace(value=variable.value.permute(self.slot.order)), states

    def begin(self, validation_gradient: torch.Tensor | None) -> tuple[VariableInputs, States]:
        """Decays the weights, and returns what the nets take: whole tensors, in at least single precision."""
        self._whole = TORCH.widened(sharding.gathered(self.parameter))
        if self._whole.dtype != self.parameter.dtype and ROUNDING in self.state:
            self._whole += sharding.gathered(self.state[ROUNDING])
        apply_weight_decay(self._whole, self._group)
        self._value = self._whole.permute(self.slot.order)
        states = self.states
        if self._is_sharded:
            states = {net_id: list(map(sharding.gathered, leaves)) for net_id, leaves in states.items()}
        validation = None if validation_gradient is None else self._as_nets_see(validation_gradient)
        return VariableInputs(self._as_nets_see(self.parameter.grad), self._value, self.state[STEP], validation), states

    def finish(self, step: torch.Tensor, states: States) -> None:
        """Takes the nets' step, and keeps their next states."""
        _add(self._value, self._group["lr"], step)
        kept = _by_key(states) | {STEP: self.state[STEP] + 1}
        rounded = self._whole if self._whole is self.parameter else self._whole.to(self.parameter.dtype)
        if rounded.dtype != self._whole.dtype:
            kept[ROUNDING] = self._whole - rounded
        if self._is_sharded:
            sharding.store_whole(self.parameter, rounded)
        elif rounded is not self.parameter:
            self.parameter.copy_(rounded)
        self._keep(kept)

    def _as_nets_see(self, gradient: torch.Tensor) -> torch.Tensor:
        gradient = sharding.gathered(gradient)
        if gradient.layout != torch.strided or gradient.dtype != self._whole.dtype:
            gradient = gradient.to_dense().to(self._whole.dtype)
        return gradient.permute(self.slot.order)

    def _keep(self, tensors: dict[str, torch.Tensor]) -> None:
        if self._is_sharded:
            tensors = {key: sharding.sharded_like(self.parameter, tensor) for key, tensor in tensors.items()}
        self.state.update(tensors)


class RowsStep(ParameterStep):
    """A table with a sparse gradient, of which the nets get only the rows that have one. Its state changes in place.

    Args:
        whole: The table.
        by_row: For each of its nets, which of the state's arrays have a row for each of the table's.
    """

    def __init__(self, whole: ParameterStep, by_row: dict[str, list[bool]]) -> None:
        super().__init__(whole.parameter, whole._group, whole.slot, whole.state)
        self._by_row = _by_key(by_row)

    def begin(self, validation_gradient: torch.Tensor | None) -> tuple[VariableInputs, States]:
        apply_weight_decay(self.parameter, self._group)
        given = [self.parameter.grad] + ([] if validation_gradient is None else [validation_gradient.to_sparse(1)])
        gradients = [gradient.coalesce() for gradient in given]
        indices = [gradient.indices()[0] for gradient in gradients]
        self._rows = torch.cat([*indices, indices[0].new_zeros(1)]).unique()  # Row 0 keeps it from being empty.
        self._value = self.parameter[self._rows]
        gradient, *validation = (
            torch.zeros_like(self._value).index_copy_(0, torch.searchsorted(self._rows, rows), sparse.values())
            for sparse, rows in zip(gradients, indices, strict=True)
        )
        states = {
            net_id: [leaf[self._rows] if self._by_row[f"{net_id}/{n}"] else leaf for n, leaf in enumerate(leaves)]
            for net_id, leaves in self.states.items()
        }
        inputs = VariableInputs(gradient, self._value, self.state[STEP], *validation)
        return inputs._replace(table_shape=tuple(self.parameter.shape)), states

    def finish(self, step: torch.Tensor, states: States) -> None:
        _add(self._value, self._group["lr"], step)
        self.parameter[self._rows] = self._value
        for key, leaf in _by_key(states).items():
            self.state[key] = self.state[key].index_copy_(0, self._rows, leaf) if self._by_row[key] else leaf
        self.state[STEP] = self.state[STEP] + 1


def by_rows_if_sparse(pending: ParameterStep, stepper: Stepper) -> ParameterStep:
    """Narrows a table's step to the rows of its sparse gradient, if its nets allow that."""
    parameter = pending.parameter
    is_by_rows = parameter.grad.is_sparse and parameter.grad.sparse_dim() == 1 and pending.slot.order == [0, 1]
    if not is_by_rows or ROUNDING in pending.state or sharding.is_sharded(parameter):
        return pending
    found = {net_id: stepper.row_leaves(net_id, parameter, leaves) for net_id, leaves in pending.states.items()}
    by_row = {net_id: flags for net_id, flags in found.items() if flags}
    return RowsStep(pending, by_row) if len(by_row) == len(found) else pending


def apply_weight_decay(weights: torch.Tensor, group: Group) -> None:
    """Takes a group's `weight_decay` off some weights, in place."""
    if group["weight_decay"]:
        weights.mul_(1 - group["lr"] * group["weight_decay"] * ADAMW_RATE)


def suits_a_kernel(gradient: torch.Tensor, value: torch.Tensor) -> bool:
    """Whether a fused kernel can step a variable: a plain float32 tensor on a CPU, which isn't empty."""
    is_float32 = gradient.dtype == value.dtype == torch.float32
    return is_float32 and type(value) in _PLAIN_TYPES and value.is_cpu and value.numel() > 0


def _add(value: torch.Tensor, rate: float | torch.Tensor, step: torch.Tensor) -> None:
    if isinstance(rate, torch.Tensor):  # As a number, it would wait for the device.
        value.addcmul_(step, rate.reshape(()))
    else:
        value.add_(step, alpha=rate)


def _by_key(states: States) -> dict[str, Any]:
    """Flattens the nets' states into one dict of tensors, as other tools expect of a parameter's state."""
    return {f"{net_id}/{number}": leaf for net_id, leaves in states.items() for number, leaf in enumerate(leaves)}
