import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from l2l.kernels.products import multiply

SIZES = st.integers(1, 35)


@numba.njit
def multiply_within(left, right, frame, adds):
    multiply(left, right, frame[1:-1, 1:-1], adds)


@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans())
def test_a_product_of_views_is_numpy_s_and_leaves_its_surroundings(rows, depth, columns, is_transposed, adds):
    random = np.random.default_rng(0)
    left = random.integers(-9, 9, (rows + 2, depth + 2)).astype("f", order="F" if is_transposed else "C")[1:-1, 1:-1]
    right = random.integers(-9, 9, (depth, columns + 1)).astype("f")[:, 1:]
    frame = np.full((rows + 2, columns + 2), 7, "f")
    expected = frame.copy()
    expected[1:-1, 1:-1] = left @ right + 7 * adds
    multiply_within(left, right, frame, adds)
    np.testing.assert_array_equal(frame, expected)
