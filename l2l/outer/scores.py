"""The one evaluation loop, behind `l2l.evaluate`, the baselines' tuning, and a training's choice of weights."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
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


class Check(NamedTuple):
    """An episode's results, had it ended at some step."""

    step: int
    loss: float  # the target's final loss
    metrics: dict[str, float]


class EpisodeScore(NamedTuple):
    """An optimizer's results in one episode. A curve has the loss before each step, or NaN where it was spared."""

    task: int  # its index in the family
    curve: np.ndarray  # the target's
    training_curve: np.ndarray
    has_diverged: bool  # whether its loss blew up, or was ever not finite
    metrics: dict[str, float]  # at its end
    seconds: float  # that its steps took
    checks: list[Check]  # at which metrics were asked for

    @classmethod
    def of(cls, unrolls: list[tuple[UnrollRequest, UnrollResult]]) -> "EpisodeScore":
        """Scores an episode from its unrolls."""
        curves = np.concatenate([_reported_losses(request, result) for request, result in unrolls], axis=1)
        curve, training_curve = curves
        has_blown_up = any(final_loss(losses) > BLOW_UP * max(abs(losses[0]), 1) for losses in curves)
        has_diverged = has_blown_up or not all(_is_finite(request, result) for request, result in unrolls)
        checks = []
        for request, result in unrolls:
            end = request.step + request.length
            if request.with_metrics:
                checks.append(Check(end, final_loss(curve[:end]), result.metrics))
        last_request, last_result = unrolls[-1]
        metrics = {} if has_diverged else last_result.metrics
        seconds = sum(result.seconds for _, result in unrolls)
        return cls(last_request.task, curve, training_curve, has_diverged, metrics, seconds, checks)


def _reported_losses(request: UnrollRequest, result: UnrollResult) -> np.ndarray:
    """Gives the target's loss and the training loss before each step of an unroll, as two rows."""
    losses = np.array(result.estimate.losses)[:, :-1]
    return np.full_like(losses, math.nan) if request.only_last_target else losses


def _is_finite(request: UnrollRequest, result: UnrollResult) -> bool:
    losses = result.estimate.losses
    return bool(np.isfinite(losses.training if request.only_last_target else losses).all())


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
    checks: int | None = None  # If given, losses are reported only in the last steps before this many checks.
    steps_by_task: Sequence[int] = ()  # in place of `steps`, if there are no checks

    def requests(self) -> list[UnrollRequest]:
        """Lists the episodes, each as one unroll."""
        samples = (sample_episode(self.seed, episode, self.tasks) for episode in range(self.episodes))
        steps = self.steps_by_task or [self.steps] * self.tasks
        return [UnrollRequest(task, key, horizon=steps[task], length=steps[task]) for task, key in samples]

    def score(self, run: RunUnrolls, weights: NetWeights, with_metrics: bool = False) -> Score:
        """Runs the episodes with these weights."""
        episodes = [self._unrolls(request, with_metrics) for request in self.requests()]
        results = iter(run(weights, list(chain(*episodes))))
        return Score([EpisodeScore.of([(request, next(results)) for request in unrolls]) for unrolls in episodes])

    def _unrolls(self, episode: UnrollRequest, with_metrics: bool) -> list[UnrollRequest]:
        """Cuts an episode wherever losses start or stop being reported. The first loss is reported too."""
        if not self.checks:
            return [episode._replace(with_metrics=with_metrics)]
        checks = check_steps(self.steps, self.checks)
        reported = {0} | {step for check in checks for step in range(check - LAST_STEPS, check)}
        changes = {step for step in range(1, self.steps) if (step in reported) != (step - 1 in reported)}
        return [
            episode._replace(
                step=start,
                length=end - start,
                is_last=end == self.steps,
                with_metrics=with_metrics and end in checks,
                only_last_target=start not in reported,
            )
            for start, end in pairwise(sorted({0, *changes, *checks}))
        ]
