"""Every engine and option matches the reference implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_valid_linkage
from scipy.spatial.distance import squareform

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    assert_close,
    assert_same_partition,
    draw_options,
    make_blobs,
    make_nested_blobs,
    reference,
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(40))
def test_engines_match_reference(seed, make_rows, dtype):
    rng = np.random.default_rng(seed)
    X = make_rows(rng, rng.integers(2, 220), rng.choice([1, 2, 2, 3, 5, 17, 64])).astype(dtype)
    options = draw_options(rng)
    D = reference.euclidean(X)
    expected = reference.hdbscan(D, **options)
    reachability = reference.compute_mutual_reachability(D, options["min_samples"], options["alpha"])
    for engine in ENGINES:
        result = rhdb.hdbscan(X, algorithm=engine, **options)
        assert_close(result, expected)
        assert result.n_clusters == expected.labels.max() + 1
        assert_array_equal(result.core_distances, reference.core_distances(D, options["min_samples"]))
        tree = result.spanning_tree
        assert_array_equal(tree.weights, np.sort(reachability[tuple(tree.edges.T)]))
        if np.isfinite(tree.weights).all():
            assert is_valid_linkage(result.linkage)
            assert_array_equal(squareform(cophenet(result.linkage)), expected.minimax_distances)


@pytest.mark.parametrize("engine", ENGINES)
def test_spanning_tree_and_core_distances_match_full_fit(engine):
    X = make_blobs(column_count=4)
    result = rhdb.hdbscan(X, 20, 7, alpha=1.2)
    tree = rhdb.spanning_tree(X, 7, alpha=1.2, algorithm=engine)
    assert_array_equal(tree.weights, result.spanning_tree.weights)
    assert_array_equal(rhdb.core_distances(X, 7, algorithm=engine), result.core_distances)
    assert rhdb.hdbscan(X, algorithm=engine).algorithm == engine


def test_min_samples_defaults_to_min_cluster_size():
    assert_array_equal(rhdb.hdbscan(make_blobs(), 12).core_distances, rhdb.core_distances(make_blobs(), 12))


def test_tied_components_merge_in_order_of_smallest_row():
    linkage = rhdb.hdbscan([[2], [11], [0], [1], [10]], 2, 1).linkage
    assert linkage.tolist() == [[0, 2, 1, 2], [3, 5, 1, 3], [1, 4, 1, 2], [6, 7, 8, 5]]


@pytest.mark.parametrize("seed", range(10))
def test_row_that_ties_with_a_split_is_noise(seed):
    values = np.random.default_rng(seed).permutation([0, 1, 2, 3, 4, 10, 16, 17, 18, 19, 20])
    assert_array_equal(rhdb.hdbscan(values[:, None], 4, 3).labels == -1, values == 10)


def test_identical_rows_get_identical_outputs():
    X = np.random.default_rng(0).integers(0, 12, (400, 2))
    result = rhdb.hdbscan(X, 5, 5)
    _, first, inverse = np.unique(X, axis=0, return_index=True, return_inverse=True)
    for values in result.labels, result.probabilities, result.outlier_scores:
        assert_array_equal(values, values[first][inverse.ravel()])


def test_duplicates_have_finite_scores():
    X = np.vstack([make_blobs(), np.full((30, 2), 90.0)])
    result = rhdb.hdbscan(X, 10)
    assert_close(result, reference.hdbscan(reference.euclidean(X), 10))
    assert np.isfinite(result.outlier_scores).all()
    assert (result.probabilities[result.labels >= 0] > 0).all()
    assert (result.persistence < 1).all()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("persistence", [0, 1e-6])
def test_duplicates_rank_above_a_distant_row(persistence, engine):
    options = {"algorithm": engine, "cluster_selection_persistence": persistence}
    repeated = rhdb.hdbscan([[0]] * 10 + [[1000]] * 10 + [[400]], **options)
    weighted = rhdb.hdbscan([[0], [1000], [400]], sample_weight=[10, 10, 1], **options)
    for result, counts in (repeated, [10, 10, 1]), (weighted, 1):
        assert_array_equal(result.labels, np.repeat([0, 1, 0], counts))
        assert_allclose(result.probabilities, np.repeat([1, 1, 1 / 11], counts), rtol=1e-15)
        assert_allclose(result.outlier_scores, np.repeat([0, 0, 10 / 11], counts), rtol=1e-15)
        assert len(result.labels) - 1 not in result.exemplars[0]
        assert result.condensed_tree.to_numpy()["lambda_val"].max() == 2 / 600


def test_selected_root_excludes_a_row_far_from_duplicates():
    result = rhdb.hdbscan([[0]] * 5 + [[1e6]], allow_single_cluster=True)
    assert result.labels.tolist() == [0] * 5 + [-1]


def test_isolated_rows_are_clusters_in_dbscan_clustering_but_noise_in_cut():
    X = [[0], [1], [2], [3], [50], [99]]
    estimator = rhdb.HDBSCAN(min_cluster_size=2, min_samples=2).fit(X)
    assert estimator.dbscan_clustering(5, min_cluster_size=1).tolist() == [0, 0, 0, 0, 1, 2]
    assert rhdb.hdbscan(X, 2, 2).cut(5, min_cluster_size=1).tolist() == [0, 0, 0, 0, -1, -1]


@pytest.mark.parametrize("name", ["cluster_selection_epsilon", "cluster_selection_epsilon_max"])
def test_haversine_distance_above_pi_raises(name):
    X = make_blobs() / 50
    result = rhdb.hdbscan(X, metric="haversine")
    with pytest.raises(ValueError, match=f"{name}.*500"):
        rhdb.hdbscan(X, metric="haversine", **{name: 500})
    with pytest.raises(ValueError, match=f"{name}.*500"):
        result.recut(**{name: 500})
    with pytest.raises(ValueError, match=r"distance.*500"):
        result.cut(500)
    assert (result.cut(np.inf) == 0).all()


def test_epsilon_merges_nested_clusters():
    assert rhdb.hdbscan(make_nested_blobs(), 10).n_clusters == 8
    assert rhdb.hdbscan(make_nested_blobs(), 10, cluster_selection_epsilon=5).n_clusters == 2


@pytest.mark.parametrize("option", [{"cluster_selection_method": "leaf"}, {"cluster_selection_epsilon": 30}])
def test_no_cluster_exceeds_max_cluster_size(option):
    labels = rhdb.hdbscan(make_blobs(), 25, 5, max_cluster_size=50, **option).labels
    assert np.bincount(labels[labels >= 0]).max(initial=0) <= 50


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_data_without_a_split_is_noise_unless_one_cluster_is_allowed(method):
    X, options = make_blobs()[:40], {"cluster_selection_method": method}
    assert rhdb.hdbscan(X, 25, 5, **options).n_clusters == 0
    assert rhdb.hdbscan(X, 25, 5, allow_single_cluster=True, **options).n_clusters == 1


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("row_count", [1, 2, 4])
def test_too_few_rows_are_noise(row_count, engine):
    result = rhdb.hdbscan(make_blobs()[:row_count], 5, allow_single_cluster=True, algorithm=engine)
    assert result.labels.tolist() == [-1] * row_count
    assert result.outlier_scores.tolist() == [1] * row_count
    assert result.spanning_tree.edges.shape == (row_count - 1, 2)
    assert result.linkage.shape == (row_count - 1, 4)


def test_hierarchy_of_linear_depth():
    starts = np.cumsum(10 * 1.00005 ** np.arange(150_000))
    X = (starts[:, None] + [0, 1, 2]).reshape(-1, 1)
    result = rhdb.hdbscan(X, 3, 2)
    assert_array_equal(result.labels, np.arange(450_000) // 3)
    assert result.linkage[-1, 3] == 450_000
    assert rhdb.hdbscan(X, 3, 2, cluster_selection_epsilon=1e9).n_clusters == 2


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("seed", range(4))
def test_matches_scikit_learn_without_ties(seed, method):
    from sklearn.cluster import HDBSCAN

    X = DATA_GENERATORS[0](np.random.default_rng(seed), 1500, 3)
    expected = HDBSCAN(12, min_samples=2, cluster_selection_method=method, copy=True).fit(X)
    result = rhdb.hdbscan(X, 12, 2, cluster_selection_method=method)
    assert_same_partition(result.labels, expected.labels_)
    assert_allclose(result.probabilities, expected.probabilities_, rtol=1e-9)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize(
    ("row_count", "column_count", "min_samples"), [(60_000, 2, 10), (30_000, 3, 50), (9_000, 12, 5)]
)
def test_large_input_matches_quitefastmst(make_rows, row_count, column_count, min_samples):
    from quitefastmst import mst_euclid

    X = make_rows(np.random.default_rng(row_count), row_count, column_count)
    expected = np.sort(mst_euclid(X, M=min_samples - 1)[0])
    for engine in "kd_tree", "ball_tree":
        assert_allclose(rhdb.spanning_tree(X, min_samples, algorithm=engine).weights, expected, rtol=1e-12)
