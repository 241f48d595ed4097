"""A whole FeatureMLP, from gradients and values to steps, with the methods of a `Stack`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2l.kernels import averages
from l2l.kernels.averages import AVERAGES, GRADIENT, MEANS, ROWS
from l2l.kernels.features import Constants, FeatureSteps
from l2l.kernels.stack import Buffers, Derivatives, Layers
from l2l.kernels.tile import GROUP
from l2l.kernels.vectors import TILE
from l2l.nets.arrays import Shape
from l2l.nets.built_in.feature_mlp import ADAM_SHARE, CLOCK_STEPS, DECAYS, LOG_SCALE, FeatureMLP
from l2l.nets.maths import EPSILON, corrected_share, matrix_shape


class Memory(NamedTuple):
    """FeatureMLP's state between unrolls."""

    shapes: np.ndarray  # each variable's rows and columns
    steps: int
    averages: np.ndarray


class FeatureStack:
    """FeatureMLP as a kernel. Its inputs are a row of gradients and one of values, and its output a row of steps.

    With helper threads, `forward` also finds the step's Jacobian. So `backward` needn't wait for the layers, and the
    helpers find the weights' gradients while the caller goes back through the problem.
    """

    inputs = 2
    outputs = 1

    def __init__(self, rule: FeatureMLP) -> None:
        self.layers = Layers(rule)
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
        self.layers.begin(weights, self._count, GROUP, is_recorded)
        self._end = Memory(start.shapes, start.steps + steps, start.averages.copy())

        numbers = start.steps + 1 + np.arange(steps)[:, None]
        self._shares = corrected_share(np.array(DECAYS), numbers).astype(np.float32)
        padded = start.averages.shape[1]
        cost = 2 if is_recorded else 1
        self._finds_jacobians_ahead = is_second and self.layers.threads(cost) > 1
        jacobians = steps if self._finds_jacobians_ahead else int(is_second)
        self._steps = FeatureSteps(
            history=self._buffers.take("history", steps if is_recorded else 1, ROWS, padded),
            jacobians=self._buffers.take("jacobians", jacobians, ROWS, padded),
            clocks=np.tanh(numbers / np.array(CLOCK_STEPS) - 1).astype(np.float32),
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
        self._team.step(t)
        if self._finds_jacobians_ahead:
            self._begin_step_back(t, None, with_jacobian=True)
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

    def _begin_step_back(self, t: int, d_steps: np.ndarray | None, with_jacobian: bool) -> None:
        """Begins a pass back through step `t`. Given the steps' derivatives, it adds to the weights' gradients."""
        self._team.finish_step()
        self._steps.wanted[:] = with_jacobian, d_steps is not None
        if d_steps is not None:
            self._steps.steps[:, : self._count] = d_steps
            self._steps.steps[:, self._count :] = 0
        self._team.begin_step(~t)
