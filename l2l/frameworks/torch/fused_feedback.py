"""FeedbackMLP on a CPU, with one compiled call for each parameter's step. The plain `Stepper` is its oracle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import optree
import torch

from l2l.frameworks.torch.numpy_arrays import NUMPY
from l2l.frameworks.torch.parameters import STEP, Group, ParameterStep, apply_weight_decay
from l2l.frameworks.torch.validation import Feedback
from l2l.kernels import feedback_mlp as kernel
from l2l.nets.built_in.feedback_mlp import ControllerState, FeedbackMLP, Measurements, Shared, TensorState, rate_at
from l2l.nets.built_in.tensor_mlp import features_of_shape
from l2l.nets.maths import columns_of, matrix_shape
from l2l.nets.rule import NamedWeights
from l2l.nets.stepper import Stepper

_NO_CLOCKS = np.zeros(0, np.float32)
_NO_WHITENER = (np.zeros((0, 0, 0), np.float32),) * 2


class _Gradient(NamedTuple):
    """Some rows of a gradient, as the kernel takes them."""

    matrix: np.ndarray
    rows: np.ndarray


class _Views:
    """Holds NumPy views of a parameter and its state, which steps change in place.

    Args:
        pending: The parameter, which has a state.
        state: That state as the rule has it.

    Attributes:
        count: Its steps so far, as an array of no axes.
    """

    def __init__(self, pending: ParameterStep, state: TensorState) -> None:
        self._parameter = pending.parameter
        self._order = pending.slot.order
        self._step_tensor = pending.state[STEP]
        self._address = pending.parameter.data_ptr()
        self.count = self._step_tensor.numpy()

        weights = pending.outline().detach().numpy()
        self._shape = matrix_shape(weights.shape)
        self._is_table = bool(state.row_clocks)
        is_by_columns = weights.ndim <= 2 and weights.flags.f_contiguous
        self.is_transposed = is_by_columns and not self._is_table
        # Any other is copied at each step, as a convolution's kernel is, since its blocks of rows aren't adjacent.
        self._weights = None if self.is_transposed or weights.flags.c_contiguous else weights
        self._all_rows = np.arange(self._shape[1 if self.is_transposed else 0])
        features = features_of_shape(weights.shape)
        self.usual_square = features.usual_square * features.is_vector

        for matrix in (state.momentum, state.second_moment, state.anchor):
            matrix.data = matrix.T.contiguous().T if self.is_transposed else matrix.contiguous()
        for small in optree.tree_leaves(state[3:]):
            small.data = small.contiguous()
        arrays: TensorState = optree.tree_map(torch.Tensor.numpy, state)
        outputs, inputs, *_ = *arrays.whiteners, _NO_WHITENER, _NO_WHITENER
        self.controller = arrays.controller
        matrices = weights, arrays.momentum, arrays.second_moment, arrays.anchor
        vectors = arrays.log_scale, arrays.total_decay, *(arrays.row_clocks or (_NO_CLOCKS, _NO_CLOCKS))
        whiteners = (*outputs, *inputs) if self.is_transposed else (*inputs, *outputs)
        hyperparameters = arrays.controller.hyperparameters.ravel()
        self.tensor = kernel.Tensor._make(
            [*map(self._in_memory_order, matrices), *map(np.ravel, vectors), *whiteners, hyperparameters]
        )

    def is_current(self, state: dict[str, torch.Tensor]) -> bool:
        """Whether the views are still those of the parameter and of this state."""
        return state.get(STEP) is self._step_tensor and self._parameter.data_ptr() == self._address

    def gradient(self, gradient: torch.Tensor) -> _Gradient:
        """Lays a gradient out. Of a table's, only the rows that aren't zero are kept."""
        rows = self._all_rows
        if gradient.is_sparse and self._is_table and self._order == [0, 1] and gradient.sparse_dim() == 1:
            gradient = gradient.coalesce()
            matrix = gradient.values().contiguous().numpy()
            rows = gradient.indices().numpy()[0]
        else:
            dense = gradient if gradient.layout == torch.strided else gradient.to_dense()
            matrix = self._in_memory_order(dense.numpy(force=True).transpose(self._order))
        if self._is_table and len(kept := kernel.rows_with_gradient(matrix)) < len(matrix):
            return _Gradient(matrix.take(kept, 0), rows[kept])
        return _Gradient(matrix, rows)

    def read_weights(self) -> None:
        """Updates the kernel's copy of the weights, if it has one."""
        if self._weights is not None:
            self.tensor.value.reshape(self._weights.shape)[...] = self._weights

    def write_weights(self) -> None:
        """Updates the weights from the kernel's copy, if it has one."""
        if self._weights is not None:
            self._weights[...] = self.tensor.value.reshape(self._weights.shape)

    def _in_memory_order(self, array: np.ndarray) -> np.ndarray:
        matrix = array.reshape(self._shape)
        return np.ascontiguousarray(matrix.T if self.is_transposed else matrix)


class FusedFeedback:
    """Takes the steps of one FeedbackMLP, on parameters that are plain float32 tensors on a CPU."""

    def __init__(self, rule: FeedbackMLP, weights: NamedWeights) -> None:
        self._rule = rule
        self._weights = weights
        self._views: dict[torch.Tensor, _Views] = {}

    def has_views(self, parameter: torch.Tensor, state: dict[str, torch.Tensor]) -> bool:
        """Whether it has views of a parameter and of this state."""
        return parameter in self._views and self._views[parameter].is_current(state)

    def make_views(self, pending: ParameterStep, stepper: Stepper) -> None:
        """Takes views of a parameter and of its state, which it starts if need be."""
        pending.start(stepper)
        ((net_id, leaves),) = pending.states.items()
        self._views[pending.parameter] = _Views(pending, stepper.unflattened(net_id, pending.outline(), leaves))

    @np.errstate(all="ignore")
    def step(self, groups: dict[torch.Tensor, Group], steps_left: int | None, feedback: Feedback | None) -> None:
        """Steps the parameters that `groups` has as keys, after a review if there is `feedback`."""
        stepped = [(parameter, group, self._views[parameter]) for parameter, group in groups.items()]
        gradients = []
        for parameter, group, views in stepped:
            apply_weight_decay(parameter, group)
            views.read_weights()
            gradients.append(views.gradient(parameter.grad))
        if feedback:
            self._review([(parameter, views) for parameter, _, views in stepped], gradients, steps_left, feedback)

        rates: dict[int, float] = {}  # by count of steps
        for (_, group, views), gradient in zip(stepped, gradients, strict=True):
            count = int(views.count)
            if count not in rates:
                horizon = None if steps_left is None else count + steps_left
                rates[count] = self._rule.scale * float(rate_at(NUMPY, count, horizon))
            kernel.step(*gradient, count + 1, rates[count], float(group["lr"]), views.is_transposed, *views.tensor)
            views.count[()] = count + 1
            views.write_weights()
        torch.autograd.graph.increment_version(list(groups))

    def _review(
        self,
        stepped: Sequence[tuple[torch.Tensor, _Views]],
        gradients: Sequence[_Gradient],
        steps_left: int | None,
        feedback: Feedback,
    ) -> None:
        measured = []
        directions = []
        for (parameter, views), gradient in zip(stepped, gradients, strict=True):
            count = int(views.count)
            numbers, direction = kernel.measure(*gradient, count, views.usual_square, *views.tensor)
            slopes = 0.0, 0.0
            if (validation_gradient := feedback.gradients.get(parameter)) is not None:
                slopes = kernel.slopes(*views.gradient(validation_gradient), views.tensor.value, views.tensor.anchor)
            rows = max(gradient.matrix.shape[1 if views.is_transposed else 0], 1)
            measured.append([count, 0 if steps_left is None else count + steps_left, rows, *numbers, *slopes])
            directions.append(direction)

        state = ControllerState(*map(np.array, zip(*(views.controller for _, views in stepped), strict=True)))
        states, anchor_rates = self._rule.controller(
            NUMPY,
            self._weights,
            Measurements(*columns_of(NUMPY, np.array(measured, np.float32)[:, None])),
            state,
            Shared(*columns_of(NUMPY, state.shared.sum(0))),
            has_validation=feedback.loss is not None,
        )
        for place, (_, views) in enumerate(stepped):
            for target, rows in zip(views.controller, states, strict=True):
                target[...] = rows[place]
            anchor_rate = anchor_rates[place, 0, 0]
            kernel.finish_review(
                directions[place], gradients[place].rows, anchor_rate, views.is_transposed, *views.tensor
            )
