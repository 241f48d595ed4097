"""The part of HorizonMLP that works on a few numbers for each tensor, which are laid out as TensorMLP's are."""

from collections.abc import Sequence
from typing import NamedTuple

from l2l.nets.rules.arrays import Array, Arrays
from l2l.nets.rules.maths import EPSILON, averaged
from l2l.nets.rules.steered import tensor_controls
from l2l.nets.rules.steered.tensor_controls import DECAY_STEPS, MEASURED_FEATURES, Kind, Means, Memory, Outputs

_WARM_UP_STEPS = 20
_UNTOLD_SHARE = 0.7  # of the step, at the start of a run of unknown length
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
_OWN_SHARE = 1 / 3  # in how trained a matrix counts as. The rest is the model's, so a new last layer is careful too.

# The anchor is an average of about the last quarter of a tensor's values.
_ANCHOR_SPEED = 3
_ANCHOR_FIRST_STEPS = 50

# These bring each feature's usual range to about ±1.
_LOG_GAINS = (0.3, 0.7, 0.3)  # in the order of the ratios
_HOMEWARD_GAIN = 30
_INWARD_GAIN = 30
_LEAST_RATIO = 1e-8


class DriftMeans(NamedTuple):
    """More means over a tensor. The drift d is its value less its anchor, and g is divided by √v̂."""

    g_d: Array
    d_d: Array
    rms: Array  # of √v̂


class Notes(NamedTuple):
    """What is kept of a tensor's past besides its `Memory`."""

    trained: Array  # how much it was at the start
    weight: Array  # in the model's means
    log_gain: Array
    early_power: Array  # the mean of v̂ at the end of the warm-up
    homeward: Array  # the mean cosine of the gradient and the drift
    inward: Array  # that of the momentum and the value


class _MoreOutputs(NamedTuple):
    log_gain: Array
    log_decay: Array
    log_pull: Array


class Leash(NamedTuple):
    """The shares that a step takes off, besides following the gradient."""

    decay: Array  # of the value
    pull: Array  # of the drift. If negative, it is a slow momentum.
    forgetting: Array  # of the drift, as the anchor follows


class Sight(NamedTuple):
    """All that the tensors are steered by."""

    means: Means
    drift_means: DriftMeans
    kind: Kind
    memory: Memory
    notes: Notes
    remaining: Array  # the share of the run
    model: Array  # the means of the shared features over the model, a step ago


class Steering(NamedTuple):
    """All that comes of it."""

    controls: tensor_controls.Controls
    leash: Leash
    memory: Memory
    notes: Notes
    shared: Array  # a tensor's weight, and then its features times that


SHARED_FEATURES = MEASURED_FEATURES + 7  # The first is how trained it was.
FEATURES = tensor_controls.FEATURES - MEASURED_FEATURES + 2 * SHARED_FEATURES + 2
OUTPUTS = len(Outputs._fields) + len(_MoreOutputs._fields)


def remaining_share(xp: Arrays, step: Array, horizon: Array | None) -> Array:
    """It falls to 0 at the horizon. Without one, or long past it, it is such that steps fall as 1/√t."""
    untold = _UNTOLD_SHARE * _slowing(step)
    if horizon is None:
        return untold
    return xp.where(step < horizon, 1 - step / horizon, untold * (1 - horizon / (step + 1)))


def model_means(total: Array) -> Array:
    """Those of the shared features, from the sum of all tensors' `Steering.shared`."""
    return total[:, 1:] / total[:, :1]


def steer(xp: Arrays, layers: Sequence[Sequence[Array]], scale: float, sight: Sight) -> Steering:
    """`layers` has each of the MLP's matrices with its bias."""
    basic, memory = tensor_controls.observe(xp, sight.means, sight.kind, sight.memory)
    unit_square = tensor_controls.unit_square(sight.means, sight.kind, memory)
    more, notes = _observe(xp, sight, unit_square)
    own = xp.concat([notes.trained, more, basic], -1)
    long_clock = 2 * memory.steps / (memory.steps + _LONG_CLOCK_STEPS) - 1
    model = xp.broadcast_to(sight.model, (*own.shape[:-1], SHARED_FEATURES))
    numbers = tensor_controls.mlp(xp, layers, xp.concat([own, model, long_clock, 2 * sight.remaining - 1], -1))
    outputs = Outputs(*numbers[: len(Outputs._fields)])
    more_outputs = _MoreOutputs(*numbers[len(Outputs._fields) :])

    log_gain = notes.log_gain + (_bounded(xp, more_outputs.log_gain, _MOST_LOG_GAIN) - notes.log_gain) / _GAIN_STEPS
    model_trained = xp.square(model[..., :1])
    trained = xp.lerp(model_trained, notes.trained, _OWN_SHARE * (1 - sight.kind.is_vector))
    warm_up = xp.clip(memory.steps / _WARM_UP_STEPS, 0.0, 1.0)
    rate = scale * warm_up * sight.remaining * _slowing(memory.steps) * xp.exp(_LOG_TRAINED_SIZE * trained)
    size = rate * xp.exp(log_gain + _bounded(xp, outputs.log_size, _MOST_LOG_SIZE)) * xp.sqrt(unit_square)

    usual_log_decay = _LOG_VECTOR_DECAY * sight.kind.is_vector + _LOG_TRAINED_DECAY * trained
    following = _ANCHOR_SPEED / (memory.steps + _ANCHOR_FIRST_STEPS)
    leash = Leash(
        decay=_USUAL_DECAY * rate * xp.exp(usual_log_decay + _bounded(xp, 2 * more_outputs.log_decay, _MOST_LOG_DECAY)),
        pull=following * xp.expm1(_bounded(xp, more_outputs.log_pull, _MOST_LOG_PULL)) / 2,
        forgetting=following * (1 - trained),  # A trained start stays the anchor.
    )
    controls = tensor_controls.controls_of(xp, outputs, size, sight.means)
    shared = xp.concat([notes.weight, notes.weight * own[..., :SHARED_FEATURES]], -1)
    return Steering(controls, leash, memory, notes._replace(log_gain=log_gain), shared)


def _observe(xp: Arrays, sight: Sight, unit_square: Array) -> tuple[Array, Notes]:
    """The features that TensorMLP lacks, and the next notes."""
    means = sight.means
    notes = sight.notes
    steps = sight.memory.steps
    power = means.square + EPSILON
    drift_square = sight.drift_means.d_d + EPSILON
    homeward = sight.drift_means.g_d * xp.rsqrt(drift_square)
    inward = means.m_value * xp.rsqrt(means.value_value + EPSILON)
    notes = notes._replace(
        early_power=xp.where(steps > _WARM_UP_STEPS, notes.early_power, power),
        homeward=averaged(xp, notes.homeward, homeward, _SLOW_DECAY, steps),
        inward=averaged(xp, notes.inward, inward, _SLOW_DECAY, steps),
    )
    evenness = xp.square(sight.drift_means.rms) / power
    ratios = xp.concat([power / notes.early_power, 2 * evenness, 10 * drift_square / unit_square], -1)
    logs = xp.log(ratios + _LEAST_RATIO) * xp.constant(_LOG_GAINS, power)
    slopes = [_HOMEWARD_GAIN * notes.homeward, _INWARD_GAIN * notes.inward, notes.log_gain]
    return xp.tanh(xp.concat([logs, *slopes], -1)), notes


def _slowing(steps: Array) -> Array:
    return (1 + steps / DECAY_STEPS) ** -0.25


def _bounded(xp: Arrays, output: Array, most: float) -> Array:
    return most * xp.tanh(output / most)
