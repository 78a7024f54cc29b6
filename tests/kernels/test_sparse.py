"""The products that skip zeros equal NumPy's, and leave alone what they do not take on."""

import numba
import numpy as np
import pytest

from a3c.kernels import sparse
from a3c.kernels.loading import load_imported
from a3c.kernels.simd import LANES, at

STRIDE = 176
SIZES = [(2 * LANES, 4), (4 * LANES + 3, 64), (7 * LANES, 132), (10 * LANES, 260)]
COUNTS = [1, 5, LANES + 1, 64, 127, 160]


@numba.njit
def _apply(out, matrix, by_row, by_depth, source, rows, count, depth, spare):
    pointers = at(out, 0), at(matrix, 0), at(source, 0), at(spare, 0)
    return sparse.apply_matrix(
        pointers[0], pointers[1], by_row, by_depth, pointers[2], STRIDE, rows, count, depth, pointers[3]
    )


@numba.njit
def _add(out, left, right, count, spare):
    lefts, rights = out.shape
    return sparse.add_row_products(
        at(out, 0), rights, at(left, 0), lefts, at(right, 0), rights, STRIDE, count, at(spare, 0)
    )


def tile(rows, count, density, seed=0):
    """Rows of a workspace. What lies beyond the samples is NaN, so that reading it shows."""
    rng, values = np.random.default_rng(seed), np.full((rows + LANES, STRIDE), np.nan, np.float32)
    values[:rows, :count] = rng.normal(size=(rows, count)) * (rng.random((rows, count)) < density)
    return values


def scratch():
    load_imported()
    return np.full(sparse.spare_size(STRIDE), np.nan, np.float32)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(("rows", "depth"), [(2 * LANES, 36), *SIZES[1:]])
def test_weights_times_sparse_values(rows, depth, count, order):
    matrix = np.asarray(np.random.default_rng(1).normal(size=(rows, depth)), np.float32, order)
    source, out = tile(depth, count, 0.1), np.full((rows, STRIDE), 7, np.float32)
    done = _apply(out, matrix.ravel("K"), *(np.array(matrix.strides) // 4), source, rows, count, depth, scratch())
    assert done == rows - rows % (2 * LANES)
    np.testing.assert_allclose(out[:done, :count], matrix[:done] @ source[:depth, :count], atol=2e-5)
    assert (out[done:] == 7).all()


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(("rights", "lefts"), SIZES)
def test_the_gradient_of_weights_from_sparse_values(rights, lefts, count):
    left, right, out = tile(lefts, count, 0.3), tile(rights, count, 1, seed=1), np.ones((lefts, rights), np.float32)
    done = _add(out, left, right, count, scratch())
    assert done == rights - rights % (2 * LANES)
    np.testing.assert_allclose(out[:, :done], 1 + left[:lefts, :count] @ right[:done, :count].T, atol=2e-5)
    assert (out[:, done:] == 1).all()


def test_values_without_zeros_are_left_to_the_dense_products():
    size = 4 * LANES
    values, square, out = tile(size, 128, 1), np.ones((size, size), np.float32), np.zeros((size, STRIDE), np.float32)
    assert _apply(out, square.ravel(), 1, size, values, size, 128, size, scratch()) == 0
    assert _add(square, values, values, 128, scratch()) == 0


def test_nan_is_not_skipped_as_a_zero():
    size = 4 * LANES
    values, square, out = tile(size, 8, 0), np.ones((size, size), np.float32), np.zeros((size, STRIDE), np.float32)
    values[70 % size, 3] = np.nan
    _apply(out, square.ravel(), 1, size, values, size, 8, size, scratch())
    assert np.isnan(out[:, :8]).all(0).tolist() == [column == 3 for column in range(8)]
    _add(square, values, tile(size, 8, 1), 8, scratch())
    assert np.isnan(square).all(1).nonzero()[0].tolist() == [70 % size]
