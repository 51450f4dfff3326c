"""The int8 and PCA filters never change the result, even on rows that quantize poorly."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhdb
from support import assert_identical, make_duplicate_rows, make_gaussian_mixture, reference, run_python


def make_normal(rng, row_count, column_count):
    return rng.standard_normal((row_count, column_count))


def make_dominant_column(rng, row_count, column_count):
    return (
        make_gaussian_mixture(rng, row_count, column_count)
        * np.r_[10 ** rng.uniform(1, 5), np.ones(column_count - 1)]
    )


def make_large_offset(rng, row_count, column_count):
    return make_gaussian_mixture(rng, row_count, column_count) + 1e6


def make_distant_outliers(rng, row_count, column_count):
    return make_gaussian_mixture(rng, row_count, column_count) * np.where(
        rng.random((row_count, 1)) < 0.02, 10 ** rng.uniform(3, 25), 1
    )


def make_separated_clusters(rng, row_count, column_count):
    return 1e4 * rng.standard_normal((4, column_count))[rng.integers(4, size=row_count)] + make_normal(
        rng, row_count, column_count
    )


def make_sparse_binary(rng, row_count, column_count):
    return rng.random((row_count, column_count)) < 0.03


def make_low_rank(rng, row_count, column_count):
    return make_gaussian_mixture(rng, row_count, 5) @ rng.standard_normal(
        (5, column_count)
    ) + 0.01 * make_normal(rng, row_count, column_count)


GENERATORS = [
    make_gaussian_mixture,
    make_duplicate_rows,
    make_normal,
    make_dominant_column,
    make_large_offset,
    make_distant_outliers,
    make_separated_clusters,
    make_sparse_binary,
    make_low_rank,
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("make_rows", GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_brute_force_is_identical_to_prim_and_kd_tree(seed, make_rows, dtype):
    rng = np.random.default_rng(seed)
    X = make_rows(rng, rng.integers(200, 1800), rng.choice([7, 33, 65, 130, 301])).astype(dtype)
    options = {"min_samples": rng.choice([1, 2, 5, 10, 40, 150]), "alpha": rng.choice([1, 1, 0.8, 1.4])}
    brute = rhdb.hdbscan(X, 8, algorithm="brute", **options)
    assert_identical(brute, rhdb.hdbscan(X, 8, algorithm="prim", **options))
    # In high dimensions Prim uses the same core distance code as brute force; the k-d tree does not.
    assert_identical(brute, rhdb.hdbscan(X, 8, algorithm="kd_tree", **options))
    expected = reference.core_distances(reference.distances(X), options["min_samples"])
    assert_allclose(brute.core_distances, expected, rtol=30 * np.finfo(dtype).eps)


def assert_matches_kd_tree(rows):
    X, Y = np.split(rows, [9001])
    brute, tree = (rhdb.hdbscan(X, 10, algorithm=algorithm) for algorithm in ("brute", "kd_tree"))
    assert_identical(brute, tree)
    for queries in (Y, Y[:1], 1e3 * Y[:20]):
        assert_array_equal(brute.predict(queries), tree.predict(queries))


@pytest.mark.parametrize(
    "make_rows",
    [
        make_gaussian_mixture,
        make_low_rank,
        make_separated_clusters,
        make_dominant_column,
        make_distant_outliers,
    ],
)
def test_fit_and_predict_match_kd_tree_across_many_tiles(make_rows):
    assert_matches_kd_tree(make_rows(np.random.default_rng(1), 9100, 260).astype(np.float32))


@pytest.mark.parametrize(("decay", "dtype"), [(0.66, np.float32), (0.72, np.float32), (0.8, np.float64)])
def test_fit_and_predict_match_kd_tree_on_decaying_spectrum(decay, dtype):
    """Variance decays as in real embeddings. src/index/brute/tests.rs checks each PCA configuration."""
    rows = make_normal(np.random.default_rng(1), 9100, 520) / np.arange(1, 521) ** decay
    assert_matches_kd_tree(rows.astype(dtype))


@pytest.mark.parametrize("min_samples", [90, 120, 300])
@pytest.mark.parametrize("make_rows", [make_gaussian_mixture, make_duplicate_rows, make_separated_clusters])
def test_large_min_samples_matches_kd_tree(make_rows, min_samples):
    X = make_rows(np.random.default_rng(2), 1200, 800).astype(np.float32)
    assert_identical(
        *(rhdb.hdbscan(X, 8, min_samples, algorithm=algorithm) for algorithm in ("brute", "kd_tree"))
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_that_differ_only_by_rounding_match_kd_tree(dtype, metric):
    """Offsets in a cluster are permutations of each other, so sums differ only in their last bits."""
    rng = np.random.default_rng(3)
    centers = 50 * rng.standard_normal((3, 300))
    offsets = rng.permuted(np.tile(rng.standard_normal(300), (3, 200, 1)), axis=2)
    X = np.concatenate([centers, *(centers[:, None] + offsets)]).astype(dtype)
    X = np.r_[X, np.zeros((1, 300), dtype), offsets[0].astype(dtype)]
    assert_identical(
        *(rhdb.hdbscan(X, 8, metric=metric, algorithm=algorithm) for algorithm in ("brute", "kd_tree"))
    )


def check_extreme_sums():
    """Codes of equal magnitude maximize the dot products, and opposite rows minimize them."""
    rng = np.random.default_rng(4)
    signs = rng.choice([-1, 1], (6, 200))[rng.integers(6, size=700)] * rng.choice([-1, 1], (700, 1))
    X = (signs * np.where(rng.random(signs.shape) < 0.01, -1, 1)).astype(np.float32)
    for rows in X, *(make_rows(rng, 700, 130) for make_rows in GENERATORS):
        assert_identical(*(rhdb.hdbscan(rows, 8, algorithm=algorithm) for algorithm in ("brute", "kd_tree")))
    assert_matches_kd_tree((make_normal(rng, 9100, 260) / np.arange(1, 261) ** 0.7).astype(np.float32))


def test_avx2_16_bit_accumulation_matches_kd_tree():
    run_python(
        "from algorithms import test_brute_force; test_brute_force.check_extreme_sums()",
        os.environ | {"RHDB_SIMD": "avx2"},
    )
