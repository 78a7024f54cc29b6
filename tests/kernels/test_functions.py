import numba
import numpy as np

from a3c.kernels.functions import exp, log, tanh
from a3c.kernels.simd import LANES, load, store


@numba.njit
def _both(values, exponentials, logarithms):
    for start in range(0, len(values), LANES):
        store(exponentials, start, exp(load(values, start)))
        store(logarithms, start, log(load(values, start)))


def both(values):
    padded = np.resize(np.array(values, np.float32), len(values) + -len(values) % LANES)
    results = np.zeros((2, len(padded)), np.float32)
    _both(padded, *results)
    return results[:, : len(values)]


def test_exp_and_log_are_as_precise_as_float32():
    values = np.linspace(-86, 88, 100_001, dtype=np.float32)
    np.testing.assert_allclose(both(values)[0], np.exp(values.astype(float)), rtol=4e-7)
    values = np.geomspace(1, 1e37, 100_001, dtype=np.float32)
    np.testing.assert_allclose(both(values)[1], np.log(values.astype(float)), rtol=4e-7, atol=1e-7)


def test_tanh_is_within_a_millionth_and_keeps_nan():
    @numba.njit
    def apply(values):
        for start in range(0, len(values), LANES):
            store(values, start, tanh(load(values, start)))

    values = np.linspace(-12, 12, 4096 * LANES, dtype=np.float32)
    values[:5] = -np.inf, np.inf, np.nan, 0, 1e-20
    apply(results := values.copy())
    np.testing.assert_allclose(results, np.tanh(values.astype(float)), rtol=1e-6)


def test_the_extremes_do_not_wrap_around():
    exponentials, logarithms = both([-np.inf, -1e30, -88, 0, 89, 1e30, np.inf, np.nan, 1])
    np.testing.assert_array_equal(exponentials[:-1], [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(logarithms[-2:], [np.nan, 0])
