"""The LSTM with global averaging cells, from the appendix of Andrychowicz et al. (2016), arXiv:1606.04474."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from l2l._support.validation import Count, check
from l2l.errors import UserError
from l2l.nets.rules.arrays import Array, Arrays, Elementwise, shape_of
from l2l.nets.rules.base import Context, NamedWeights, State
from l2l.nets.rules.layered import StackRule, affine, lstm_step
from l2l.nets.rules.lstm import CoordinateWiseDeepLSTM


class _State(NamedTuple):
    layers: tuple[tuple[Array, Array], ...]  # each one's outputs and cells
    sums: Array  # the count of coordinates, and then the sums of each layer's averaging cells' outputs


class AveragingLSTM(StackRule):
    """The first cells of each layer give out their means, so that coordinates can hear one another.

    The next layer gets their means over the variable. The next step gets their means over all variables.
    """

    starts_from_value = True  # Its count of coordinates is not zero.

    def __init__(
        self,
        layers: Sequence[int],
        averaging_cells: int,
        preprocess_name: str | Elementwise,
        preprocess_options: Mapping[str, float] | None,
        scale: float,
    ) -> None:
        self._plain = CoordinateWiseDeepLSTM(layers, preprocess_name, preprocess_options, scale)
        self._averaging = check(Count, averaging_cells, "averaging_cells")
        if self._averaging >= min(layers, default=0):
            raise UserError(
                f"should be below each layer's size, {list(layers)}; got {averaging_cells}", "averaging_cells"
            )
        self.can_batch = self._plain.can_batch
        super().__init__(self._plain.inputs, self._plain.stack)

    @property
    def scale(self) -> float:
        return self._plain.scale

    @scale.setter
    def scale(self, scale: float) -> None:
        self._plain.scale = scale

    def initial_state(self, xp: Arrays, value: Array) -> State:
        _, layers = self._plain.initial_state(xp, value)
        count = xp.zeros((1,), value) + math.prod(shape_of(value))
        return _State(layers, xp.concat([count, xp.zeros((len(layers) * self._averaging,), value)], 0))

    def shared(self, state: State) -> Array:
        return _State(*state).sums

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        layers, sums = state
        total = sums if context.total is None else xp.cast(context.total, gradient)
        model_means = xp.unstack(xp.reshape(total[1:] / xp.maximum(total[0], 1), (len(layers), self._averaging)))
        columns, _ = self._plain.encode(xp, gradient, (), context)
        *lstms, linear = self.stack
        next_layers = []
        next_sums = [sums[:1]]
        for layer, (hidden, cell), means in zip(lstms, layers, model_means, strict=True):
            recurrent = self._with_means(xp, hidden, means)
            hidden, cell = lstm_step(xp, columns, recurrent, cell, *self.matrix_and_bias(weights, layer))
            next_layers.append((hidden, cell))
            next_sums.append(xp.sum(hidden[: self._averaging], 1))
            columns = self._with_means(xp, hidden, next_sums[-1] / max(hidden.shape[1], 1))
        outputs = affine(xp, columns, *self.matrix_and_bias(weights, linear))
        step = self._plain.decode(xp, outputs, (), shape_of(gradient))
        return step, _State(tuple(next_layers), xp.concat(next_sums, 0))

    def _with_means(self, xp: Arrays, hidden: Array, means: Array) -> Array:
        spread = xp.broadcast_to(means[:, None], (self._averaging, hidden.shape[1]))
        return xp.concat([spread, hidden[self._averaging :]], 0)
