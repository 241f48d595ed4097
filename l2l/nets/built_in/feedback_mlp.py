"""FeedbackMLP: a whitened Adam step, whose hyperparameters a controller sets from training and validation slopes.

`_move` is the step, which has no learned weights. A review has three stages: `_measure` reduces each tensor to a few
numbers, the controller runs once on those of the whole model, and `_after_review` refits the whiteners.
Each of the controller's numbers is an array `[tensors, 1, 1]`, which broadcasts against a stack of matrices.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l._support.validation import Finite, validated
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.built_in.horizon_mlp import bounded, share_left, slowing, trained_score
from l2l.nets.built_in.tensor_mlp import FEWEST_INPUTS, ShapeFeatures, features_of_shape
from l2l.nets.layers import ControlledRule, Initializer, Sizes
from l2l.nets.maths import EPSILON, as_matrix, averaged, columns_of, matrix_mean, matrix_sum
from l2l.nets.rule import REVIEW_PERIOD, Batch, Context, NamedWeights, State, by_batch, concatenated
from l2l.nets.whitening import Whitener, evened, identity_whitener, refitted, whitened

WARM_UP_STEPS = 10
SQUARE_DECAY = 0.99
SCALE_DECAY = 0.98
LEAST_LOG_SCALE = -math.log(100)  # of a gradient, against the usual one
MOST_LOG_SCALE = math.log(3)

_FEWEST_TABLE_ROWS = 1025
_MOST_LAYER_ASPECT = 4  # A transformer's layers are no taller than this.
_VECTOR_WEIGHT = 1e-3  # in the means over the model, where a matrix counts as the root of its size
_GROWTH_SHARE = 0.1  # of a tensor's present mean square in its unit, which lets it reach a far minimum
_MATRIX_SHARE = 1 / 3  # in how trained a matrix counts as. The rest is the model's, so a new last layer is careful too.
_LOG_CAUTION = -2  # for the decay of a vector, and for the step and the decay of trained weights

# The anchor is an average of about the last quarter of a tensor's values.
_ANCHOR_SPEED = 3
_ANCHOR_FIRST_STEPS = 50

# The decay follows the integral of the validation signal, at a pace of 1/√(1000·steps).
_PACE_STEPS = 1000
_INTEGRAL_GAIN = 100
_SIGNAL_OFFSET = 0.05
_LEAST_INTEGRAL = -3
_MOST_INTEGRAL = 6
_LARGEST_SLOPE = 1e15

_DISTINCT_FEATURES = 28

# These bring each feature's usual range to about ±1.
_LOG_GAIN = 0.3
_USUAL_MOMENTUM_POWER = 0.05
_USUAL_MATRICES = 6
_USUAL_MODEL_WEIGHT = 400
_CLOCK_STEPS = 100
_LEAST_RATIO = 1e-3
_MOST_RATIOS = (1000.0, 100.0, 50.0, 3.0, 6.0, 10.0, 100.0)  # so that large models and long runs look like training's
_LEAST_PROJECTION_SQUARE = 0.01  # Before a normalization layer, the slope along the weights is only rounding error.


class Hyperparameters(NamedTuple):
    """The controller's choices for a tensor, which hold until the next review."""

    step_size: Array  # at a rate of 1
    momentum_rate: Array  # one less the momentum's decay
    epsilon: Array
    weight_decay: Array  # at a rate of 1
    shrinkage: Array  # a decay that doesn't fall with the rate
    pull: Array  # toward the anchor. If negative, it is a slow momentum.
    damping: Array  # of the whitening and the evening. At 1 and above, little of either is left.


_USUAL = Hyperparameters(1.0, 0.1, 0.01, 0.01, 1.0, 1.0, 0.03)  # where the MLP's outputs are zero
_OUTPUT_GAINS = Hyperparameters(1.0, 1.0, 3.0, 2.0, 2.0, 1.5, 3.0)
_MOST_LOG_FACTORS = Hyperparameters(3.0, 1.6, 6.0, 5.0, 4.0, 3.0, 5.0)
_OFFSET_GAIN = 0.3


class Start(NamedTuple):
    """The facts about a tensor that are fixed at its first step, besides its `ShapeFeatures`."""

    rows: Array
    weight: Array  # in the means over the model
    mean_square: Array
    trained: Array  # its `trained_score`


class Slopes(NamedTuple):
    """The slopes of the losses as a tensor moves along its value W, or along its drift from the anchor."""

    training_value: Array
    training_drift: Array
    validation_value: Array
    validation_drift: Array
    model: Array  # of the validation loss, as the whole model's decay is undone


_SLOPE_DECAYS = Slopes(0.9, 0.9, 0.9, 0.9, 0.8)
_SLOPE_SQUARE_DECAY = 0.95
_LOG_GRADIENT_DECAY = 0.8


class Memory(NamedTuple):
    """The controller's record of a tensor's past, besides the averages of its `Slopes`."""

    reviews: Array  # so far
    log_gradient: Array  # the average of ln⟨|g|⟩
    peak_log_gradient: Array
    integral: Array  # of the validation signal


class Shared(NamedTuple):
    """A tensor's part in the sums over the model. From `trained` on, each is a feature times `weight`."""

    matrices: Array
    validation_slope: Array
    weight: Array
    trained: Array
    momentum_power: Array
    gradient_fall: Array
    training_value: Array
    training_drift: Array
    generalization_gap: Array


class ControllerState(NamedTuple):
    """The controller's numbers for a tensor. Each array has those of one named tuple, side by side."""

    shape_features: Array
    start: Array
    memory: Array
    slope_means: Array
    slope_squares: Array
    features: Array  # the MLP's, which are in no named tuple
    shared: Array
    hyperparameters: Array


class TensorState(NamedTuple):
    """FeedbackMLP's state for one variable."""

    momentum: Array
    second_moment: Array
    anchor: Array
    log_scale: Array  # the average of ln⟨|g|⟩
    total_decay: Array  # so far
    row_clocks: tuple[Array, ...]  # for a table, each row's last step and the `total_decay` then
    whiteners: tuple[Whitener, ...]  # of the outputs, unless it is a vector, and then of the inputs, unless a table
    controller: ControllerState


class Measurements(NamedTuple):
    """The numbers that a review takes from each tensor."""

    step: Array
    horizon: Array  # or 0 if it is unknown
    rows: Array  # that the means are over
    log_gradient: Array
    mean_square: Array
    momentum_power: Array
    training_value: Array
    training_drift: Array
    validation_value: Array
    validation_drift: Array


class FeedbackMLP(ControlledRule):
    """A whitened Adam step that sets its own size and decay from validation feedback. It is the net of `general-3`.

    The direction follows Shampoo, with each side fitted as in KL-Shampoo (Lin et al., 2025, arXiv:2509.03378). Tuning
    by validation gradients goes back to Luketina et al. (2016, arXiv:1511.06727).

    A variable W is a matrix of n inputs by k outputs, and a vector is one column. ⟨x⟩ is the mean over it, x·y the
    inner product, and avg_β(x) Adam's bias-corrected mean with decay β. The moments m and v start at zero, and the
    anchor A at W. With the gradient g, and `left` as in `HorizonMLP`, step t = 1, 2, … is:

        rate = scale · min(t/10, 1) · left · (1 + (t − 1)/100)^−¼
        G = g/⟨|g|⟩ · clip(⟨|g|⟩ / exp(avg_0.98 ln⟨|g|⟩), 1/100, 3)
        m ← m + μ·(G − m)      v ← 0.99·v + 0.01·G²
        d = (m + μ·(G − m)) / √(v/(1 − 0.99ᵗ) + ε)
        d ← evened(L·d·R, damping), rescaled to the norm that d had
        step = (exp(−rate·decay − shrinkage) − 1)·W − rate·size·d − pull·(W − A), but 0 wherever v is 0

    `evened` and the whiteners L and R are those of `l2l.nets.whitening`. All three are skipped if n or k is 1.

    A table is a matrix with n over 1,024 and over 4k. It has no L, and isn't evened. Steps and reviews see only its
    rows that have a gradient, and r is their number; for any other variable r = n. A row whose last gradient was j
    steps ago takes 1 − (1 − μ)ʲ as the rate of m and 0.99ʲ as the decay of v, and the exponent of its decay sums over
    those steps.

    Before steps 1, 8, 15, … a review sets the hyperparameters. Averages here are over reviews. With c = t − 1, the
    horizon T and the validation gradient h, which is 0 without validation data:

        span = T before the horizon, and otherwise 2c + 1000      pace = 1/√(1000·span)
        M = m / √(v/(1 − 0.99^max(c, 1)) + ε)      D = W − A      s = the `trained_score` at the start
        u = 1/(r + 15), where r counts as 1 for a vector
        w = ⟨W²⟩, or 1/⟨1/(W² + u)⟩ − u for a vector      w₀ = w at the start, over all rows
        sure_β(x, y) = avg_β(x) / √avg_0.95(x² + y), which says how sure the sign of x is

    A bar marks a mean over the model at the last review, in which a tensor has the weight √(nk), or a thousandth of
    that if n or k is 1. S is the last review's sum over the model of share·(h·W). All but s̄ start at zero.

        e = sure_0.8(S, 0)
        x₁ = sure_0.9(g·W / (⟨|g|⟩·‖W‖), 0.01)      x₂ = sure_0.9(g·D / (⟨|g|⟩·‖D‖), 0)
        x₃ = sure_0.9(h·W, S²)                      x₄ = sure_0.9(h·D, 0)
        gap = x₄ − x₂, or 0 without validation data
        fall = tanh(0.3·(the highest so far − the present) avg_0.8 ln⟨|g|⟩)
        log(x, most) = tanh(0.3·ln(x/(1 + x/most) + 0.001))      power = log(20·⟨M²⟩, 100)

    None of these 28 features depends on the scale of either loss:

        whether W has under two axes; whether it has over two; TensorMLP's aspect and width; s
        log(w₀/u, 1000)      log((w + u)/(w₀ + u), 100)      log(n/r, 50)
        log(the model's tensors of two axes or more / 6, 3)      log(the sum of its tensors' weights / 400, 6)
        log(span/1000, 10)      power      fall      x₁ x₂ x₃ x₄      e
        the bars of s, power, fall, x₁, x₂ and gap
        I/6; whether there is no validation data; 2c/span − 1; 100/(c + 100)

    The MLP gets them, and then 28 more: zeros with validation data, and the same again without. So it has weights of
    its own for runs in which it must guess from the training gradients whether the model overfits.

    With its eight outputs o, which start at zero, and factor(x, b) = exp(b·tanh(x/b)):

        I ← clip(I + 700·pace·(e + 0.05 + 0.3·o₈), −3, 6), from 0, and only with validation data
        trained = s̄² for a vector, and otherwise (2·s̄² + s)/3
        share = exp(−2·trained), and e⁻² times that for a vector
        size = factor(o₁, 3) · exp(−2·trained) · √((w₀ + u + 0.1·w) · min(1, 64/min(n, k)))
        μ = 0.1·factor(o₂, 1.6)      ε = 0.01·factor(3·o₃, 6)
        decay = 0.01·factor(2·o₄, 5) · share · exp(I + e)
        shrinkage = factor(2·o₅, 4) · share · pace · max(e, 0)
        pull = 3/(c + 50) · (factor(1.5·o₆, 3) − 1)/2
        damping = 0.03·factor(3·o₇, 5) · (n/r)²
        A ← A + 21/(c + 50) · (1 − trained) · D

    R is then `refitted` to the columns of L·M, and L to the rows of M·R, with that damping.

    Args:
        layers: The hidden layers' sizes. Without any, the controller is linear in its features.
        scale: Multiplies the rate.
        initializer: The start weights.
        name: The module's name.
    """

    starts_from_value = True
    features = 2 * _DISTINCT_FEATURES
    outputs = len(Hyperparameters._fields) + 1

    @validated
    def __init__(
        self, layers: Sizes = (), scale: Finite = 0.15, initializer: Initializer = None, name: str | None = None
    ) -> None:
        super().__init__(layers, scale, initializer)

    def initial_state(self, xp: Arrays, value: Array) -> State:
        shape = shape_of(value)
        matrix = as_matrix(xp, value)
        rows, columns = shape_of(matrix)
        sides = [] if min(rows, columns) < 2 else [columns] if is_table(shape) else [columns, rows]
        zero = xp.zeros((1, 1), value)
        return TensorState(
            momentum=xp.zeros_like(matrix),
            second_moment=xp.zeros_like(matrix),
            anchor=matrix,
            log_scale=zero,
            total_decay=zero,
            row_clocks=(xp.zeros((rows, 1), value),) * 2 if is_table(shape) else (),
            whiteners=tuple(identity_whitener(xp, side, value) for side in sides),
            controller=_initial_controller_state(xp, value),
        )

    def shared(self, state: State) -> Array:
        return state.controller.shared

    def probes(self, state: State) -> list[Array]:
        return [state.anchor]

    def last_features(self, state: State) -> Array:
        return state.controller.features

    def by_row(self, state: State) -> list[Array] | None:
        return [state.momentum, state.second_moment, state.anchor, *state.row_clocks] if state.row_clocks else None

    def hyperparameters(self, xp: Arrays, weights: NamedWeights, state: State, context: Context) -> dict[str, Array]:
        chosen = Hyperparameters(*columns_of(xp, state.controller.hyperparameters))
        horizon = None if context.horizon is None else xp.cast(context.horizon, context.value)
        rate = self.scale * rate_at(xp, xp.cast(context.step, context.value), horizon)
        signals = _sureness(xp, state.controller)
        return {
            "step_size": rate * chosen.step_size,
            "weight_decay": -xp.expm1(-rate * chosen.weight_decay - chosen.shrinkage),
            "momentum": 1 - chosen.momentum_rate,
            "validation_signal": signals.validation_value,
            "model_validation_signal": signals.model,
        }

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        return [_move(xp, batch, self.scale) for batch in batches]

    def review_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[State]:
        measured, directions = zip(*(_measure(xp, batch) for batch in batches), strict=True)
        context = batches[0].context
        states, anchor_rates = self.controller(
            xp,
            weights,
            concatenated(xp, measured),
            concatenated(xp, [batch.state.controller for batch in batches]),
            Shared(*columns_of(xp, context.total)),
            has_validation=context.validation is not None,
        )
        anchor_rates = xp.split(anchor_rates, [batch.gradient.shape[0] for batch in batches], 0)
        parts = zip(batches, directions, by_batch(xp, states, batches), anchor_rates, strict=True)
        return [_after_review(xp, *part) for part in parts]

    def controller(
        self,
        xp: Arrays,
        weights: NamedWeights,
        measured: Measurements,
        state: ControllerState,
        model: Shared,
        has_validation: bool,
    ) -> tuple[ControllerState, Array]:
        """Chooses each tensor's hyperparameters, and how far its anchor moves. Only this part has learned weights."""
        shapes = ShapeFeatures(*columns_of(xp, state.shape_features))
        start = Start(*columns_of(xp, state.start))
        # A table's inputs are only the rows that a batch has.
        shapes = shapes._replace(
            usual_square=shapes.usual_square * (start.rows + FEWEST_INPUTS) / (measured.rows + FEWEST_INPUTS)
        )
        measured = measured._replace(
            validation_value=_zero_if_huge(xp, measured.validation_value),
            validation_drift=_zero_if_huge(xp, measured.validation_drift),
        )
        memory = _remembered(xp, Memory(*columns_of(xp, state.memory)), measured)
        signals, state = _signals(xp, state, measured, model.validation_slope, memory.reviews)
        span = xp.where(measured.step < measured.horizon, measured.horizon, 2 * measured.step + _PACE_STEPS)
        features, shared_features = _features(xp, measured, shapes, start, memory, signals, model, span, has_validation)

        *outputs, offset = self.mlp(xp, weights, features)
        most = xp.constant(tuple(_MOST_LOG_FACTORS), features)
        logs = bounded(xp, xp.concat(outputs, -1) * xp.constant(tuple(_OUTPUT_GAINS), features), most)
        chosen = Hyperparameters(*columns_of(xp, xp.constant(tuple(_USUAL), features) * xp.exp(logs)))

        pace = xp.rsqrt(_PACE_STEPS * span)
        error = (signals.model + _SIGNAL_OFFSET + _OFFSET_GAIN * offset) * float(has_validation)
        integral = memory.integral + _INTEGRAL_GAIN * REVIEW_PERIOD * pace * error
        integral = xp.clip(integral, _LEAST_INTEGRAL, _MOST_INTEGRAL)
        is_matrix = 1 - shapes.is_vector
        trained = xp.lerp(xp.square(model.trained / model.weight), start.trained, _MATRIX_SHARE * is_matrix)
        decay_share = xp.exp(_LOG_CAUTION * (shapes.is_vector + trained))
        anchor_rate = _ANCHOR_SPEED / (measured.step + _ANCHOR_FIRST_STEPS)
        unit = _unit(xp, shapes, start.mean_square, measured.mean_square)
        hyperparameters = chosen._replace(
            step_size=chosen.step_size * unit * xp.exp(_LOG_CAUTION * trained),
            weight_decay=chosen.weight_decay * decay_share * xp.exp(integral + signals.model),
            shrinkage=chosen.shrinkage * decay_share * pace * xp.relu(signals.model),
            pull=anchor_rate * (chosen.pull - 1) / 2,
            damping=chosen.damping * xp.square(start.rows / measured.rows),  # Whitening a sparse table fits noise.
        )
        shared = [is_matrix, decay_share * measured.validation_value, start.weight, start.weight * shared_features]
        state = state._replace(
            memory=xp.concat(memory._replace(integral=integral), -1),
            features=features,
            shared=xp.concat(shared, -1),
            hyperparameters=xp.concat(hyperparameters, -1),
        )
        return state, REVIEW_PERIOD * anchor_rate * (1 - trained)  # A trained start stays the anchor.


def is_table(shape: Shape) -> bool:
    """Whether a variable is stepped row by row: a matrix of over 1,024 rows, and over four times its columns."""
    return len(shape) == 2 and shape[0] >= _FEWEST_TABLE_ROWS and shape[0] > _MOST_LAYER_ASPECT * shape[1]


def rate_at(xp: Arrays, step: Array, horizon: Array | None) -> Array:
    """Gives the schedule's factor after this many steps."""
    return xp.clip((step + 1) / WARM_UP_STEPS, 0.0, 1.0) * share_left(xp, step, horizon) * slowing(step)


def _move(xp: Arrays, batch: Batch, scale: float) -> tuple[Array, TensorState]:
    """Computes a batch's steps, and its next state."""
    state: TensorState = batch.state
    gradient, value = _matrices(xp, batch)
    step, horizon = _clock(xp, batch)
    chosen = Hyperparameters(*columns_of(xp, state.controller.hyperparameters))
    rate = scale * rate_at(xp, step, horizon)
    count = step + 1

    rows = _Rows.of(xp, gradient, state)
    log_size = xp.log(rows.mean(xp.abs(gradient)) + EPSILON)
    log_scale = averaged(xp, state.log_scale, log_size, SCALE_DECAY, count)
    gradient = gradient * xp.exp(xp.clip(log_size - log_scale, LEAST_LOG_SCALE, MOST_LOG_SCALE) - log_size)

    decay = rate * chosen.weight_decay + chosen.shrinkage
    total_decay = state.total_decay + decay
    momentum_rate = chosen.momentum_rate
    square_decay = SQUARE_DECAY
    row_clocks = state.row_clocks
    if row_clocks:  # A row catches up on the steps since its last gradient.
        last_step, last_decay = row_clocks
        gap = rows.masked(count - last_step)
        momentum_rate = 1 - (1 - momentum_rate) ** gap
        square_decay = SQUARE_DECAY**gap
        decay = state.total_decay - last_decay + decay
        row_clocks = last_step + gap, xp.where(gap > 0, total_decay, last_decay)

    momentum = xp.lerp(state.momentum, gradient, momentum_rate)
    second_moment = square_decay * state.second_moment + (1 - SQUARE_DECAY) * xp.square(gradient)
    direction = xp.lerp(momentum, gradient, chosen.momentum_rate)
    direction = rows.masked(_normalized(xp, direction, second_moment, chosen.epsilon, count))
    size = rate * chosen.step_size
    if state.whiteners:
        size = size * xp.sqrt(matrix_sum(xp, xp.square(direction)) + EPSILON)
        direction = _whitened(xp, direction, state.whiteners)
        direction = direction if row_clocks else evened(xp, direction, chosen.damping)
        size = size * xp.rsqrt(matrix_sum(xp, xp.square(direction)) + EPSILON)

    change = xp.expm1(-decay) * value - size * direction - chosen.pull * (value - state.anchor)
    change = rows.masked(change * xp.sign(second_moment))  # A weight that has never had a gradient stays.
    next_state = state._replace(
        momentum=momentum,
        second_moment=second_moment,
        log_scale=log_scale,
        total_decay=total_decay,
        row_clocks=row_clocks,
    )
    return xp.reshape(change, shape_of(batch.gradient)), next_state


class _Rows(NamedTuple):
    """The rows that a step is about: those of a table that have a gradient, and all of any other variable."""

    xp: Arrays
    mask: Array | None
    number: Array | int

    @classmethod
    def of(cls, xp: Arrays, gradient: Array, state: TensorState) -> "_Rows":
        if not state.row_clocks:
            return cls(xp, None, gradient.shape[-2])
        mask = xp.stop_gradient(xp.sign(xp.sum(xp.abs(gradient), -1, keepdims=True)))
        return cls(xp, mask, xp.maximum(matrix_sum(xp, mask), 1.0))

    def masked(self, matrix: Array) -> Array:
        return matrix if self.mask is None else matrix * self.mask

    def mean(self, matrix: Array) -> Array:
        return matrix_sum(self.xp, self.masked(matrix)) / (self.number * matrix.shape[-1])


def _matrices(xp: Arrays, batch: Batch) -> tuple[Array, Array]:
    """Gives a batch's gradients and values as matrices."""
    shape = shape_of(batch.state.momentum)
    return xp.reshape(batch.gradient, shape), xp.reshape(batch.context.value, shape)


def _clock(xp: Arrays, batch: Batch) -> tuple[Array, Array]:
    """Gives a batch's steps so far, and its horizon or 0."""
    step = xp.cast(batch.context.step, batch.gradient)[:, None, None]
    horizon = batch.context.horizon
    return step, xp.zeros_like(step) if horizon is None else xp.cast(horizon, step)[:, None, None]


def _normalized(xp: Arrays, direction: Array, second_moment: Array, epsilon: Array, count: Array) -> Array:
    """Divides a direction by the root of the bias-corrected second moment, as Adam does."""
    return direction * xp.rsqrt(second_moment * (1 / (1 - SQUARE_DECAY**count)) + epsilon)


def _whitened(xp: Arrays, direction: Array, whiteners: Sequence[Whitener]) -> Array:
    outputs, *inputs = whiteners
    direction = _transposed(xp, whitened(xp, _transposed(xp, direction), outputs.root))
    return whitened(xp, direction, inputs[0].root) if inputs else direction


def _transposed(xp: Arrays, matrix: Array) -> Array:
    return xp.swap_axes(matrix, -2, -1)


def _initial_controller_state(xp: Arrays, value: Array) -> ControllerState:
    """Gives a variable the usual hyperparameters, which it has only if its first step comes between two reviews."""
    if not math.prod(value.shape):  # It is never stepped.
        value = xp.zeros((), value)
    matrix = as_matrix(xp, value)
    rows, columns = shape_of(matrix)
    shapes = features_of_shape(shape_of(value))
    weight = math.sqrt(rows * columns) * (1 if min(rows, columns) > 1 else _VECTOR_WEIGHT)
    squares = xp.square(matrix)
    mean_square = _harmonic_mean(xp, squares, shapes.usual_square) if shapes.is_vector else matrix_mean(xp, squares)
    trained = xp.reshape(trained_score(xp, value), (1, 1))

    def row(*numbers: float) -> Array:
        return xp.constant((numbers,), value)

    def zeros(fields: type[NamedTuple], less: int = 0) -> Array:
        return xp.zeros((1, len(fields._fields) - less), value)

    shared = [row(1 - shapes.is_vector, 0.0, weight), weight * trained]
    usual = _USUAL._replace(shrinkage=0.0, pull=0.0)
    return ControllerState(
        shape_features=row(*shapes),
        start=xp.concat([row(float(rows), weight), mean_square, trained], -1),
        memory=zeros(Memory),
        slope_means=zeros(Slopes),
        slope_squares=zeros(Slopes),
        features=xp.zeros((1, FeedbackMLP.features), value),
        shared=xp.concat([*shared, zeros(Shared, less=Shared._fields.index("trained") + 1)], -1),
        hyperparameters=xp.concat([_unit(xp, shapes, mean_square, mean_square), row(*usual[1:])], -1),
    )


def _harmonic_mean(xp: Arrays, squares: Array, usual_square: float) -> Array:
    """Averages a vector's squares so that a few large ones, such as dead units' biases, count for little."""
    return 1 / matrix_mean(xp, 1 / (squares + usual_square)) - usual_square


def _unit(xp: Arrays, shapes: ShapeFeatures, start_square: Array, mean_square: Array) -> Array:
    """Computes the unit in which a tensor's step size is measured, which is about its RMS."""
    return xp.sqrt((start_square + shapes.usual_square + _GROWTH_SHARE * mean_square) * shapes.width_factor)


def _measure(xp: Arrays, batch: Batch) -> tuple[Measurements, Array]:
    """Reduces a batch's tensors to the numbers that the controller sees. Returns their momentum over √v too."""
    state: TensorState = batch.state
    gradient, value = _matrices(xp, batch)
    step, horizon = _clock(xp, batch)
    rows = _Rows.of(xp, gradient, state)
    epsilon = Hyperparameters(*columns_of(xp, state.controller.hyperparameters)).epsilon
    direction = rows.masked(_normalized(xp, state.momentum, state.second_moment, epsilon, xp.maximum(step, 1.0)))
    size = rows.mean(xp.abs(gradient)) + EPSILON

    def projection(onto: Array) -> Array:
        return matrix_sum(xp, gradient * onto) / size * xp.rsqrt(matrix_sum(xp, rows.masked(xp.square(onto))) + EPSILON)

    shapes = features_of_shape(shape_of(batch.gradient)[1:])
    squares = xp.square(value)
    along_value = along_anchor = xp.zeros_like(step)
    if batch.context.validation is not None:
        along_value, along_anchor = columns_of(xp, batch.context.validation.slopes[:, None])
    measured = Measurements(
        step=step,
        horizon=horizon,
        rows=xp.zeros_like(step) + rows.number,
        log_gradient=xp.log(size),
        mean_square=_harmonic_mean(xp, squares, shapes.usual_square) if shapes.is_vector else rows.mean(squares),
        momentum_power=rows.mean(xp.square(direction)),
        training_value=projection(value),
        training_drift=projection(value - state.anchor),
        validation_value=along_value,
        validation_drift=along_value - along_anchor,
    )
    return measured, direction


def _zero_if_huge(xp: Arrays, slope: Array) -> Array:
    """Leaves out a slope that is NaN, or whose square might overflow."""
    return xp.where(xp.abs(slope) < _LARGEST_SLOPE, slope, xp.zeros_like(slope))


def _remembered(xp: Arrays, memory: Memory, measured: Measurements) -> Memory:
    """Counts this review, and adds its gradient's size to the memory."""
    reviews = xp.stop_gradient(memory.reviews + 1)
    log_gradient = averaged(xp, memory.log_gradient, measured.log_gradient, _LOG_GRADIENT_DECAY, reviews)
    peak = xp.where(reviews > 1, memory.peak_log_gradient, log_gradient)
    return Memory(reviews, log_gradient, peak + xp.relu(log_gradient - peak), memory.integral)


def _signals(
    xp: Arrays, state: ControllerState, measured: Measurements, model_slope: Array, reviews: Array
) -> tuple[Slopes, ControllerState]:
    """Gives each slope's recent mean over its RMS, which says how sure its sign is, and the state with those."""
    newest = Slopes(*measured[-4:], model=xp.zeros_like(reviews) + model_slope)
    squares = Slopes(*map(xp.square, newest))
    squares = squares._replace(
        training_value=squares.training_value + _LEAST_PROJECTION_SQUARE,
        validation_value=squares.validation_value + squares.model,
    )
    decays = xp.constant(tuple(_SLOPE_DECAYS), reviews)
    state = state._replace(
        slope_means=averaged(xp, state.slope_means, xp.concat(newest, -1), decays, reviews),
        slope_squares=averaged(xp, state.slope_squares, xp.concat(squares, -1), _SLOPE_SQUARE_DECAY, reviews),
    )
    return _sureness(xp, state), state


def _sureness(xp: Arrays, state: ControllerState) -> Slopes:
    return Slopes(*columns_of(xp, state.slope_means * xp.rsqrt(state.slope_squares + EPSILON)))


def _features(
    xp: Arrays,
    measured: Measurements,
    shapes: ShapeFeatures,
    start: Start,
    memory: Memory,
    signals: Slopes,
    model: Shared,
    span: Array,
    has_validation: bool,
) -> tuple[Array, Array]:
    """Gives the MLP's features side by side, and those that the next review sees the model's means of."""
    zero = xp.zeros_like(span)
    ratios = [
        start.mean_square / shapes.usual_square,
        (measured.mean_square + shapes.usual_square) / (start.mean_square + shapes.usual_square),
        start.rows / measured.rows,
        zero + model.matrices / _USUAL_MATRICES,
        zero + model.weight / _USUAL_MODEL_WEIGHT,
        span / _PACE_STEPS,
        measured.momentum_power / _USUAL_MOMENTUM_POWER,
    ]
    ratio = xp.concat(ratios, -1)
    logs = xp.tanh(_LOG_GAIN * xp.log(ratio / (1 + ratio / xp.constant(_MOST_RATIOS, span)) + _LEAST_RATIO))
    gradient_fall = xp.tanh(_LOG_GAIN * (memory.peak_log_gradient - memory.log_gradient))
    gap = (signals.validation_drift - signals.training_drift) * float(has_validation)
    shared = [start.trained, logs[..., -1:], gradient_fall, signals.training_value, signals.training_drift, gap]
    features = [
        *(shapes.is_vector, shapes.is_filter, shapes.aspect, shapes.width, start.trained),
        logs,
        gradient_fall,
        *signals,
        zero + xp.concat(model[-len(shared) :], -1) / model.weight,
        memory.integral / _MOST_INTEGRAL,
        zero + float(not has_validation),
        2 * measured.step / span - 1,
        _CLOCK_STEPS / (measured.step + _CLOCK_STEPS),
    ]
    distinct = xp.concat(features, -1)
    return xp.concat([distinct, distinct * float(not has_validation)], -1), xp.concat(shared, -1)


def _after_review(
    xp: Arrays, batch: Batch, direction: Array, controller: ControllerState, anchor_rate: Array
) -> TensorState:
    """Moves a batch's anchors, and refits each side's whitener to the direction as the other side leaves it."""
    state: TensorState = batch.state
    gradient, value = _matrices(xp, batch)
    anchor = xp.lerp(state.anchor, value, _Rows.of(xp, gradient, state).masked(anchor_rate))
    damping = Hyperparameters(*columns_of(xp, controller.hyperparameters)).damping
    whiteners = state.whiteners
    if whiteners:
        outputs, *inputs = whiteners
        by_inputs = whitened(xp, direction, inputs[0].root) if inputs else direction
        outputs = refitted(xp, outputs, _transposed(xp, by_inputs), damping)
        inputs = [refitted(xp, side, _whitened(xp, direction, [outputs]), damping) for side in inputs]
        whiteners = (outputs, *inputs)
    return state._replace(anchor=anchor, whiteners=whiteners, controller=controller)
