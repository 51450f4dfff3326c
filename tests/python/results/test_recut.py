"""A recut equals a new fit, and its selection parameters match those of the hdbscan package."""

import pickle

import hdbscan
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhdb
from support import (
    DATA_GENERATORS,
    assert_identical,
    assert_same_partition,
    draw_options,
    make_blobs,
    make_gaussian_mixture,
    make_nested_blobs,
)


def draw_recut_options(rng):
    options = draw_options(rng)
    del options["min_samples"], options["alpha"]
    return options | {
        "cluster_selection_persistence": rng.choice([0, 0, 0.2, 1.5]),
        "cluster_selection_epsilon_max": options["cluster_selection_epsilon"] + rng.choice([np.inf, 0.5, 2]),
    }


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(20))
def test_recut_equals_new_fit(seed, make_rows):
    rng = np.random.default_rng(seed)
    X = make_rows(rng, 300, 2)
    fit_options = {
        "min_samples": 1 + seed % 6,
        "sample_weight": rng.integers(0, 3, 300) if seed % 3 == 0 else None,
    }
    options = draw_recut_options(rng)
    result = rhdb.hdbscan(X, **fit_options, **options)
    for _ in range(5):
        changes = {
            name: value
            for name, value in draw_recut_options(rng).items()
            if "epsilon" in name or rng.random() < 0.5
        }
        options |= changes
        result, expected = result.recut(**changes), rhdb.hdbscan(X, **fit_options, **options)
        assert_identical(result, expected)
        assert result.score == expected.score
        assert_array_equal(result.predict(X).labels, result.labels)
    assert_identical(pickle.loads(pickle.dumps(result)), result)


def test_merged_duplicates_keep_their_lambdas():
    X = [[0]] * 10 + [[1000]] * 10 + [[400]]
    result = rhdb.hdbscan(X, cluster_selection_persistence=1, allow_single_cluster=True)
    assert result.labels.tolist() == [0] * 10 + [-1] * 11
    assert_allclose(result.outlier_scores, np.repeat([0, 1 - (2 / 600) / (11 / 400), 10 / 11], [10, 10, 1]))
    assert set(result.condensed_tree.to_numpy()["lambda_val"]) == {1 / 400, 2 / 600}
    assert result.recut(cluster_selection_epsilon=1).labels.tolist() == [0] * 20 + [-1]


def test_recut_keeps_min_samples():
    assert_identical(rhdb.hdbscan(make_nested_blobs(), 7).recut(40), rhdb.hdbscan(make_nested_blobs(), 40, 7))


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(10))
def test_simplification_is_independent_of_row_order(seed, make_rows):
    rng = np.random.default_rng(seed)
    X, permutation, options = make_rows(rng, 400, 2), rng.permutation(400), draw_recut_options(rng)
    options["cluster_selection_persistence"] = rng.choice([0.1, 0.5, 2])
    result, other = rhdb.hdbscan(X, **options), rhdb.hdbscan(X[permutation], **options, algorithm="prim")
    assert_same_partition(result.labels[permutation], other.labels)
    assert_array_equal(result.probabilities[permutation], other.probabilities)
    assert result.score == other.score
    assert np.isfinite(result.outlier_scores).all()


@pytest.mark.parametrize(
    "option",
    [
        {"cluster_selection_persistence": 0.5},
        {"cluster_selection_persistence": 3.0},
        {"cluster_selection_persistence": 1.0, "cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon_max": 0.2},
        {"cluster_selection_epsilon_max": 0.6, "allow_single_cluster": True},
        {"cluster_selection_epsilon_max": 0.1, "cluster_selection_method": "leaf"},
    ],
)
@pytest.mark.parametrize("seed", range(6))
def test_matches_hdbscan_package_without_ties(seed, option):
    X = make_gaussian_mixture(np.random.default_rng(seed), 600, 2)
    expected = hdbscan.HDBSCAN(8, 1, algorithm="generic", **option).fit(X)
    assert_same_partition(rhdb.hdbscan(X, 8, 2, **option).labels, expected.labels_)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_cluster_size", 1),
        ("n_clusters", 0),
        ("n_clusters", 2.5),
        ("n_clusters", 10**15),
        ("cluster_selection_persistence", -1),
        ("cluster_selection_epsilon_max", np.nan),
    ],
)
def test_invalid_parameter_is_named_in_error(name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} must be"):
        rhdb.hdbscan(make_blobs()).recut(**{name: value})
