"""`recut(n_clusters=k)` equals an exhaustive search, and splits large clusters before it adds outliers."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhdb
from support import DATA_GENERATORS, assert_identical, assert_same_partition, make_blobs, make_nested_blobs
from support.selections import ExportedTree

# Written by 0.1.0, after `hdbscan(X, 2, 2).recut(n_clusters=3)` on groups of 30, 30, 30, 2 and 2 rows.
VERSION_1_FIXTURE = Path(__file__).parents[2] / "fixtures" / "version-1-n-clusters.rhdb"


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_selection_maximizes_the_total_gain(seed, make_rows):
    max_size = 25 if seed % 2 else None
    result = rhdb.hdbscan(make_rows(np.random.default_rng(seed), 80, 2), 6, 3, max_cluster_size=max_size)
    tree = ExportedTree(result)
    gains = {node: tree.compute_gain(node) for node in tree.nodes if len(tree.rows[node]) <= (max_size or 80)}
    selections = [nodes for nodes in tree.list_selections() if set(nodes) <= gains.keys()]
    best_gains = dict(sorted((len(nodes), sum(map(gains.get, nodes))) for nodes in selections))
    for count in range(1 if max_size else 2, max(best_gains) + 1):
        recut = result.recut(n_clusters=count)
        assert recut.n_clusters == count == recut.labels.max() + 1
        assert_allclose(sum(map(gains.get, recut.condensed_tree.selected)), best_gains[count], rtol=1e-9)
    max_count = max(*best_gains, int(max_size is None))
    with pytest.raises(ValueError, match=f"n_clusters must be at most {max_count},.* is {max_count + 1}"):
        result.recut(n_clusters=max_count + 1)


def test_outlying_groups_become_noise():
    outliers = np.repeat([[500, 0], [0, 900], [-2000, 0]], 5, axis=0) + make_blobs(15) / 100
    result = rhdb.hdbscan(np.vstack([make_nested_blobs(), outliers]))
    assert_array_equal(result.recut(n_clusters=2).labels, np.repeat([0, 1, -1], [120, 120, 15]))
    assert_array_equal(result.recut(n_clusters=8).labels[:240], np.arange(240) // 30)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_choice_among_identical_clusters_does_not_depend_on_row_order(algorithm):
    X = (np.array([0.0, 20, 40, 60, 200, 220, 240, 260])[:, None] + [0, 1, 2]).reshape(-1, 1)
    for count in range(2, 9):
        expected = rhdb.hdbscan(X, 3, 2).recut(n_clusters=count).labels
        for seed in range(4):
            order = np.random.default_rng(seed).permutation(len(X))
            recut = rhdb.hdbscan(X[order], 3, 2, algorithm=algorithm).recut(n_clusters=count)
            assert_same_partition(recut.labels, expected[order])
            assert_identical(pickle.loads(pickle.dumps(recut)), recut)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(3))
def test_weights_equal_shuffled_repeated_rows(seed, make_rows):
    rng = np.random.default_rng(seed)
    X, weights = make_rows(rng, 200, 2), rng.integers(1, 4, 200)
    rows = rng.permutation(np.arange(200).repeat(weights))
    weighted, repeated = rhdb.hdbscan(X, 6, 4, sample_weight=weights), rhdb.hdbscan(X[rows], 6, 4)
    for count in range(1, weighted.recut(cluster_selection_method="leaf").n_clusters + 1):
        expected = weighted.recut(n_clusters=count).labels[rows]
        assert_same_partition(repeated.recut(n_clusters=count).labels, expected)


def test_count_obeys_the_other_options_and_is_not_inherited():
    result = rhdb.hdbscan(make_nested_blobs(), 10)
    with pytest.raises(ValueError, match="at most 2,"):
        result.recut(n_clusters=3, cluster_selection_epsilon=5)
    assert result.recut(n_clusters=2, max_cluster_size=40).sizes.tolist() == [30, 30]
    with pytest.raises(ValueError, match="at most 7,"):
        result.recut(n_clusters=8, cannot_link=[(0, 1)])
    assert result.recut(n_clusters=2).recut().n_clusters == 8


def test_version_1_file_keeps_its_labels(tmp_path):
    result = rhdb.load(VERSION_1_FIXTURE)
    assert_array_equal(result.labels, np.repeat([0, 1, 2], [60, 30, 4]))
    result.save(tmp_path / "legacy.rhdb")
    assert_identical(rhdb.load(tmp_path / "legacy.rhdb"), result)
    result.recut(n_clusters=3).save(tmp_path / "current.rhdb")
    assert_array_equal(rhdb.load(tmp_path / "current.rhdb").labels, np.repeat([0, 1, 2, -1], [30, 30, 30, 4]))


def test_deep_hierarchy():
    X = (np.cumsum(10 * 1.0005 ** np.arange(3000))[:, None] + [0, 1, 2]).reshape(-1, 1)
    result = rhdb.hdbscan(X, 3, 2)
    assert result.recut(n_clusters=2000).n_clusters == 2000
    assert_array_equal(result.recut(n_clusters=3000).labels, np.arange(9000) // 3)


def test_fit_without_any_weight_raises():
    with pytest.raises(ValueError, match="n_clusters must be at most 0,"):
        rhdb.hdbscan(make_blobs(), sample_weight=np.zeros(300)).recut(n_clusters=1)
