"""An unrolling that also trains the nets: what `meta_minimize` returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from l2l._support.validation import NonNegative, check
from l2l._tensorflow import graphs
from l2l.errors import UserError
from l2l.meta.bound import Result, Unrolling
from l2l.meta.descent import DESCENTS
from l2l.meta.options import UpdateOptions

Schedule = Callable[[int], float]
_LARGEST_STEP = 1e30  # Smaller ones can't carry a float32 weight to infinity.


class Training(Unrolling):
    def __init__(self, *arguments: Any, learning_rate: float | Schedule, updating: UpdateOptions) -> None:
        super().__init__(*arguments)
        self._learning_rate, self._updating = learning_rate, updating
        self._variables = [variable for weights in self._weights.values() for variable in weights.values()]
        self._ends = np.cumsum([variable.shape.num_elements() for variable in self._variables], dtype=int)
        self._descent = DESCENTS[updating.descent]([tuple(variable.shape) for variable in self._variables])
        self._averages, self._updates = self._descent.start, 0
        self.diverged = 0  # the episodes that were cut short

    def step(self, length: int | None = None) -> Result:
        """Takes one unroll, as `update` does, and one step on the weights.

        If the loss or the meta-gradient isn't finite, the weights stay, and a new episode starts.
        """
        weight = 1.0 if self._episodes[0].step else self._updating.first_unroll_weight
        outcomes = self._run(length, differentiate=True)
        result = self._keep(outcomes)
        gradients = [array.ravel() for own in self._mean_gradients(outcomes).values() for array in own]
        is_finite = math.isfinite(result.loss) and np.isfinite(result.losses).all()
        if not (is_finite and self._descend(np.concatenate([np.zeros(0), *gradients]), weight)):
            self.diverged += 1
            self.reset()
        return result

    def get_state(self) -> dict[str, Any]:
        """With the weights and the episode's number, all that a run needs to go on from an episode's start."""
        return self._averages | {"updates": self._updates, "diverged": self.diverged}

    def set_state(self, state: dict[str, Any]) -> None:
        if not self._averages.keys() <= state.keys():
            raise UserError(f"it was not trained with {self._updating.descent}", "descent")
        self._averages = {key: state[key] for key in self._averages}
        self._updates, self.diverged = state["updates"], state["diverged"]

    @np.errstate(all="ignore")
    def _descend(self, gradient: np.ndarray, weight: float) -> bool:
        """It changes nothing unless all of its results are finite."""
        if not math.isfinite(norm := math.sqrt(np.square(gradient).sum())):
            return False
        if self._updating.clip_norm and norm > self._updating.clip_norm:
            weight *= self._updating.clip_norm / norm
        rate = self._learning_rate(self._updates) if callable(self._learning_rate) else self._learning_rate
        direction, averages = self._descent(weight * gradient, self._averages, self._updates + 1)
        step = check(NonNegative, float(rate), "learning_rate") * direction
        if not np.abs(step).max(initial=0) < _LARGEST_STEP:
            return False
        for variable, part in zip(self._variables, np.split(step, self._ends), strict=False):
            graphs.subtract(variable, part.reshape(variable.shape).astype(variable.dtype.as_numpy_dtype))
        self._averages, self._updates = averages, self._updates + 1
        return True
