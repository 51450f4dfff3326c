"""The shortcuts of membership, prediction and medoids, against computations that have none."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import rhdb
from support import DATA_GENERATORS, make_blobs


def assert_same_membership(X, Y, **options):
    """A brute-force model filters members by int8 codes, and a k-d tree model by bounding boxes."""
    result, expected = (rhdb.hdbscan(X, algorithm=name, **options) for name in ("brute", "kd_tree"))
    assert result.n_clusters > 1
    for queries in None, Y, Y[:1]:
        assert_array_equal(result.membership(queries), expected.membership(queries))


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [3, 50, 200])
def test_membership_from_codes_keeps_its_bits(make_rows, dtype, column_count):
    rng = np.random.default_rng(column_count)
    rows = make_rows(rng, 900, column_count) + 30 * rng.integers(3, size=(900, 1))
    rows = rows.astype(dtype)
    assert_same_membership(rows[:800], rows[800:], min_cluster_size=6, min_samples=3)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [(np.float32, 1e-25, 0), (np.float32, 1e15, 0), (np.float32, 1, 1e5), (np.float64, 1e120, 1e130)],
)
def test_membership_at_extreme_magnitudes(dtype, scale, offset):
    X = (make_blobs(600, 40) * scale + offset).astype(dtype)
    with np.errstate(over="ignore"):
        Y = X[::10] * (10.0 ** np.arange(-30, 30)).astype(dtype)[:, None]
    assert_same_membership(X, Y, min_cluster_size=20)


def test_membership_of_tiny_clusters_far_apart():
    X = make_blobs(300, 24) * np.repeat([1e-9, 1e-3, 1], 100)[:, None]
    X[200:] += 1e7
    assert_same_membership(X, X[::7] * 1.01, min_cluster_size=20, min_samples=3)


@pytest.mark.parametrize("engine", ["kd_tree", "ball_tree", "brute"])
@pytest.mark.parametrize("magnitude", [1e15, 1e17, 1e30])
def test_distant_queries_break_rounding_ties_by_coordinates(engine, magnitude):
    X = make_blobs(3000, 3)
    X[:, 1] -= X[:, 0]
    Y = magnitude * np.random.default_rng(0).standard_normal((40, 3))
    order = np.lexsort(X.T[::-1])
    result = rhdb.hdbscan(X, 15, 5, algorithm=engine)
    members = order[result.labels[order] >= 0]
    # The labels of 3 clusters would hide most errors, so the fitted rows that queries attach to are compared.
    assert_array_equal(rhdb._core.predict(result._core, Y, {})[3], order[cdist(Y, X[order]).argmin(axis=1)])
    expected_labels = result.labels[members[cdist(Y, X[members]).argmin(axis=1)]]
    assert_array_equal(result.predict(Y, assign_noise=True).labels, expected_labels)


@pytest.mark.parametrize("column_count", [1, 2, 3, 8])
@pytest.mark.parametrize("seed", range(3))
def test_medoids_of_skewed_clusters(column_count, seed):
    X = np.random.default_rng(seed).exponential(size=(2400, column_count))
    X[1200:] += 1000
    result = rhdb.hdbscan(X, 900, 5)
    assert result.n_clusters == 2
    for label, medoid in enumerate(result.medoids):
        rows = np.flatnonzero(result.labels == label)
        assert medoid == rows[np.argmin(cdist(X[rows], X[rows]) @ result.probabilities[rows])]
