"""Tells trained weights from a random start, so that nobody has to say that a run is fine-tuning."""

from l2l.nets.rules.arrays import Array, Arrays, shape_of
from l2l.nets.rules.maths import EPSILON, as_matrix

_MOST_COLUMNS = 256
_MARGIN = 4  # standard deviations of a random matrix's overlap
_HALF_SURE_EXCESS = 0.1


def how_trained(xp: Arrays, value: Array) -> Array:
    """From 0, for a vector or a random, orthogonal or constant matrix, to nearly 1.

    The columns of a tall random matrix have a mean square cosine of 1/rows. Training makes them overlap more.
    """
    matrix = as_matrix(xp, value)
    if matrix.shape[0] < matrix.shape[1]:
        matrix = xp.swap_axes(matrix, 0, 1)
    matrix = matrix[:, :_MOST_COLUMNS]
    rows, columns = shape_of(matrix)
    if columns < 2:
        return xp.zeros((), value)
    centred = matrix - matrix[:1]  # First, since the mean of equal numbers may be rounded.
    centred = centred - xp.mean(centred, 0, keepdims=True)
    directions = centred * xp.rsqrt(xp.sum(xp.square(centred), 0, keepdims=True) + EPSILON)
    cosines = xp.matmul(directions, directions, transpose_a=True)
    overlap = (rows - 1) * (xp.sum(xp.square(cosines)) - columns) / (columns * (columns - 1))
    excess = xp.maximum(overlap - 1 - _MARGIN * 2 / columns, 0.0)
    return xp.stop_gradient(excess / (excess + _HALF_SURE_EXCESS))
