"""AdamW and Muon as they are usually run: with a warm-up, a cosine decay and decoupled weight decay."""

import math
import re
from collections import defaultdict

from l2l.baselines.base import NET_ID, WEIGHT_DECAYS, Tuning
from l2l.baselines.classic import Adam
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.assignments import Model
from l2l.nets.layouts import net_shapes
from l2l.nets.maths import QUINTIC, as_matrix, averaged, matrix_shape
from l2l.nets.rule import Context, NamedWeights, State
from l2l.tasks.base import InnerOptimizer, NetWeights, Task

_WARM_UP_SHARE = 0.05
_AVERAGED_SHARE = 0.1
_MOMENTUM = 0.95
_ITERATIONS = 5
_LEAST_NORM = 1e-7
_ADAM_RMS = 0.2  # the usual size of Adam's direction
_ENSEMBLE_SCOPES = re.compile(r"^(?:problem_\d+/)*")
_ADAMW_ID = "adamw"


class AdamW(Adam):
    """AdamW (Loshchilov and Hutter, 2019, arXiv:1711.05101). Its option is the weight decay λ.

        step = −rate · schedule · (m̂ / (√v̂ + ε) + λ·W)

    The schedule rises linearly over the first 5% of the steps, and then falls to zero as a cosine.
    """

    options = WEIGHT_DECAYS

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        direction, state = self.direction(xp, gradient, state, context)
        share = self.schedule(xp, xp.cast(context.step, xp.widened(weights["rate"])))
        rate = weights["rate"] * xp.cast(share, gradient)
        return rate * (direction - weights["option"] * context.value), state

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return super().describe(tuning) | {"weight_decay": tuning.option}

    def schedule(self, xp: Arrays, step: Array) -> Array:
        """Gives the share of the rate that a step takes. The first step is 0."""
        warm_up = math.ceil(_WARM_UP_SHARE * self.steps)
        share_decayed = (step - warm_up) / max(1, self.steps - warm_up)
        return xp.where(step < warm_up, (step + 1) / warm_up, (1 + xp.cos(math.pi * share_decayed)) / 2)


class AveragedAdamW(AdamW):
    """AdamW at a constant rate after its warm-up, which is scored at a moving average A of its weights.

    The average takes the place of a falling rate. It is bias-corrected, and spans about a tenth of the T steps:

        A = avg_β(W), with β = 1 − 10/T
    """

    @property
    def average_decay(self) -> float:
        """The average's β."""
        return max(0.0, 1 - 1 / (_AVERAGED_SHARE * self.steps))

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return super().initial_state(xp, value), value

    def averaged_value(self, state: State) -> Array:
        return state[1]

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        adam_state, average = state
        step, adam_state = super().step(xp, weights, gradient, adam_state, context)
        average = averaged(xp, average, context.value + step, self.average_decay, xp.cast(context.step + 1, gradient))
        return step, (adam_state, average)

    def schedule(self, xp: Arrays, step: Array) -> Array:
        return xp.clip((step + 1) / math.ceil(_WARM_UP_SHARE * self.steps), 0.0, 1.0)


class Muon(AdamW):
    """Muon (Jordan et al., 2024), with AdamW's schedule and decay, on hidden matrices and on filters taken as matrices.

        m ← 0.95·m + 0.05·g
        direction = −0.2 · √max(rows, columns) · NewtonSchulz(0.05·g + 0.95·m)

    That factor gives it the size of Adam's direction, so one rate serves both (Liu et al., 2025, arXiv:2502.16982).
    As Muon's authors advise, AdamW steps the rest: vectors, embeddings, a first convolution and the last layer.
    """

    def optimizer(self, task: Task, tuning: Tuning) -> InnerOptimizer:
        hidden = _hidden_matrices(task.model)
        rest = [name for name in task.model.shapes if name not in hidden]
        return InnerOptimizer({NET_ID: self, _ADAMW_ID: AdamW(self.steps)}, {NET_ID: hidden, _ADAMW_ID: rest})

    def weights(self, tuning: Tuning) -> NetWeights:
        return dict.fromkeys([NET_ID, _ADAMW_ID], super().weights(tuning)[NET_ID])

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return xp.zeros(matrix_shape(shape_of(value)), value)

    def direction(self, xp: Arrays, gradient: Array, state: State, context: Context) -> tuple[Array, State]:
        return self.orthogonal_direction(xp, gradient, state)

    def orthogonal_direction(self, xp: Arrays, gradient: Array, momentum: Array) -> tuple[Array, Array]:
        """Computes the step at a rate of 1, and the next momentum."""
        matrix = as_matrix(xp, gradient)
        momentum = xp.lerp(momentum, matrix, 1 - _MOMENTUM)
        ahead = xp.lerp(matrix, momentum, _MOMENTUM)
        size = _ADAM_RMS * math.sqrt(max(ahead.shape))
        return xp.reshape(-size * _newton_schulz(xp, ahead), shape_of(gradient)), momentum


def _hidden_matrices(model: Model) -> list[str]:
    """Names Muon's variables."""
    shapes = net_shapes(model.shapes)
    outer = _outer_by_order(shapes) if model.outer is None else model.outer
    matrices = [name for name, shape in shapes.items() if min(matrix_shape(shape)) > 1 and not name.endswith("bias")]
    return [name for name in matrices if name not in outer and "embed" not in name.lower()]


def _outer_by_order(shapes: dict[str, Shape]) -> list[str]:
    """Names a first convolution and the last layer, by their variables' order. An ensemble's models count apart."""
    layers_by_model = defaultdict(list)
    for name, shape in shapes.items():
        if len(shape) > 1 and not name.endswith("bias"):
            layers_by_model[_ENSEMBLE_SCOPES.findall(name)[0]].append(name)
    convolutions = [layers[0] for layers in layers_by_model.values() if len(shapes[layers[0]]) > 2]
    return convolutions + [layers[-1] for layers in layers_by_model.values()]


def _newton_schulz(xp: Arrays, matrix: Array) -> Array:
    rows, columns = matrix.shape
    if rows < columns:
        return xp.swap_axes(_newton_schulz(xp, xp.swap_axes(matrix, 0, 1)), 0, 1)
    a, b, c = QUINTIC
    tall = matrix / xp.maximum(xp.sqrt(xp.sum(xp.square(matrix))), _LEAST_NORM)
    for _ in range(_ITERATIONS):
        gram = xp.matmul(tall, tall, transpose_a=True)
        tall = a * tall + tall @ (b * gram + c * (gram @ gram))
    return tall
