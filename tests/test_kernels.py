import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from recpfn._native.selection import BINS, largest
from recpfn._native.simd import SIMD, load, quick_log, store


@njit
def places_of_largest(values, count):
    places = np.empty(len(values), np.int32)
    return places[: largest(values, count, places, np.empty(BINS, np.int32))]


@njit
def both_logs(values):
    by_vectors = np.empty_like(values)
    for at in range(0, len(values), SIMD):
        store(by_vectors, at, quick_log(load(values, at)))
    return by_vectors, np.array([quick_log(value) for value in values])


@given(st.lists(st.floats(0, 2**40, width=32) | st.sampled_from([0, 1, 1.001, 1.002]), max_size=60), st.integers(1, 70))
def test_the_largest_come_first_and_ties_keep_their_order(values, count):
    values = np.array(values, np.float32)
    assert places_of_largest(values, count).tolist() == np.argsort(-values, kind="stable")[:count].tolist()


def test_the_quick_logarithms_are_good_to_single_precision():
    values = np.geomspace(1, 1e12, 100 * SIMD, dtype=np.float32)
    for found in both_logs(values):
        np.testing.assert_allclose(found, np.log(values.astype(float)), rtol=1e-6, atol=1e-7)
