"""The work that every implementation in the speed benchmark does, written once over a few array operations."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from problems.data.mnist import MNIST
from problems.data.sources import load

Array = Any  # of whichever framework is being timed
Arrays = list[Array]
Ops = SimpleNamespace  # that framework's operations, under common names

STEPS = 100
UNROLL = 20
HIDDEN = 20
RATE = 0.001
BATCH = 128
SHAPES = {"mnist": [(784, 20), (20,), (20, 10), (10,)], "quadratic": [(BATCH, 10)]}

_K = 5  # of LogAndSign
_MNIST_EXAMPLES = 60_000
_PASSES = 3  # one forwards and two back, with nothing recomputed


class Workload(NamedTuple):
    """Meta-training of a 2×20 LSTM on one problem."""

    problem: str
    second_derivatives: bool

    @property
    def coordinates(self) -> int:
        return sum(map(math.prod, SHAPES[self.problem]))

    @property
    def net_options(self) -> dict[str, Any]:
        """Those of the presets."""
        if self.problem == "mnist":
            return {"preprocess_name": "LogAndSign", "preprocess_options": {"k": _K}, "scale": 0.01}
        return {"scale": 1.0}

    def weights(self) -> list[np.ndarray]:
        """Each layer's matrix and bias."""
        random = np.random.default_rng(0)
        features = 2 if self.problem == "mnist" else 1
        weights = []
        for rows, columns in [(features + HIDDEN, 4 * HIDDEN), (2 * HIDDEN, 4 * HIDDEN), (HIDDEN, 1)]:
            weights.append(random.normal(0, 0.1, (rows, columns)).astype("f"))
            weights.append(random.normal(0, 0.01, columns).astype("f"))
        return weights

    def flops(self) -> float:
        """Of an episode's matrix multiplies in the LSTM."""
        multiply_adds = sum(matrix.size for matrix in self.weights()[::2])
        return _PASSES * 2 * STEPS * self.coordinates * multiply_adds

    def start(self) -> np.ndarray:
        """All variables as one vector."""
        return np.random.default_rng(1).normal(0, 0.01, self.coordinates).astype("f")

    def batches(self) -> np.ndarray:
        """`[unrolls, evaluations, examples]`"""
        shape = (STEPS // UNROLL, UNROLL + 1, BATCH)
        return np.random.default_rng(2).integers(_MNIST_EXAMPLES, size=shape, dtype=np.int32)

    def data(self) -> list[np.ndarray]:
        """Inputs and targets."""
        if self.problem == "mnist":
            images, labels = load(MNIST)["train"]
            return [images.reshape(len(images), -1).copy(), np.eye(10, dtype="f")[labels]]
        return [np.random.default_rng(3).random(shape, "f") for shape in [(BATCH, 10, 10), (BATCH, 10)]]

    def unflattened(self, ops: Ops, x: Array) -> Arrays:
        """The vector as the problem's variables."""
        parts = ops.split(x, [math.prod(shape) for shape in SHAPES[self.problem]])
        return [ops.reshape(part, shape) for part, shape in zip(parts, SHAPES[self.problem], strict=True)]

    def loss(self, ops: Ops, variables: Arrays, data: Arrays, batch: Array) -> Array:
        """The problem's."""
        inputs, targets = data
        if self.problem == "quadratic":
            return ops.sum(ops.square(ops.matvec(inputs, variables[0]) - targets)) / BATCH
        hidden_w, hidden_b, output_w, output_b = variables
        images = ops.as_float(ops.take(inputs, batch)) * (1 / 255)
        logits = ops.sigmoid(images @ hidden_w + hidden_b) @ output_w + output_b
        return ops.cross_entropy(logits, ops.take(targets, batch))

    def lstm(self, ops: Ops, weights: Arrays, gradient: Array, state: Arrays) -> tuple[Array, Arrays]:
        """One step for all coordinates at once, laid out `[hidden, coordinates]`, which is the fastest way."""
        rows = gradient[None]
        if self.problem == "mnist":
            log = ops.clip(ops.log(abs(rows) + float(np.finfo("f").eps)) / _K, -1, math.inf)
            rows = ops.concat([log, ops.clip(rows * math.exp(_K), -1, 1)])
        next_state = []
        for first in (0, 2):
            w, b = weights[first : first + 2]
            hidden, cell = state[first : first + 2]
            gates = ops.affine(w, ops.concat([rows, hidden]), b)
            input_gate, candidate, forget_gate, output_gate = ops.split(gates, [HIDDEN] * 4)
            cell = ops.sigmoid(forget_gate + 1) * cell + ops.sigmoid(input_gate) * ops.tanh(candidate)
            rows = ops.tanh(cell) * ops.sigmoid(output_gate)
            next_state += [rows, cell]
        w, b = weights[-2:]
        return ops.reshape(ops.affine(w, rows, b), (-1,)) * self.net_options["scale"], next_state

    def advance(
        self, ops: Ops, weights: Arrays, data: Arrays, x: Array, state: Arrays, batch: Array
    ) -> tuple[Array, Array, Arrays]:
        """A term of the meta-loss, and the next x and state."""
        term, gradient = self.evaluate(ops, data, x, batch)
        step, state = self.lstm(ops, weights, gradient, state)
        return term, x + step, state

    def evaluate(self, ops: Ops, data: Arrays, x: Array, batch: Array) -> tuple[Array, Array]:
        """A term with the loss's derivatives, and the gradient."""

        def loss(x: Array) -> Array:
            return self.loss(ops, self.unflattened(ops, x), data, batch)

        if self.second_derivatives:
            return ops.value_and_grad(loss, x, keep_graph=True)
        # Like l2l, the peers then don't go back through the problem: this term has the same gradient.
        _, gradient = ops.value_and_grad(loss, ops.constant(x), keep_graph=False)
        gradient = ops.constant(gradient)
        return ops.sum(gradient * x), gradient
