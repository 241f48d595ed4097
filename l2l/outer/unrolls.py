"""Requests for unrolls, and the one place that runs them, in this process or in a worker."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from l2l.outer.estimators import Estimate, Estimator
from l2l.tasks.base import Episode, NetWeights

EVALUATION_SLOT = -1


class UnrollRequest(NamedTuple):
    """One unroll of one episode. It says all that is needed, so its result is the same wherever it runs."""

    task: int  # its index
    key: int
    horizon: int | None
    length: int
    slot: int = EVALUATION_SLOT  # the episode's place among those that run in parallel
    step: int = 0  # where the unroll starts
    is_last: bool = True  # whether the episode can be forgotten afterwards
    differentiate: bool = False
    with_metrics: bool = False
    only_last_target: bool = False  # whether to spare the other validation losses, and the meta-loss with them
    past_weights: Sequence[NetWeights] = ()  # those of the earlier unrolls, which were of one length


class UnrollResult(NamedTuple):
    """The answer to an `UnrollRequest`."""

    estimate: Estimate
    metrics: dict[str, float]  # after the unroll, if they were asked for and it didn't diverge
    seconds: float  # that its steps took
    start_seconds: float  # that starting or replaying the episode took


RunUnrolls = Callable[[NetWeights, Sequence[UnrollRequest]], list[UnrollResult]]


class Unroller:
    """Runs unrolls, and keeps each slot's episode between them. An episode that it lacks is replayed from its start.

    Args:
        estimator_of: Gives a task's estimator by the task's index.
        on_unroll: Is called after each unroll, to show progress.

    Attributes:
        episodes: The episodes that are under way, by slot.
    """

    def __init__(self, estimator_of: Callable[[int], Estimator], on_unroll: Callable[[], object] = tuple) -> None:
        self.episodes: dict[int, Episode] = {}
        self._estimator_of = estimator_of
        self._on_unroll = on_unroll

    def __call__(self, weights: NetWeights, requests: Sequence[UnrollRequest]) -> list[UnrollResult]:
        return [self._run(weights, request) for request in requests]

    def _run(self, weights: NetWeights, request: UnrollRequest) -> UnrollResult:
        asked = time.perf_counter()
        estimator = self._estimator_of(request.task)
        episode = self.episodes.get(request.slot)
        if episode is None or (episode.key, episode.step) != (request.key, request.step):
            episode = _replayed(estimator, request)

        started = time.perf_counter()
        if request.only_last_target:
            episode, losses = estimator.loop.unroll(weights, episode, request.length, only_last_target=True)
            estimate = Estimate(math.nan, losses, gradients={})
        else:
            episode, estimate = estimator.run(weights, episode, request.length, request.differentiate)
        seconds = time.perf_counter() - started
        self.episodes[request.slot] = episode
        if request.is_last:
            del self.episodes[request.slot]
        metrics = estimator.loop.metrics(episode) if request.with_metrics and estimate.is_finite else {}
        self._on_unroll()
        return UnrollResult(estimate, metrics, seconds, started - asked)


def _replayed(estimator: Estimator, request: UnrollRequest) -> Episode:
    episode = estimator.loop.start(request.key, request.horizon)
    for weights in request.past_weights:
        # It differentiates as it did then, since another graph might round differently.
        episode, _ = estimator.run(weights, episode, request.step // len(request.past_weights), request.differentiate)
    return episode
