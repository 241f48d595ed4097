"""HorizonMLP's step on a CPU, with few passes over memory and few calls to PyTorch. `Stepper` is its oracle."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch

from l2l.frameworks.torch.arrays import TORCH
from l2l.frameworks.torch.numpy_arrays import NUMPY
from l2l.frameworks.torch.parameters import suits_a_kernel
from l2l.kernels import horizon_mlp
from l2l.nets.built_in.horizon_mlp import ControllerInputs, ControllerOutputs, DriftMeans, HorizonMLP, SlowStatistics
from l2l.nets.built_in.tensor_mlp import SQUARE_DECAY, ControllerState, Hyperparameters, TensorMeans, shape_features
from l2l.nets.maths import EPSILON, columns_of, corrected_share, orthogonalized
from l2l.nets.stepper import States, Stepper, StepSettings, VariableInputs

_MOST_NUMPY_PRODUCTS = 64**3  # Beyond this, OpenBLAS starts threads that would compete with PyTorch's.


class _Leaves(NamedTuple):
    """A variable's state, flattened."""

    steps: torch.Tensor
    initial_square: torch.Tensor
    statistics: torch.Tensor
    momentum: torch.Tensor
    second_moment: torch.Tensor
    drift: torch.Tensor
    slow_statistics: torch.Tensor
    weighted_features: torch.Tensor


class _Flat(NamedTuple):
    """A variable's matrices, in the order that its weights have in memory, so that most need no copy."""

    g: np.ndarray
    value: np.ndarray
    momentum: np.ndarray
    second_moment: np.ndarray
    drift: np.ndarray


class FusedStepper(Stepper):
    """A stepper for one HorizonMLP on a CPU, which changes the state's matrices in place."""

    def __init__(self, net_id: str, rule: HorizonMLP) -> None:
        super().__init__(TORCH, {net_id: rule})
        self._net_id = net_id
        self._rule = rule

    @np.errstate(all="ignore")
    def step(
        self, settings: StepSettings, variables: Sequence[VariableInputs], states: Sequence[States]
    ) -> tuple[list[torch.Tensor], list[States]]:
        if not all(suits_a_kernel(variable.gradient, variable.value) for variable in variables):
            return super().step(settings, variables, states)
        laid_out = list(map(_laid_out, variables, [_Leaves(*state[self._net_id]) for state in states]))
        leaves, flats = zip(*laid_out, strict=True)
        outputs = self._run_controller(settings, variables, leaves, flats)
        matrices = _steps(leaves, flats, outputs)
        shapes = [variable.value.shape for variable in variables]
        steps = [torch.from_numpy(step.reshape(shape)) for step, shape in zip(matrices, shapes, strict=True)]
        return steps, [{self._net_id: list(state)} for state in _with_next_states(leaves, outputs)]

    def _shared(self, net_id: str, value: torch.Tensor, leaves: list[torch.Tensor]) -> torch.Tensor:
        return _Leaves(*leaves).weighted_features

    def _run_controller(
        self,
        settings: StepSettings,
        variables: Sequence[VariableInputs],
        leaves: Sequence[_Leaves],
        flats: Sequence[_Flat],
    ) -> ControllerOutputs:
        columns = _Leaves(*zip(*leaves, strict=True))
        state = ControllerState(_rows(columns.steps) + 1, _rows(columns.initial_square), _rows(columns.statistics))
        shares = corrected_share(SQUARE_DECAY, state.steps.ravel())
        measured = [horizon_mlp.measure(*flat, share, EPSILON) for flat, share in zip(flats, shares, strict=True)]
        means = columns_of(NUMPY, np.array(measured, np.float32)[:, None])
        step = _rows([variable.step for variable in variables]).astype(np.float32)
        inputs = ControllerInputs(
            means=TensorMeans(*means[: len(TensorMeans._fields)]),
            drift_means=DriftMeans(*means[len(TensorMeans._fields) :]),
            shapes=shape_features(NUMPY, [(1, *variable.value.shape) for variable in variables], step),
            state=state,
            slow_statistics=SlowStatistics(*columns_of(NUMPY, _rows(columns.slow_statistics))),
            step=step,
            horizon=None if settings.steps_left is None else step + settings.steps_left,
            weighted_sums=settings.totals[self._net_id].float().numpy(force=True),
        )
        weights = {name: weight.numpy() for name, weight in settings.weights[self._net_id].items()}
        return self._rule.controller(NUMPY, weights, inputs)


def _laid_out(variable: VariableInputs, leaves: _Leaves) -> tuple[_Leaves, _Flat]:
    """Flattens a variable in its weights' memory order. State matrices in another order are replaced by copies."""
    matrices = [leaves.momentum.numpy(), leaves.second_moment.numpy(), leaves.drift.numpy()]
    g, value = (tensor.numpy().reshape(matrices[0].shape) for tensor in (variable.gradient, variable.value))
    order: Literal["C", "F"] = "C" if value.flags.c_contiguous else "F"
    if not all(matrix.flags[order] for matrix in matrices):
        matrices = [matrix.copy(order) for matrix in matrices]
        momentum, second_moment, drift = map(torch.from_numpy, matrices)
        leaves = leaves._replace(momentum=momentum, second_moment=second_moment, drift=drift)
    return leaves, _Flat(*[array.ravel(order) for array in (g, value, *matrices)])


def _steps(leaves: Sequence[_Leaves], flats: Sequence[_Flat], outputs: ControllerOutputs) -> list[np.ndarray]:
    """Computes each variable's step as a matrix. Those of one shape and order are orthogonalized together."""
    hyperparameters = np.concatenate(outputs.hyperparameters, -1)[:, 0]
    regularizations = np.concatenate(outputs.regularization, -1)[:, 0]
    alike = defaultdict(list)
    for place, state in enumerate(leaves):
        alike[state.drift.shape, state.drift.stride()].append(place)
    steps: dict[int, np.ndarray] = {}
    for places in alike.values():
        like = leaves[places[0]].drift.numpy()
        moved = _move([flats[place] for place in places], hyperparameters[places], regularizations[places], like)
        steps.update(zip(places, moved, strict=True))
    return [steps[place] for place in range(len(leaves))]


def _move(flats: list[_Flat], hyperparameters: np.ndarray, regularizations: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Computes the steps of variables of one shape, stacked."""
    rows = np.empty((len(flats), like.size), np.float32)
    directions = np.ndarray((len(flats), *like.shape), np.float32, rows, strides=(like.nbytes, *like.strides))
    named = Hyperparameters(*hyperparameters.T)
    sizes = named.step_size * [
        horizon_mlp.fill_direction(flat.g, flat.momentum, flat.second_moment, chosen, EPSILON, row)
        for flat, chosen, row in zip(flats, hyperparameters, rows, strict=True)
    ]
    if min(like.shape) > 1:
        _orthogonalize(directions, named.damping[:, None, None])
    for flat, size, regularization, row in zip(flats, sizes, regularizations, rows, strict=True):
        horizon_mlp.finish(row, size, flat.value, flat.drift, regularization, EPSILON)
    return directions


def _orthogonalize(directions: np.ndarray, damping: np.ndarray) -> None:
    _, rows, columns = directions.shape
    if rows * columns * min(rows, columns) <= _MOST_NUMPY_PRODUCTS:
        directions[:] = orthogonalized(NUMPY, directions, damping)
    else:
        tensor = torch.from_numpy(directions)
        tensor.copy_(orthogonalized(TORCH, tensor, torch.from_numpy(damping)))


def _rows(tensors: Sequence[torch.Tensor]) -> np.ndarray:
    """Stacks each variable's numbers as `[variables, 1, numbers]`, which is how the controller takes them."""
    return torch.stack(list(tensors)).numpy().reshape(len(tensors), 1, -1)


def _with_next_states(leaves: Sequence[_Leaves], outputs: ControllerOutputs) -> list[_Leaves]:
    steps, initial_square, statistics = outputs.state
    columns = {
        "steps": steps[:, 0, 0],
        "initial_square": initial_square[:, 0, 0],
        "statistics": statistics[:, 0],
        "slow_statistics": np.concatenate(outputs.slow_statistics, -1),
        "weighted_features": outputs.weighted_features,
    }
    rows = zip(*(torch.from_numpy(column).unbind() for column in columns.values()), strict=True)
    return [state._replace(**dict(zip(columns, row, strict=True))) for state, row in zip(leaves, rows, strict=True)]
