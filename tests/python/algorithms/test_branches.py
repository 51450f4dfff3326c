"""`Clustering.detect_branches` against a reference implementation on dense matrices."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    METRICS,
    assert_same_partition,
    make_integer_grid,
    make_metric_case,
    reference,
)
from support.branches import build_branch_graph, make_stars

OUTPUT_NAMES = rhdb.BranchPrediction._fields
METHODS = ["full", "core"]


def detect_reference_branches(result, D, centralities, method, min_branch_count, size, alpha=1.0, **options):
    """Runs the reference HDBSCAN on each cluster's centrality-weighted graph."""
    labels, probabilities, next_label = result.labels.copy(), result.probabilities.copy(), 0
    branch_labels, branch_probabilities, persistence = np.full(len(D), -1), np.zeros(len(D)), []
    for cluster in range(result.n_clusters):
        rows = np.flatnonzero(result.labels == cluster)
        is_edge = build_branch_graph(D, rows, result.min_samples, method, alpha)
        weights = np.where(is_edge, np.maximum.outer(centralities[rows], centralities[rows]), np.inf)
        np.fill_diagonal(weights, 0)
        branches = reference.hdbscan(weights, size, 1, **options)
        persistence.append(branches.persistence)
        if len(branches.selected) >= min_branch_count:
            branch_labels[rows], branch_probabilities[rows] = branches.labels, branches.probabilities
            probabilities[rows] = (probabilities[rows] + branches.probabilities) / 2
        labels[rows] = next_label + branch_labels[rows] - branch_labels[rows].min()
        next_label = labels[rows].max() + 1
    return SimpleNamespace(**locals())


def assert_matches_reference(branches, expected):
    for name in "labels", "branch_labels":
        assert_array_equal(getattr(branches, name), getattr(expected, name), err_msg=name)
    for name in "probabilities", "branch_probabilities":
        assert_allclose(getattr(branches, name), getattr(expected, name), rtol=1e-12, err_msg=name)
    for actual, values in zip(branches.persistence, expected.persistence, strict=True):
        assert_allclose(actual, values, rtol=1e-9)


def assert_same_outputs(actual, expected):
    for name in OUTPUT_NAMES:
        assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
def test_matches_the_reference(make_rows, method):
    branch_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = make_rows(rng, int(rng.integers(40, 220)), int(rng.integers(1, 5)))
        alpha, size, label_sides = float(rng.choice([1, 1, 0.7, 1.5])), int(rng.integers(2, 6)), seed % 3 > 0
        fit_options = {"algorithm": ENGINES[seed % 4], "alpha": alpha, "allow_single_cluster": seed % 5 == 0}
        result = rhdb.hdbscan(X, int(rng.integers(8, 30)), int(rng.integers(1, 7)), **fit_options)
        selection, epsilon = str(rng.choice(["eom", "leaf"])), float(rng.choice([0, 0, 0.8]))
        max_size, allow_single = [None, None, 25][rng.integers(3)], bool(rng.random() < 0.2)
        branches = result.detect_branches(
            size,
            branch_detection_method=method,
            label_sides_as_branches=label_sides,
            branch_selection_method=selection,
            branch_selection_epsilon=epsilon,
            max_branch_size=max_size,
            allow_single_branch=allow_single,
        )
        # Rounding decides which centralities tie, so the reference gets the library's, checked separately.
        expected = detect_reference_branches(
            *(result, reference.euclidean(X), branches.centralities, method, 3 - label_sides, size, alpha),
            cluster_selection_method=selection,
            cluster_selection_epsilon=epsilon,
            max_cluster_size=max_size,
            allow_single_cluster=allow_single,
        )
        assert_matches_reference(branches, expected)
        assert_same_outputs(branches.predict(X), branches)
        branch_count += branches.branch_counts.sum()
    assert branch_count > 10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("column_count", [2, 100])
def test_large_cluster_matches_the_reference(column_count, method):
    X = make_stars(330, column_count=column_count)[0]
    X[300:] += 50
    result = rhdb.hdbscan(X, 30, 4)
    branches = result.detect_branches(4, branch_detection_method=method, branch_selection_method="leaf")
    # The reference has to decide ties between distances as the fit did.
    neighbors, D = rhdb.find_neighbors(X, len(X) - 1), np.zeros((len(X), len(X)))
    np.put_along_axis(D, neighbors.indices, neighbors.distances, axis=1)
    expected = detect_reference_branches(
        result, D, branches.centralities, method, 3, 4, cluster_selection_method="leaf"
    )
    assert branches.branch_counts.max() >= 3
    assert_matches_reference(branches, expected)


@pytest.mark.parametrize("metric", METRICS)
def test_centrality_is_the_reciprocal_distance_to_the_centroid(metric):
    X, options, compute_distances = make_metric_case(metric)
    result = rhdb.hdbscan(X, 10, **options)
    distances = compute_distances(X, result.centroids)[np.arange(len(X)), result.labels]
    assert_allclose(
        result.detect_branches().centralities, np.where(result.labels >= 0, 1 / distances, 0), rtol=1e-6
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_result_is_independent_of_row_order_engine_and_threads(dtype, method):
    X = make_stars(6000, star_count=2)[0].round(1).astype(dtype)
    options = {"branch_detection_method": method, "branch_selection_method": "leaf"}
    expected, spanning_trees = rhdb.hdbscan(X, 500, 3).detect_branches(8, **options), set()
    assert expected.branch_counts.min() >= 3
    for seed, engine in enumerate(ENGINES):
        order = np.random.default_rng(seed).permutation(len(X))
        result = rhdb.hdbscan(X[order], 500, 3, algorithm=engine, n_jobs=1 + seed % 2)
        edges = X[order[result.spanning_tree.edges]]
        spanning_trees.add(frozenset(frozenset(map(bytes, edge)) for edge in edges))
        branches = result.detect_branches(8, **options)
        assert_same_partition(branches.labels, expected.labels[order])
        for name in "probabilities", "branch_probabilities", "centralities":
            assert_array_equal(getattr(branches, name), getattr(expected, name)[order], err_msg=name)
    assert len(spanning_trees) > 1


@pytest.mark.parametrize("method", METHODS)
def test_weights_equal_repeated_rows(method):
    rng = np.random.default_rng(1)
    X, weights = make_stars(400, star_count=2)[0], rng.choice([0, 1, 1, 2, 12], 400)
    options = {"branch_detection_method": method}
    weighted = rhdb.hdbscan(X, 200, 20, sample_weight=weights).detect_branches(10, **options)
    repeated = rhdb.hdbscan(X.repeat(weights, axis=0), 200, 20).detect_branches(10, **options)
    assert weighted.branch_counts.min() >= 3
    assert_same_outputs(weighted, repeated.predict(X))


def test_arms_of_stars_are_found_and_predicted():
    X, arms = make_stars(3000, star_count=2)
    branches = rhdb.hdbscan(X, 300, 10).detect_branches(30)
    assert branches.branch_counts.tolist() == [3, 3]
    assert repr(branches) == "<rhdb.Branches: 6 branches in 2 of 2 clusters>"
    Y, new_arms = make_stars(500, star_count=2, seed=1)
    prediction = branches.predict(Y)
    is_in_branch = np.concatenate([branches.branch_labels, prediction.branch_labels]) >= 0
    assert is_in_branch.mean() > 0.7
    labels = np.concatenate([branches.labels, prediction.labels])
    assert_same_partition(labels[is_in_branch], np.concatenate([arms, new_arms])[is_in_branch])
    assert branches.predict([[1e6, 0], [np.inf, 0], [np.nan, 0]]).branch_labels.tolist() == [-1, -1, -1]
    assert branches.predict(np.empty((0, 2))).labels.shape == (0,)


def test_persistence_removes_short_branches():
    result = rhdb.hdbscan(make_stars(3000, star_count=2)[0], 300, 3)
    options = {"branch_detection_method": "core", "branch_selection_method": "leaf"}
    assert result.detect_branches(5, **options).branch_counts.min() > 3
    assert result.detect_branches(5, branch_selection_persistence=2, **options).branch_counts.tolist() == [
        3,
        3,
    ]


def test_condensed_trees_hold_the_branches():
    branches = rhdb.hdbscan(make_stars(900, star_count=2)[0], 200, 5).detect_branches(20)
    for tree, rows in zip(branches.condensed_trees, branches.members, strict=True):
        table = tree.to_numpy()
        sizes = [table["child_size"][table["child"] == node][0] for node in tree.selected]
        assert_array_equal(sizes, np.bincount(branches.branch_labels[rows] + 1)[1:])


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_input(method):
    duplicates = np.repeat([[0.0, 0], [9, 9]], 40_000, axis=0)
    for X in [[0.0]], np.full((4, 2), np.nan), duplicates, [[np.inf], [0], [1], [8], [9], [np.nan]]:
        result = rhdb.hdbscan(X, 2)
        branches = result.detect_branches(branch_detection_method=method)
        assert_array_equal(branches.labels, result.labels)
        assert_array_equal(branches.probabilities, result.probabilities)
        assert_array_equal(branches.branch_counts, np.zeros(result.n_clusters))


def test_pickle_ignores_edits_of_the_public_arrays():
    X = make_stars(600, star_count=2)[0]
    branches = rhdb.hdbscan(X, 100, 5).detect_branches(5, branch_detection_method="core")
    expected = branches.predict(X)
    for name in OUTPUT_NAMES:
        getattr(branches, name)[:] = 0
    restored = pickle.loads(pickle.dumps(branches))
    for actual in restored, restored.predict(X), branches.predict(X):
        assert_same_outputs(actual, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"branch_detection_method": "core"},
        {"label_sides_as_branches": True, "max_branch_size": 75},
        {"branch_selection_method": "leaf", "branch_selection_epsilon": 0.4},
        {"branch_selection_persistence": 4.2, "allow_single_branch": True},
    ],
)
def test_saved_branches_load_with_their_parameters(options, tmp_path):
    X = make_stars(600, star_count=2)[0]
    branches = rhdb.hdbscan(X, 100, 5).detect_branches(5, **options)
    branches.save(tmp_path / "branches.rhdb")
    loaded = rhdb.load(tmp_path / "branches.rhdb")
    assert loaded._options == branches._options
    assert_same_outputs(loaded, branches)
    assert_same_outputs(loaded.predict(X + 0.1), branches.predict(X + 0.1))
    assert_array_equal(loaded.clustering.labels, branches.cluster_labels)


def test_plot_has_one_color_per_label():
    branches, ax = (
        rhdb.hdbscan(make_stars(900, star_count=2)[0], 200, 5).detect_branches(20),
        Figure().subplots(),
    )
    assert branches.plot(ax=ax) is ax
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == len(set(branches.labels)) >= 8


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("min_branch_size", 1, ValueError),
        ("min_branch_size", 2.5, TypeError),
        ("max_branch_size", 0, ValueError),
        ("branch_detection_method", "knn", ValueError),
        ("branch_selection_method", "best", ValueError),
        ("branch_selection_epsilon", -1, ValueError),
        ("branch_selection_persistence", np.nan, ValueError),
        ("label_sides_as_branches", "yes", TypeError),
    ],
)
def test_invalid_parameter_is_named(name, value, error):
    with pytest.raises(error, match=f"^{name} must be"):
        rhdb.hdbscan(make_stars(60)[0]).detect_branches(**{name: value})


def test_input_without_dense_vectors_is_rejected():
    X = make_integer_grid(np.random.default_rng(0), 60, 3)
    with pytest.raises(ValueError, match=r"detect_branches requires feature vectors.*precomputed"):
        rhdb.hdbscan(reference.euclidean(X), metric="precomputed").detect_branches()
    with pytest.raises(ValueError, match=r"detect_branches requires (dense rows|feature vectors)"):
        rhdb.hdbscan(sparse.random(60, 5000, 0.01, "csr", random_state=0)).detect_branches()
