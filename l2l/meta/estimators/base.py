"""The contract of an estimator, which turns an unroll into a meta-gradient."""

from typing import NamedTuple, Protocol

import numpy as np

from l2l._tensorflow.graphs import Tensors
from l2l.meta.unroll.loop import Episode

Gradients = dict[str, list[np.ndarray]]  # by net id, in the order of the net's trained weights


class Outcome(NamedTuple):
    episode: Episode  # after the unroll
    x: Tensors
    loss: float
    losses: np.ndarray
    gradients: Gradients


class Estimator(Protocol):
    def start(self, key: int) -> Episode: ...

    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        """Takes an unroll. `episode` stays as it was, and so do the weights."""
