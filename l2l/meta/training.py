"""An unrolling that also trains the nets: what `meta_minimize` returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from l2l.checks import NonNegative, check
from l2l.meta import graphs
from l2l.meta.unrolling import Result, Unrolling

Schedule = Callable[[int], float]
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_LARGEST_STEP = 1e30  # Smaller ones can't carry a float32 weight to infinity.


class Training(Unrolling):
    def __init__(self, *arguments: Any, learning_rate: float | Schedule, clip_norm: float | None) -> None:
        super().__init__(*arguments)
        self._learning_rate, self._clip_norm = learning_rate, clip_norm
        self._variables = [variable for weights in self._weights.values() for variable in weights.values()]
        sizes = [variable.shape.num_elements() for variable in self._variables]
        self._ends = np.cumsum(sizes, dtype=int)
        self._mean = self._square = np.zeros(sum(sizes))  # Adam's averages, for all weights in one vector
        self._updates = 0
        self.diverged = 0  # the episodes that were cut short

    def step(self, length: int | None = None) -> Result:
        """Takes one unroll, as `update` does, and one Adam step on the weights.

        If the loss or the meta-gradient isn't finite, the weights stay, and a new episode starts.
        """
        outcomes = self._run(length, differentiate=True)
        result = self._keep(outcomes)
        gradients = [array.ravel() for own in self._mean_gradients(outcomes).values() for array in own]
        is_finite = math.isfinite(result.loss) and np.isfinite(result.losses).all()
        if not (is_finite and self._descend(np.concatenate([np.zeros(0), *gradients]))):
            self.diverged += 1
            self.reset()
        return result

    def get_state(self) -> dict[str, Any]:
        """With the weights and the episode's number, all that a run needs to go on from an episode's start."""
        return {"mean": self._mean, "square": self._square, "updates": self._updates, "diverged": self.diverged}

    def set_state(self, state: dict[str, Any]) -> None:
        self._mean, self._square = state["mean"], state["square"]
        self._updates, self.diverged = state["updates"], state["diverged"]

    @np.errstate(all="ignore")
    def _descend(self, gradient: np.ndarray) -> bool:
        """Adam in TensorFlow's form. It changes nothing unless all of its results are finite."""
        norm = math.sqrt(np.square(gradient).sum())
        if self._clip_norm and norm > self._clip_norm:
            gradient = gradient * (self._clip_norm / norm)
        count = self._updates + 1
        rate = self._learning_rate(self._updates) if callable(self._learning_rate) else self._learning_rate
        rate = check(NonNegative, float(rate), "learning_rate") * math.sqrt(1 - _BETA2**count) / (1 - _BETA1**count)
        mean = _BETA1 * self._mean + (1 - _BETA1) * gradient
        square = _BETA2 * self._square + (1 - _BETA2) * gradient**2
        step = rate * mean / (np.sqrt(square) + _EPSILON)
        if not (math.isfinite(norm) and np.abs(step).max(initial=0) < _LARGEST_STEP):
            return False
        for variable, part in zip(self._variables, np.split(step, self._ends), strict=False):
            graphs.subtract(variable, part.reshape(variable.shape).astype(variable.dtype.as_numpy_dtype))
        self._mean, self._square, self._updates = mean, square, count
        return True
