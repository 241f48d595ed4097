"""The directions of the outer optimizer.

Each class is made from the weights' shapes. A call takes a meta-gradient as one vector, the averages so far and the
update's number, and returns the direction and the next averages.
"""

import math
from typing import NamedTuple

import numpy as np

from l2l._support.cores import one_blas_thread
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError
from l2l.nets.arrays import Shape

Averages = dict[str, StateTree]

_MEAN_DECAY = 0.9
_EPSILON = 1e-8
_ADAM_SQUARE_DECAY = 0.999
_SOAP_DECAY = 0.99
_SOAP_NEWEST_SHARE = 0.01
_SOAP_WARM_UP = 20  # updates, since the first axes are poor
_SOAP_LARGEST_SIDE = 1000


class Adam:
    """Adam (Kingma and Ba, 2015), in TensorFlow's form, which adds ε before the bias correction."""

    def __init__(self, shapes: list[Shape]) -> None:
        zeros = np.zeros(sum(map(math.prod, shapes)))
        self.first_averages: Averages = {"mean": zeros, "square": zeros}

    def __call__(self, gradient: np.ndarray, averages: Averages, count: int) -> tuple[np.ndarray, Averages]:
        mean = _MEAN_DECAY * averages["mean"] + (1 - _MEAN_DECAY) * gradient
        square = _ADAM_SQUARE_DECAY * averages["square"] + (1 - _ADAM_SQUARE_DECAY) * gradient**2
        return _adam_direction(mean, square, _ADAM_SQUARE_DECAY, count), {"mean": mean, "square": square}


class _LayerAverages(NamedTuple):
    mean: np.ndarray | float = 0.0
    square: np.ndarray | float = 0.0  # in the principal axes
    row_products: np.ndarray | float = 0.0
    column_products: np.ndarray | float = 0.0


class Soap:
    """Adam in the principal axes of each layer's gradients: Vyas et al. (2024), arXiv:2409.11321.

    Meta-gradients lie mostly along a few stiff directions, which hold plain Adam back in all the others.
    """

    def __init__(self, shapes: list[Shape]) -> None:
        self._shapes = _layer_shapes(shapes)
        side = largest_side(shapes)
        if side > _SOAP_LARGEST_SIDE:
            message = f"soap takes layers of up to {_SOAP_LARGEST_SIDE:,} rows or columns; got {side:,}"
            raise UserError(message, "descent")
        self.first_averages: Averages = {"layers": [_LayerAverages()] * len(self._shapes)}

    def __call__(self, gradient: np.ndarray, averages: Averages, count: int) -> tuple[np.ndarray, Averages]:
        directions = []
        layers = []
        with one_blas_thread():
            for matrix, layer in zip(unflattened(gradient, self._shapes), averages["layers"], strict=True):
                direction, layer = _soap_direction(matrix, _LayerAverages(*layer), count)
                directions.append(direction)
                layers.append(layer)
        return min(1, count / _SOAP_WARM_UP) * flattened(directions), {"layers": layers}


def largest_side(shapes: list[Shape]) -> int:
    """Finds the most rows or columns of any layer, which decides what SOAP costs."""
    return max((max(shape) for shape in _layer_shapes(shapes)), default=0)


OUTER_OPTIMIZERS: dict[str, type[Adam | Soap]] = {"adam": Adam, "soap": Soap}


def flattened(arrays: list[np.ndarray]) -> np.ndarray:
    """Joins arrays into one float64 vector."""
    return np.concatenate([np.zeros(0), *(array.ravel() for array in arrays)])


def unflattened(vector: np.ndarray, shapes: list[Shape]) -> list[np.ndarray]:
    """Splits a vector into arrays of these shapes."""
    arrays = []
    start = 0
    for shape in shapes:
        end = start + math.prod(shape)
        arrays.append(vector[start:end].reshape(shape))
        start = end
    return arrays


def _adam_direction(mean: np.ndarray, square: np.ndarray, square_decay: float, count: int) -> np.ndarray:
    bias_correction = math.sqrt(1 - square_decay**count) / (1 - _MEAN_DECAY**count)
    return bias_correction * mean / (np.sqrt(square) + _EPSILON)


def _soap_direction(gradient: np.ndarray, old: _LayerAverages, count: int) -> tuple[np.ndarray, _LayerAverages]:
    row_products = _SOAP_DECAY * old.row_products + gradient @ gradient.T
    column_products = _SOAP_DECAY * old.column_products + gradient.T @ gradient
    left = np.linalg.eigh(row_products).eigenvectors
    right = np.linalg.eigh(column_products).eigenvectors
    mean = _MEAN_DECAY * old.mean + (1 - _MEAN_DECAY) * gradient
    square = _SOAP_DECAY * old.square + _SOAP_NEWEST_SHARE * (left.T @ gradient @ right) ** 2
    direction = left @ _adam_direction(left.T @ mean @ right, square, _SOAP_DECAY, count) @ right.T
    return direction, _LayerAverages(mean, square, row_products, column_products)


def _layer_shapes(shapes: list[Shape]) -> list[Shape]:
    """Gives the weights' shapes as matrices. A bias that follows its matrix is that matrix's last row."""
    layers: list[Shape] = []
    previous: Shape = ()
    for shape in shapes:
        is_bias = len(previous) > 1 and shape == previous[-1:]
        if is_bias:
            rows, columns = layers.pop()
            layers.append((rows + 1, columns))
        else:
            layers.append((math.prod(shape[:-1]), math.prod(shape[-1:])))
        previous = shape
    return layers
