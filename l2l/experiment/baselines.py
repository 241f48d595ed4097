"""Hand-designed optimizers to compare with, and the tuning of their learning rates."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import tensorflow as tf

from l2l.experiment.scores import Rank
from l2l.nets import Adam, Context, Net
from l2l.nets.base import State

_MOMENTUM = 0.9
_SQUARE_DECAY = 0.9
_NEWEST_SQUARE_SHARE = 0.1
_EPSILON = 1e-8

# Rates are tuned by their powers of ten.
_FIRST_EXPONENTS = (-3, -2.5, -2, -1.5, -1, -0.5, 0)
_EXPONENT_LIMITS = (-10, 6)
_COARSE_GAP = 0.5
_FINE_GAP = 0.25
_FINEST_GAP = 0.125


class Tuning(NamedTuple):
    """A baseline's settings."""

    rate: float
    hold: float  # the share of the steps before the rate starts to fall linearly to zero


class Baseline(Net):
    """Gradient descent. A subclass gives another direction.

    Its settings are variables, so that one graph serves all of the tuning.
    """

    holds: tuple[float, ...] = (1.0,)  # those to try; the first is the default

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.rate = tf.Variable(0.0, trainable=False, dtype=tf.float64)
        self.hold = tf.Variable(1.0, trainable=False, dtype=tf.float64)

    def use(self, tuning: Tuning) -> None:
        """Changes the settings."""
        self.rate.assign(tuning.rate)
        self.hold.assign(tuning.hold)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """The step at a rate of 1, and the next state."""
        return -gradient, state

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        share_left = 1 - tf.cast(context.step if context else 0, tf.float64) / self.steps
        rate = self.rate * tf.minimum(share_left / (1 - self.hold), 1)
        direction, state = self.direction(gradient, state)
        return tf.cast(rate, gradient.dtype) * direction, state


class _Nesterov(Baseline):
    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros_like(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        velocity = _MOMENTUM * state - gradient
        return _MOMENTUM * velocity - gradient, velocity


class _RMSprop(Baseline):
    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros_like(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        square = _SQUARE_DECAY * state + _NEWEST_SQUARE_SHARE * tf.square(gradient)
        return -gradient / (tf.sqrt(square) + _EPSILON), square


class _Adam(Baseline):
    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._adam = Adam(learning_rate=1.0)

    def initial_state(self, value: tf.Tensor) -> State:
        return self._adam.initial_state(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        return self._adam(gradient, state)


class _DecayingAdam(_Adam):
    holds = (0.5, 0.0, 0.8)


BASELINES = {"SGD": Baseline, "Nesterov": _Nesterov, "RMSprop": _RMSprop, "Adam": _Adam, "Adam+decay": _DecayingAdam}


def tune(rank_of: Callable[[float, float], Rank], holds: tuple[float, ...]) -> Tuning:
    """The rate and hold with the best rank. Rates go by half decades until the best is inside the grid, then finer."""
    rank = cache(lambda exponent, hold: rank_of(10.0**exponent, hold))

    def best_near(exponent: float, gap: float, holds_to_try: tuple[float, ...]) -> tuple[float, float]:
        nearby = [(exponent + offset, hold) for hold in holds_to_try for offset in (0, -gap, gap)]
        return min(nearby, key=lambda pair: rank(*pair))

    exponent = _best_in_widening_grid(lambda exponent: rank(exponent, holds[0]))
    exponent, hold = best_near(exponent, _FINE_GAP, holds)
    exponent, hold = best_near(exponent, _FINEST_GAP, (hold,))
    return Tuning(10.0**exponent, hold)


def _best_in_widening_grid(rank: Callable[[float], Rank]) -> float:
    grid = list(_FIRST_EXPONENTS)
    while True:
        best = min(grid, key=rank)  # Of equals, as when all diverge, it is the lowest.
        if best in _EXPONENT_LIMITS or grid[0] < best < grid[-1]:
            return best
        if best == grid[0]:
            grid.insert(0, best - _COARSE_GAP)
        else:
            grid.append(best + _COARSE_GAP)
