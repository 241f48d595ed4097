"""An optimizer's episodes as the figures of a comparison."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from l2l._support.readable import Json
from l2l.outer.scores import EpisodeScore, EpisodeSet, Score, final_loss
from l2l.tasks.base import InnerLoop, NetWeights

Entry = dict[str, Json]  # one optimizer's results

_METRIC_CHECKS = 10
_METRIC_EPISODES = 5  # Metrics may cost as much as many steps, so only these have curves of them.


class MeanAndError(NamedTuple):
    """A mean and its standard error, each a number or a list. Each is NaN if there are too few values for it."""

    mean: Json
    error: Json

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Sequence[ArrayLike], shape: tuple[int, ...] = ()) -> "MeanAndError":
        """Computes them from values that each have `shape`."""
        count = len(values)
        unknown = np.full(shape, math.nan)
        mean = np.mean(np.array(values), axis=0) if count else unknown
        error = np.std(np.array(values), axis=0, ddof=1) / math.sqrt(count) if count > 1 else unknown
        return cls(mean.tolist(), error.tolist())


def entry_of(score: Score, validates: bool) -> Entry:
    """Summarizes an optimizer's episodes: their means with standard errors, and each one's own figures.

    If any episode diverged, the final figures have no mean: leaving that one out would flatter the optimizer.
    """
    counted = [] if score.diverged else score.episodes
    loss_names = _losses(score.episodes[0], validates)
    losses = {name: MeanAndError.of([_losses(episode, validates)[name] for episode in counted]) for name in loss_names}
    metric_names = _by_name([episode.metrics for episode in score.episodes])
    metrics = dict.fromkeys(metric_names, MeanAndError.of([])) | _estimates([episode.metrics for episode in counted])
    shape = score.episodes[0].curve.shape
    curves = {"curve": MeanAndError.of([episode.curve for episode in score.episodes], shape)}
    if validates:
        curves["training_curve"] = MeanAndError.of([episode.training_curve for episode in score.episodes], shape)
    return {
        **{name: estimate.mean for name, estimate in (losses | curves).items()},
        **{f"{name}_errors": estimate.error for name, estimate in curves.items()},
        "diverged": score.diverged,
        "metrics": {name: estimate.mean for name, estimate in metrics.items()},
        "standard_errors": {name: estimate.error for name, estimate in (losses | metrics).items()},
        "episodes": [_episode_entry(episode, validates) for episode in score.episodes],
    }


def metric_curves(loops: Sequence[InnerLoop], weights: NetWeights, episode_set: EpisodeSet) -> Entry:
    """Runs the first episodes again, and stops now and then for the tasks' metrics."""
    checks = np.unique(np.linspace(0, episode_set.steps, _METRIC_CHECKS + 1).round().astype(int))
    curves = []
    for request in episode_set.requests()[:_METRIC_EPISODES]:
        loop = loops[request.task]
        episode = loop.start(request.key, request.horizon)
        readings = [loop.metrics(episode)]
        for length in np.diff(checks).tolist():
            episode, _ = loop.unroll(weights, episode, length)
            readings.append(loop.metrics(episode))
        curves.append(_by_name(readings))
    return _mean_curves(curves, checks.tolist())


def of_checks(score: Score) -> Entry:
    """Summarizes the episodes' checks: the metrics' curves, and the results had each episode stopped at its best."""
    counted = [] if score.diverged else score.episodes
    best = [min(episode.checks, key=lambda check: check.loss) for episode in counted]
    metrics = _estimates([check.metrics for check in best])
    curves = [_by_name([check.metrics for check in episode.checks]) for episode in score.finite]
    return {
        "metric_curves": _mean_curves(curves, [check.step for check in score.episodes[0].checks]),
        "best_check": {
            "metrics": {name: estimate.mean for name, estimate in metrics.items()},
            "episodes": [check._asdict() for check in best],
        },
    }


def _mean_curves(curves: list[dict[str, list[Json]]], steps: list[int]) -> Entry:
    """Averages each metric's values at these steps over the episodes."""
    estimates = _estimates(curves, (len(steps),))
    return {
        "steps": steps,
        "episodes": len(curves),
        "means": {name: estimate.mean for name, estimate in estimates.items()},
        "errors": {name: estimate.error for name, estimate in estimates.items()},
    }


@np.errstate(all="ignore")
def _losses(episode: EpisodeScore, validates: bool) -> dict[str, float]:
    losses = {"final_loss": final_loss(episode.curve), "summed_loss": float(episode.curve.sum())}
    return losses | {"training_loss": final_loss(episode.training_curve)} if validates else losses


def _episode_entry(episode: EpisodeScore, validates: bool) -> Entry:
    losses = _losses(episode, validates)
    known_losses = dict.fromkeys(losses) if episode.has_diverged else losses
    return {**known_losses, "diverged": episode.has_diverged, "metrics": episode.metrics}


def _by_name(rows: Sequence[dict[str, Json]]) -> dict[str, list[Json]]:
    """Turns rows into columns. The tasks of a family may have different metrics."""
    columns: dict[str, list[Json]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return columns


def _estimates(rows: Sequence[dict[str, Json]], shape: tuple[int, ...] = ()) -> dict[str, MeanAndError]:
    return {name: MeanAndError.of(values, shape) for name, values in _by_name(rows).items()}


@np.errstate(all="ignore")
def steps_to_reach(score: Score, rival: Score) -> int | None:
    """Finds after how many steps an optimizer's mean curve is as low as the end of a rival's."""
    if score.diverged or rival.diverged:
        return None
    curve = np.mean([episode.curve for episode in score.finite], axis=0)
    goal = final_loss(np.mean([episode.curve for episode in rival.finite], axis=0))
    return next((steps for steps in range(1, len(curve) + 1) if final_loss(curve[:steps]) <= goal), None)
