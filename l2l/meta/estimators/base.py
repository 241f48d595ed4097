"""The contract of an estimator, which turns an unroll into a meta-gradient."""

from typing import NamedTuple, Protocol

import numpy as np

from l2l.meta.binding.binding import Binding, Values
from l2l.meta.unroll.loop import Episode, Losses

Gradients = dict[str, list[np.ndarray]]  # by net id, in the order of the net's trained weights


class Outcome(NamedTuple):
    """One unroll of one episode."""

    episode: Episode  # after the unroll
    loss: float  # the meta-loss
    losses: Losses[np.ndarray]
    gradients: Gradients  # empty unless they were asked for


class Estimator(Protocol):
    """Runs the episodes of one problem."""

    binding: Binding

    def start(self, key: int) -> Episode:
        """A new episode, whose random draws `key` fixes."""

    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        """Takes an unroll. `episode` stays as it was, and so do the weights."""

    def values(self, episode: Episode) -> Values:
        """Where the problem stands."""
