"""The work that every implementation in the speed benchmark does, written once over a few array operations."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

import problems
from experiments.benchmarks.peer_nets import LSTM, Array, Arrays, FeatureMLP, Ops

STEPS = 100
UNROLL = 20
RATE = 0.001
BATCH = 128
SHAPES: dict[str, list[tuple[int, ...]]] = {"mnist": [(784, 20), (20,), (20, 10), (10,)], "quadratic": [(BATCH, 10)]}

_LOG_EPSILON = 1e-8
_MNIST_EXAMPLES = 60_000
_PASSES = 3  # one forwards and two back, with nothing recomputed


class Workload(NamedTuple):
    """Meta-training of one net on one problem."""

    problem: str
    net: LSTM | FeatureMLP
    second_derivatives: bool
    objective: str = "sum"  # or, with second derivatives, "log"

    @property
    def coordinates(self) -> int:
        return sum(map(math.prod, SHAPES[self.problem]))

    def weights(self) -> list[np.ndarray]:
        """Each layer's matrix and bias."""
        random = np.random.default_rng(0)
        weights = []
        for rows, columns in self.net.matrix_shapes:
            weights.append(random.normal(0, 0.1, (rows, columns)).astype("f"))
            weights.append(random.normal(0, 0.01, columns).astype("f"))
        return weights

    def flops(self) -> float:
        """Counts the operations in an episode's matrix multiplies in the net."""
        multiply_adds = sum(matrix.size for matrix in self.weights()[::2])
        return _PASSES * 2 * STEPS * self.coordinates * multiply_adds

    def start(self) -> np.ndarray:
        """Draws the start of all variables, as one vector."""
        return np.random.default_rng(1).normal(0, 0.01, self.coordinates).astype("f")

    def batches(self) -> np.ndarray:
        """`[unrolls, evaluations, examples]`"""
        shape = (STEPS // UNROLL, UNROLL + 1, BATCH)
        return np.random.default_rng(2).integers(_MNIST_EXAMPLES, size=shape, dtype=np.int32)

    def data(self) -> list[np.ndarray]:
        """Inputs and targets."""
        if self.problem == "mnist":
            images, labels = problems.data.load("mnist")["train"]
            return [images.reshape(len(images), -1).copy(), np.eye(10, dtype="f")[labels]]
        return [np.random.default_rng(3).random(shape, "f") for shape in [(BATCH, 10, 10), (BATCH, 10)]]

    def unflattened(self, ops: Ops, x: Array) -> Arrays:
        """The vector as the problem's variables."""
        parts = ops.split(x, [math.prod(shape) for shape in SHAPES[self.problem]])
        return [ops.reshape(part, shape) for part, shape in zip(parts, SHAPES[self.problem], strict=True)]

    def loss(self, ops: Ops, variables: Arrays, data: Arrays, batch: Array) -> Array:
        """Computes the problem's loss on a batch."""
        inputs, targets = data
        if self.problem == "quadratic":
            return ops.sum(ops.square(ops.matvec(inputs, variables[0]) - targets)) / BATCH
        hidden_w, hidden_b, output_w, output_b = variables
        images = ops.as_float(ops.take(inputs, batch)) * (1 / 255)
        logits = ops.sigmoid(images @ hidden_w + hidden_b) @ output_w + output_b
        return ops.cross_entropy(logits, ops.take(targets, batch))

    def advance(
        self, ops: Ops, weights: Arrays, data: Arrays, x: Array, state: Arrays, batch: Array
    ) -> tuple[Array, Array, Arrays]:
        """A term of the meta-loss, and the next x and state."""
        term, gradient = self.evaluate(ops, data, x, batch)
        step, state = self.net.step(ops, weights, gradient, x, state, partial(self.unflattened, ops))
        return term, x + step, state

    def evaluate(self, ops: Ops, data: Arrays, x: Array, batch: Array) -> tuple[Array, Array]:
        """A term with the loss's derivatives, and the gradient."""

        def loss(x: Array) -> Array:
            return self.loss(ops, self.unflattened(ops, x), data, batch)

        if self.second_derivatives:
            value, gradient = ops.value_and_grad(loss, x, keep_graph=True)
            return ops.log(value + _LOG_EPSILON) / (UNROLL + 1) if self.objective == "log" else value, gradient
        # Like l2l, the peers then don't go back through the problem: this term has the same gradient.
        _, gradient = ops.value_and_grad(loss, ops.constant(x), keep_graph=False)
        gradient = ops.constant(gradient)
        return ops.sum(gradient * x), gradient
