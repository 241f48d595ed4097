"""The outer step, which `meta_minimize` and `l2l.train` both take: unroll, average the meta-gradients, and update."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from l2l._support.validation import NonNegative, check
from l2l.errors import UserError
from l2l.outer.estimators import Estimate
from l2l.outer.optimizers import OUTER_OPTIMIZERS, Averages, flattened, unflattened
from l2l.outer.unrolls import RunUnrolls, UnrollRequest, UnrollResult
from l2l.tasks.base import NetWeights, flat_weights, weights_like
from l2l.tasks.options import UpdateOptions

LearningRate = float | Callable[[int], float]  # a number, or a function of the updates so far

_LARGEST_STEP = 1e30  # Smaller ones can't carry a float32 weight to infinity.
_NEWEST_DIFFERENCE_SHARE = 0.1  # in a task's running mean, once it has had enough to fill it


class OuterStep(NamedTuple):
    """The result of one outer step."""

    weights: NetWeights  # after it
    results: list[UnrollResult]  # one for each request
    was_used: list[bool]  # for each request. The episode of one that wasn't can't go on.


class OuterOptimizer:
    """Trains the nets' weights, with the meta-gradients of several episodes that run in parallel."""

    def __init__(self, weights: NetWeights, learning_rate: LearningRate, options: UpdateOptions) -> None:
        self._shapes = [weight.shape for weight in flat_weights(weights)]
        self._learning_rate = learning_rate
        self._options = options
        self._direction = OUTER_OPTIMIZERS[options.descent](self._shapes)
        self._averages = self._direction.first_averages
        self._updates = 0
        self._differences: dict[int, tuple[float, int]] = {}  # by task, their running mean size and count

    def step(
        self, run: RunUnrolls, weights: NetWeights, requests: Sequence[UnrollRequest], skips_diverged: bool = False
    ) -> OuterStep:
        """Runs the unrolls, and updates the weights by their mean meta-gradient.

        The weights stay if an unroll diverges, unless it `skips_diverged` ones, or if the update isn't finite.
        """
        results = run(weights, [request._replace(differentiate=True) for request in requests])
        is_finite = [result.estimate.is_finite for result in results]
        updated = None
        if all(is_finite) or (skips_diverged and any(is_finite)):
            pairs = zip(requests, results, strict=True)
            gradients = [
                self._scaled(request.task, result.estimate) for request, result in pairs if result.estimate.is_finite
            ]
            updated = self._updated(weights, mean_gradients(weights, gradients), requests[0].step == 0)
        if updated is None:
            return OuterStep(weights, results, [False] * len(results))
        return OuterStep(updated, results, is_finite)

    def get_state(self) -> Averages:
        """Gives the optimizer's averages, its count of updates, and any tasks' running differences."""
        differences = {"differences": dict(self._differences)} if self._differences else {}
        return self._averages | {"updates": self._updates} | differences

    def set_state(self, state: Averages) -> None:
        """Goes on from what `get_state` returned."""
        if not self._averages.keys() <= state.keys():
            raise UserError(f"it was not trained with {self._options.descent}", "descent")
        self._averages = {key: state[key] for key in self._averages}
        self._updates = state["updates"]
        self._differences = dict(state.get("differences", {}))

    def _scaled(self, task: int, estimate: Estimate) -> NetWeights:
        if not self._options.scale_differences or not estimate.difference:
            return estimate.gradients
        usual, count = self._differences.get(task, (0.0, 0))
        share = max(_NEWEST_DIFFERENCE_SHARE, 1 / (count + 1))
        usual += share * (estimate.difference - usual)
        self._differences[task] = (usual, count + 1)
        return {net_id: [array / usual for array in arrays] for net_id, arrays in estimate.gradients.items()}

    @np.errstate(all="ignore")
    def _updated(self, weights: NetWeights, gradients: NetWeights, is_first_unroll: bool) -> NetWeights | None:
        gradient = flattened(flat_weights(gradients))
        norm = math.sqrt(np.square(gradient).sum())
        if not math.isfinite(norm):
            return None
        factor = self._options.first_unroll_weight if is_first_unroll else 1.0
        if self._options.clip_norm and norm > self._options.clip_norm:
            factor *= self._options.clip_norm / norm

        arrays = flat_weights(weights)
        direction, averages = self._direction(factor * gradient, self._averages, self._updates + 1)
        if self._options.net_decay:
            direction = direction + self._options.net_decay * flattened(arrays)
        step = self._rate() * direction
        if not np.abs(step).max(initial=0) < _LARGEST_STEP:  # NaN is not less, either.
            return None
        self._averages = averages
        self._updates += 1
        pairs = zip(arrays, unflattened(step, self._shapes), strict=True)
        return weights_like([np.asarray(weight - part.astype(weight.dtype)) for weight, part in pairs], weights)

    def _rate(self) -> float:
        if not callable(self._learning_rate):
            return self._learning_rate
        return check(NonNegative, float(self._learning_rate(self._updates)), "learning_rate")


@np.errstate(all="ignore")
def mean_gradients(weights: NetWeights, by_episode: Sequence[NetWeights]) -> NetWeights:
    """Averages the episodes' meta-gradients. A net that steps none of an episode's variables has zeros in it."""
    means = {net_id: list(map(np.zeros_like, arrays)) for net_id, arrays in weights.items()}
    for gradients in by_episode:
        for net_id, arrays in gradients.items():
            for index, gradient in enumerate(arrays):
                means[net_id][index] += gradient / len(by_episode)
    return means
