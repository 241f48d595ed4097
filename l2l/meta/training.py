"""An unrolling that also trains the nets: what `meta_minimize` returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from l2l.checks import NonNegative, check
from l2l.meta.unrolling import Result, Unrolling

Schedule = Callable[[int], float]
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class Training(Unrolling):
    def __init__(self, *arguments: Any, learning_rate: float | Schedule, clip_norm: float | None) -> None:
        super().__init__(*arguments)
        self._learning_rate, self._clip_norm = learning_rate, clip_norm
        self._variables = [variable for weights in self._weights.values() for variable in weights.values()]
        self._means = [np.zeros(variable.shape) for variable in self._variables]
        self._squares = [np.zeros(variable.shape) for variable in self._variables]
        self._updates = 0
        self.diverged = 0  # the episodes that were cut short

    def step(self, length: int | None = None) -> Result:
        """Takes one unroll, as `update` does, and one Adam step on the weights.

        If the loss or the meta-gradient isn't finite, the weights stay, and a new episode starts.
        """
        outcomes = self._run(length, differentiate=True)
        result = self._keep(outcomes)
        gradients = [array.astype(np.float64) for own in self._mean_gradients(outcomes).values() for array in own]
        if not (np.isfinite([result.loss, *result.losses]).all() and self._descend(gradients)):
            self.diverged += 1
            self.reset()
        return result

    def get_state(self) -> dict[str, Any]:
        """With the weights and the episode's number, all that a run needs to go on from an episode's start."""
        return {"means": self._means, "squares": self._squares, "updates": self._updates, "diverged": self.diverged}

    def set_state(self, state: dict[str, Any]) -> None:
        self._means, self._squares = state["means"], state["squares"]
        self._updates, self.diverged = state["updates"], state["diverged"]

    @np.errstate(all="ignore")
    def _descend(self, gradients: list[np.ndarray]) -> bool:
        """Adam in TensorFlow's form. It changes nothing unless all of its results are finite."""
        norm = math.sqrt(sum(np.square(gradient).sum() for gradient in gradients))
        if self._clip_norm and norm > self._clip_norm:
            gradients = [gradient * (self._clip_norm / norm) for gradient in gradients]
        count = self._updates + 1
        rate = self._learning_rate(self._updates) if callable(self._learning_rate) else self._learning_rate
        rate = check(NonNegative, float(rate), "learning_rate") * math.sqrt(1 - _BETA2**count) / (1 - _BETA1**count)
        means = [_BETA1 * mean + (1 - _BETA1) * g for mean, g in zip(self._means, gradients, strict=True)]
        squares = [_BETA2 * square + (1 - _BETA2) * g**2 for square, g in zip(self._squares, gradients, strict=True)]
        weights = [
            (variable.numpy() - rate * mean / (np.sqrt(square) + _EPSILON)).astype(variable.dtype.as_numpy_dtype)
            for variable, mean, square in zip(self._variables, means, squares, strict=True)
        ]
        if not (math.isfinite(norm) and all(np.isfinite(weight).all() for weight in weights)):
            return False
        for variable, weight in zip(self._variables, weights, strict=True):
            variable.assign(weight, read_value=False)
        self._means, self._squares, self._updates = means, squares, count
        return True
