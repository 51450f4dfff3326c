"""DBCV matches a reference implementation on the full distance matrix."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn import datasets

import rhdb
from support import (
    DATA_GENERATORS,
    make_blobs,
    make_gaussian_mixture,
    make_integer_grid,
    reference,
    run_python,
)


def hash_rank(rank, tree):
    """Returns the high 32 bits of output number `8 * rank + tree` of SplitMix64."""
    state = (8 * rank + tree + 1) * 0x9E3779B97F4A7C15 % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return (state ^ state >> 31) >> 32


def compute_core_distances(D, dimensions):
    row_count = len(D)
    if not dimensions:
        return np.zeros(row_count)
    with np.errstate(divide="ignore"):
        log_terms = -dimensions * np.log(D[~np.eye(row_count, dtype=bool)].reshape(row_count, -1))
    return np.exp((np.log(row_count - 1) - logsumexp(log_terms, axis=1)) / dimensions)


def find_interior(D, dimensions):
    """Returns the internal rows, their core distances and the sparseness of the median of eight trees."""
    core_distances = compute_core_distances(D, dimensions)
    nearest_distances, farthest_distances = np.sort(D, axis=1)[:, [1, -1]].T
    rows_by_rank = np.lexsort([farthest_distances, nearest_distances]) if dimensions else np.arange(len(D))
    weights = np.maximum(D, np.maximum.outer(core_distances, core_distances))[
        np.ix_(rows_by_rank, rows_by_rank)
    ]
    in_tree, attachments = np.arange(len(D)) == 0, []
    while not in_tree.all():
        min_weights = np.where(in_tree, np.inf, weights[in_tree].min(axis=0))
        rank = min_weights.argmin()
        tied_parents = np.flatnonzero(in_tree & (weights[rank] == min_weights[rank]))
        attachments.append((rank, tied_parents.tolist()))
        in_tree[rank] = True
    trees, rank_bits = [], (len(D) - 1).bit_length()
    for tree in range(8):
        priorities = [hash_rank(rank, tree) >> rank_bits for rank in range(len(D))]
        edges = [(rank, min(parents, key=priorities.__getitem__)) for rank, parents in attachments]
        is_internal = (np.bincount(np.ravel(edges)) > 1) | (len(D) == 2)
        internal_edges = [(a, b) for a, b in edges if is_internal[a] and is_internal[b]] or edges
        trees.append((max(weights[edge] for edge in internal_edges), tree, rows_by_rank[is_internal]))
    sparseness, _, internal_rows = sorted(trees)[3]
    return internal_rows, core_distances[internal_rows], sparseness


def compute_dbcv(D, labels, dimensions):
    """Returns the total and per-cluster scores. Uses raw distances if `dimensions` is None."""
    clusters = {}
    for label in np.unique(labels[labels >= 0]):
        if len(rows := np.flatnonzero(labels == label)) > 1:
            internal_rows, core_distances, sparseness = find_interior(D[np.ix_(rows, rows)], dimensions)
            clusters[label] = rows[internal_rows], core_distances, sparseness
    scores = dict.fromkeys(np.unique(labels[labels >= 0]), 0.0)
    for label, (rows, core_distances, sparseness) in clusters.items():
        separations = [
            np.maximum(D[np.ix_(rows, other_rows)], np.maximum.outer(core_distances, other_cores)).min()
            for other_label, (other_rows, other_cores, _) in clusters.items()
            if other_label != label
        ]
        if separations and (separation := min(separations)) != sparseness:
            scores[label] = (separation - sparseness) / max(separation, sparseness)
    return sum(score * (labels == label).mean() for label, score in scores.items()), list(scores.values())


def assert_matches(actual, expected, tolerance=1e-11):
    assert_allclose(actual[1], expected[1], atol=tolerance)
    assert_allclose(actual[0], expected[0], atol=tolerance)


def make_labeled_rows(seed, column_count):
    rng = np.random.default_rng(seed)
    X = make_gaussian_mixture(rng, rng.integers(10, 220), column_count)
    labels = rhdb.hdbscan(X, 4).labels if seed % 2 else rng.integers(-1, rng.choice([3, 40]), len(X)) * 3
    return X, labels


@pytest.mark.parametrize("column_count", [1, 2, 3, 9, 70, 1500])
@pytest.mark.parametrize("seed", range(8))
def test_score_matches_reference(seed, column_count):
    X, labels = make_labeled_rows(seed, column_count)
    D = reference.distances(X)
    expected = compute_dbcv(D, labels, column_count)
    for scale in 1, 1e-150, 1e150:
        assert_matches(rhdb.validity(X * scale, labels, per_cluster=True), expected)
    assert_matches(rhdb.validity(X.astype(np.float32), labels, per_cluster=True), expected, 1e-4)
    assert_matches(
        rhdb.validity(D, labels, per_cluster=True, metric="precomputed", dimensions=column_count), expected
    )


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation", "canberra"]
)
def test_other_metrics_match_reference(metric):
    (X, labels), params = make_labeled_rows(1, 5), {"p": 3} if metric == "minkowski" else {}
    expected = compute_dbcv(reference.distances(X, metric, **params), labels, 5)
    assert_matches(rhdb.validity(X, labels, per_cluster=True, metric=metric, **params), expected, 1e-9)


def test_uncached_high_dimensional_clusters_match_precomputed():
    X, labels = make_blobs(3300, 65), np.arange(3300) // 1100
    expected = rhdb.validity(
        reference.distances(X), labels, per_cluster=True, metric="precomputed", dimensions=65
    )
    assert_matches(rhdb.validity(X, labels, per_cluster=True), expected)


def test_haversine_matches_reference():
    from sklearn.metrics.pairwise import haversine_distances

    X, labels = make_labeled_rows(1, 2)
    actual = rhdb.validity(X / 10, labels, per_cluster=True, metric="haversine")
    assert_matches(actual, compute_dbcv(haversine_distances(X / 10), labels, 2), 1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_raw_distance_ties_are_ordered_by_coordinates(seed):
    rng = np.random.default_rng(seed)
    X = make_integer_grid(rng, 150, 3)
    X = X[np.lexsort(X.T[::-1])]
    labels, permutation = (X[:, 1] // 3).astype(int), rng.permutation(150)
    actual = rhdb.validity(X[permutation], labels[permutation], per_cluster=True, raw_distances=True)
    assert_matches(actual, compute_dbcv(reference.distances(X), labels, None))


def make_noisy_shapes():
    """Two moons and two blobs of different spread, on a uniform background."""
    moons = datasets.make_moons(400, noise=0.06, random_state=0)[0]
    blobs = datasets.make_blobs(300, centers=[(-1, 2), (2, 2)], cluster_std=[0.15, 0.3], random_state=0)[0]
    return np.vstack([moons, blobs, np.random.default_rng(0).uniform(-2, 3, (150, 2))])


@pytest.mark.parametrize(
    "X",
    [
        datasets.make_moons(400, noise=0.07, random_state=0)[0],
        datasets.make_circles(400, noise=0.04, factor=0.5, random_state=0)[0],
        datasets.make_blobs(400, 5, centers=4, cluster_std=2, random_state=2)[0],
        make_noisy_shapes(),
    ],
    ids=["moons", "circles", "blobs", "noisy_shapes"],
)
def test_score_is_within_the_hdbscan_package_range_over_row_orders(X):
    validity_index = pytest.importorskip("hdbscan.validity").validity_index
    labels, rng = rhdb.hdbscan(X, 15).labels.astype(np.intp), np.random.default_rng(0)
    permutations = [rng.permutation(len(X)) for _ in range(20)]
    scores = [validity_index(X[permutation], labels[permutation]) for permutation in permutations]
    assert min(scores) < rhdb.validity(X, labels) < max(scores)


def test_duplicates_have_core_distance_zero():
    X, labels = make_labeled_rows(1, 2)
    X, labels = np.vstack([X, X[:9]]), np.r_[labels, labels[:9]]
    assert_matches(
        rhdb.validity(X, labels, per_cluster=True), compute_dbcv(reference.distances(X), labels, 2)
    )
    assert rhdb.validity([[0]] * 5 + [[1]] * 5, [0] * 5 + [1] * 5) == 1
    assert rhdb.validity([[0]] * 10, [0] * 5 + [1] * 5) == 0


@pytest.mark.parametrize("make_data", DATA_GENERATORS)
@pytest.mark.parametrize(("row_count", "column_count"), [(600, 2), (1500, 200), (2600, 70)])
def test_score_is_independent_of_row_order_and_thread_count(make_data, row_count, column_count):
    rng = np.random.default_rng(0)
    X = make_data(rng, row_count, column_count)
    labels, permutation = (X[:, 0] > np.median(X[:, 0])).astype(int), rng.permutation(row_count)
    expected = rhdb.validity(X, labels, per_cluster=True, n_jobs=1)
    actual = rhdb.validity(X[permutation], 1 - labels[permutation], per_cluster=True, n_jobs=3)
    assert_array_equal([actual[0], *actual[1][::-1]], [expected[0], *expected[1]])


def test_results_are_independent_of_instruction_set():
    code = """
import numpy as np, rhdb, support
for column_count in 3, 90:
    X = support.make_rounded_rows(np.random.default_rng(0), 700, column_count).astype(np.float32)
    ordering = rhdb.optics(X)
    print(rhdb.validity(X, ordering.labels), rhdb.sweep(X).table.tolist(), ordering.predecessor.tolist())
    print(rhdb.dbscan(X, np.median(ordering.core_distances)).labels.tolist())
"""
    outputs = {
        run_python(code, os.environ | {"RHDB_SIMD": simd_level}) for simd_level in ("", "avx2", "portable")
    }
    assert len(outputs) == 1


def test_too_few_clusters_score_zero_and_invalid_rows_are_excluded():
    X, labels = make_blobs(), np.arange(300) // 100
    assert (
        rhdb.validity(X, np.zeros(300))
        == rhdb.validity(X, np.full(300, -1))
        == rhdb.validity([[np.nan]], [0])
        == 0
    )
    score, clusters = rhdb.validity(
        np.vstack([X, [np.nan, 0], [np.inf, 0]]), [*labels, 0, 7], per_cluster=True
    )
    assert (score, len(clusters)) == (rhdb.validity(X, labels), 4)


def test_compat_validity_index_matches_validity():
    X, labels = make_blobs(), np.arange(300) // 100 * 2
    score, clusters = rhdb.validity(X, labels, per_cluster=True)
    actual = rhdb.compat.validity_index(
        reference.euclidean(X), labels, "precomputed", 2, per_cluster_scores=True
    )
    assert_matches(actual, (score, [clusters[0], np.nan, clusters[1], np.nan, clusters[2]]))
    assert rhdb.compat.validity.validity_index(X, labels) == score


@pytest.mark.parametrize(
    ("labels", "options", "expected_message"),
    [
        ([0], {}, "labels must be as long as the data"),
        ([0, 0.5], {}, "row 1 has 0.5"),
        (["a", "b"], {}, "labels must be integers"),
        ([[0, 1]], {}, "labels must be 1-D"),
        ([0, 1], {"metric": "precomputed"}, "dimensions must be given"),
        ([0, 1], {"dimensions": 0}, "dimensions must be from"),
    ],
)
def test_invalid_input_raises(labels, options, expected_message):
    with pytest.raises((ValueError, TypeError), match=expected_message):
        rhdb.validity([[0, 1], [1, 0]], labels, **options)
