"""What a baseline is: a way from a few settings to a net."""

from typing import NamedTuple, Protocol

import tensorflow as tf

from l2l.nets import Net


class Tuning(NamedTuple):
    """A baseline's settings."""

    rate: float
    option: float  # its second setting, such as a weight decay


class Baseline(Protocol):
    """An optimizer whose settings are to be tuned."""

    @property
    def options(self) -> tuple[float, ...]:
        """The values to try for its second setting. The first is the default."""

    def tuned(self, tuning: Tuning) -> Net:
        """A net with these settings, which holds them until the next call."""

    def describe(self, tuning: Tuning) -> dict[str, float]:
        """The settings by the names that results give them."""


class TunableNet(Net):
    """A baseline whose settings are variables, so that one graph serves all of its tuning.

    Args:
        steps: How many an episode has.
    """

    options: tuple[float, ...] = (0.0,)

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.rate = tf.Variable(0.0, trainable=False, dtype=tf.float64)
        self.option = tf.Variable(self.options[0], trainable=False, dtype=tf.float64)

    def tuned(self, tuning: Tuning) -> Net:
        self.rate.assign(tuning.rate)
        self.option.assign(tuning.option)
        return self

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return {"learning_rate": tuning.rate}
