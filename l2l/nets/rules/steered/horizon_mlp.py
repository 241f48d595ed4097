"""TensorMLP's step for held-out loss: it plans for the run's length, decays weights, and sees the whole model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l._support.validation import Finite, check
from l2l.nets.rules.arrays import Array, Arrays, shape_of
from l2l.nets.rules.base import Batch, Context, NamedWeights, State, as_batch, only_row
from l2l.nets.rules.layered import Layer, Sizes, StackRule, numbered
from l2l.nets.rules.maths import matrix_mean, matrix_shape
from l2l.nets.rules.steered import horizon_controls
from l2l.nets.rules.steered.horizon_controls import SHARED_FEATURES, DriftMeans, Leash, Notes, Sight, Steering
from l2l.nets.rules.steered.tensor_controls import Controls, Means, Memory, numbers_in
from l2l.nets.rules.steered.tensor_step import (
    Measured,
    TensorState,
    first_state,
    joined,
    kinds_of,
    measure,
    move,
    parted,
)
from l2l.nets.rules.steered.trained import how_trained

_VECTOR_WEIGHT = 1e-3  # in the model's means, where a matrix counts as the root of its size


class _State(NamedTuple):
    tensor: TensorState
    drift: Array  # the value less its anchor
    notes: Array  # side by side, as a row
    shared: Array  # likewise


class HorizonMLP(StackRule):
    """It keeps three numbers for each weight: the momentum, v̂ and the drift."""

    starts_from_value = True

    def __init__(self, layers: Sequence[int], scale: float) -> None:
        self.scale = check(Finite, scale, "scale")
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        super().__init__(horizon_controls.FEATURES, [*hidden, Layer("linear", "linear", horizon_controls.OUTPUTS)])

    def initial_state(self, xp: Arrays, value: Array) -> State:
        tensor = first_state(xp, value)
        rows, columns = matrix_shape(shape_of(value))
        zero = xp.zeros((), value)
        weight = zero + math.sqrt(rows * columns) * (1 if min(rows, columns) > 1 else _VECTOR_WEIGHT)
        trained = how_trained(xp, value)
        notes = Notes(trained, weight, zero, zero, zero, zero)
        shared = [weight, weight * trained] + [zero] * (SHARED_FEATURES - 1)
        return _State(tensor, tensor.momentum, xp.stack(list(notes))[None], xp.stack(shared)[None])

    def shared(self, state: State) -> Array:
        return _State(*state).shared

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        if not math.prod(gradient.shape):
            return gradient, state
        if context.total is None:
            context = context._replace(total=self.shared(state))
        (result,) = self.step_batches(xp, weights, [as_batch(xp, gradient, state, context)])
        return only_row(result)

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        measured = [measure(xp, batch.gradient, batch.context.value, batch.state.tensor) for batch in batches]
        steering = self.steer(xp, weights, _sight(xp, batches, measured))
        sizes = [batch.gradient.shape[0] for batch in batches]
        kept = [xp.concat(steering.notes, -1), steering.shared]
        parts = [parted(xp, fields, sizes) for fields in (steering.controls, steering.leash, steering.memory, kept)]
        results = []
        for batch, own, controls, leash, memory, (notes, shared) in zip(batches, measured, *parts, strict=True):
            step, tensor = move(xp, own, Controls(*controls), Memory(*memory), shape_of(own.g))
            step, drift = _leashed(xp, step, batch, Leash(*leash))
            results.append((step, _State(tensor, drift, notes, shared)))
        return results

    def steer(self, xp: Arrays, weights: NamedWeights, sight: Sight) -> Steering:
        """The part of a step that has the weights in it."""
        layers = [self.matrix_and_bias(weights, layer) for layer in self.stack]
        return horizon_controls.steer(xp, layers, self.scale, sight)


def _sight(xp: Arrays, batches: Sequence[Batch], measured: Sequence[Measured]) -> Sight:
    drift_means = [_drift_means(xp, own, batch.state.drift) for batch, own in zip(batches, measured, strict=True)]
    like = measured[0].g

    def column(counts: list[Array]) -> Array:
        return xp.cast(xp.concat(counts, 0), like)[:, None, None]

    contexts = [batch.context for batch in batches]
    horizon = None if contexts[0].horizon is None else column([context.horizon for context in contexts])
    total = xp.cast(contexts[0].total, like)
    return Sight(
        means=Means(*joined(xp, [own.means for own in measured])),
        drift_means=DriftMeans(*joined(xp, drift_means)),
        kind=kinds_of(xp, [shape_of(batch.gradient) for batch in batches], like),
        memory=Memory(*joined(xp, [own.memory for own in measured])),
        notes=Notes(*numbers_in(xp, xp.concat([batch.state.notes for batch in batches], 0))),
        remaining=horizon_controls.remaining_share(xp, column([context.step for context in contexts]), horizon),
        model=horizon_controls.model_means(total),
    )


def _drift_means(xp: Arrays, measured: Measured, drift: Array) -> DriftMeans:
    return DriftMeans(
        g_d=matrix_mean(xp, measured.g * measured.inverse_rms * drift),
        d_d=matrix_mean(xp, xp.square(drift)),
        rms=matrix_mean(xp, measured.state.square * measured.inverse_rms),
    )


def _leashed(xp: Arrays, step: Array, batch: Batch, leash: Leash) -> tuple[Array, Array]:
    """The whole step, in the variables' shape, and the next drift."""
    drift = batch.state.drift
    step = step - leash.decay * xp.reshape(batch.context.value, shape_of(drift)) - leash.pull * drift
    return xp.reshape(step, shape_of(batch.gradient)), (1 - leash.forgetting) * drift + step
