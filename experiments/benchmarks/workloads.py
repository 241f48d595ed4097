"""The work that every implementation in the speed benchmark does, written once over a few array operations."""

import math
from typing import Any, NamedTuple

import numpy as np

from problems.data.mnist import MNIST
from problems.data.sources import load

STEPS, UNROLL, HIDDEN, RATE = 100, 20, 20, 0.001
SHAPES = {"mnist": [(784, 20), (20,), (20, 10), (10,)], "quadratic": [(128, 10)]}


class Workload(NamedTuple):
    problem: str
    second_derivatives: bool

    @property
    def coordinates(self) -> int:
        return sum(map(math.prod, SHAPES[self.problem]))

    @property
    def net_options(self) -> dict[str, Any]:
        """Those of the presets."""
        mnist = {"preprocess_name": "LogAndSign", "preprocess_options": {"k": 5}, "scale": 0.01}
        return mnist if self.problem == "mnist" else {"scale": 1.0}

    def weights(self) -> list[np.ndarray]:
        random, rows = np.random.default_rng(0), HIDDEN + (2 if self.problem == "mnist" else 1)
        shapes = [(rows, 4 * HIDDEN), (4 * HIDDEN,), (2 * HIDDEN, 4 * HIDDEN), (4 * HIDDEN,), (HIDDEN, 1), (1,)]
        return [random.normal(0, 0.1 if len(shape) == 2 else 0.01, shape).astype("f") for shape in shapes]

    def flops(self) -> float:
        """Of an episode's matrix multiplies in the LSTM: one pass forwards and two back, with nothing recomputed."""
        return 3 * 2 * STEPS * self.coordinates * sum(w.size for w in self.weights() if w.ndim == 2)

    def start(self) -> np.ndarray:
        return np.random.default_rng(1).normal(0, 0.01, self.coordinates).astype("f")

    def batches(self) -> np.ndarray:
        """`[unrolls, evaluations, examples]`"""
        return np.random.default_rng(2).integers(60_000, size=(STEPS // UNROLL, UNROLL + 1, 128), dtype=np.int32)

    def data(self) -> list[np.ndarray]:
        if self.problem == "mnist":
            images, labels = load(MNIST)["train"]
            return [images.reshape(-1, 784).copy(), np.eye(10, dtype="f")[labels]]
        return [np.random.default_rng(3).random(shape, "f") for shape in [(128, 10, 10), (128, 10)]]

    def unflattened(self, ops: Any, x: Any) -> list[Any]:
        parts = ops.split(x, [math.prod(shape) for shape in SHAPES[self.problem]])
        return [ops.reshape(part, shape) for part, shape in zip(parts, SHAPES[self.problem], strict=True)]

    def loss(self, ops: Any, variables: list[Any], data: list[Any], batch: Any) -> Any:
        if self.problem == "quadratic":
            return ops.sum(ops.square(ops.matvec(data[0], variables[0]) - data[1])) / 128
        w, b, v, c = variables
        logits = ops.sigmoid(ops.as_float(ops.take(data[0], batch)) * (1 / 255) @ w + b) @ v + c
        return ops.cross_entropy(logits, ops.take(data[1], batch))

    def lstm(self, ops: Any, weights: list[Any], gradient: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """One step for all coordinates at once, laid out `[hidden, coordinates]`, which is the fastest way."""
        rows, next_state = gradient[None], []
        if self.problem == "mnist":
            log = ops.clip(ops.log(abs(rows) + float(np.finfo("f").eps)) / 5, -1, math.inf)
            rows = ops.concat([log, ops.clip(rows * math.exp(5), -1, 1)])
        for layer in (0, 2):
            gates = ops.affine(weights[layer], ops.concat([rows, state[layer]]), weights[layer + 1])
            i, j, f, o = ops.split(gates, [HIDDEN] * 4)
            cell = ops.sigmoid(f + 1) * state[layer + 1] + ops.sigmoid(i) * ops.tanh(j)
            rows = ops.tanh(cell) * ops.sigmoid(o)
            next_state += [rows, cell]
        return ops.reshape(ops.affine(weights[4], rows, weights[5]), (-1,)) * self.net_options["scale"], next_state

    def advance(
        self, ops: Any, weights: list[Any], data: list[Any], x: Any, state: list[Any], batch: Any
    ) -> tuple[Any, ...]:
        """A term with the meta-loss's gradient, and the next x and state."""
        term, gradient = self.evaluate(ops, data, x, batch)
        step, state = self.lstm(ops, weights, gradient, state)
        return term, x + step, state

    def evaluate(self, ops: Any, data: list[Any], x: Any, batch: Any) -> tuple[Any, Any]:
        def loss(x: Any) -> Any:
            return self.loss(ops, self.unflattened(ops, x), data, batch)

        if self.second_derivatives:
            return ops.value_and_grad(loss, x, True)
        # Like l2l, the peers then don't go back through the problem: this term has the same gradient.
        gradient = ops.constant(ops.value_and_grad(loss, ops.constant(x), False)[1])
        return ops.sum(gradient * x), gradient
