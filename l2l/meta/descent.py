"""The optimizers that train the nets. Each maps a meta-gradient, as one vector, and its state to a direction."""

import math
from typing import Any

import numpy as np

from l2l.errors import UserError

State = dict[str, Any]
_BETA1, _EPSILON = 0.9, 1e-8
_LARGEST_SIDE = 1000


def _adam(mean: np.ndarray, square: np.ndarray, beta2: float, count: int) -> np.ndarray:
    return math.sqrt(1 - beta2**count) / (1 - _BETA1**count) * mean / (np.sqrt(square) + _EPSILON)


class Adam:
    """In TensorFlow's form."""

    def __init__(self, shapes: list[tuple[int, ...]]) -> None:
        zeros = np.zeros(sum(map(math.prod, shapes)))
        self.start: State = {"mean": zeros, "square": zeros}

    def __call__(self, gradient: np.ndarray, state: State, count: int) -> tuple[np.ndarray, State]:
        mean = _BETA1 * state["mean"] + (1 - _BETA1) * gradient
        square = 0.999 * state["square"] + (1 - 0.999) * gradient**2
        return _adam(mean, square, 0.999, count), {"mean": mean, "square": square}


class Soap:
    """Adam in the principal axes of each layer's gradients: Vyas et al. (2024), arXiv:2409.11321.

    Meta-gradients lie mostly along a few stiff directions, which hold plain Adam back in all the others.
    """

    def __init__(self, shapes: list[tuple[int, ...]]) -> None:
        self._shapes = _layers(shapes)
        if (side := max((max(shape) for shape in self._shapes), default=0)) > _LARGEST_SIDE:
            raise UserError(f"soap takes layers of up to {_LARGEST_SIDE:,} rows or columns; got {side:,}", "descent")
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes], dtype=int)
        self.start: State = {"layers": [(0.0, 0.0, 0.0, 0.0)] * len(self._shapes)}

    def __call__(self, gradient: np.ndarray, state: State, count: int) -> tuple[np.ndarray, State]:
        directions, layers = [np.zeros(0)], []
        for part, shape, own in zip(np.split(gradient, self._ends), self._shapes, state["layers"], strict=False):
            g, (mean, square, rows, columns) = part.reshape(shape), own
            rows, columns = 0.99 * rows + g @ g.T, 0.99 * columns + g.T @ g
            left, right = np.linalg.eigh(rows)[1], np.linalg.eigh(columns)[1]
            mean = _BETA1 * mean + (1 - _BETA1) * g
            square = 0.99 * square + 0.01 * (left.T @ g @ right) ** 2
            directions.append((left @ _adam(left.T @ mean @ right, square, 0.99, count) @ right.T).ravel())
            layers.append((mean, square, rows, columns))
        return min(1, count / 20) * np.concatenate(directions), {"layers": layers}  # The first axes are poor.


def _layers(shapes: list[tuple[int, ...]]) -> list[tuple[int, int]]:
    """The weights as matrices. A bias that follows its matrix is that matrix's last row."""
    layers: list[tuple[int, int]] = []
    for before, shape in zip([(), *shapes], shapes, strict=False):
        if len(before) > 1 and shape == before[-1:]:
            layers[-1] = layers[-1][0] + 1, layers[-1][1]
        else:
            layers.append((math.prod(shape[:-1]), math.prod(shape[-1:])))
    return layers


DESCENTS: dict[str, type[Adam | Soap]] = {"adam": Adam, "soap": Soap}
