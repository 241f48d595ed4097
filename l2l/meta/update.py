"""Changes the nets' weights by a meta-gradient."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from l2l._support.validation import NonNegative, check
from l2l._tensorflow import graphs
from l2l.errors import UserError
from l2l.meta.descent import DESCENTS, Averages, Descent, flattened, unflattened
from l2l.meta.estimators.base import Estimate, Gradients
from l2l.meta.options import UpdateOptions
from l2l.nets.weights import Variables

LearningRate = float | Callable[[int], float]  # a number, or a function of the updates so far

_LARGEST_STEP = 1e30  # Smaller ones can't carry a float32 weight to infinity.
_NEWEST_DIFFERENCE_SHARE = 0.1  # in a member's running mean, once it has had enough to fill it


@np.errstate(all="ignore")
def mean_gradients(weights: Mapping[str, Variables], each: Sequence[Gradients]) -> Gradients:
    """A net that has none of an episode's variables has a gradient of zero in it."""
    means = {
        net_id: [np.zeros(weight.shape, weight.dtype.as_numpy_dtype) for weight in own.values()]
        for net_id, own in weights.items()
    }
    for gradients in each:
        for net_id, own in gradients.items():
            for index, gradient in enumerate(own):
                means[net_id][index] += gradient / len(each)
    return means


class Updater:
    """Averages the episodes' meta-gradients, clips the mean, and takes the descent's step."""

    def __init__(self, weights: Mapping[str, Variables], learning_rate: LearningRate, options: UpdateOptions) -> None:
        self._weights_by_net = weights
        self._weights = [weight for own in weights.values() for weight in own.values()]
        self._shapes = [tuple(weight.shape) for weight in self._weights]
        self._learning_rate = learning_rate
        self._options = options
        self._descent: Descent = DESCENTS[options.descent](self._shapes)
        self._averages = self._descent.first_averages
        self._updates = 0
        self._differences: dict[int, tuple[float, int]] = {}  # by member, their running mean size and count

    def learn(self, members: Sequence[int], estimates: Sequence[Estimate], is_first_unroll: bool) -> bool:
        """Returns whether it could. The weights stay unless there are estimates, and all is finite."""
        if not estimates or not all(estimate.is_finite for estimate in estimates):
            return False
        each = [self._scaled(member, estimate) for member, estimate in zip(members, estimates, strict=True)]
        means = mean_gradients(self._weights_by_net, each)
        return self._apply([gradient for own in means.values() for gradient in own], is_first_unroll)

    def get_state(self) -> Averages:
        """The descent's averages, the count of updates, and any members' differences."""
        differences = {"differences": dict(self._differences)} if self._differences else {}
        return self._averages | {"updates": self._updates} | differences

    def set_state(self, state: Averages) -> None:
        """Goes on from what `get_state` returned."""
        if not self._averages.keys() <= state.keys():
            raise UserError(f"it was not trained with {self._options.descent}", "descent")
        self._averages = {key: state[key] for key in self._averages}
        self._updates = state["updates"]
        self._differences = dict(state.get("differences", {}))

    def _scaled(self, member: int, estimate: Estimate) -> Gradients:
        if not self._options.scale_differences or not estimate.difference:
            return estimate.gradients
        usual, count = self._differences.get(member, (0.0, 0))
        share = max(_NEWEST_DIFFERENCE_SHARE, 1 / (count + 1))
        usual += share * (estimate.difference - usual)
        self._differences[member] = (usual, count + 1)
        return {net_id: [gradient / usual for gradient in own] for net_id, own in estimate.gradients.items()}

    @np.errstate(all="ignore")
    def _apply(self, gradients: list[np.ndarray], is_first_unroll: bool) -> bool:
        gradient = flattened(gradients)
        norm = math.sqrt(np.square(gradient).sum())
        if not math.isfinite(norm):
            return False
        factor = self._options.first_unroll_weight if is_first_unroll else 1.0
        if self._options.clip_norm and norm > self._options.clip_norm:
            factor *= self._options.clip_norm / norm

        direction, averages = self._descent(factor * gradient, self._averages, self._updates + 1)
        if self._options.net_decay:
            direction = direction + self._options.net_decay * flattened(list(map(graphs.array_of, self._weights)))
        step = self._rate() * direction
        if not np.abs(step).max(initial=0) < _LARGEST_STEP:  # NaN is not less, either.
            return False
        for weight, part in zip(self._weights, unflattened(step, self._shapes), strict=True):
            graphs.subtract(weight, part.astype(weight.dtype.as_numpy_dtype))
        self._averages = averages
        self._updates += 1
        return True

    def _rate(self) -> float:
        if not callable(self._learning_rate):
            return self._learning_rate
        return check(NonNegative, float(self._learning_rate(self._updates)), "learning_rate")
