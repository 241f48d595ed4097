"""The nets of the speed benchmark as its peers run them: on all variables as one vector, `[features, coordinates]`."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

Array = Any  # of whichever framework is being timed
Arrays = list[Array]
Ops = SimpleNamespace  # that framework's operations, under common names
Unflatten = Callable[[Array], Arrays]  # from a vector to the problem's variables

_K = 5  # of LogAndSign
_HIDDEN = 20

_DECAYS = (0.5, 0.9, 0.95)
_CLOCK_STEPS = (5, 20, 70)
_EPSILON = 1e-16


class LSTM(NamedTuple):
    """The paper's, as the presets have it."""

    takes_logs: bool

    @property
    def config(self) -> dict[str, Any]:
        logs = {"preprocess_name": "LogAndSign", "preprocess_options": {"k": _K}, "scale": 0.01}
        return {"net": "CoordinateWiseDeepLSTM", "net_options": logs if self.takes_logs else {"scale": 1.0}}

    @property
    def matrix_shapes(self) -> list[tuple[int, int]]:
        return [(1 + self.takes_logs + _HIDDEN, 4 * _HIDDEN), (2 * _HIDDEN, 4 * _HIDDEN), (_HIDDEN, 1)]

    def first_state(self, coordinates: int) -> list[np.ndarray]:
        return [np.zeros((_HIDDEN, coordinates), "f")] * 4

    def step(
        self, ops: Ops, weights: Arrays, gradient: Array, x: Array, state: Arrays, unflatten: Unflatten
    ) -> tuple[Array, Arrays]:
        rows = gradient[None]
        if self.takes_logs:
            log = ops.clip(ops.log(abs(rows) + float(np.finfo("f").eps)) / _K, -1, math.inf)
            rows = ops.concat([log, ops.clip(rows * math.exp(_K), -1, 1)])
        next_state = []
        for first in (0, 2):
            w, b = weights[first : first + 2]
            hidden, cell = state[first : first + 2]
            gates = ops.affine(w, ops.concat([rows, hidden]), b)
            input_gate, candidate, forget_gate, output_gate = ops.split(gates, [_HIDDEN] * 4)
            cell = ops.sigmoid(forget_gate + 1) * cell + ops.sigmoid(input_gate) * ops.tanh(candidate)
            rows = ops.tanh(cell) * ops.sigmoid(output_gate)
            next_state += [rows, cell]
        w, b = weights[-2:]
        return ops.reshape(ops.affine(w, rows, b), (-1,)) * self.config["net_options"]["scale"], next_state


class FeatureMLP:
    """The recommended recipe's. Its clocks are the same for all coordinates, so they go into the first bias."""

    config = {"net": "FeatureMLP"}  # noqa: RUF012
    matrix_shapes = ((14, 16), (16, 16), (16, 2))

    def first_state(self, coordinates: int) -> list[np.ndarray]:
        return [np.zeros((), "f"), *[np.zeros(coordinates, "f")] * len(_DECAYS)]

    def step(
        self, ops: Ops, weights: Arrays, gradient: Array, x: Array, state: Arrays, unflatten: Unflatten
    ) -> tuple[Array, Arrays]:
        count = ops.constant(state[0] + 1)
        newest = gradient, gradient, ops.square(gradient)
        fast, slow, square = (
            mean + (1 - decay) / (1 - decay**count) * (value - mean)
            for mean, value, decay in zip(state[1:], newest, _DECAYS, strict=True)
        )
        inverse_rms = ops.rsqrt(square + _EPSILON)
        adam = slow * inverse_rms
        alone = ops.stack([gradient * inverse_rms, fast * inverse_rms, adam, _centred_log(ops, square), x])
        variables = zip(*map(unflatten, (gradient, fast, slow, square, inverse_rms)), strict=True)
        by_tensor = ops.concat([_tensor_features(ops, *own) for own in variables], axis=1)
        clocks = ops.tanh(ops.stack([count / steps for steps in _CLOCK_STEPS]) - 1)

        w, b = weights[:2]
        bias = b + ops.sum(clocks[:, None] * w[-len(_CLOCK_STEPS) :], 0)
        rows = ops.tanh(ops.affine(w[: -len(_CLOCK_STEPS)], ops.concat([alone, by_tensor]), bias))
        rows = ops.tanh(ops.affine(weights[2], rows, weights[3]))
        outputs = ops.affine(weights[4], rows, weights[5])
        return 0.05 * (outputs[0] - 0.3 * adam) * ops.exp(outputs[1]), [count, fast, slow, square]


def _tensor_features(ops: Ops, *arrays: Array) -> Array:
    g, fast, slow, square, inverse_rms = (ops.reshape(own, (own.shape[0], -1)) for own in arrays)
    features = [
        g * ops.rsqrt(ops.mean(ops.square(g)) + _EPSILON),
        slow * ops.rsqrt(ops.mean(ops.square(slow)) + _EPSILON),
        (fast - ops.mean(fast, 0)) * inverse_rms,
        (slow - ops.mean(slow, 0)) * inverse_rms,
        ops.broadcast_to(_centred_log(ops, ops.mean(square, 0)), g.shape),
        ops.broadcast_to(_centred_log(ops, ops.mean(square, 1))[:, None], g.shape),
    ]
    return ops.reshape(ops.stack(features), (len(features), -1))


def _centred_log(ops: Ops, square: Array) -> Array:
    return 0.1 * ops.log(square + _EPSILON) + 1
