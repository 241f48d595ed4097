"""TensorMLP: a small MLP, the controller, sets each tensor's hyperparameters for an orthogonalized Adam step.

A step has three stages. `measure` reduces each tensor to a few means. The controller runs once on those of the whole
model, since it takes most of the operations and little of the arithmetic. `move` then computes each tensor's step.
Each of the controller's numbers is an array `[tensors, 1, 1]`, which broadcasts against a stack of matrices.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l._support.validation import Finite, validated
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.layers import ControlledRule, Initializer, Sizes
from l2l.nets.maths import EPSILON, averaged, columns_of, matrix_mean, matrix_shape, mean_square, orthogonalized
from l2l.nets.rule import Batch, Context, NamedWeights, State, by_batch, concatenated

FEATURES = 15
MEASURED_FEATURES = 9  # They come first. The rest are clocks and the tensor's shape.
SQUARE_DECAY = 0.99
DECAY_STEPS = 100  # The step falls as 1/√(1 + t/this).

_WIDEST = 64  # The MLP takes wider matrices for this wide, and their steps shrink as in μP (Yang et al., 2022).
FEWEST_INPUTS = 15  # It is added to a variable's inputs, so that a scalar's unit is modest too.
_GROWTH_SHARE = 0.1  # of the variable's present mean square in its unit, which lets it reach a far minimum

# Outputs of zero give a momentum decay of 0.9, a share of 0.1 for the newest gradient, an ε of e⁻² times the
# gradient's RMS, and a damping of 2.5.
_LEAST_MOMENTUM_RATE = 0.01
_MOMENTUM_RATE_BIAS = -2.3
_GRADIENT_SHARE_BIAS = -2.2
_LOG_EPSILON_BIAS = -4
_DAMPING_BIAS = -1.5
_MOST_LOG_DAMPING = 5

# These factors bring each feature's usual range to about ±1.
_MOMENTUM_POWER_GAIN = 20
_SLOW_AGREEMENT_GAIN = 2
_COSINE_GAIN = 10
_LOG_GAINS = (1.0, 1.0, 0.7, 0.5, 0.5, 0.3)  # in the order of the ratios
_ASPECT_SPAN = 3
_WIDTH_BASE = 8
_CLOCK_STEPS = (10.0, 100.0)
_LEAST_MOMENTUM_POWER = 1e-6
LEAST_RATIO = 1e-8


class TensorState(NamedTuple):
    """TensorMLP's state for one variable."""

    steps: Array
    initial_square: Array
    statistics: Array
    momentum: Array
    second_moment: Array


class TensorMeans(NamedTuple):
    """Means over a tensor at this step. The gradient and the momentum in them are divided by √v."""

    gradient_square: Array
    momentum_square: Array
    gradient_momentum: Array
    momentum_value: Array
    value_square: Array
    second_moment: Array


class ShapeFeatures(NamedTuple):
    """The features of a tensor's shape."""

    usual_square: Array  # about 1/inputs, the usual mean square of a layer's weights, so that it can leave zero
    width_factor: Array
    is_vector: Array
    is_filter: Array
    aspect: Array
    width: Array


class Statistics(NamedTuple):
    """A tensor's statistics that the controller averages over time."""

    gradient_power: Array
    momentum_power: Array
    agreement: Array  # of the momentum with the next gradient
    slow_momentum_power: Array
    slow_agreement: Array
    momentum_weight_cosine: Array
    second_moment: Array


_STATISTICS_DECAYS = Statistics(0.9, 0.9, 0.9, 0.99, 0.99, 0.9, 0.999)


class ControllerState(NamedTuple):
    """The controller's record of each tensor's past."""

    steps: Array  # so far, with this one
    initial_square: Array  # the tensor's mean square before its first step
    statistics: Array  # the averages of the `Statistics`, side by side


class Hyperparameters(NamedTuple):
    """The controller's choices for each tensor at this step. Its MLP has an output for each."""

    step_size: Array
    momentum_rate: Array  # one less the momentum's decay
    gradient_share: Array  # of the newest gradient in the direction
    epsilon_square: Array
    damping: Array


class Measured(NamedTuple):
    """A batch of variables after `measure`."""

    gradient: Array  # as matrices
    inverse_rms: Array  # 1/√v
    state: TensorState  # with this gradient in its second moment
    means: TensorMeans
    controller_state: ControllerState


class TensorMLP(ControlledRule):
    """An orthogonalized Adam step whose hyperparameters a small MLP sets for each tensor. It is the net of `general`.

    The MLP follows VeLO (Metz et al., 2022, arXiv:2211.09760), and the direction Muon and Celo2.

    A variable W is taken as a matrix of n inputs by k outputs, and a vector as one column. ⟨x⟩ is the mean over the
    matrix, and avg_β(x) is Adam's bias-corrected mean over time with decay β. The momentum m starts at zero. At step
    t = 1, 2, …, with the gradient g, the statistics are:

        v = avg_0.99(g²)      G = g/√v      M = m/√v
        u = 1/(n + 15), where n counts as 1 for a vector      w₀ = ⟨W²⟩ at the first step

    The 15 features lie within ±1, and none depends on the scale of the loss. The first nine are the tanh of:

        ln(⟨G²⟩ / avg_0.9⟨G²⟩)               ln avg_0.9⟨G²⟩                     0.7·ln(20·avg_0.9⟨M²⟩)
        0.5·ln(⟨v⟩ / avg_0.999⟨v⟩)           0.5·ln((⟨W²⟩ + u) / (w₀ + u))      0.3·ln(w₀/u)
        avg_0.9⟨GM⟩ / avg_0.9⟨M²⟩            2·avg_0.99⟨GM⟩ / avg_0.99⟨M²⟩      10·avg_0.9(⟨MW⟩ / √(⟨M²⟩⟨W²⟩))

    The other six are 2t/(t + 10) − 1 and 2t/(t + 100) − 1; whether W has under two axes, and whether it has over two;
    tanh(ln(n/k)/3), or 0 for a vector; and log₈ min(n, k, 64) − 1. The MLP has tanh layers and five outputs o:

        unit = √((w₀ + u + 0.1·⟨W²⟩) · min(1, 64/min(n, k)))
        size = scale · exp(o₁) · unit / √(1 + t/100)
        m ← m + (0.01 + 0.99·σ(o₂ − 2.3)) · (g − m)
        d = (m + σ(o₃ − 2.2)·(g − m)) / √(v + exp(2·o₄ − 4)·⟨v⟩)
        d ← orthogonalized(d, damping = exp(5·σ(o₅ − 1.5))), rescaled to the RMS that d had
        step = −size · d

    `l2l.nets.maths.orthogonalized` has that function's equations. It is skipped if n or k is 1. Divisions and logs are
    guarded by small constants. The MLP's outputs start at zero.

    Args:
        layers: The hidden layers' sizes.
        scale: Multiplies the step.
        initializer: The start weights.
        name: The module's name.
    """

    features = FEATURES
    outputs = len(Hyperparameters._fields)

    @validated
    def __init__(
        self, layers: Sizes = (16,), scale: Finite = 0.1, initializer: Initializer = None, name: str | None = None
    ) -> None:
        super().__init__(layers, scale, initializer)

    def initial_state(self, xp: Arrays, value: Array) -> State:
        zero = xp.zeros((), value)
        zeros = xp.zeros(matrix_shape(shape_of(value)), value)
        return TensorState(zero, zero, xp.zeros((len(Statistics._fields),), value), zeros, zeros)

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        measured = [measure(xp, batch.gradient, batch.context.value, TensorState(*batch.state)) for batch in batches]
        chosen, state = self._choose(xp, weights, batches, measured)
        parts = zip(measured, by_batch(xp, chosen, batches), by_batch(xp, state, batches), strict=True)
        moved = zip(batches, (move(xp, *part) for part in parts), strict=True)
        return [(xp.reshape(step, shape_of(batch.gradient)), next_state) for batch, (step, next_state) in moved]

    def hyperparameters(self, xp: Arrays, weights: NamedWeights, state: State, context: Context) -> dict[str, Array]:
        batch = self.batch_of_one(xp, context.value, state, context)
        chosen, _ = self._choose(xp, weights, [batch], [measure_as_usual(xp, batch.context.value, batch.state)])
        return {"step_size": chosen.step_size, "momentum": 1 - chosen.momentum_rate}

    def _choose(
        self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch], measured: Sequence[Measured]
    ) -> tuple[Hyperparameters, ControllerState]:
        """Runs the controller, and gives its choices and its next state."""
        means = concatenated(xp, [batch.means for batch in measured])
        shapes = shape_features(xp, [shape_of(batch.gradient) for batch in batches], like=means.value_square)
        state = concatenated(xp, [batch.controller_state for batch in measured])

        features, state = tensor_features(xp, means, shapes, state)
        outputs = self.mlp(xp, weights, features)
        unit = xp.sqrt(unit_square(means, shapes, state) / (1 + state.steps / DECAY_STEPS))
        return hyperparameters(xp, outputs, self.scale * xp.exp(outputs[0]) * unit, means), state


def measure(xp: Arrays, gradient: Array, value: Array, state: TensorState) -> Measured:
    """Adds a batch's gradients to their second moments, and takes the means that the controller sees."""
    tensors, *_ = matrices = shape_of(state.momentum)
    gradient = xp.reshape(gradient, matrices)
    value = xp.reshape(value, matrices)
    controller_state = ControllerState(
        steps=xp.stop_gradient(xp.reshape(state.steps, (tensors, 1, 1)) + 1),
        initial_square=xp.reshape(state.initial_square, (tensors, 1, 1)),
        statistics=xp.reshape(state.statistics, (tensors, 1, len(Statistics._fields))),
    )
    second_moment = averaged(xp, state.second_moment, xp.square(gradient), SQUARE_DECAY, controller_state.steps)
    inverse_rms = xp.rsqrt(second_moment + EPSILON)
    scaled_gradient = gradient * inverse_rms
    scaled_momentum = state.momentum * inverse_rms
    means = TensorMeans(
        gradient_square=matrix_mean(xp, xp.square(scaled_gradient)),
        momentum_square=matrix_mean(xp, xp.square(scaled_momentum)),
        gradient_momentum=matrix_mean(xp, scaled_gradient * scaled_momentum),
        momentum_value=matrix_mean(xp, scaled_momentum * value),
        value_square=matrix_mean(xp, xp.square(value)),
        second_moment=matrix_mean(xp, second_moment),
    )
    return Measured(gradient, inverse_rms, state._replace(second_moment=second_moment), means, controller_state)


def measure_as_usual(xp: Arrays, value: Array, state: TensorState) -> Measured:
    """Measures a batch before its next gradient is known, as if that were like the recent ones."""
    measured = measure(xp, xp.sqrt(state.second_moment), value, state)
    usual = Statistics(*columns_of(xp, measured.controller_state.statistics))
    means = measured.means._replace(gradient_square=usual.gradient_power, gradient_momentum=usual.agreement)
    return measured._replace(means=means)


def shape_features(xp: Arrays, batch_shapes: Sequence[Shape], like: Array) -> ShapeFeatures:
    """Describes the shape of each variable, given the shapes of the batches that they are stacked in."""
    rows = tuple((tuple(features_of_shape(shape[1:])),) for shape in batch_shapes for _ in range(shape[0]))
    return ShapeFeatures(*columns_of(xp, xp.constant(rows, like)))


def features_of_shape(shape: Shape) -> ShapeFeatures:
    """Describes one variable's shape, in plain numbers."""
    rows, columns = matrix_shape(shape)
    is_vector = len(shape) < 2
    return ShapeFeatures(
        usual_square=1 / (math.prod(shape[:-1]) + FEWEST_INPUTS),
        width_factor=min(1.0, _WIDEST / min(rows, columns)),
        is_vector=float(is_vector),
        is_filter=float(len(shape) > 2),
        aspect=0.0 if is_vector else math.tanh(math.log(rows / columns) / _ASPECT_SPAN),
        width=math.log(min(rows, columns, _WIDEST), _WIDTH_BASE) - 1,
    )


def tensor_features(
    xp: Arrays, means: TensorMeans, shapes: ShapeFeatures, state: ControllerState
) -> tuple[Array, ControllerState]:
    """Computes each tensor's 15 features, side by side, and the controller's next state."""
    value_square = means.value_square + EPSILON
    momentum_power = means.momentum_square + EPSILON
    newest = Statistics(
        gradient_power=means.gradient_square + EPSILON,
        momentum_power=momentum_power,
        agreement=means.gradient_momentum,
        slow_momentum_power=momentum_power,
        slow_agreement=means.gradient_momentum,
        momentum_weight_cosine=means.momentum_value * xp.rsqrt(momentum_power) * xp.rsqrt(value_square),
        second_moment=means.second_moment + EPSILON,
    )
    decays = xp.constant(tuple(_STATISTICS_DECAYS), value_square)
    state = state._replace(
        initial_square=xp.where(state.steps > 1, state.initial_square, value_square),
        statistics=averaged(xp, state.statistics, xp.concat(newest, -1), decays, state.steps),
    )
    average = Statistics(*columns_of(xp, state.statistics))

    ratios = [
        newest.gradient_power / average.gradient_power,
        average.gradient_power,
        _MOMENTUM_POWER_GAIN * average.momentum_power,
        newest.second_moment / average.second_moment,
        (value_square + shapes.usual_square) / (state.initial_square + shapes.usual_square),
        state.initial_square / shapes.usual_square,
    ]
    logs = xp.log(xp.concat(ratios, -1) + LEAST_RATIO) * xp.constant(_LOG_GAINS, value_square)
    alignments = [
        average.agreement / (average.momentum_power + _LEAST_MOMENTUM_POWER),
        _SLOW_AGREEMENT_GAIN * average.slow_agreement / (average.slow_momentum_power + _LEAST_MOMENTUM_POWER),
        _COSINE_GAIN * average.momentum_weight_cosine,
    ]
    clocks = 2 * state.steps / (state.steps + xp.constant(_CLOCK_STEPS, value_square)) - 1
    measured = xp.tanh(xp.concat([logs, *alignments], -1))
    return xp.concat([measured, clocks, shapes.is_vector, shapes.is_filter, shapes.aspect, shapes.width], -1), state


def unit_square(means: TensorMeans, shapes: ShapeFeatures, state: ControllerState) -> Array:
    """Computes the square of the unit in which a tensor's step size is measured, which is about its RMS."""
    square = state.initial_square + shapes.usual_square + _GROWTH_SHARE * (means.value_square + EPSILON)
    return square * shapes.width_factor


def hyperparameters(xp: Arrays, outputs: Sequence[Array], step_size: Array, means: TensorMeans) -> Hyperparameters:
    """Maps the MLP's second to fifth outputs into their hyperparameters' ranges. The first is in `step_size`."""
    _, momentum_rate, gradient_share, log_epsilon, damping, *_ = outputs
    momentum_rate = xp.sigmoid(momentum_rate + _MOMENTUM_RATE_BIAS)
    return Hyperparameters(
        step_size=step_size,
        momentum_rate=_LEAST_MOMENTUM_RATE + (1 - _LEAST_MOMENTUM_RATE) * momentum_rate,
        gradient_share=xp.sigmoid(gradient_share + _GRADIENT_SHARE_BIAS),
        epsilon_square=xp.exp(2 * log_epsilon + _LOG_EPSILON_BIAS) * means.second_moment + EPSILON,
        damping=xp.exp(_MOST_LOG_DAMPING * xp.sigmoid(damping + _DAMPING_BIAS)),
    )


def move(
    xp: Arrays, measured: Measured, chosen: Hyperparameters, controller_state: ControllerState
) -> tuple[Array, TensorState]:
    """Computes a batch's steps as matrices, from Adam's direction orthogonalized at its own RMS, and its next state."""
    gradient = measured.gradient
    state = measured.state
    momentum = xp.lerp(state.momentum, gradient, chosen.momentum_rate)
    direction = xp.lerp(momentum, gradient, chosen.gradient_share)
    direction = direction * xp.rsqrt(state.second_moment + chosen.epsilon_square)
    size = chosen.step_size
    if min(shape_of(gradient)[-2:]) > 1:
        rms = xp.sqrt(mean_square(xp, direction))
        direction = orthogonalized(xp, direction / rms, chosen.damping)
        size = size * (rms * xp.rsqrt(mean_square(xp, direction)))
    next_state = state._replace(
        steps=xp.reshape(controller_state.steps, shape_of(state.steps)),
        initial_square=xp.reshape(controller_state.initial_square, shape_of(state.initial_square)),
        statistics=xp.reshape(controller_state.statistics, shape_of(state.statistics)),
        momentum=momentum,
    )
    return -size * direction, next_state
