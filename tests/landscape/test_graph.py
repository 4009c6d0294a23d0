"""The graph solver and its neighbour search against direct computation."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsRegressor

from elliptic_loss import LossLandscape
from elliptic_loss.landscape.neighbors import Neighbors


@pytest.mark.parametrize("d", [3, 40])
def test_it_is_the_inverse_distance_mean(d):
    rng = np.random.default_rng(0)
    points, losses, queries = (
        rng.normal(size=(300, d)),
        rng.exponential(size=300),
        rng.uniform(-1, 1, (50, d)),
    )
    expected = KNeighborsRegressor(30, weights="distance").fit(points, losses).predict(queries)
    np.testing.assert_allclose(LossLandscape("graph").fit(points, losses).predict(queries), expected)


def test_copies_count_as_often_as_they_occur():
    landscape = LossLandscape("graph").fit([[0.0], [0.0], [0.0], [1.0]], [0.0, 0.0, 0.0, 1.0])
    assert landscape.predict([[0.5]]) == pytest.approx(0.25)


def test_the_standard_error_is_the_spread_over_noisy_losses():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(5_000, 8)), rng.normal(size=(500, 8))
    u, error = LossLandscape().fit(points, rng.normal(size=5_000)).predict(queries, return_error=True)
    assert u.std() == pytest.approx(error.mean(), rel=0.2)


@pytest.mark.parametrize("d", [4, 12])
def test_ties_go_to_the_earlier_point(d):
    rng = np.random.default_rng(0)
    points, queries = (
        rng.integers(2, size=(400, d)).astype(float),
        rng.integers(2, size=(60, d)).astype(float),
    )
    distance, index = Neighbors(points).query(queries, 7)
    exact = cdist(queries, points)
    np.testing.assert_array_equal(index, np.argsort(exact, kind="stable")[:, :7])
    np.testing.assert_allclose(distance, np.sort(exact)[:, :7])


def test_memory_is_far_below_a_matrix_of_all_pairs():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(20_000, 10)), rng.normal(size=(5_000, 10))
    tracemalloc.start()
    LossLandscape().fit(points, points[:, 0]).predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(points) * len(queries)  # An eighth of that matrix.
