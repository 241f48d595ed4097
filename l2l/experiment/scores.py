"""How an optimizer does on a set of episodes."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from l2l.meta.bound import BoundOptimizer
from l2l.meta.objectives import CHECKS, LOG_EPSILON, check_steps
from l2l.meta.unroll.loop import Losses

LAST_STEPS = 10  # An episode's final loss is the mean of these.
BLOW_UP = 100  # An episode has diverged if it ends this many times above its first loss, and above this number.


class Rank(NamedTuple):
    """Lower is better: fewer diverged episodes come first, and then a lower loss on the others."""

    diverged: int
    loss: float

    @property
    def as_loss(self) -> float:
        return math.inf if self.diverged else self.loss


class EpisodeScore(NamedTuple):
    """One episode. A curve has the loss before each step."""

    curve: np.ndarray  # the target's
    training_curve: np.ndarray
    has_diverged: bool  # whether its loss blew up, or was ever not finite
    metrics: dict[str, float]  # at its end
    seconds: float  # that its steps took

    @classmethod
    def of(cls, losses: Losses[np.ndarray], seconds: float) -> "EpisodeScore":
        """From its losses f_0 … f_T, and without metrics."""
        has_blown_up = any(final_loss(curve[:-1]) > BLOW_UP * max(abs(curve[0]), 1) for curve in losses)
        return cls(losses.target[:-1], losses.training[:-1], has_blown_up or not np.isfinite(losses).all(), {}, seconds)


class Score(NamedTuple):
    """A set of episodes."""

    episodes: list[EpisodeScore]

    @property
    def finite(self) -> list[EpisodeScore]:
        """Those that didn't diverge."""
        return [episode for episode in self.episodes if not episode.has_diverged]

    @property
    def diverged(self) -> int:
        """How many did."""
        return len(self.episodes) - len(self.finite)

    @np.errstate(all="ignore")
    def rank(self, geometric: bool = False, stops_early: bool = False) -> Rank:
        """By the final loss. A geometric mean gives problems an equal say, whatever the size of their losses."""
        loss_of = _stopped_loss if stops_early else final_loss
        losses = np.array([loss_of(episode.curve) for episode in self.finite])
        if not len(losses):
            return Rank(self.diverged, math.inf)
        if not geometric:
            return Rank(self.diverged, float(losses.mean()))
        return Rank(self.diverged, math.exp(np.log(np.maximum(losses, LOG_EPSILON)).mean()))


@np.errstate(all="ignore")
def final_loss(curve: np.ndarray | list[float]) -> float:
    """The mean of its last steps."""
    return float(np.mean(curve[-LAST_STEPS:]))


def _stopped_loss(curve: np.ndarray) -> float:
    """The final loss, had the episode ended at the best of its checks."""
    return min(final_loss(curve[:end]) for end in check_steps(len(curve), CHECKS))


def score(
    running: BoundOptimizer, episodes: int, with_metrics: bool = False, on_episode: Callable[[], object] = lambda: None
) -> Score:
    """Runs the first `episodes` episodes, each as one unroll."""
    scores = []
    for episode in range(episodes):
        running.reset(episode)
        start = time.perf_counter()
        result = running.update()
        own = EpisodeScore.of(Losses(result.losses, result.training_losses), time.perf_counter() - start)
        scores.append(own._replace(metrics=running.metrics()) if with_metrics and not own.has_diverged else own)
        on_episode()
    return Score(scores)
