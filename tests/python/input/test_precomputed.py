"""Precomputed distances, as a dense matrix or as a sparse graph."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph, sort_graph_by_row_values

import rhdb
from support import DATA_GENERATORS, assert_close, assert_identical, draw_options, make_blobs, reference


def fit_precomputed(D, *args, **options):
    return rhdb.hdbscan(D, *args, metric="precomputed", **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(10))
def test_dense_and_sparse_match_reference(seed, generate_data, dtype):
    rng = np.random.default_rng(seed)
    D, options = (
        reference.euclidean(generate_data(rng, rng.integers(2, 150), 2)).astype(dtype),
        draw_options(rng),
    )
    D[np.quantile(D, rng.choice([0.05, 0.3, 1])) < D] = np.inf
    expected, before = reference.hdbscan(D.astype(np.float64), **options), D.copy()
    # Each edge is stored in one or both directions, with explicit zeros between duplicates.
    rows, columns = (np.isfinite(D) & (np.tri(len(D), dtype=bool) | (rng.random(D.shape) < 0.5))).nonzero()
    for distances in D, scipy.sparse.coo_array((D[rows, columns], (rows, columns)), D.shape):
        for engine in "auto", "prim", "brute":
            result = fit_precomputed(distances, algorithm=engine, **options)
            assert_close(result, expected)
            assert result.linkage[-1, 3] == len(D)
    assert_array_equal(D, before)


def test_disconnected_graph():
    for graph in (
        kneighbors_graph(make_blobs(), 15, mode="distance"),
        radius_neighbors_graph(make_blobs(), 9, mode="distance"),
    ):
        result = fit_precomputed(graph, 10)
        assert_array_equal(result.labels, np.arange(300) // 100)
        assert np.isinf(result.spanning_tree.weights).sum() == 2


def test_predicting_fitted_graph_returns_fitted_labels():
    graph = kneighbors_graph(make_blobs(), 9, mode="distance")
    fitted = fit_precomputed(graph, 10)
    for result in fitted, pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(result.predict(graph), [fitted.labels, fitted.probabilities])
    assert_array_equal(fitted.membership(graph).argmax(axis=1), fitted.labels)


@pytest.mark.parametrize(("corrupt", "message"), [(np.negative, "negative"), (np.triu, "symmetric")])
def test_invalid_matrix_with_large_sentinel_raises(corrupt, message):
    D = reference.euclidean(make_blobs())
    assert fit_precomputed(np.where(D > 10, 1e9, D), 10).n_clusters == 3
    with pytest.raises(ValueError, match=message):
        fit_precomputed(np.where(D > 10, 1e9, corrupt(D)), 10)


def test_large_graph_is_not_densified():
    rows = 400_000
    steps = np.where(np.arange(rows - 1) % 100_000 == 99_999, 50.0, 1.0)
    assert fit_precomputed(scipy.sparse.diags_array(steps, offsets=1), 1000, 2).n_clusters == 4


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rounding_asymmetry_is_accepted_and_symmetrized(metric):
    D = pairwise_distances(X := make_blobs(column_count=8).astype(np.float32), X.copy(), metric=metric)
    D *= 1 + np.random.default_rng(0).integers(-2, 3, D.shape).astype(np.float32) * 1e-7
    assert (D != D.T).any()
    assert_identical(fit_precomputed(D, 10), fit_precomputed(D.T, 10))


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("entries", "value", "message"),
    [
        ([(3, 8), (8, 3)], -0.01, "not be negative"),
        ([(3, 8)], 1.01, "symmetric, but row 3, column 8"),
        ([(4, 4)], 1, "diagonal"),
        ([(3, 8)], np.nan, "NaN, but row 3, column 8"),
    ],
)
def test_invalid_distances_raise(container, entries, value, message):
    D = 1 - np.eye(20)
    D[tuple(np.transpose(entries))] = value
    with pytest.raises(ValueError, match=message):
        fit_precomputed(container(D))


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_shape_and_engine_are_checked(container):
    with pytest.raises(ValueError, match="square, but are 4 by 3"):
        fit_precomputed(container(np.ones((4, 3))))
    with pytest.raises(ValueError, match="kd_tree"):
        fit_precomputed(container(1 - np.eye(4)), algorithm="kd_tree")


@pytest.mark.parametrize("symmetrize", [False, True])
@pytest.mark.parametrize(
    "run",
    [
        lambda graph: rhdb.hdbscan(graph, 15, metric="precomputed"),
        lambda graph: rhdb.core_distances(graph, 15, metric="precomputed"),
        lambda graph: rhdb.sweep(graph, min_samples=[5, 15], metric="precomputed"),
        lambda graph: rhdb.optics(graph, 0.05, metric="precomputed"),
        lambda graph: rhdb.dbscan(graph, 5, 15, metric="precomputed"),
        lambda graph: rhdb.HDBSCAN(15, metric="precomputed").fit(graph),
    ],
)
def test_knn_graph_with_too_small_degree_raises(run, symmetrize):
    graph = kneighbors_graph(make_blobs(), 10, mode="distance")
    with pytest.raises(ValueError, match=r"min_samples=15.*stored degree of 10"):
        run(graph.maximum(graph.T) if symmetrize else graph)


def test_knn_graph_with_sufficient_degree_or_weight_is_valid():
    graph = kneighbors_graph(make_blobs(), 10, mode="distance")
    assert fit_precomputed(graph, 15, 11).n_clusters == 3
    assert fit_precomputed(graph, 30, 22, sample_weight=np.full(300, 2)).n_clusters == 3
    expected = rhdb.dbscan(make_blobs(), 0.01, 15).labels
    assert_array_equal(rhdb.dbscan(graph, 0.01, 15, metric="precomputed").labels, expected)


@pytest.mark.parametrize("radius", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("X", [make_blobs(), np.indices((12, 12)).reshape(2, -1).T])
def test_radius_graph_with_sparse_rows_is_valid(X, radius):
    graph = radius_neighbors_graph(X, radius, mode="distance")
    assert_array_equal(np.isinf(fit_precomputed(graph, 15).core_distances), np.diff(graph.indptr) < 14)
    expected = rhdb.dbscan(X, radius, 15).core_mask
    assert_array_equal(rhdb.dbscan(graph, radius, 15, metric="precomputed").core_mask, expected)


def test_bsr_graph_raises():
    with pytest.raises(ValueError, match="BSR"):
        fit_precomputed(kneighbors_graph(make_blobs(), 10, mode="distance").tobsr((2, 2)))


def test_stale_canonical_flag_is_ignored():
    graph = kneighbors_graph(make_blobs(), 10, mode="distance")
    graph.sum_duplicates()
    reordered = sort_graph_by_row_values(graph, copy=True, warn_when_not_sorted=False)
    reordered.has_canonical_format = True
    original_indices, result = reordered.indices.copy(), fit_precomputed(reordered, 10)
    assert_identical(result, fit_precomputed(graph, 10))
    for queries in graph, reordered:
        assert_array_equal(result.predict(queries), [result.labels, result.probabilities])
    assert_array_equal(reordered.indices, original_indices)


def test_integer_sentinel_distance_is_accepted():
    D = (10 * reference.euclidean(make_blobs())).astype(np.int64)
    assert fit_precomputed(np.where(D > 100, 2**53 + 1, D), 10).n_clusters == 3
