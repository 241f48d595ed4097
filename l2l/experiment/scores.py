"""How an optimizer does on a set of episodes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from l2l.meta.bound import BoundOptimizer
from l2l.meta.objectives import LOG_EPSILON

LAST_STEPS = 10  # An episode's final loss is the mean of these.


class Estimate(NamedTuple):
    """A mean and its standard error. Each is NaN if there are too few values for it."""

    mean: float
    error: float

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Sequence[float] | np.ndarray) -> "Estimate":
        count = len(values)
        mean = float(np.mean(values)) if count else math.nan
        error = float(np.std(values, ddof=1) / math.sqrt(count)) if count > 1 else math.nan
        return cls(mean, error)


class Rank(NamedTuple):
    """Lower is better: fewer diverged episodes come first, and then a lower loss on the others."""

    diverged: int
    loss: float

    @property
    def as_loss(self) -> float:
        return math.inf if self.diverged else self.loss


class Score(NamedTuple):
    """Episodes with a loss that isn't finite are counted, and left out of the rest."""

    curves: np.ndarray  # [episodes, steps]: the loss that each step was computed from
    diverged: int
    metrics: dict[str, Estimate]

    @property
    def final_loss(self) -> Estimate:
        return Estimate.of(self._final_losses())

    @property
    def summed_loss(self) -> Estimate:
        return Estimate.of(self.curves.sum(axis=1))

    def rank(self, geometric: bool = False) -> Rank:
        """A geometric mean gives problems an equal say, whatever the size of their losses."""
        if not len(self.curves):
            return Rank(self.diverged, math.inf)
        if not geometric:
            return Rank(self.diverged, self.final_loss.mean)
        logs = np.log(np.maximum(self._final_losses(), LOG_EPSILON))
        return Rank(self.diverged, math.exp(logs.mean()))

    def _final_losses(self) -> np.ndarray:
        return self.curves[:, -LAST_STEPS:].mean(axis=1)


def score(
    running: BoundOptimizer, episodes: int, with_metrics: bool = False, on_episode: Callable[[], object] = lambda: None
) -> Score:
    """Runs the first `episodes` episodes, each as one unroll."""
    all_losses = []
    metrics: dict[str, list[float]] = {}
    for episode in range(episodes):
        running.reset(episode)
        losses = running.update().losses
        all_losses.append(losses)
        if with_metrics and np.isfinite(losses).all():
            for name, value in running.metrics().items():
                metrics.setdefault(name, []).append(value)
        on_episode()
    table = np.array(all_losses)
    curves = table[np.isfinite(table).all(axis=1), :-1]
    return Score(curves, episodes - len(curves), {name: Estimate.of(values) for name, values in metrics.items()})
