"""The part of TensorMLP that works on a few numbers for each tensor: its statistics in, and its controls out.

Each number is a 1×1 matrix, or a stack of them, so that it can be broadcast against its tensor.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l.nets.rules.arrays import Array, Arrays, Shape
from l2l.nets.rules.maths import EPSILON, averaged, matrix_shape

FEATURES = 15
MEASURED_FEATURES = 9  # They come first. The rest are clocks, and what the shape says.
DECAY_STEPS = 100  # The step falls as 1/√(1 + t/this).

_WIDEST = 64  # The MLP takes wider matrices for this wide, and their steps shrink as in μP (Yang et al., 2022).
_FEWEST_INPUTS = 15  # It is added to a variable's inputs, so that a scalar's unit is modest too.
_GROWTH_SHARE = 0.1  # of the variable's present mean square in its unit, which lets it reach a far minimum

# Outputs of zero give a momentum decay of 0.9, a share of 0.1 for the newest gradient, an ε of e⁻² times the
# gradient's RMS, and a damping of 2.5.
_MIN_FORGETTING = 0.01
_FORGETTING_BIAS = -2.3
_NEWEST_BIAS = -2.2
_LOG_EPSILON_BIAS = -4
_DAMPING_BIAS = -1.5
_MAX_LOG_DAMPING = 5

# These factors bring each feature's usual range to about ±1.
_SIGNAL_GAIN = 20
_SLOW_AGREEMENT_GAIN = 2
_INWARD_GAIN = 10
_LOG_GAINS = (1.0, 1.0, 0.7, 0.5, 0.5, 0.3)  # in the order of the ratios
_ASPECT_SPAN = 3
_WIDTH_BASE = 8
_CLOCK_STEPS = (10.0, 100.0)
_LEAST_RATIO = 1e-8
_LEAST_SIGNAL = 1e-6


class Means(NamedTuple):
    """Means over a tensor at this step. The gradient g and the momentum m in them are divided by √v̂."""

    g_g: Array
    m_m: Array
    g_m: Array
    m_value: Array
    value_value: Array
    square: Array  # of v̂


class Kind(NamedTuple):
    """What a tensor's shape says."""

    usual_square: Array  # about 1/inputs, the usual mean square of a layer's weights, so that it can leave zero
    width_factor: Array
    is_vector: Array
    is_filter: Array
    aspect: Array
    width: Array

    @classmethod
    def of(cls, shape: Shape) -> "Kind":
        """As plain numbers."""
        rows, columns = matrix_shape(shape)
        is_vector = len(shape) < 2
        return cls(
            usual_square=1 / (math.prod(shape[:-1]) + _FEWEST_INPUTS),
            width_factor=min(1.0, _WIDEST / min(rows, columns)),
            is_vector=float(is_vector),
            is_filter=float(len(shape) > 2),
            aspect=0.0 if is_vector else math.tanh(math.log(rows / columns) / _ASPECT_SPAN),
            width=math.log(min(rows, columns, _WIDEST), _WIDTH_BASE) - 1,
        )


class Statistics(NamedTuple):
    """Those that are averaged over time."""

    surprise: Array  # the gradient's mean square
    signal: Array  # the momentum's
    agreement: Array  # their mean product
    slow_signal: Array
    slow_agreement: Array
    inward: Array  # the cosine of the momentum and the variable
    power: Array  # the mean of v̂


_DECAYS = Statistics(
    surprise=0.9, signal=0.9, agreement=0.9, slow_signal=0.99, slow_agreement=0.99, inward=0.9, power=0.999
)


class Memory(NamedTuple):
    """What is kept of a tensor's past."""

    steps: Array  # with this one
    start_square: Array  # its mean square before its first step
    statistics: Array  # their averages, side by side


class Outputs(NamedTuple):
    """The MLP's."""

    log_size: Array
    forgetting: Array
    newest: Array
    log_epsilon: Array
    damping: Array


class Controls(NamedTuple):
    """How a tensor takes its step."""

    size: Array
    forgetting: Array  # one less the momentum's decay
    newest_share: Array  # of the gradient in the direction
    epsilon_square: Array
    damping: Array


def steer(
    xp: Arrays, layers: Sequence[Sequence[Array]], scale: float, means: Means, kind: Kind, memory: Memory
) -> tuple[Controls, Memory]:
    """The controls and the next memory. `layers` has each of the MLP's matrices with its bias."""
    features, memory = observe(xp, means, kind, memory)
    outputs = Outputs(*mlp(xp, layers, features))
    unit = xp.sqrt(unit_square(means, kind, memory) / (1 + memory.steps / DECAY_STEPS))
    return controls_of(xp, outputs, scale * xp.exp(outputs.log_size) * unit, means), memory


def observe(xp: Arrays, means: Means, kind: Kind, memory: Memory) -> tuple[Array, Memory]:
    """The features, side by side, and the next memory."""
    value_square = means.value_value + EPSILON
    newest = _newest(xp, means, value_square)
    decays = xp.constant(tuple(_DECAYS), value_square)
    memory = memory._replace(
        start_square=xp.where(memory.steps > 1, memory.start_square, value_square),
        statistics=averaged(xp, memory.statistics, xp.concat(newest, -1), decays, memory.steps),
    )
    return _features(xp, newest, value_square, kind, memory), memory


def mlp(xp: Arrays, layers: Sequence[Sequence[Array]], features: Array) -> Sequence[Array]:
    """Its outputs, one by one."""
    *hidden, output = layers
    for w, b in hidden:
        features = xp.tanh(features @ w + b)
    w, b = output
    return numbers_in(xp, features @ w + b)


def unit_square(means: Means, kind: Kind, memory: Memory) -> Array:
    """The unit is the size of a first step for which the MLP has no opinion."""
    square = memory.start_square + kind.usual_square + _GROWTH_SHARE * (means.value_value + EPSILON)
    return square * kind.width_factor


def controls_of(xp: Arrays, outputs: Outputs, size: Array, means: Means) -> Controls:
    """What the outputs stand for."""
    return Controls(
        size=size,
        forgetting=_MIN_FORGETTING + (1 - _MIN_FORGETTING) * xp.sigmoid(outputs.forgetting + _FORGETTING_BIAS),
        newest_share=xp.sigmoid(outputs.newest + _NEWEST_BIAS),
        epsilon_square=xp.exp(2 * outputs.log_epsilon + _LOG_EPSILON_BIAS) * means.square + EPSILON,
        damping=xp.exp(_MAX_LOG_DAMPING * xp.sigmoid(outputs.damping + _DAMPING_BIAS)),
    )


def numbers_in(xp: Arrays, row: Array) -> Sequence[Array]:
    """Takes apart numbers that are side by side."""
    return xp.split(row, [1] * row.shape[-1], -1)


def _newest(xp: Arrays, means: Means, value_square: Array) -> Statistics:
    signal = means.m_m + EPSILON
    return Statistics(
        surprise=means.g_g + EPSILON,
        signal=signal,
        agreement=means.g_m,
        slow_signal=signal,
        slow_agreement=means.g_m,
        inward=means.m_value * xp.rsqrt(signal) * xp.rsqrt(value_square),
        power=means.square + EPSILON,
    )


def _features(xp: Arrays, newest: Statistics, value_square: Array, kind: Kind, memory: Memory) -> Array:
    """All lie within ±1, so that no problem is far from those that the net was trained on."""
    usual = Statistics(*numbers_in(xp, memory.statistics))
    ratios = [
        newest.surprise / usual.surprise,
        usual.surprise,
        _SIGNAL_GAIN * usual.signal,
        newest.power / usual.power,
        (value_square + kind.usual_square) / (memory.start_square + kind.usual_square),
        memory.start_square / kind.usual_square,
    ]
    logs = xp.log(xp.concat(ratios, -1) + _LEAST_RATIO) * xp.constant(_LOG_GAINS, value_square)
    slopes = [
        usual.agreement / (usual.signal + _LEAST_SIGNAL),
        _SLOW_AGREEMENT_GAIN * usual.slow_agreement / (usual.slow_signal + _LEAST_SIGNAL),
        _INWARD_GAIN * usual.inward,
    ]
    clocks = 2 * memory.steps / (memory.steps + xp.constant(_CLOCK_STEPS, value_square)) - 1
    squashed = xp.tanh(xp.concat([logs, *slopes], -1))
    return xp.concat([squashed, clocks, kind.is_vector, kind.is_filter, kind.aspect, kind.width], -1)
