"""The LSTM with global averaging cells, from the appendix of Andrychowicz et al. (2016), arXiv:1606.04474."""

import math
from typing import Any, NamedTuple

from l2l._support.validation import Count, validated
from l2l.errors import UserError
from l2l.nets.arrays import Array, Arrays, shape_of
from l2l.nets.built_in.lstm import CoordinateWiseDeepLSTM
from l2l.nets.layers import Sizes, affine, lstm_step
from l2l.nets.rule import Context, NamedWeights, State


class _State(NamedTuple):
    layers: tuple[tuple[Array, Array], ...]  # each layer's hidden state and cell
    sums: Array  # the number of coordinates, and then the sums of each layer's averaging units


class AveragingLSTM(CoordinateWiseDeepLSTM):
    """The LSTM with global averaging cells (LSTM+GAC) of Andrychowicz et al. (2016), arXiv:1606.04474.

    It is `CoordinateWiseDeepLSTM`, except that the first `averaging_cells` units of each hidden state h are replaced
    by means wherever h is read. So the coordinates can exchange information:

        x = preprocess(g)
        for each layer:
            r = h, with those units replaced by their means over all coordinates of all variables
            i, j, f, o = split([x, r] · w_gates + b_gates)
            c ← σ(f + 1)·c + σ(i)·tanh(j)
            h ← tanh(c)·σ(o)
            x = h, with those units replaced by their means over this variable
        step = scale · (x·w + b)

    Args:
        layers: The LSTM layers' sizes.
        averaging_cells: How many of each layer's units are averaged.
        **options: The other options of `CoordinateWiseDeepLSTM`.
    """

    starts_from_value = True  # Its count of coordinates is not zero.

    @validated
    def __init__(self, layers: Sizes = (20, 20), averaging_cells: Count = 5, **options: Any) -> None:
        super().__init__(layers, **options)
        self._averaging = averaging_cells
        if averaging_cells >= min(layers, default=0):
            message = f"should be below each layer's size, {list(layers)}; got {averaging_cells}"
            raise UserError(message, "averaging_cells")

    def initial_state(self, xp: Arrays, value: Array) -> State:
        _, layers = super().initial_state(xp, value)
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
        columns, _ = self.encode(xp, gradient, (), context)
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
        step = self.decode(xp, outputs, (), shape_of(gradient))
        return step, _State(tuple(next_layers), xp.concat(next_sums, 0))

    def _with_means(self, xp: Arrays, hidden: Array, means: Array) -> Array:
        spread = xp.broadcast_to(means[:, None], (self._averaging, hidden.shape[1]))
        return xp.concat([spread, hidden[self._averaging :]], 0)
