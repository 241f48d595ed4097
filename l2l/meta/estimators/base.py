"""The contract of an estimator, which turns an unroll into a meta-gradient."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from l2l.meta.binding.binding import Binding, Values
from l2l.meta.unroll.loop import Episode, Losses

Gradients = dict[str, list[np.ndarray]]  # by net id, in the order of the net's trained weights


class Estimate(NamedTuple):
    """What one unroll of one episode shows. It holds no tensors, so a worker can send it."""

    loss: float  # the meta-loss
    losses: Losses[np.ndarray]
    gradients: Gradients  # empty unless they were asked for
    difference: float = 0.0  # the mean size of the differences within pairs of particles
    path: str | None = None  # how the particles ran

    @property
    def is_finite(self) -> bool:
        """Whether its losses are. The meta-loss covers all the target's losses that count."""
        return math.isfinite(self.loss) and bool(np.isfinite(self.losses.training).all())


class Outcome(NamedTuple):
    """One unroll of one episode."""

    episode: Episode  # after the unroll
    estimate: Estimate


class Estimator(Protocol):
    """Runs the episodes of one problem."""

    binding: Binding

    def start(self, key: int) -> Episode:
        """A new episode, whose random draws `key` fixes."""

    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        """Takes an unroll. `episode` stays as it was, and so do the weights."""

    def values(self, episode: Episode) -> Values:
        """Where the problem stands."""
