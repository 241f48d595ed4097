"""HorizonMLP: TensorMLP with a schedule, weight decay and a view of the whole model, for a low held-out loss.

It has the same three stages as `tensor_mlp`, and lays out the controller's numbers in the same way.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l._support.validation import Finite
from l2l.nets.arrays import Array, Arrays, shape_of
from l2l.nets.built_in import tensor_mlp
from l2l.nets.built_in.tensor_mlp import ControllerState, Hyperparameters, Measured, TensorMeans, TensorMLP, TensorState
from l2l.nets.layers import Initializer, Sizes
from l2l.nets.maths import EPSILON, as_matrix, averaged, columns_of, matrix_mean, matrix_shape
from l2l.nets.rule import Batch, Context, NamedWeights, State, by_batch, concatenated

_SHARED_FEATURES = 7 + tensor_mlp.MEASURED_FEATURES  # The MLP also sees their means over the model.
_VECTOR_WEIGHT = 1e-3  # in those means, where a matrix counts as the root of its size

_WARM_UP_STEPS = 20
_UNKNOWN_HORIZON_SHARE = 0.7  # of the step, at the start of a run of unknown length
_SLOW_DECAY = 0.98
_LONG_CLOCK_STEPS = 1000

# The bounds keep the step near the designed one on tasks that are unlike training's.
_MOST_LOG_SIZE = 1.2
_MOST_LOG_GAIN = 1.5
_MOST_LOG_DECAY = 5
_MOST_LOG_PULL = 3
_GAIN_STEPS = 50  # how long the gain takes to follow its output

_USUAL_DECAY = 0.01  # for each unit of the rate
_LOG_VECTOR_DECAY = -2
_LOG_TRAINED_DECAY = -2
_LOG_TRAINED_SIZE = -2.5
_MATRIX_SHARE = 1 / 3  # in how trained a matrix counts as. The rest is the model's, so a new last layer is careful too.

# The anchor is an average of about the last quarter of a tensor's values.
_ANCHOR_SPEED = 3
_ANCHOR_FIRST_STEPS = 50

# These bring each feature's usual range to about ±1.
_LOG_GAINS = (0.3, 0.7, 0.3)  # in the order of the ratios
_COSINE_GAIN = 30

_MOST_SCORED_COLUMNS = 256
_OVERLAP_MARGIN = 4  # standard deviations of a random matrix's overlap
_HALF_TRAINED_EXCESS = 0.1


class _State(NamedTuple):
    tensor: TensorState
    drift: Array  # the value less its anchor
    slow_statistics: Array  # side by side, as a row
    weighted_features: Array  # as in `ControllerOutputs`


class DriftMeans(NamedTuple):
    """The means over a tensor that HorizonMLP takes besides TensorMLP's. The gradient in them is divided by √v."""

    gradient_drift: Array
    drift_square: Array
    rms: Array  # the mean of √v


class SlowStatistics(NamedTuple):
    """The statistics that HorizonMLP's controller keeps of each tensor's past, besides its `ControllerState`."""

    trained: Array  # its `trained_score` at the start
    weight: Array  # in the means over the model
    log_gain: Array
    early_second_moment: Array  # the mean of v at the end of the warm-up
    gradient_drift_cosine: Array
    momentum_weight_cosine: Array


class Regularization(NamedTuple):
    """The shares of a tensor's value and drift that a step takes off, besides following the gradient."""

    weight_decay: Array
    pull: Array  # toward the anchor. If negative, it is a slow momentum.
    drift_decay: Array  # as the anchor follows the value


class ControllerInputs(NamedTuple):
    """Everything that the controller reads at one step, for all of a model's tensors."""

    means: TensorMeans
    drift_means: DriftMeans
    shapes: tensor_mlp.ShapeFeatures
    state: ControllerState
    slow_statistics: SlowStatistics
    step: Array
    horizon: Array | None
    weighted_sums: Array  # of `ControllerOutputs.weighted_features` over the model, a step ago


class ControllerOutputs(NamedTuple):
    """The hyperparameters that the controller chose for each tensor at this step, and its next state."""

    hyperparameters: Hyperparameters
    regularization: Regularization
    state: ControllerState
    slow_statistics: SlowStatistics
    weighted_features: Array  # the tensor's weight, and then its shared features times that weight


class HorizonMLP(TensorMLP):
    """TensorMLP with a schedule, weight decay and a view of the whole model. It is the net of `general-2`.

    The notation, the statistics and `unit` are those of `TensorMLP`. Besides m and v, each weight has a drift D from
    its anchor, an average of its past values. Each tensor has a log gain a. Both start at zero. s is the tensor's
    `trained_score` at the start, which is 0 for random weights. With the horizon T, the schedule is

        left = 1 − (t − 1)/T                                up to step T
        left = 0.7 · (1 + (t − 1)/100)^−¼ · (1 − T/t)       after it, with T = 0 if the horizon is unknown

    A tensor has seven features of its own, and then TensorMLP's 15. The first is s, and the others are the tanh of:

        0.3·ln(⟨v⟩ / ⟨v⟩ at step min(t, 20))      0.7·ln(2·⟨√v⟩² / ⟨v⟩)           0.3·ln(10·⟨D²⟩ / unit²)
        30·avg_0.98(⟨GD⟩ / √⟨D²⟩)                 30·avg_0.98(⟨MW⟩ / √⟨W²⟩)       a

    The MLP also gets the means over the model of the last step's first 16 features, and then 2t/(t + 1000) − 1 and
    2·left − 1. In those means a tensor has the weight √(nk), or a thousandth of that if n or k is 1. At the first step
    they are zero, except for s̄, the mean of s. With the MLP's eight outputs o, and bound(x, b) = b·tanh(x/b):

        trained = s̄² for a vector, and otherwise (2·s̄² + s)/3
        rate = scale · min(t/20, 1) · left · (1 + t/100)^−¼ · exp(−2.5·trained)
        a ← a + (bound(o₆, 1.5) − a)/50
        size = rate · exp(a + bound(o₁, 1.2)) · unit
        decay = 0.01 · rate · exp(bound(2·o₇, 5) − 2·trained), and e⁻² times that for a vector
        pull = 3/(t + 50) · (exp(bound(o₈, 3)) − 1)/2
        d = TensorMLP's direction, from o₂ … o₅
        step = −size·d − decay·W − pull·D
        D ← (1 − 3/(t + 50)·(1 − trained))·D + step

    The MLP's outputs start at zero.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    starts_from_value = True
    features = tensor_mlp.FEATURES - tensor_mlp.MEASURED_FEATURES + 2 * _SHARED_FEATURES + 2
    outputs = TensorMLP.outputs + 3

    def __init__(
        self, layers: Sizes = (24,), scale: Finite = 0.15, initializer: Initializer = None, name: str | None = None
    ) -> None:
        super().__init__(layers, scale, initializer, name)

    def initial_state(self, xp: Arrays, value: Array) -> State:
        tensor = super().initial_state(xp, value)
        rows, columns = matrix_shape(shape_of(value))
        zero = xp.zeros((), value)
        weight = zero + math.sqrt(rows * columns) * (1 if min(rows, columns) > 1 else _VECTOR_WEIGHT)
        trained = trained_score(xp, value)
        slow_statistics = SlowStatistics(trained, weight, zero, zero, zero, zero)
        weighted_features = [weight, weight * trained] + [zero] * (_SHARED_FEATURES - 1)
        return _State(tensor, tensor.momentum, xp.stack(list(slow_statistics))[None], xp.stack(weighted_features)[None])

    def shared(self, state: State) -> Array:
        return _State(*state).weighted_features

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        measured = [
            tensor_mlp.measure(xp, gradient, context.value, state.tensor) for gradient, state, context in batches
        ]
        outputs = self.controller(xp, weights, _controller_inputs(xp, batches, measured))

        hyperparameters = by_batch(xp, outputs.hyperparameters, batches)
        regularization = by_batch(xp, outputs.regularization, batches)
        states = by_batch(xp, outputs.state, batches)
        sizes = [batch.gradient.shape[0] for batch in batches]
        slow_statistics = xp.split(xp.concat(outputs.slow_statistics, -1), sizes, 0)
        weighted_features = xp.split(outputs.weighted_features, sizes, 0)

        results = []
        for index, batch in enumerate(batches):
            step, tensor = tensor_mlp.move(xp, measured[index], hyperparameters[index], states[index])
            step, drift = _regularized(xp, step, batch, regularization[index])
            results.append((step, _State(tensor, drift, slow_statistics[index], weighted_features[index])))
        return results

    def hyperparameters(self, xp: Arrays, weights: NamedWeights, state: State, context: Context) -> dict[str, Array]:
        batch = self.batch_of_one(xp, context.value, state, context)
        measured = tensor_mlp.measure_as_usual(xp, batch.context.value, batch.state.tensor)
        inputs = _controller_inputs(xp, [batch], [measured])
        usual = inputs.slow_statistics.gradient_drift_cosine * xp.sqrt(inputs.drift_means.drift_square)
        inputs = inputs._replace(drift_means=inputs.drift_means._replace(gradient_drift=usual))
        chosen, regularization, *_ = self.controller(xp, weights, inputs)
        return {
            "step_size": chosen.step_size,
            "weight_decay": regularization.weight_decay,
            "momentum": 1 - chosen.momentum_rate,
        }

    def controller(self, xp: Arrays, weights: NamedWeights, inputs: ControllerInputs) -> ControllerOutputs:
        """Chooses each tensor's hyperparameters for this step. It is the only part that has learned weights."""
        tensor_features, state = tensor_mlp.tensor_features(xp, inputs.means, inputs.shapes, inputs.state)
        unit_square = tensor_mlp.unit_square(inputs.means, inputs.shapes, state)
        drift_features, slow = _drift_features(xp, inputs, unit_square)
        features = xp.concat([slow.trained, drift_features, tensor_features], -1)
        model = xp.broadcast_to(_model_wide_features(inputs.weighted_sums), (*features.shape[:-1], _SHARED_FEATURES))
        long_clock = 2 * state.steps / (state.steps + _LONG_CLOCK_STEPS) - 1
        left = share_left(xp, inputs.step, inputs.horizon)
        outputs = self.mlp(xp, weights, xp.concat([features, model, long_clock, 2 * left - 1], -1))
        log_size, *_, log_gain, log_decay, log_pull = outputs

        is_vector = inputs.shapes.is_vector
        trained = xp.lerp(xp.square(model[..., :1]), slow.trained, _MATRIX_SHARE * (1 - is_vector))
        warm_up = xp.clip(state.steps / _WARM_UP_STEPS, 0.0, 1.0)
        rate = self.scale * warm_up * left * slowing(state.steps) * xp.exp(_LOG_TRAINED_SIZE * trained)
        log_gain = slow.log_gain + (bounded(xp, log_gain, _MOST_LOG_GAIN) - slow.log_gain) / _GAIN_STEPS
        size = rate * xp.exp(log_gain + bounded(xp, log_size, _MOST_LOG_SIZE)) * xp.sqrt(unit_square)

        usual_log_decay = _LOG_VECTOR_DECAY * is_vector + _LOG_TRAINED_DECAY * trained
        anchor_rate = _ANCHOR_SPEED / (state.steps + _ANCHOR_FIRST_STEPS)
        regularization = Regularization(
            weight_decay=_USUAL_DECAY * rate * xp.exp(usual_log_decay + bounded(xp, 2 * log_decay, _MOST_LOG_DECAY)),
            pull=anchor_rate * xp.expm1(bounded(xp, log_pull, _MOST_LOG_PULL)) / 2,
            drift_decay=anchor_rate * (1 - trained),  # A trained start stays the anchor.
        )
        return ControllerOutputs(
            hyperparameters=tensor_mlp.hyperparameters(xp, outputs, size, inputs.means),
            regularization=regularization,
            state=state,
            slow_statistics=slow._replace(log_gain=log_gain),
            weighted_features=xp.concat([slow.weight, slow.weight * features[..., :_SHARED_FEATURES]], -1),
        )


def trained_score(xp: Arrays, value: Array) -> Array:
    """Scores how trained a weight looks: 0 for a vector or a random, orthogonal or constant matrix, and up to 1.

    Training makes a matrix's columns overlap more than chance would. So nobody has to say that a run is fine-tuning.
    The matrix is made tall, cut to 256 columns, and each column is centred. With n rows and k columns:

        overlap = (n − 1) · the mean square cosine of two different columns, which is about 1 by chance
        excess = max(overlap − 1 − 8/k, 0)
        score = excess / (excess + 0.1)
    """
    matrix = as_matrix(xp, value)
    if matrix.shape[0] < matrix.shape[1]:
        matrix = xp.swap_axes(matrix, 0, 1)
    matrix = matrix[:, :_MOST_SCORED_COLUMNS]
    rows, columns = shape_of(matrix)
    if columns < 2:
        return xp.zeros((), value)
    centred = matrix - matrix[:1]  # First, since the mean of equal numbers may be rounded.
    centred = centred - xp.mean(centred, 0, keepdims=True)
    directions = centred * xp.rsqrt(xp.sum(xp.square(centred), 0, keepdims=True) + EPSILON)
    cosines = xp.matmul(directions, directions, transpose_a=True)
    overlap = (rows - 1) * (xp.sum(xp.square(cosines)) - columns) / (columns * (columns - 1))
    excess = xp.maximum(overlap - 1 - _OVERLAP_MARGIN * 2 / columns, 0.0)
    return xp.stop_gradient(excess / (excess + _HALF_TRAINED_EXCESS))


def _controller_inputs(xp: Arrays, batches: Sequence[Batch], measured: Sequence[Measured]) -> ControllerInputs:
    like = measured[0].gradient
    contexts = [batch.context for batch in batches]
    drifts = [batch.state.drift for batch in batches]

    def as_column(counts: list[Array]) -> Array:
        return xp.cast(xp.concat(counts, 0), like)[:, None, None]

    slow_statistics = xp.concat([batch.state.slow_statistics for batch in batches], 0)
    return ControllerInputs(
        means=concatenated(xp, [batch.means for batch in measured]),
        drift_means=concatenated(xp, [_drift_means(xp, *pair) for pair in zip(measured, drifts, strict=True)]),
        shapes=tensor_mlp.shape_features(xp, [shape_of(batch.gradient) for batch in batches], like),
        state=concatenated(xp, [batch.controller_state for batch in measured]),
        slow_statistics=SlowStatistics(*columns_of(xp, slow_statistics)),
        step=as_column([context.step for context in contexts]),
        horizon=None if contexts[0].horizon is None else as_column([context.horizon for context in contexts]),
        weighted_sums=xp.cast(contexts[0].total, like),
    )


def _drift_means(xp: Arrays, measured: Measured, drift: Array) -> DriftMeans:
    return DriftMeans(
        gradient_drift=matrix_mean(xp, measured.gradient * measured.inverse_rms * drift),
        drift_square=matrix_mean(xp, xp.square(drift)),
        rms=matrix_mean(xp, measured.state.second_moment * measured.inverse_rms),
    )


def _drift_features(xp: Arrays, inputs: ControllerInputs, unit_square: Array) -> tuple[Array, SlowStatistics]:
    """Computes the six tanh features that TensorMLP lacks, and the next slow statistics."""
    means = inputs.means
    slow = inputs.slow_statistics
    steps = inputs.state.steps
    second_moment = means.second_moment + EPSILON
    drift_square = inputs.drift_means.drift_square + EPSILON
    gradient_drift = inputs.drift_means.gradient_drift * xp.rsqrt(drift_square)
    momentum_weight = means.momentum_value * xp.rsqrt(means.value_square + EPSILON)
    slow = slow._replace(
        early_second_moment=xp.where(steps > _WARM_UP_STEPS, slow.early_second_moment, second_moment),
        gradient_drift_cosine=averaged(xp, slow.gradient_drift_cosine, gradient_drift, _SLOW_DECAY, steps),
        momentum_weight_cosine=averaged(xp, slow.momentum_weight_cosine, momentum_weight, _SLOW_DECAY, steps),
    )
    evenness = xp.square(inputs.drift_means.rms) / second_moment
    ratios = xp.concat([second_moment / slow.early_second_moment, 2 * evenness, 10 * drift_square / unit_square], -1)
    logs = xp.log(ratios + tensor_mlp.LEAST_RATIO) * xp.constant(_LOG_GAINS, second_moment)
    cosines = [_COSINE_GAIN * slow.gradient_drift_cosine, _COSINE_GAIN * slow.momentum_weight_cosine]
    return xp.tanh(xp.concat([logs, *cosines, slow.log_gain], -1)), slow


def _model_wide_features(weighted_sums: Array) -> Array:
    """Averages each feature over the model's tensors. Column 0 of `weighted_sums` is the total weight."""
    return weighted_sums[:, 1:] / weighted_sums[:, :1]


def share_left(xp: Arrays, step: Array, horizon: Array | None) -> Array:
    """Gives the schedule's factor, which is 0 at the horizon. Without one, or long past it, steps fall as 1/√t."""
    without_horizon = _UNKNOWN_HORIZON_SHARE * slowing(step)
    if horizon is None:
        return without_horizon
    return xp.where(step < horizon, 1 - step / horizon, without_horizon * (1 - horizon / (step + 1)))


def _regularized(xp: Arrays, step: Array, batch: Batch, regularization: Regularization) -> tuple[Array, Array]:
    """Adds the decay and the pull to a batch's steps. Returns those in the variables' shape, and the next drift."""
    drift = batch.state.drift
    value = xp.reshape(batch.context.value, shape_of(drift))
    step = step - regularization.weight_decay * value - regularization.pull * drift
    return xp.reshape(step, shape_of(batch.gradient)), (1 - regularization.drift_decay) * drift + step


def slowing(steps: Array) -> Array:
    """Gives the factor by which steps shrink as a run goes on, whatever its horizon."""
    return (1 + steps / tensor_mlp.DECAY_STEPS) ** -0.25


def bounded(xp: Arrays, output: Array, most: float | Array) -> Array:
    """Leaves a small output as it is, and keeps a large one within ±`most`."""
    return most * xp.tanh(output / most)
