"""HorizonMLP's step on a CPU, with few passes over memory and few calls to PyTorch. `Stepper` is its oracle."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch

from l2l.frameworks.stepper import Inputs, Setting, States, Stepper
from l2l.frameworks.torch.arrays import TORCH
from l2l.frameworks.torch.numpy_arrays import NUMPY
from l2l.kernels import steered
from l2l.nets.rules.maths import EPSILON, corrected_share, orthogonalized
from l2l.nets.rules.steered import horizon_controls
from l2l.nets.rules.steered.horizon_controls import DriftMeans, Notes, Sight, Steering
from l2l.nets.rules.steered.horizon_mlp import HorizonMLP
from l2l.nets.rules.steered.tensor_controls import Controls, Means, Memory, numbers_in
from l2l.nets.rules.steered.tensor_step import SQUARE_DECAY, kinds_of

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_MOST_NUMPY_PRODUCTS = 64**3  # Beyond this, OpenBLAS starts threads that would compete with PyTorch's.


class _Leaves(NamedTuple):
    """A variable's state, flattened."""

    steps: torch.Tensor
    start_square: torch.Tensor
    statistics: torch.Tensor
    momentum: torch.Tensor
    square: torch.Tensor
    drift: torch.Tensor
    notes: torch.Tensor
    shared: torch.Tensor


class _Flat(NamedTuple):
    """A variable's matrices, in the order that its weights have in memory, so that most need no copy."""

    g: np.ndarray
    value: np.ndarray
    momentum: np.ndarray
    square: np.ndarray
    drift: np.ndarray


class FusedStepper(Stepper):
    """It changes the state's matrices in place."""

    def __init__(self, net_id: str, rule: HorizonMLP) -> None:
        super().__init__(TORCH, {net_id: rule})
        self._net_id = net_id
        self._rule = rule

    def first_states(self, net_ids: Collection[str], value: torch.Tensor) -> States:
        """No two of them share memory."""
        states = super().first_states(net_ids, value)
        return {net_id: [leaf.clone() for leaf in leaves] for net_id, leaves in states.items()}

    @np.errstate(all="ignore")
    def step(
        self, setting: Setting, variables: Sequence[Inputs], states: Sequence[States]
    ) -> tuple[list[torch.Tensor], list[States]]:
        if not all(map(_suits, variables)):
            return super().step(setting, variables, states)
        laid_out = [_laid_out(own, _Leaves(*state[self._net_id])) for own, state in zip(variables, states, strict=True)]
        leaves, flats = zip(*laid_out, strict=True)
        steering = self._steer(setting, variables, leaves, flats)
        matrices = _steps(leaves, flats, steering)
        steps = [torch.from_numpy(step.reshape(own.value.shape)) for step, own in zip(matrices, variables, strict=True)]
        return steps, [{self._net_id: list(own)} for own in _with_memories(leaves, steering)]

    def _shared(self, net_id: str, value: torch.Tensor, leaves: list[torch.Tensor]) -> torch.Tensor:
        return _Leaves(*leaves).shared

    def _steer(
        self, setting: Setting, variables: Sequence[Inputs], leaves: Sequence[_Leaves], flats: Sequence[_Flat]
    ) -> Steering:
        columns = _Leaves(*zip(*leaves, strict=True))
        memory = Memory(_rows(columns.steps) + 1, _rows(columns.start_square), _rows(columns.statistics))
        shares = corrected_share(SQUARE_DECAY, memory.steps.ravel())
        measured = [steered.measure(*flat, share, EPSILON) for flat, share in zip(flats, shares, strict=True)]
        means = numbers_in(NUMPY, np.array(measured, np.float32)[:, None])
        step = _rows([variable.step for variable in variables]).astype(np.float32)
        horizon = None if setting.steps_left is None else step + setting.steps_left
        total = setting.totals[self._net_id].float().numpy(force=True)
        sight = Sight(
            means=Means(*means[: len(Means._fields)]),
            drift_means=DriftMeans(*means[len(Means._fields) :]),
            kind=kinds_of(NUMPY, [(1, *variable.value.shape) for variable in variables], step),
            memory=memory,
            notes=Notes(*numbers_in(NUMPY, _rows(columns.notes))),
            remaining=horizon_controls.remaining_share(NUMPY, step, horizon),
            model=horizon_controls.model_means(total),
        )
        weights = {name: weight.numpy() for name, weight in setting.weights[self._net_id].items()}
        return self._rule.steer(NUMPY, weights, sight)


def _suits(variable: Inputs) -> bool:
    gradient, value, _ = variable
    is_float32 = gradient.dtype == value.dtype == torch.float32
    return is_float32 and type(value) in _PLAIN_TYPES and value.is_cpu and value.numel() > 0


def _laid_out(variable: Inputs, leaves: _Leaves) -> tuple[_Leaves, _Flat]:
    """The state's matrices are replaced by copies if they are not yet in the weights' order."""
    matrices = [leaves.momentum.numpy(), leaves.square.numpy(), leaves.drift.numpy()]
    g, value = (tensor.numpy().reshape(matrices[0].shape) for tensor in (variable.gradient, variable.value))
    order: Literal["C", "F"] = "C" if value.flags.c_contiguous else "F"
    if not all(matrix.flags[order] for matrix in matrices):
        matrices = [matrix.copy(order) for matrix in matrices]
        momentum, square, drift = map(torch.from_numpy, matrices)
        leaves = leaves._replace(momentum=momentum, square=square, drift=drift)
    return leaves, _Flat(*[array.ravel(order) for array in (g, value, *matrices)])


def _steps(leaves: Sequence[_Leaves], flats: Sequence[_Flat], steering: Steering) -> list[np.ndarray]:
    """As matrices. Those of one shape and order are orthogonalized together."""
    controls = np.concatenate(steering.controls, -1)[:, 0]
    leashes = np.concatenate(steering.leash, -1)[:, 0]
    alike = defaultdict(list)
    for place, own in enumerate(leaves):
        alike[own.drift.shape, own.drift.stride()].append(place)
    steps: dict[int, np.ndarray] = {}
    for places in alike.values():
        like = leaves[places[0]].drift.numpy()
        moved = _move([flats[place] for place in places], controls[places], leashes[places], like)
        steps.update(zip(places, moved, strict=True))
    return [steps[place] for place in range(len(leaves))]


def _move(flats: list[_Flat], controls: np.ndarray, leashes: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The steps of variables of one shape, stacked."""
    rows = np.empty((len(flats), like.size), np.float32)
    directions = np.ndarray((len(flats), *like.shape), np.float32, rows, strides=(like.nbytes, *like.strides))
    named = Controls(*controls.T)
    sizes = named.size * [
        steered.direct(flat.g, flat.momentum, flat.square, own, EPSILON, row)
        for flat, own, row in zip(flats, controls, rows, strict=True)
    ]
    if min(like.shape) > 1:
        _orthogonalize(directions, named.damping[:, None, None])
    for flat, size, leash, row in zip(flats, sizes, leashes, rows, strict=True):
        steered.finish(row, size, flat.value, flat.drift, leash, EPSILON)
    return directions


def _orthogonalize(directions: np.ndarray, damping: np.ndarray) -> None:
    _, rows, columns = directions.shape
    if rows * columns * min(rows, columns) <= _MOST_NUMPY_PRODUCTS:
        directions[:] = orthogonalized(NUMPY, directions, damping)
    else:
        tensor = torch.from_numpy(directions)
        tensor.copy_(orthogonalized(TORCH, tensor, torch.from_numpy(damping)))


def _rows(tensors: Sequence[torch.Tensor]) -> np.ndarray:
    """As steering lays out its numbers."""
    return torch.stack(list(tensors)).numpy().reshape(len(tensors), 1, -1)


def _with_memories(leaves: Sequence[_Leaves], steering: Steering) -> list[_Leaves]:
    steps, start_square, statistics = steering.memory
    columns = {
        "steps": steps[:, 0, 0],
        "start_square": start_square[:, 0, 0],
        "statistics": statistics[:, 0],
        "notes": np.concatenate(steering.notes, -1),
        "shared": steering.shared,
    }
    rows = zip(*(torch.from_numpy(column).unbind() for column in columns.values()), strict=True)
    return [own._replace(**dict(zip(columns, row, strict=True))) for own, row in zip(leaves, rows, strict=True)]
