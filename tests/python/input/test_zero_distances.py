"""A distance within the rounding error of the row transform is exactly 0."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import rhdb
from support import ENGINES

EQUIVALENT_PAIRS = [
    ("cosine", [[1, 1, 1], [7, 7, 7]]),
    ("arccos", [[1, 1, 1], [7, 7, 7]]),
    ("correlation", [[1, 2, 4], [2, 3, 5]]),
    ("correlation", [[1, 2, 4], [1e6 + 1, 1e6 + 2, 1e6 + 4]]),
    ("geographic", [[10, 180], [10, -180]]),
    ("geographic", [[10, 350], [10, -10]]),
    ("geographic", [[90, 12], [90, -77]]),
    ("haversine", [[0.5, np.pi], [0.5, -np.pi]]),
    ("haversine", [[-np.pi / 2, 1], [-np.pi / 2, 2]]),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("metric", "rows"), EQUIVALENT_PAIRS)
def test_equivalent_rows_have_distance_zero(metric, rows, engine, dtype):
    X, options = np.array(rows, dtype), {"metric": metric, "algorithm": engine}
    assert rhdb.core_distances(X, 2, **options).tolist() == [0, 0]
    assert rhdb.spanning_tree(X, 1, alpha=0.5, **options).weights.tolist() == [0]
    assert rhdb.dbscan(X, 1e-300, 2, **options).labels.tolist() == [0, 0]
    assert rhdb.optics(X, 2, max_eps=1e-300, **options).reachability[1] == 0
    assert pickle.loads(pickle.dumps(rhdb.hdbscan(X, 2, **options))).core_distances.tolist() == [0, 0]


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [3, 40, 700])
def test_parallel_rows_cluster_like_duplicates(column_count, dtype, container):
    rng = np.random.default_rng(0)
    duplicates = rng.random((12, column_count)).repeat(8, axis=0).astype(dtype)
    X = container(duplicates * rng.uniform(0.1, 9, (96, 1)).astype(dtype))
    result, expected = rhdb.hdbscan(X, metric="cosine"), rhdb.hdbscan(duplicates, metric="cosine")
    assert_array_equal(result.core_distances, 0)
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.predict(X), [result.labels, result.probabilities])


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_small_distance_above_rounding_error_is_preserved(container):
    assert_allclose(rhdb.core_distances(container([[1, 0], [1, 1e-12]]), 2, metric="cosine"), 5e-25)


@pytest.mark.parametrize(
    "options",
    [{"metric": distance.cosine}, {"metric": "correlation", "metric_params": {"w": np.arange(1, 8)}}],
)
def test_duplicates_have_distance_zero_under_pairwise_metrics(options):
    X = np.random.default_rng(0).random((30, 7)).astype(np.float32).repeat(2, axis=0)
    assert_array_equal(rhdb.core_distances(X, 2, **options), 0)
