"""A whole FeatureMLP, from gradients and values to steps, with the methods of a `Stack`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l2l.kernels import features
from l2l.kernels.features import ADAM, CLOCKS, GRADIENT, MEAN_ROWS, MEMORY_ROWS
from l2l.kernels.stack import Buffers, Cells, Derivatives, new_stack
from l2l.kernels.vectors import TILE
from l2l.nets.arrays import Shape
from l2l.nets.built_in.feature_mlp import ADAM_SHARE, CLOCK_STEPS, DECAYS, LOG_SCALE, FeatureMLP
from l2l.nets.maths import EPSILON, corrected_share, matrix_shape


class Memory(NamedTuple):
    """FeatureMLP's state between unrolls."""

    shapes: np.ndarray  # each variable's rows and columns
    steps: int
    rows: np.ndarray  # the averages, and the last gradient and value
    cells: Cells


class FeatureStack:
    """FeatureMLP as a kernel. Its inputs are a row of gradients and one of values, and its output a row of steps.

    With second derivatives it finds the features again on the way back, which is faster than fetching them from memory.
    """

    inputs = 2
    outputs = 1

    def __init__(self, rule: FeatureMLP) -> None:
        self._scale = rule.scale
        self._stack = new_stack(rule)
        self._buffers = Buffers()

    def initial_memory(self, shapes: Sequence[Shape]) -> Memory:
        """Makes the state at an episode's start, for variables of these shapes."""
        padded = math.ceil(sum(map(math.prod, shapes)) / TILE) * TILE
        rows = np.zeros((MEMORY_ROWS, padded), np.float32)
        return Memory(np.array(list(map(matrix_shape, shapes))), 0, rows, self._stack.initial_cells(padded))

    def begin(self, weights: Sequence[np.ndarray], start: Memory, steps: int, derivatives: Derivatives) -> Memory:
        """Returns the memory that the steps will fill. `start` stays as it is."""
        is_second = derivatives == Derivatives.SECOND
        self._stack.begin(weights, start.cells, steps, derivatives, keeps_inputs=not is_second)
        self._start = start
        self._rows = start.rows.copy()
        self._count = int(start.shapes.prod(axis=1).sum())
        padded = start.cells.coordinates
        self._means, self._d_means = self._buffers.take("means", 2, MEAN_ROWS, padded)
        self._d_rows = np.zeros_like(start.rows)
        is_recorded = derivatives != Derivatives.NONE
        self._slopes = self._buffers.take("slopes", steps if is_recorded else 0, self._stack.outputs, padded)
        self._history = self._buffers.take("rows", steps if is_second else 0, *start.rows.shape)
        return start._replace(steps=start.steps + steps, rows=self._rows)

    @np.errstate(all="ignore")
    def forward(self, t: int, inputs: np.ndarray) -> np.ndarray:
        """Takes step `t`."""
        self._rows[GRADIENT:, : self._count] = inputs
        features.average(self._shares(t), self._rows)
        encoded = self._encode(t, self._rows)
        direction, log_size = self._stack.advance(t)
        size = self._scale * np.exp(log_size)
        step = size * (direction - ADAM_SHARE * encoded[ADAM])
        if len(self._slopes):
            np.stack([size, step], out=self._slopes[t])  # of the step, by the two outputs
        if len(self._history):
            self._history[t] = self._rows
        return step[None, : self._count]

    @np.errstate(all="ignore")
    def backward(self, t: int, d_steps: np.ndarray) -> np.ndarray:
        """Goes back through step `t`, and returns the derivative by its inputs."""
        rows = self._history[t]
        encoded = self._encode(t, rows)
        d_outputs = self._decode_back(self._slopes[t], d_steps)
        d_encoded = self._stack.go_back(t, d_outputs)
        d_encoded[ADAM] -= ADAM_SHARE * d_outputs[0]
        forwards = self._start.shapes, EPSILON, LOG_SCALE, rows, self._means, encoded, self._shares(t)
        features.encode_back(*forwards, d_encoded, self._d_means, self._d_rows)
        return self._d_rows[GRADIENT:, : self._count].copy()

    @np.errstate(all="ignore")
    def replay(self, d_steps: np.ndarray) -> None:
        """Goes back through all steps, taking the inputs as constants."""
        self._stack.replay(self._decode_back(self._slopes, d_steps))

    def weight_gradients(self) -> list[np.ndarray]:
        """Gives the meta-gradient of each layer's matrix and bias."""
        return self._stack.weight_gradients()

    def _encode(self, t: int, rows: np.ndarray) -> np.ndarray:
        encoded = self._stack.inputs_of(t)
        features.encode(self._start.shapes, EPSILON, LOG_SCALE, rows, self._means, encoded)
        encoded[CLOCKS:] = np.tanh(self._number_of(t) / np.array(CLOCK_STEPS, np.float32) - 1)[:, None]
        return encoded

    def _decode_back(self, slopes: np.ndarray, d_steps: np.ndarray) -> np.ndarray:
        """Turns the step's slopes, in place, into the derivatives by the layers' outputs."""
        slopes[..., : self._count] *= d_steps
        slopes[..., self._count :] = 0
        return slopes

    def _number_of(self, t: int) -> int:
        return self._start.steps + t + 1

    def _shares(self, t: int) -> np.ndarray:
        return np.array([corrected_share(decay, self._number_of(t)) for decay in DECAYS], np.float32)
