"""What the trainer asks of whoever runs its episodes, and how that is done, in its own process or in a worker."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l.meta.estimators.base import Estimate, Estimator
from l2l.meta.unroll.loop import Episode

WeightArrays = list[np.ndarray]  # the trained weights of all nets

EVALUATION_LANE = -1


class Order(NamedTuple):
    """One unroll of one episode. It says all that is needed, so its result is the same wherever it runs."""

    member: int  # Evaluation's members are numbered after training's.
    key: int
    horizon: int
    length: int
    lane: int = EVALUATION_LANE  # the episode's place among those that train side by side
    step: int = 0  # where the unroll starts
    past: Sequence[WeightArrays] = ()  # the weights in the earlier unrolls, which were of one length


class Request(NamedTuple):
    """Orders, and the weights to run them with."""

    weights: WeightArrays
    orders: Sequence[Order]


class Report(NamedTuple):
    """What came of an order."""

    estimate: Estimate
    seconds: float


class EpisodeHolder:
    """Keeps each lane's episode between its unrolls. One that it lacks is run again from its start.

    Args:
        weights: The variables that a request's weights go into.
        estimator_of: A member's estimator.
    """

    def __init__(self, weights: list[tf.Variable], estimator_of: Callable[[int], Estimator]) -> None:
        self._weights = weights
        self._estimator_of = estimator_of
        self._episodes: dict[int, Episode] = {}

    def __call__(self, request: Request) -> list[Report]:
        graphs.assign(self._weights, request.weights)
        return [self._carry_out(order, request.weights) for order in request.orders]

    def _carry_out(self, order: Order, weights: WeightArrays) -> Report:
        start = time.perf_counter()
        estimator = self._estimator_of(order.member)
        episode = self._episodes.pop(order.lane, None)
        if episode is None or (episode.key, episode.step) != (order.key, order.step):
            episode = self._replayed(estimator, order, weights)
        episode, estimate = estimator.run(episode, order.length, differentiate=order.lane != EVALUATION_LANE)
        if episode.step < order.horizon:
            self._episodes[order.lane] = episode
        return Report(estimate, time.perf_counter() - start)

    def _replayed(self, estimator: Estimator, order: Order, weights: WeightArrays) -> Episode:
        episode = estimator.start(order.key)._replace(horizon=order.horizon)
        for earlier in order.past:
            graphs.assign(self._weights, earlier)
            # It differentiates as it did then, since another graph might round differently.
            episode, _ = estimator.run(episode, order.step // len(order.past), differentiate=True)
        if order.past:
            graphs.assign(self._weights, weights)
        return episode
