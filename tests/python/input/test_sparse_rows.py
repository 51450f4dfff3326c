"""Sparse and binary rows give the results of their distance matrix, in every function that accepts rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import rhdb
from support import assert_identical, assert_same_partition, draw_options, reference

BOOLEAN_METRICS = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
REAL_METRICS = ["euclidean", "sqeuclidean", "cityblock", "cosine"]
#: SciPy's distances between integer rows are exact under these, so ties agree and results are bit-identical.
EXACT_METRICS = ["jaccard", "hamming", "cityblock", "euclidean"]


def make_counts(rng, row_count=300, column_count=90, max_count=3):
    """Noisy copies of a few prototypes, with frequent columns, duplicates, empty rows and isolated rows."""
    frequencies = 0.6 / np.arange(1, column_count + 1) ** 0.6
    prototypes = (rng.random((8, column_count)) < frequencies) * rng.integers(1, max_count + 1, column_count)
    X = prototypes[rng.integers(8, size=row_count)] * (rng.random((row_count, column_count)) < 0.85)
    X = np.maximum(X, rng.random(X.shape) < 1.5 / column_count)
    X[rng.integers(row_count, size=row_count // 10)] = X[rng.integers(4, size=row_count // 10)]
    X[:, -4:] = 0
    X[-6:] = np.eye(6, column_count, column_count - 4)
    return X[rng.permutation(row_count)]


def convert_to_wide(X, column_count=1 << 20):
    """The same rows in the same coordinate order, with too many columns to be packed into bits."""
    X = sparse.csr_array(X)
    columns = X.indices.astype(np.int64) * (column_count // X.shape[1])
    return sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], column_count))


def compute_distances(Y, X, metric):
    D = cdist(Y != 0, X != 0, metric) if metric in BOOLEAN_METRICS else cdist(Y, X, metric)
    D[cdist(Y != 0, X != 0, "hamming") + (metric not in BOOLEAN_METRICS) * cdist(Y, X) == 0] = 0
    return D


def pack_rows(X):
    return rhdb.PackedBits(np.packbits(X, axis=1), X.shape[1])


def sort_rows(X):
    """Ties are broken by coordinates for rows and by index for a matrix, so this makes them agree."""
    return X[np.lexsort(X.T[::-1])]


@pytest.mark.parametrize("metric", [*BOOLEAN_METRICS, "hamming"])
@pytest.mark.parametrize("seed", range(4))
def test_binary_rows_match_precomputed_bit_for_bit(metric, seed):
    rng = np.random.default_rng(seed)
    X, options = make_counts(rng, [40, 300, 300, 1200][seed], [13, 64, 200, 90][seed]) != 0, draw_options(rng)
    X = X if seed != 2 else ~X
    options["cluster_selection_epsilon"] /= 10
    expected = rhdb.hdbscan(compute_distances(X, X, metric), metric="precomputed", **options)
    for rows in X, X.astype(np.int64), np.asfortranarray(X, np.float32), sparse.csc_array(X), pack_rows(X):
        assert_identical(rhdb.hdbscan(rows, metric=metric, **options), expected)


@pytest.mark.parametrize("metric", [*BOOLEAN_METRICS, "hamming"])
def test_posting_lists_match_packed_bits(metric):
    X = convert_to_wide(make_counts(np.random.default_rng(0), 2500) != 0, 6000)
    assert_identical(rhdb.hdbscan(X, 8, metric=metric), rhdb.hdbscan(X.toarray(), 8, metric=metric))
    rows = X[:200].toarray()
    expected = np.sort(compute_distances(rows, rows, metric))[:, 4]
    assert_array_equal(rhdb.core_distances(X[:200], 5, metric=metric), expected)


@pytest.mark.parametrize("metric", EXACT_METRICS)
@pytest.mark.parametrize("seed", range(5))
def test_integer_rows_match_precomputed_bit_for_bit(metric, seed):
    rng = np.random.default_rng(seed)
    X, options = make_counts(rng, 2300 if seed == 0 else 400, 50), draw_options(rng)
    X = X * rng.choice([-1, 1], X.shape) if seed == 1 else X
    options["sample_weight"] = rng.choice([0.25, 1, 3], len(X)) if seed > 2 else None
    expected = rhdb.hdbscan(compute_distances(X, X, metric), metric="precomputed", **options)
    assert_identical(rhdb.hdbscan(sparse.csr_array(X), metric=metric, **options), expected)


@pytest.mark.parametrize("metric", REAL_METRICS)
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (np.float64, 1), (np.float64, 1e-120)])
def test_real_rows_match_scipy_and_their_own_distances(metric, dtype, scale):
    rng = np.random.default_rng(0)
    X = make_counts(rng, 500) * rng.lognormal(size=(500, 90)) * rng.choice([-1, 1, 1, 1], (500, 90)) * scale
    X = X[X.any(axis=1)].astype(dtype)
    rows, D = convert_to_wide(X, 1 << 40), np.empty((len(X), len(X)))
    neighbors = rhdb.find_neighbors(rows, len(X), queries=rows, metric=metric)
    np.put_along_axis(D, neighbors.indices, neighbors.distances, axis=1)
    assert_allclose(D, cdist(X, X, metric), rtol=1e-12, atol=1e-15 * (metric == "cosine"))
    assert_array_equal(D, D.T)
    assert_identical(rhdb.hdbscan(rows, 6, metric=metric), rhdb.hdbscan(D, 6, metric="precomputed"))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard"])
def test_result_ignores_row_order_threads_and_repetition(metric):
    rng = np.random.default_rng(1)
    X = sparse.csr_array(make_counts(rng, 700) * rng.random(90))
    order, weights = rng.permutation(700), rng.integers(1, 4, 700)
    result, shuffled = rhdb.hdbscan(X, 8, metric=metric), rhdb.hdbscan(X[order], 8, metric=metric, n_jobs=1)
    assert result.n_clusters > 1
    assert_same_partition(shuffled.labels, result.labels[order])
    assert_array_equal(shuffled.outlier_scores, result.outlier_scores[order])
    weighted = rhdb.hdbscan(X, 12, metric=metric, sample_weight=weights)
    repeated = rhdb.hdbscan(X[np.repeat(np.arange(700), weights)], 12, metric=metric)
    assert_array_equal(repeated.labels, np.repeat(weighted.labels, weights))
    assert_array_equal(repeated.probabilities, np.repeat(weighted.probabilities, weights))
    assert_array_equal(repeated.centroids, weighted.centroids)


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "jaccard", "hamming"])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_noncanonical_matrix_gives_the_result_of_the_clean_one(metric, index_dtype):
    rng = np.random.default_rng(2)
    clean = sparse.coo_array(make_counts(rng).astype(np.float32))
    extra_rows, extra_columns = rng.integers(300, size=500), rng.integers(90, size=500)
    rows = np.r_[clean.row, clean.row, extra_rows, extra_rows, extra_rows]
    columns = np.r_[clean.col, clean.col, extra_columns, extra_columns, extra_columns]
    values = np.r_[clean.data / 4, clean.data * 0.75, np.repeat(np.float32([0, 2, -2]), 500)]
    order = np.lexsort((rng.random(len(rows)), rows))
    X = sparse.csr_array(
        (values[order], columns[order], np.searchsorted(rows[order], np.arange(301))), (300, 90)
    )
    X.indices, X.indptr = X.indices.astype(index_dtype), X.indptr.astype(index_dtype)
    assert_identical(rhdb.hdbscan(X, 8, metric=metric), rhdb.hdbscan(clean, 8, metric=metric))
    assert_array_equal(X.indices, columns[order])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard"])
def test_rows_without_common_columns_all_tie(metric):
    result = rhdb.hdbscan(sparse.eye_array(5000, format="csr"), metric=metric)
    assert result.n_clusters == 0
    assert_array_equal(result.spanning_tree.weights, np.sqrt(2) if metric == "euclidean" else 1)


@pytest.mark.parametrize("metric", [*EXACT_METRICS, "yule"])
def test_dbscan_optics_and_sweep_match_reference(metric):
    X = make_counts(np.random.default_rng(3), 350)
    rows, D = sparse.csr_array(X), compute_distances(X, X, metric)
    eps = max(np.quantile(np.sort(D)[:, 5], 0.6), 1e-3)
    clusters = rhdb.dbscan(rows, eps, 6, metric=metric)
    expected = reference.dbscan(D, eps, 6, X != 0 if metric in BOOLEAN_METRICS else X)
    assert_array_equal(clusters.labels, expected.labels)
    assert_array_equal(clusters.predict(rows).labels, expected.labels)
    for max_eps in np.inf, eps:
        ordering, expected = (
            rhdb.optics(rows, 6, metric=metric, max_eps=max_eps),
            reference.optics(D, 6, max_eps),
        )
        for name in "ordering", "reachability", "predecessor":
            assert_array_equal(getattr(ordering, name), getattr(expected, name))
    grid = {"min_cluster_size": [5, 20], "min_samples": [2, 7, 50]}
    assert_identical(
        rhdb.sweep(rows, metric=metric, **grid).best, rhdb.sweep(D, metric="precomputed", **grid).best
    )


@pytest.mark.parametrize("metric", EXACT_METRICS)
@pytest.mark.parametrize("is_binary", [False, True])
def test_queries_match_precomputed(metric, is_binary):
    X, Y = np.split(make_counts(np.random.default_rng(4), 500), [400])
    X[:, 20] = 0
    X = sort_rows(X != 0 if is_binary or metric == "jaccard" else X).astype(int)
    D, query_distances = compute_distances(X, X, metric), compute_distances(Y, X, metric)
    result, expected = (
        rhdb.hdbscan(sparse.csr_array(X), 10, metric=metric),
        rhdb.hdbscan(D, 10, metric="precomputed"),
    )
    # Among equidistant rows a matrix prefers a small core distance, so those queries have no common answer.
    core_distances = np.broadcast_to(result.core_distances, query_distances.shape)
    weights = np.maximum(np.maximum(query_distances, core_distances), np.sort(query_distances)[:, [9]])
    is_unique = (
        np.lexsort((query_distances, weights))[:, 0]
        == np.lexsort((core_distances, query_distances, weights))[:, 0]
    )
    assert is_unique.sum() > 30
    for queries in Y[is_unique], sparse.csr_array(Y[is_unique]):
        assert_array_equal(result.predict(queries), expected.predict(query_distances[is_unique]))
        assert_array_equal(result.membership(queries), expected.membership(query_distances[is_unique]))
    if metric in REAL_METRICS:
        dense = rhdb.hdbscan(X, 10, metric=metric)
        assert_array_equal(result.predict(Y, assign_noise=True), dense.predict(Y, assign_noise=True))
    assert_array_equal(result.predict(X), (result.labels, result.probabilities))
    assert_array_equal(result.membership(), expected.membership(D))
    neighbors = rhdb.find_neighbors(sparse.csr_array(X), 7, queries=Y, metric=metric)
    assert_array_equal(neighbors.indices, np.argsort(query_distances, kind="stable")[:, :7])
    np.fill_diagonal(D, np.inf)
    neighbors = rhdb.find_neighbors(sparse.csr_array(X), 7, metric=metric)
    assert_array_equal(neighbors.indices, np.argsort(D, kind="stable")[:, :7])
    assert_array_equal(neighbors.distances, np.sort(D)[:, :7])


@pytest.mark.parametrize("metric", [*EXACT_METRICS, "cosine"])
def test_centers_and_validity_match_their_definitions(metric):
    X = make_counts(np.random.default_rng(5), 400)
    X = X[X.any(axis=1)]
    result, D = rhdb.hdbscan(sparse.csr_array(X), 15, metric=metric), compute_distances(X, X, metric)
    rows = {"jaccard": X != 0, "cosine": X / np.linalg.norm(X, axis=1, keepdims=True)}.get(metric, X)
    assert result.n_clusters > 1
    for label, medoid in enumerate(result.medoids):
        weights = (result.labels == label) * result.probabilities
        assert_allclose(D[medoid] @ weights, (D @ weights)[weights > 0].min(), rtol=1e-12)
        mean = np.average(rows, axis=0, weights=weights)
        assert_allclose(result.centroids[label], mean / (np.linalg.norm(mean) if metric == "cosine" else 1))
    if metric in ("euclidean", "cityblock"):
        expected = rhdb.validity(X, result.labels, metric=metric)
        assert_allclose(rhdb.validity(sparse.csr_array(X), result.labels, metric=metric), expected)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard", "hamming"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_excluded_rows_survive_saving(metric, dtype, tmp_path):
    rng = np.random.default_rng(6)
    X = (make_counts(rng) != 0).astype(dtype)
    X[3, 7], X[5, 0], X[8] = np.nan, np.inf, 2 * X[9]
    weights = (np.arange(300) % 8 != 0).astype(float)
    result = rhdb.hdbscan(sparse.csr_array(X), 8, metric=metric, sample_weight=weights)
    assert result.labels[[3, 5]].tolist() == [-3, -2]
    result.save(tmp_path / "model.rhdb")
    for restored in rhdb.load(tmp_path / "model.rhdb"), pickle.loads(pickle.dumps(result)):
        assert_identical(restored, result)
        assert_array_equal(restored.predict(X), (result.labels, result.probabilities))
        assert_array_equal(restored.membership(), result.membership(X))
        assert_array_equal(restored.medoids, result.medoids)


@pytest.mark.parametrize(("metric", "convert"), [("cosine", convert_to_wide), ("jaccard", pack_rows)])
def test_cluster_embeddings_finds_topics(metric, convert):
    rng = np.random.default_rng(7)
    topics, order = np.repeat(np.arange(4), 120), rng.permutation(480)
    X = rng.random((480, 200)) < np.where(np.arange(200) // 50 == topics[:, None], 0.25, 0.02)
    result = rhdb.cluster_embeddings(convert(X[::2]), metric=metric)
    assert_same_partition(result.labels, topics[::2])
    assert_array_equal(
        topics[::2][result.medoids], topics[::2][np.unique(result.labels, return_index=True)[1]]
    )
    for model in result, pickle.loads(pickle.dumps(result)):
        assert_array_equal(model.layout.transform(convert(X[::2])), result.layout.coordinates)
        assert_same_partition(model.predict(convert(X), assign_noise=True).labels, topics)
    layout, shuffled = (rhdb.reduce_dimensions(convert(rows), metric=metric) for rows in (X, X[order]))
    assert_array_equal(shuffled.coordinates, layout.coordinates[order])


def test_optics_reaches_many_distinct_rows_at_distance_zero():
    X = np.tile(np.eye(2), (80, 1)) * np.arange(1, 161)[:, None]
    expected = reference.optics(1.0 - (X != 0) @ (X != 0).T, 5)
    ordering = rhdb.optics(sparse.csr_array(X), 5, metric="cosine")
    assert_array_equal(ordering.ordering, expected.ordering)
    assert_array_equal(ordering.reachability, expected.reachability)


def test_estimators_accept_packed_bits():
    X = make_counts(np.random.default_rng(8)) != 0
    for estimator in rhdb.HDBSCAN(store_centers="both"), rhdb.DBSCAN(0.3), rhdb.OPTICS(algorithm="ball_tree"):
        expected = estimator.set_params(metric="jaccard").fit_predict(X)
        assert_array_equal(estimator.set_params(metric="tanimoto").fit_predict(pack_rows(X)), expected)


def test_packed_bits_ignore_padding_and_unpack_for_other_metrics():
    X = make_counts(np.random.default_rng(9), 100, 13) != 0
    padded = rhdb.PackedBits(np.packbits(X, axis=1) | np.uint8([0, 7]), 13)
    for metric in "hamming", "euclidean", "canberra":
        assert_identical(rhdb.hdbscan(padded, metric=metric), rhdb.hdbscan(X, metric=metric))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rhdb.PackedBits(np.ones((2, 2))), TypeError, "dtype uint8"),
        (lambda: rhdb.PackedBits(np.ones(2, np.uint8)), ValueError, "2-D"),
        (lambda: rhdb.PackedBits(np.ones((2, 2), np.uint8), 8), ValueError, "from 9 to 16"),
        (lambda: rhdb.hdbscan(sparse.eye_array(3), metric="canberra"), ValueError, "for sparse rows"),
        (lambda: rhdb.hdbscan(sparse.eye_array(3), algorithm="kd_tree"), ValueError, "auto, prim or brute"),
        (lambda: rhdb.hdbscan(sparse.eye_array(3)).predict(sparse.eye_array(4)), ValueError, "the 3 columns"),
        (lambda: rhdb.hdbscan(sparse.csr_array(([1.0], [9], [0, 1]), (1, 3))), ValueError, "include 9"),
        (
            lambda: rhdb.hdbscan(convert_to_wide(np.eye(2).repeat(9, 0), 1 << 50)).centroids,
            MemoryError,
            "dense",
        ),
    ],
)
def test_invalid_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
