"""Results are bit-identical for every row order, engine, thread count and instruction set."""

import hashlib
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    assert_identical,
    assert_same_partition,
    draw_options,
    run_python,
)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean", "mahalanobis"])
@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(4))
def test_result_is_independent_of_row_order(seed, make_rows, metric):
    rng = np.random.default_rng(seed)
    X, order = (
        make_rows(rng, 3000, 2 + seed).astype([np.float32, np.float64][seed % 2]),
        rng.permutation(3000),
    )
    options = draw_options(rng) | {"metric": metric}
    result, shuffled = rhdb.hdbscan(X, **options), rhdb.hdbscan(X[order], **options)
    assert_same_partition(result.labels[order], shuffled.labels)
    for name in "probabilities", "outlier_scores", "core_distances":
        assert_array_equal(getattr(result, name)[order], getattr(shuffled, name))
    assert_array_equal(np.sort(result.persistence), np.sort(shuffled.persistence))


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
def test_result_is_independent_of_engine_and_thread_count(make_rows):
    X = make_rows(np.random.default_rng(5), 17_000, 3).astype(np.float32)
    expected = rhdb.hdbscan(X, 10, n_jobs=1)
    for engine in ENGINES:
        assert_identical(rhdb.hdbscan(X, 10, algorithm=engine, n_jobs=3), expected)
    X = make_rows(np.random.default_rng(6), 150_000, 2)
    assert_identical(rhdb.hdbscan(X, 10, n_jobs=1), rhdb.hdbscan(X, 10, n_jobs=5))


def compute_fingerprint():
    digest, rng = hashlib.sha256(), np.random.default_rng(0)
    metrics = [{}, {"metric": "cosine"}, {"metric": "minkowski", "p": 1.3}, {"metric": "mahalanobis"}]
    shapes = [(900, 2), (900, 3), (900, 11), (600, 200), (150, 5), (70, 70), (400, 20), (300, 64)]
    for index, (row_count, column_count) in enumerate(shapes):
        for dtype in np.float32, np.float64:
            X, options = (
                DATA_GENERATORS[index % 4](rng, row_count, column_count).astype(dtype),
                draw_options(rng) | metrics[index // 2],
            )
            for engine in [*ENGINES, "nn_descent"]:
                result = rhdb.hdbscan(X, algorithm=engine, **options)
                for values in result.labels, result.probabilities, result.outlier_scores, result.linkage:
                    digest.update(values.tobytes())
    return digest.hexdigest()


@pytest.mark.parametrize("max_simd_level", ["avx2", "portable"])
def test_result_is_independent_of_instruction_set(max_simd_level):
    code = "import rhdb, algorithms.test_determinism as t; print(rhdb.simd_level(), t.compute_fingerprint())"
    simd_level, digest = run_python(code, os.environ | {"RHDB_SIMD": max_simd_level}).split()
    assert simd_level in (max_simd_level, "portable", "neon")
    assert digest == compute_fingerprint()
