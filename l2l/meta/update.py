"""Changes the nets' weights by a meta-gradient."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from l2l._support.validation import NonNegative, check
from l2l._tensorflow import graphs
from l2l.errors import UserError
from l2l.meta.descent import DESCENTS, Averages, Descent, flattened, unflattened
from l2l.meta.options import UpdateOptions

LearningRate = float | Callable[[int], float]  # a number, or a function of the updates so far

_LARGEST_STEP = 1e30  # Smaller ones can't carry a float32 weight to infinity.


class Updater:
    """Clips a meta-gradient, and takes the descent's step."""

    def __init__(self, weights: list[tf.Variable], learning_rate: LearningRate, options: UpdateOptions) -> None:
        self._weights = weights
        self._shapes = [tuple(weight.shape) for weight in weights]
        self._learning_rate = learning_rate
        self._options = options
        self._descent: Descent = DESCENTS[options.descent](self._shapes)
        self._averages = self._descent.first_averages
        self._updates = 0

    @np.errstate(all="ignore")
    def apply(self, gradients: list[np.ndarray], is_first_unroll: bool) -> bool:
        """Returns whether it could. It changes nothing unless all of its results are finite."""
        gradient = flattened(gradients)
        norm = math.sqrt(np.square(gradient).sum())
        if not math.isfinite(norm):
            return False
        factor = self._options.first_unroll_weight if is_first_unroll else 1.0
        if self._options.clip_norm and norm > self._options.clip_norm:
            factor *= self._options.clip_norm / norm

        direction, averages = self._descent(factor * gradient, self._averages, self._updates + 1)
        step = self._rate() * direction
        if not np.abs(step).max(initial=0) < _LARGEST_STEP:  # NaN is not less, either.
            return False
        for weight, part in zip(self._weights, unflattened(step, self._shapes), strict=True):
            graphs.subtract(weight, part.astype(weight.dtype.as_numpy_dtype))
        self._averages = averages
        self._updates += 1
        return True

    def get_state(self) -> Averages:
        """The descent's averages, and the count of updates."""
        return self._averages | {"updates": self._updates}

    def set_state(self, state: Averages) -> None:
        """Goes on from what `get_state` returned."""
        if not self._averages.keys() <= state.keys():
            raise UserError(f"it was not trained with {self._options.descent}", "descent")
        self._averages = {key: state[key] for key in self._averages}
        self._updates = state["updates"]

    def _rate(self) -> float:
        if not callable(self._learning_rate):
            return self._learning_rate
        return check(NonNegative, float(self._learning_rate(self._updates)), "learning_rate")
