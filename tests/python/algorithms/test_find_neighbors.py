"""`find_neighbors` against a full sort of SciPy's float64 distances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import rhdb
from support import DATA_GENERATORS, ENGINES, METRICS, make_blobs, make_metric_case


def sort_neighbors(distances, k, coordinates=None, exclude_self=False):
    """Returns the first `k` columns of each row by distance, then by coordinates, then by index."""
    distances = np.array(distances, np.float64)
    if exclude_self:
        np.fill_diagonal(distances, np.inf)
    order = np.arange(distances.shape[1]) if coordinates is None else np.lexsort(coordinates.T[::-1])
    indices = order[np.argsort(distances[:, order], axis=1, kind="stable")[:, :k]]
    distances = np.take_along_axis(distances, indices, 1)
    padding = (0, 0), (0, k - indices.shape[1])
    indices = np.pad(np.where(np.isinf(distances), -1, indices), padding, constant_values=-1)
    return indices, np.pad(distances, padding, constant_values=np.inf)


def assert_neighbors(result, expected, rtol=0):
    assert_array_equal(result.indices, expected[0])
    assert_allclose(result.distances, expected[1], rtol=rtol)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(12))
def test_every_engine_equals_the_oracle(make_rows, seed):
    rng = np.random.default_rng(seed)
    row_count, k = int(rng.integers(1, 700)), int(rng.choice([1, 3, 15, 40, 70, 130]))
    rows = make_rows(rng, row_count + 40, int(rng.choice([1, 2, 3, 5, 12, 40])))
    X, queries = rows[:row_count], rows[-60:]
    metric = str(rng.choice(["euclidean", "euclidean", "cityblock", "chebyshev"]))
    expected = sort_neighbors(cdist(X, X, metric), k, X, exclude_self=True)
    expected_for_queries = sort_neighbors(cdist(queries, X, metric), k, X)
    for algorithm in ["auto", *ENGINES]:
        options = {"metric": metric, "algorithm": algorithm}
        assert_neighbors(rhdb.find_neighbors(X, k, **options), expected)
        assert_neighbors(rhdb.find_neighbors(X, k, queries=queries, **options), expected_for_queries)


@pytest.mark.parametrize("k", [5, 30, 200])
@pytest.mark.parametrize("value_count", [2, 100])
def test_high_dimensional_integer_rows(k, value_count):
    rng = np.random.default_rng(k)
    # Sums of these squares are exact in float32.
    X = rng.integers(value_count, size=(1200, 160)).astype(np.uint8)
    X[rng.integers(1200, size=300)] = X[0]
    assert_neighbors(rhdb.find_neighbors(X, k), sort_neighbors(cdist(X, X), k, X, exclude_self=True))
    assert_neighbors(rhdb.find_neighbors(X, k, queries=X[:50]), sort_neighbors(cdist(X[:50], X), k, X))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("metric", METRICS)
def test_native_metrics(metric, algorithm):
    X, options, compute_distances = make_metric_case(metric)
    X, queries = X[:200], X[200:]
    expected = sort_neighbors(compute_distances(X, X), 7, exclude_self=True)
    assert_neighbors(rhdb.find_neighbors(X, 7, algorithm=algorithm, **options), expected, 1e-7)
    expected = sort_neighbors(compute_distances(queries, X), 7)
    assert_neighbors(
        rhdb.find_neighbors(X, 7, queries=queries, algorithm=algorithm, **options), expected, 1e-7
    )


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_rows_at_distance_zero_within_rounding_tie(algorithm):
    X = np.outer(np.linspace(1, 2, 200), [0.3, 0.7, 1.1])
    result = rhdb.find_neighbors(X, 5, queries=X, metric="cosine", algorithm=algorithm)
    assert (result.distances == 0).all()
    assert (result.indices == result.indices[0]).all()
    assert len(set(result.indices[0])) == 5


@pytest.mark.parametrize("metric", ["hamming", "canberra", lambda a, b: np.abs(a - b).max()])
def test_metrics_that_python_computes(metric):
    X = np.random.default_rng(0).integers(1, 4, (70, 4)).astype(float)
    X[3, 0] = np.nan
    distances = np.nan_to_num(cdist(X, X, metric), nan=np.inf)
    distances[3] = distances[:, 3] = np.inf
    for queries in None, X:
        expected = sort_neighbors(distances, 6, X, exclude_self=queries is None)
        expected[1][3] = np.nan
        assert_neighbors(rhdb.find_neighbors(X, 6, queries=queries, metric=metric), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [4, 60, 200])
def test_precomputed_matrix_and_graph(dtype, k):
    X = np.random.default_rng(0).integers(6, size=(150, 2))
    matrix = cdist(X, X, "cityblock").astype(dtype)
    is_stored = matrix <= 2
    graph = csr_array((matrix[is_stored], np.nonzero(is_stored)), matrix.shape)
    for data, distances in (matrix, matrix), (graph, np.where(is_stored, matrix, np.inf)):
        result = rhdb.find_neighbors(data, k, metric="precomputed")
        assert_neighbors(result, sort_neighbors(distances, k, exclude_self=True))
        result = rhdb.find_neighbors(data, k, queries=data[:20], metric="precomputed")
        assert_neighbors(result, sort_neighbors(distances[:20], k))


def test_sparse_rows_and_queries():
    X = np.random.default_rng(0).standard_normal((120, 12))
    X[X < -0.5] = 0
    for data in X, csr_array(X):
        result = rhdb.find_neighbors(data, 4, queries=csr_array(X[:30] * 2))
        assert_neighbors(result, sort_neighbors(cdist(X[:30] * 2, X), 4), 1e-9)
    result = rhdb.find_neighbors(csr_array(X), 4, metric="cosine")
    assert_neighbors(result, sort_neighbors(cdist(X, X, "cosine"), 4, exclude_self=True), 1e-9)


def test_many_duplicates():
    """A search that visited every tied pair would compute 10^10 distances."""
    X = (np.arange(150_000) % 2 * 1.0)[:, None].repeat(2, axis=1)
    result = rhdb.find_neighbors(X, 3)
    assert_array_equal(result.indices[:3], [[2, 4, 6], [3, 5, 7], [0, 4, 6]])
    assert_array_equal(result.indices[6:], np.arange(6, len(X))[:, None] % 2 + [0, 2, 4])


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
def test_ties_among_distinct_rows(algorithm):
    X = np.eye(300)[np.random.default_rng(0).permutation(300)]
    expected = sort_neighbors(cdist(X, X), 4, X, exclude_self=True)
    assert_neighbors(rhdb.find_neighbors(X, 4, algorithm=algorithm), expected)
    X, queries = make_blobs(3000, 3), np.random.default_rng(1).choice([-1e30, 1e30], (20, 3))
    expected = sort_neighbors(cdist(queries, X), 4, X)
    assert_neighbors(rhdb.find_neighbors(X, 4, queries=queries, algorithm=algorithm), expected)


def test_row_order_and_thread_count_do_not_matter():
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(12_000, 3)).astype(np.float32)
    order = rng.permutation(len(X))
    result, shuffled = rhdb.find_neighbors(X, 9, n_jobs=1), rhdb.find_neighbors(X[order], 9, n_jobs=3)
    assert_array_equal(X[result.indices][order], X[order][shuffled.indices])
    assert_array_equal(result.indices, rhdb.find_neighbors(X, 9, n_jobs=3).indices)


@pytest.mark.parametrize("algorithm", ENGINES)
def test_excluded_rows_agree_with_core_distances(algorithm):
    X = make_blobs(40, 3)
    X[1, 0], X[2, 1], X[3] = np.nan, np.inf, 0
    options = {"metric": "cosine", "algorithm": algorithm}
    result = rhdb.find_neighbors(X, 4, **options)
    assert_array_equal(result.distances[:, -1], rhdb.core_distances(X, 5, **options))
    assert (result.indices[1:4] == -1).all()
    assert not np.isin(result.indices, [1, 2, 3]).any()
    for_queries = rhdb.find_neighbors(X, 5, queries=X, **options)
    assert_array_equal(for_queries.indices[:, 1:], result.indices)
    assert_array_equal(for_queries.distances[:, 1:], result.distances)
    for queries in None, X[:2]:
        assert_array_equal(
            rhdb.find_neighbors(X[1:3], 2, queries=queries, **options).indices, np.full((2, 2), -1)
        )


@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_one_row_and_no_queries(metric):
    assert_neighbors(rhdb.find_neighbors([[1, 2]], 2, metric=metric), ([[-1, -1]], [[np.inf, np.inf]]))
    result = rhdb.find_neighbors([[1, 2]], 3, queries=np.empty((0, 2)), metric=metric)
    assert result.indices.shape == result.distances.shape == (0, 3)
    assert result.to_sparse().shape == (0, 1)


def test_sparse_graph_serves_rhdb_and_scikit_learn():
    X = make_blobs(90)
    X[1], X[5] = X[0], np.nan
    result = pickle.loads(pickle.dumps(rhdb.find_neighbors(X, 6)))
    graph = result.to_sparse()
    assert repr(result) == "<rhdb.Neighbors: 6 of 90 rows for 90 queries>"
    assert graph.nnz == 89 * 6
    assert_array_equal(graph[[0], :].indices, result.indices[0])
    X = X[6:]
    result = rhdb.find_neighbors(X, 6)
    core_distances = rhdb.core_distances(result.to_sparse(), 7, metric="precomputed")
    assert_array_equal(core_distances, rhdb.core_distances(X, 7))
    model = NearestNeighbors(n_neighbors=6, metric="precomputed").fit(result.to_sparse())
    assert_array_equal(model.kneighbors(result.to_sparse())[1], result.indices)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_neighbors": 0}, ValueError, "n_neighbors must be at least 1, but is 0"),
        ({"n_neighbors": -1}, ValueError, "n_neighbors"),
        ({"n_neighbors": 2.5}, TypeError, "n_neighbors"),
        ({"n_neighbors": 2**60}, MemoryError, "find_neighbors"),
        ({"algorithm": "nn_descent"}, ValueError, "an exact engine"),
        ({"queries": [[1, 2, 3]]}, ValueError, "2 columns"),
        ({"queries": [1, 2]}, ValueError, "queries must be 2-D"),
        ({"queries": pd.DataFrame({"b": [1], "a": [2]})}, ValueError, "queries must have the columns"),
        ({"queries": [[1, 2, 3]], "metric": "precomputed"}, ValueError, "2 columns"),
        ({"queries": [[1, -2]], "metric": "precomputed"}, ValueError, "negative"),
    ],
)
def test_invalid_arguments(options, error, message):
    with pytest.raises(error, match=message):
        rhdb.find_neighbors(pd.DataFrame({"a": [0, 1], "b": [1, 0]}), **options)
