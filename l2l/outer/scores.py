"""The one evaluation loop, behind `l2l.evaluate`, the baselines' tuning, and a training's choice of weights."""

import math
from typing import NamedTuple

import numpy as np

from l2l.outer.unrolls import RunUnrolls, UnrollRequest, UnrollResult
from l2l.tasks.base import NetWeights
from l2l.tasks.objectives import CHECKS, LOG_EPSILON, check_steps
from l2l.tasks.sampling import sample_episode

LAST_STEPS = 10  # An episode's final loss is the mean of these.
BLOW_UP = 100  # An episode has diverged if it ends this many times above its first loss, and above this number.


class Rank(NamedTuple):
    """An optimizer's standing. Fewer diverged episodes come first, and then a lower loss on the others."""

    diverged: int
    loss: float

    @property
    def as_loss(self) -> float:
        """The loss, or infinity if any episode diverged."""
        return math.inf if self.diverged else self.loss


class EpisodeScore(NamedTuple):
    """An optimizer's results in one episode. A curve has the loss before each step."""

    task: int  # its index in the family
    curve: np.ndarray  # the target's
    training_curve: np.ndarray
    has_diverged: bool  # whether its loss blew up, or was ever not finite
    metrics: dict[str, float]  # at its end
    seconds: float  # that its steps took

    @classmethod
    def of(cls, task: int, result: UnrollResult) -> "EpisodeScore":
        """Scores an episode that was taken as one unroll."""
        losses = result.estimate.losses
        has_blown_up = any(final_loss(curve[:-1]) > BLOW_UP * max(abs(curve[0]), 1) for curve in losses)
        has_diverged = has_blown_up or not np.isfinite(losses).all()
        metrics = {} if has_diverged else result.metrics
        return cls(task, losses.target[:-1], losses.training[:-1], has_diverged, metrics, result.seconds)


class Score(NamedTuple):
    """An optimizer's results in a set of episodes."""

    episodes: list[EpisodeScore]

    @property
    def finite(self) -> list[EpisodeScore]:
        """The episodes that didn't diverge."""
        return [episode for episode in self.episodes if not episode.has_diverged]

    @property
    def diverged(self) -> int:
        """The number of episodes that diverged."""
        return len(self.episodes) - len(self.finite)

    @np.errstate(all="ignore")
    def rank(self, geometric: bool = False, stops_early: bool = False) -> Rank:
        """Ranks by the mean final loss. A geometric mean gives each task an equal say, whatever its losses' size."""
        loss_of = _stopped_loss if stops_early else final_loss
        losses = np.array([loss_of(episode.curve) for episode in self.finite])
        if not len(losses):
            return Rank(self.diverged, math.inf)
        if not geometric:
            return Rank(self.diverged, float(losses.mean()))
        return Rank(self.diverged, math.exp(np.log(np.maximum(losses, LOG_EPSILON)).mean()))


@np.errstate(all="ignore")
def final_loss(curve: np.ndarray | list[float]) -> float:
    """Averages a curve's last 10 steps."""
    return float(np.mean(curve[-LAST_STEPS:]))


def _stopped_loss(curve: np.ndarray) -> float:
    """Gives the final loss, had the episode ended at the best of its checks."""
    return min(final_loss(curve[:end]) for end in check_steps(len(curve), CHECKS))


class EpisodeSet(NamedTuple):
    """The episodes that a seed gives on a family. Optimizers that run the same set see the same starts and batches."""

    seed: int
    episodes: int
    steps: int
    tasks: int

    def requests(self) -> list[UnrollRequest]:
        """Lists the episodes, each as one unroll."""
        samples = (sample_episode(self.seed, episode, self.tasks) for episode in range(self.episodes))
        return [UnrollRequest(task, key, horizon=self.steps, length=self.steps) for task, key in samples]

    def score(self, run: RunUnrolls, weights: NetWeights, with_metrics: bool = False) -> Score:
        """Runs the episodes with these weights."""
        requests = [request._replace(with_metrics=with_metrics) for request in self.requests()]
        return Score(list(map(EpisodeScore.of, [request.task for request in requests], run(weights, requests))))
