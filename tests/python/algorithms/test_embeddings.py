"""Graph layouts are deterministic and separate the classes, and their queries are in the input space."""

import copy
import hashlib
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.estimator_checks import check_estimator

import rhdb
from support import METRICS, assert_identical, assert_same_partition, make_metric_case, run_python

# Exact neighbors, and approximate neighbors.
ROW_COUNTS = [600, 3000]


def make_embeddings(row_count, column_count=48, class_count=12, seed=0):
    """Returns float32 rows around random class centers, and their classes."""
    rng = np.random.default_rng(seed)
    centers, classes = rng.standard_normal((class_count, column_count)), np.arange(row_count) % class_count
    return rng.normal(centers[classes], 0.7).astype(np.float32), classes


@pytest.mark.parametrize(
    ("row_count", "class_count"), [(150, 3), (600, 12), (3000, 3), (3000, 12), (3600, 240)]
)
def test_default_call_recovers_the_classes(row_count, class_count):
    X, classes = make_embeddings(row_count, class_count=class_count)
    result = rhdb.cluster_embeddings(X)
    assert adjusted_rand_score(classes, result.labels) > 0.97
    assert result.approximate == result.layout.approximate == (row_count > 2048)
    assert ("approximate" in repr(result)) == result.approximate


def test_digits_cluster_better_than_raw_rows():
    X, classes = load_digits(return_X_y=True)
    raw_score = adjusted_mutual_info_score(classes, rhdb.hdbscan(X, 15, 10, metric="cosine").labels)
    assert adjusted_mutual_info_score(classes, rhdb.cluster_embeddings(X).labels) > max(0.85, raw_score)


@pytest.mark.parametrize("min_cluster_size", [None, 15])
@pytest.mark.parametrize("shape", [(300, 64), (1500, 384), (5000, 128)])
def test_isotropic_noise_has_no_clusters(shape, min_cluster_size):
    X = np.random.default_rng(1).standard_normal(shape)
    assert rhdb.cluster_embeddings(X, min_cluster_size).n_clusters == 0


def test_clusters_survive_a_majority_of_noise():
    X, classes = make_embeddings(600, class_count=4)
    noise = np.random.default_rng(2).standard_normal((2400, 48))
    assert adjusted_rand_score(classes, rhdb.cluster_embeddings(np.vstack([X, noise])).labels[:600]) > 0.97


def test_isolated_group_does_not_merge_the_other_classes():
    X, classes = load_digits(return_X_y=True)
    outliers = np.random.default_rng(0).normal(-X[0], 0.1, (200, 64))
    labels = rhdb.cluster_embeddings(np.vstack([X, outliers]), 60).labels
    assert adjusted_mutual_info_score(classes, labels[: len(X)]) > 0.8


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_result_equals_hdbscan_on_the_coordinates(row_count):
    X, _ = make_embeddings(row_count)
    result = rhdb.cluster_embeddings(X, 20, 7)
    assert_array_equal(result.layout.coordinates, rhdb.reduce_dimensions(X).coordinates)
    assert_identical(result, rhdb.hdbscan(result.layout.coordinates, 20, 7))
    assert_identical(result.recut(5), rhdb.hdbscan(result.layout.coordinates, 5, 7))
    assert_array_equal(result.recut(5).predict(X).labels, result.recut(5).labels)


@pytest.mark.parametrize("exact_neighbors", [False, True])
@pytest.mark.parametrize("n_components", [2, 8, 11])
def test_bits_do_not_depend_on_row_order_or_thread_count(n_components, exact_neighbors):
    X = make_embeddings(2600)[0].round()[np.r_[0:2600, 0:300]]
    options = {"n_components": n_components, "exact_neighbors": exact_neighbors, "n_epochs": 20}
    order = np.random.default_rng(0).permutation(len(X))
    result, permuted = (
        rhdb.cluster_embeddings(X[rows], n_jobs=n_jobs, **options)
        for rows, n_jobs in [(slice(None), 1), (order, 3)]
    )
    assert_array_equal(result.layout.coordinates[order], permuted.layout.coordinates)
    assert_array_equal(result.probabilities[order], permuted.probabilities)
    assert_same_partition(result.labels[order], permuted.labels)
    assert_array_equal(result.layout.coordinates[:300], result.layout.coordinates[2600:])
    assert_array_equal(result.labels[:300], result.labels[2600:])


def hash_layouts():
    digest = hashlib.sha256()
    for row_count, column_count in (500, 70), (2500, 70), (2500, 5):
        X = make_embeddings(row_count + 50, column_count)[0]
        layout = rhdb.reduce_dimensions(X[50:], n_epochs=10)
        digest.update(layout.coordinates.tobytes() + layout.transform(X[:50]).tobytes())
    return digest.hexdigest()


@pytest.mark.parametrize("max_level", ["avx2", "portable"])
def test_bits_do_not_depend_on_the_instruction_set(max_level):
    code = "from algorithms.test_embeddings import hash_layouts; print(hash_layouts())"
    assert run_python(code, os.environ | {"RHDB_SIMD": max_level}).strip() == hash_layouts()


def test_nested_inverted_file_preserves_neighborhoods():
    """With this many rows, the centroids have an inverted file of their own."""
    X, classes = make_embeddings(130_500, 16, 40)
    layout = rhdb.reduce_dimensions(X[500:], n_neighbors=8, n_epochs=12)
    search = NearestNeighbors(n_neighbors=1).fit(layout.coordinates)
    nearest = search.kneighbors(layout.transform(X[:500]), return_distance=False)[:, 0]
    assert layout.approximate
    assert np.mean(classes[500:][nearest] == classes[:500]) > 0.9


def test_clusters_below_the_int8_resolution_use_exact_neighbors():
    X, classes = make_embeddings(3000, class_count=6)
    result = rhdb.cluster_embeddings(X + 1e4 * (classes % 2)[:, None], metric="euclidean")
    assert not result.approximate
    assert adjusted_rand_score(classes, result.labels) > 0.97


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_prediction_in_the_input_space(row_count):
    X, classes = make_embeddings(row_count + 240)
    (X, Y), result = np.split(X, [row_count]), rhdb.cluster_embeddings(X[:row_count])
    assert_array_equal(result.predict(X), (result.labels, result.probabilities))
    assert_array_equal(result.membership(X[:50]), result.membership()[:50])
    labels = result.predict(Y).labels
    assert adjusted_rand_score(classes, np.r_[result.labels, labels]) > 0.97
    assert adjusted_rand_score(classes[row_count:], labels) > 0.95
    coordinates = result.layout.transform(Y)
    assert_array_equal(np.vstack([result.layout.transform(row) for row in Y[:20, None]]), coordinates[:20])
    assert result.layout.transform(Y[:0]).shape == (0, 8)
    with pytest.raises(ValueError, match="48 columns"):
        result.predict(coordinates)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_centers_are_in_the_input_space(metric):
    X = make_embeddings(600)[0].astype(np.float64)
    result = rhdb.cluster_embeddings(X, metric=metric)
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    assert (result.metric, result.n_clusters) == (metric, 12)
    for label in range(result.n_clusters):
        members = np.flatnonzero(result.labels == label)
        mean = np.average(rows[members], 0, result.probabilities[members])
        assert_allclose(
            result.centroids[label], mean / np.linalg.norm(mean) if metric == "cosine" else mean, atol=1e-12
        )
        costs = cdist(X[members], X[members], metric) @ result.probabilities[members]
        assert result.medoids[label] == members[costs.argmin()]
        assert set(result.exemplars[label]) <= set(members)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "seuclidean"])
@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_narrow_dtypes_equal_float32(dtype, metric, row_count):
    X = np.abs(20 * make_embeddings(row_count)[0]).clip(0, 127).astype(dtype)
    X[70] = np.nan if dtype == np.float16 else 0
    narrow, wide = (
        rhdb.cluster_embeddings(rows, metric=metric, n_epochs=5) for rows in (X, X.astype(np.float32))
    )
    assert_identical(narrow, wide)
    assert_array_equal(narrow.centroids, wide.centroids)
    assert_array_equal(pickle.loads(pickle.dumps(narrow)).layout.transform(X), wide.layout.coordinates)


def test_memory_layout_and_container_do_not_matter():
    X = make_embeddings(300)[0].astype(np.float16)
    expected = rhdb.reduce_dimensions(X).coordinates
    for rows in np.asfortranarray(X), X.astype(">f2"), X.repeat(2, axis=1)[:, ::2], pd.DataFrame(X), 4 * X:
        assert_array_equal(rhdb.reduce_dimensions(rows).coordinates, expected)


@pytest.mark.parametrize("metric", METRICS)
def test_every_native_metric_keeps_neighbors_close(metric):
    X, options, compute_distances = make_metric_case(metric)
    layout = rhdb.reduce_dimensions(X, **options)
    nearest = np.argsort(compute_distances(X, X), axis=1)[:, 1]
    ranks = cdist(layout.coordinates, layout.coordinates).argsort(axis=1).argsort(axis=1)
    assert np.median(ranks[np.arange(len(X)), nearest]) <= 6
    assert_array_equal(pickle.loads(pickle.dumps(layout)).transform(X), layout.coordinates)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_invalid_rows_are_labeled_as_in_hdbscan_and_affect_nothing(row_count):
    X = make_embeddings(row_count)[0]
    invalid = np.array([[np.nan], [np.inf], [0]], np.float32).repeat(48, axis=1)
    clean, result = rhdb.cluster_embeddings(X), rhdb.cluster_embeddings(np.vstack([invalid, X]))
    assert_array_equal(result.labels, np.r_[-3, -2, -1, clean.labels])
    assert_array_equal(result.probabilities, np.r_[np.nan, 0, 0, clean.probabilities])
    assert_array_equal(
        result.layout.coordinates, np.vstack([np.full((3, 8), np.nan), clean.layout.coordinates])
    )
    assert_array_equal(result.predict(invalid, assign_noise=True), ([-3, -2, -1], [np.nan, 0, 0]))
    assert_array_equal(result.membership(invalid)[1:], 0)


@pytest.mark.parametrize(
    "X",
    [
        *(make_embeddings(row_count)[0] for row_count in (1, 2, 3, 9)),
        np.ones((50, 4)),
        np.zeros((5, 4)),
        np.full((3, 2), np.nan),
    ],
)
def test_too_few_distinct_rows_are_noise(X):
    result = pickle.loads(pickle.dumps(rhdb.cluster_embeddings(X)))
    assert_array_equal(result.labels, rhdb.hdbscan(X, metric="cosine").labels)
    assert_array_equal(result.predict(X).labels, result.labels)
    assert result.predict(np.arange(1.0, X.shape[1] + 1)[None]).labels == [-1]


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_magnitudes_and_outliers(scale):
    X, classes = make_embeddings(3000)
    X = scale * X.astype(np.float64)
    X[::300] *= 1e30
    assert adjusted_rand_score(classes, rhdb.cluster_embeddings(X, metric="euclidean").labels) > 0.97


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_saved_and_copied_results_answer_identically(row_count, tmp_path):
    X, Y = np.split(make_embeddings(row_count + 40)[0], [row_count])
    result = rhdb.cluster_embeddings(X)
    expected_coordinates, expected_centroids = result.layout.transform(Y), result.recut().centroids
    X[:] = 0
    result.save(tmp_path / "result.rhdb")
    result.layout.save(tmp_path / "layout.rhdb")
    for restored in rhdb.load(tmp_path / "result.rhdb"), copy.deepcopy(result):
        assert_identical(restored, result)
        assert_array_equal(restored.predict(Y), result.predict(Y))
        assert_array_equal(restored.centroids, expected_centroids)
        assert (restored.approximate, restored.min_cluster_size) == (
            result.approximate,
            result.min_cluster_size,
        )
    for layout in rhdb.load(tmp_path / "layout.rhdb"), copy.deepcopy(result.layout):
        assert_array_equal(layout.transform(Y), expected_coordinates)


def test_plots_use_a_two_dimensional_layout():
    X, classes = make_embeddings(600)
    result, map_layout = rhdb.cluster_embeddings(X), rhdb.reduce_dimensions(X, 2)
    assert adjusted_rand_score(classes, rhdb.hdbscan(map_layout.coordinates, 25).labels) > 0.97
    for ax in result.plot(), result.layout.plot(classes), map_layout.plot():
        points = np.vstack([collection.get_offsets() for collection in ax.collections])
        assert_array_equal(np.unique(points, axis=0), np.unique(map_layout.coordinates, axis=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components must be from 1 to 128, but is 0"),
        ({"n_neighbors": 513}, "n_neighbors must be from 1 to 512, but is 513"),
        ({"n_epochs": 0}, "n_epochs must be at least 1"),
        ({"min_cluster_size": 1}, "min_cluster_size must be at least 2"),
        ({"min_samples": 0}, "min_samples must be at least 1"),
        ({"metric": "precomputed"}, "requires feature vectors"),
        ({"metric": "canberra"}, "native metric"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        rhdb.cluster_embeddings(make_embeddings(48)[0], **options)


def test_long_fit_stops_on_a_signal():
    code = """
import signal, numpy as np, rhdb
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    rhdb.reduce_dimensions(np.random.default_rng(0).random((50, 8)), n_epochs=10**12)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(code).strip() == "interrupted"


def test_transformer_passes_the_estimator_checks():
    check_estimator(rhdb.GraphLayout(n_components=2, metric="euclidean"), on_skip=None)
    X = pd.DataFrame(make_embeddings(100)[0]).add_prefix("feature_")
    frame = rhdb.GraphLayout(3).set_output(transform="pandas").fit_transform(X)
    assert_array_equal(frame, rhdb.reduce_dimensions(X, 3).coordinates)
