"""A whole FeatureMLP, from gradients and values to steps, with the methods of a `Stack`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2l.kernels import averages
from l2l.kernels.averages import AVERAGES, GRADIENT, MEANS, ROWS
from l2l.kernels.features import FEATURES, Constants, FeatureSteps
from l2l.kernels.stack import Buffers, Derivatives, Layers
from l2l.kernels.tile import GROUP
from l2l.kernels.vectors import TILE
from l2l.nets.arrays import Shape
from l2l.nets.built_in.feature_mlp import ADAM_SHARE, CLOCK_STEPS, DECAYS, LOG_SCALE, FeatureMLP
from l2l.nets.maths import EPSILON, corrected_share, matrix_shape

_MOST_JACOBIAN_FLOATS = 2**24  # that are found ahead. A larger problem keeps all cores busy by itself.


class Memory(NamedTuple):
    """FeatureMLP's state between unrolls."""

    shapes: np.ndarray  # each variable's rows and columns
    steps: int
    averages: np.ndarray


class FeatureStack:
    """FeatureMLP as a kernel. Its inputs are a row of gradients and one of values, and its output a row of steps.

    The clocks are the same for all coordinates, so each step adds their part to the first layer's bias.

    With second derivatives, helper threads work while the caller is busy with the problem. They find a step's Jacobian
    after `forward`, and the weights' gradients after `backward`. Otherwise `backward` finds both, to the same bit.
    """

    inputs = 2
    outputs = 1

    def __init__(self, rule: FeatureMLP) -> None:
        self.layers = Layers(FEATURES, rule.stack)
        self._bias = self.layers.layout.first_bias(self.layers.weights)
        self._constants = Constants(float(rule.scale), ADAM_SHARE, LOG_SCALE, EPSILON)
        self._buffers = Buffers()

    def initial_memory(self, shapes: Sequence[Shape]) -> Memory:
        """Makes the state at an episode's start, for variables of these shapes."""
        padded = math.ceil(sum(map(math.prod, shapes)) / TILE) * TILE
        return Memory(np.array(list(map(matrix_shape, shapes))), 0, np.zeros((AVERAGES, padded), np.float32))

    def begin(self, weights: Sequence[np.ndarray], start: Memory, steps: int, derivatives: Derivatives) -> Memory:
        """Returns the memory that the steps will fill. `start` stays as it is."""
        is_recorded = derivatives != Derivatives.NONE
        is_second = derivatives == Derivatives.SECOND
        self._count = int(start.shapes.prod(axis=1).sum())
        self._end = Memory(start.shapes, start.steps + steps, start.averages.copy())
        numbers = start.steps + 1 + np.arange(steps)[:, None]
        self._shares = corrected_share(np.array(DECAYS), numbers).astype(np.float32)
        self._clocks = np.tanh(numbers / np.array(CLOCK_STEPS) - 1).astype(np.float32)

        matrix, bias, *others = weights
        self.layers.begin([matrix[:FEATURES], bias, *others], self._count, GROUP, is_recorded)
        self._biases = bias + np.einsum("tc,cu->tu", self._clocks, matrix[FEATURES:])
        self._d_biases = np.zeros((steps + 1, len(bias)), np.float32)

        padded = start.averages.shape[1]
        cost = 2 if is_recorded else 1
        has_room = steps * ROWS * padded <= _MOST_JACOBIAN_FLOATS
        self._finds_jacobians_ahead = is_second and has_room and self.layers.threads(cost) > 1
        jacobians = steps if self._finds_jacobians_ahead else 1
        self._steps = FeatureSteps(
            history=self._buffers.take("history", steps if is_recorded else 1, ROWS, padded),
            jacobians=self._buffers.take("jacobians", jacobians, ROWS, padded),
            steps=self._buffers.take("steps", 1, padded),
            wanted=np.zeros(2, bool),
            constants=self._constants,
        )
        self._steps.history[:, GRADIENT:MEANS, self._count :] = 0
        self._d_rows = self._buffers.take("d_rows", ROWS if is_second else 0, padded)
        self._d_rows.fill(0)
        self._team = self.layers.team(self._steps, GROUP, cost)
        return self._end

    def forward(self, t: int, inputs: np.ndarray) -> np.ndarray:
        """Takes step `t`."""
        rows = self._steps.history[t % len(self._steps.history)]
        rows[GRADIENT:MEANS, : self._count] = inputs
        averages.update(self._end.shapes, self._shares[t], self._end.averages, rows)
        self._team.finish_step()
        self._bias[...] = self._biases[t]
        self._team.step(t)
        if self._finds_jacobians_ahead:
            self._steps.wanted[:] = True, False
            self._team.begin_step(~t)
        return self._steps.steps[:, : self._count].copy()

    def backward(self, t: int, d_steps: np.ndarray) -> np.ndarray:
        """Goes back through step `t`, and returns the derivative by its inputs."""
        work = self._steps
        self._begin_step_back(t, d_steps, with_jacobian=not self._finds_jacobians_ahead)
        if not self._finds_jacobians_ahead:
            self._team.finish_step()
        jacobian = work.jacobians[t % len(work.jacobians)]
        averages.update_back(self._end.shapes, self._shares[t], work.history[t], jacobian, work.steps, self._d_rows)
        return self._d_rows[GRADIENT:MEANS, : self._count].copy()

    def replay(self, d_steps: np.ndarray) -> None:
        """Goes back through all steps, taking the inputs as constants."""
        for t in reversed(range(len(d_steps))):
            self._begin_step_back(t, d_steps[t], with_jacobian=False)

    @np.errstate(all="ignore")
    def weight_gradients(self) -> list[np.ndarray]:
        """Gives the meta-gradient of each layer's matrix and bias."""
        self._finish_step_back(0)
        d_biases = self._d_biases[:-1]
        d_clock_rows = np.einsum("tc,tu->cu", self._clocks, d_biases)
        d_feature_rows, _, *others = self.layers.weight_gradients()
        return [np.concatenate([d_feature_rows, d_clock_rows]), d_biases.sum(axis=0), *others]

    def _begin_step_back(self, t: int, d_steps: np.ndarray, with_jacobian: bool) -> None:
        self._finish_step_back(t + 1)
        self._bias[...] = self._biases[t]
        self._steps.steps[:, : self._count] = d_steps
        self._steps.steps[:, self._count :] = 0
        self._steps.wanted[:] = with_jacobian, True
        self._team.begin_step(~t)

    @np.errstate(all="ignore")
    def _finish_step_back(self, t: int) -> None:
        """Takes step `t`'s share of the first bias's gradient out of the chunks' sums."""
        self._team.finish_step()
        by_chunk = self.layers.layout.first_bias(self.layers.chunks.d_weights)
        self._d_biases[t] = by_chunk.sum(axis=0)
        by_chunk.fill(0)
