"""How an optimizer does on a set of episodes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from l2l.meta.bound import Unrolling

LAST_STEPS = 10


class Estimate(NamedTuple):
    mean: float  # NaN if there is nothing to average
    error: float  # the mean's standard error

    @classmethod
    def of(cls, values: Any) -> "Estimate":
        count = len(values)
        with np.errstate(all="ignore"):
            error = float(np.std(values, ddof=1) / math.sqrt(count)) if count > 1 else math.nan
            return cls(float(np.mean(values)) if count else math.nan, error)


class Score(NamedTuple):
    """Episodes with a loss that isn't finite are counted, and left out of the rest."""

    curves: np.ndarray  # [episodes, steps]: the loss that each step was computed from
    diverged: int
    metrics: dict[str, Estimate]

    @property
    def final_loss(self) -> Estimate:
        return Estimate.of(self.curves[:, -LAST_STEPS:].mean(axis=1))

    @property
    def summed_loss(self) -> Estimate:
        return Estimate.of(self.curves.sum(axis=1))

    def badness(self, geometric: bool = False) -> tuple[int, float]:
        """A geometric mean gives problems an equal say, whatever the size of their losses."""
        if not len(self.curves):
            return self.diverged, math.inf
        if not geometric:
            return self.diverged, self.final_loss.mean
        finals = self.curves[:, -LAST_STEPS:].mean(axis=1)
        return self.diverged, math.exp(np.log(np.maximum(finals, 1e-8)).mean())


def score(
    unrolling: Unrolling, episodes: int, with_metrics: bool = False, tick: Callable[[], Any] = lambda: None
) -> Score:
    """Runs the first `episodes` episodes, each as one unroll."""
    curves = []
    metrics: dict[str, list[float]] = {}
    for episode in range(episodes):
        unrolling.reset(episode)
        losses = unrolling.update().losses
        if np.isfinite(losses).all():
            curves.append(losses[:-1])
            for name, value in unrolling.metrics().items() if with_metrics else ():
                metrics.setdefault(name, []).append(value)
        tick()
    estimates = {name: Estimate.of(values) for name, values in metrics.items()}
    return Score(np.reshape(curves, (len(curves), len(losses) - 1)), episodes - len(curves), estimates)
