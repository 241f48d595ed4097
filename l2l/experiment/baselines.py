"""Hand-designed optimizers to compare with, and the tuning of their learning rates."""

from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

from l2l.nets import Adam, Context, Net
from l2l.nets.base import State


class Baseline(Net):
    """Its settings are variables, so that one graph serves all of the tuning."""

    holds: tuple[float, ...] = (1.0,)

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.rate = tf.Variable(0.0, trainable=False, dtype=tf.float64)
        self.hold = tf.Variable(1.0, trainable=False, dtype=tf.float64)  # the share of steps before a linear decay

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        return -gradient, state

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        left = 1 - tf.cast(context.step if context else 0, tf.float64) / self.steps
        direction, state = self.direction(gradient, state)
        return tf.cast(self.rate * tf.minimum(left / (1 - self.hold), 1), gradient.dtype) * direction, state


class _Nesterov(Baseline):
    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros_like(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        velocity = 0.9 * state - gradient
        return 0.9 * velocity - gradient, velocity


class _RMSprop(_Nesterov):
    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        square = 0.9 * state + 0.1 * tf.square(gradient)
        return -gradient / (tf.sqrt(square) + 1e-8), square


class _Adam(Baseline):
    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._adam = Adam(1.0)

    def initial_state(self, value: tf.Tensor) -> State:
        return self._adam.initial_state(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        return self._adam(gradient, state)


class _DecayingAdam(_Adam):
    holds = (0.5, 0.0, 0.8)


BASELINES = {"SGD": Baseline, "Nesterov": _Nesterov, "RMSprop": _RMSprop, "Adam": _Adam, "Adam+decay": _DecayingAdam}
_EXPONENTS = -10, 6


def tune(badness: Callable[[float, float], Any], holds: tuple[float, ...]) -> tuple[float, float]:
    """The best rate and hold. Rates go by half decades until the best is inside the grid, and then by finer steps."""
    tried = cache(lambda exponent, hold: badness(10.0**exponent, hold))
    hold, grid = holds[0], [-3, -2.5, -2, -1.5, -1, -0.5, 0]
    while True:
        best = min(grid, key=lambda exponent: tried(exponent, hold))  # Of equals, as when all diverge, the lowest.
        if best not in (grid[0], grid[-1]) or best in _EXPONENTS:
            break
        grid = [best - 0.5, *grid] if best == grid[0] else [*grid, best + 0.5]
    for gap in (0.25, 0.125):
        nearby = [(best + offset, other) for other in (holds if gap == 0.25 else [hold]) for offset in (0, -gap, gap)]
        best, hold = min(nearby, key=lambda setting: tried(*setting))
    return 10.0**best, hold
