"""The approximate engine is close to the exact result, reproducible, and used only on request."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import rhdb
from support import assert_identical


def make_embeddings(row_count, column_count, center_count, seed=0):
    rng = np.random.default_rng(seed)
    latent = 3 * rng.standard_normal((center_count, 24))[rng.integers(center_count, size=row_count)]
    return ((latent + rng.standard_normal((row_count, 24))) @ rng.standard_normal((24, column_count))).astype(
        np.float32
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_result_is_close_to_exact(metric):
    X = make_embeddings(12_000, 48, 40)
    exact = rhdb.hdbscan(X, 15, 10, metric=metric)
    approximate = rhdb.hdbscan(X, 15, 10, metric=metric, algorithm="nn_descent")
    assert approximate.approximate
    assert not exact.approximate
    assert (approximate.core_distances >= exact.core_distances).all()
    assert 1 <= approximate.spanning_tree.weights.sum() / exact.spanning_tree.weights.sum() < 1.001
    assert adjusted_rand_score(exact.labels, approximate.labels) > 0.98


def test_graph_components_are_joined_by_exact_edges():
    rng = np.random.default_rng(0)
    X = 10 * rng.standard_normal((40, 48))[rng.integers(40, size=12_000)] + rng.standard_normal((12_000, 48))
    approximate, exact = (
        rhdb.spanning_tree(X, algorithm=engine).weights for engine in ("nn_descent", "brute")
    )
    assert_array_equal(approximate[-39:], exact[-39:])


def test_sampled_component_search_is_accurate_and_independent_of_thread_count():
    X = make_embeddings(66_000, 260, 90)
    exact = rhdb.hdbscan(X, 15, 5)
    approximate, multithreaded = (
        rhdb.hdbscan(X, 15, 5, algorithm="nn_descent", seed=3, n_jobs=thread_count) for thread_count in (1, 3)
    )
    assert_identical(approximate, multithreaded)
    assert 1 <= approximate.spanning_tree.weights.sum() / exact.spanning_tree.weights.sum() < 1.001
    assert adjusted_rand_score(exact.labels, approximate.labels) > 0.98


def test_seed_and_n_neighbors_affect_the_result():
    X = np.random.default_rng(0).standard_normal((30_000, 40), np.float32)
    first, second, longer = (
        rhdb.core_distances(X, 5, algorithm="nn_descent", seed=seed, n_neighbors=count)
        for seed, count in [(0, 5), (1, 5), (0, 40)]
    )
    assert (first != second).any()
    assert longer.sum() < min(first.sum(), second.sum())


@pytest.mark.parametrize("row_count", [1, 2, 3, 17, 200])
def test_small_inputs_match_exact(row_count):
    X = np.repeat(make_embeddings(row_count, 9, 2), 1 + np.arange(row_count) % 30, axis=0)
    assert_array_equal(rhdb.hdbscan(X, algorithm="nn_descent").labels, rhdb.hdbscan(X).labels)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"min_samples": 600}, "at most 512"),
        ({"min_samples": 20, "n_neighbors": 10}, "n_neighbors"),
        ({"metric": "precomputed"}, "precomputed"),
    ],
)
def test_invalid_options_raise(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        rhdb.hdbscan(1 - np.eye(50), algorithm="nn_descent", **options)
