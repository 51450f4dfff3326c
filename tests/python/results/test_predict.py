"""New rows, weights and soft membership, against their definitions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, cityblock

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    METRICS,
    draw_options,
    make_blobs,
    make_metric_case,
    make_nested_blobs,
    reference,
    run_python,
)


def predict_by_definition(X, Y, options):
    """Computes each new row's label, probability, outlier score and membership, one row at a time."""
    D = reference.euclidean(np.vstack([X, Y]))
    D, query_distances = D[: len(X), : len(X)], D[len(X) :, : len(X)]
    fit, min_samples = reference.hdbscan(D, **options), options["min_samples"]
    members = [np.flatnonzero(fit.labels == label) for label in range(len(fit.selected))]
    core_distances, epsilon = reference.core_distances(D, min_samples), options["cluster_selection_epsilon"]
    outputs = []
    for distances in query_distances:
        core_distance = np.sort(distances)[min_samples - 1] if min_samples <= len(X) else np.inf
        edge_weights = np.maximum(np.maximum(core_distances, core_distance), distances / options["alpha"])
        row = np.lexsort([*X.T[::-1], distances, edge_weights])[0]
        cluster, distance, score_lambda = (
            fit.exits[row].cluster,
            fit.exits[row].distance,
            fit.exits[row].score_lambda,
        )
        if edge_weights[row] > distance:
            distance, score_lambda = edge_weights[row], min(score_lambda, 1 / edge_weights[row])
        while cluster.parent and score_lambda <= cluster.birth:
            cluster = cluster.parent
        label = fit.labels[row]
        if label >= 0 and fit.selected[label] is fit.root:
            label = label if reference.passes_root_rule(fit.root, distance, score_lambda, epsilon) else -1
        elif label >= 0 and score_lambda <= fit.selected[label].birth:
            label = -1
        cluster_distances = np.array(
            [0 if other == label else distances[rows].min() for other, rows in enumerate(members)]
        )
        strengths = (1 + score_lambda * cluster_distances) ** -4.0
        if len(strengths):
            nearest_labels = np.flatnonzero(cluster_distances == cluster_distances.min())
            peak_lambda = max(fit.selected[other].peak_lambda for other in nearest_labels)
            strengths *= min(1, score_lambda / peak_lambda) / strengths.sum()
        probability = min(1, score_lambda / fit.selected[label].peak_lambda) if label >= 0 else 0
        outputs.append((label, probability, cluster.compute_outlier_score(score_lambda), strengths))
    names = "labels", "probabilities", "scores", "membership"
    return SimpleNamespace(**dict(zip(names, map(np.array, zip(*outputs, strict=True)), strict=True)))


def make_random_case(seed, make_rows, dtype=np.float64):
    rng = np.random.default_rng(seed)
    rows = make_rows(rng, rng.integers(40, 230), rng.choice([1, 2, 2, 3, 5, 40])).astype(dtype)
    return rng, rows[30:], np.vstack([rows[:30], 2 * rows[:5] + 1]), draw_options(rng)


def assert_prediction_matches_fit(result, X):
    labels, probabilities = result.predict(X)
    assert_array_equal(labels, result.labels)
    assert_array_equal(probabilities, result.probabilities)
    assert_array_equal(result.predict_outlier_scores(X), result.outlier_scores)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(40))
def test_prediction_matches_definition(seed, make_rows):
    _, X, Y, options = make_random_case(seed, make_rows, [np.float32, np.float64][seed % 2])
    expected = predict_by_definition(X, Y, options)
    for engine in ENGINES:
        result = rhdb.hdbscan(X, algorithm=engine, **options)
        labels, probabilities = result.predict(Y)
        assert_array_equal(labels, expected.labels)
        assert_allclose(probabilities, expected.probabilities, rtol=1e-12)
        assert_allclose(result.predict_outlier_scores(Y), expected.scores, atol=1e-12)
        assert_allclose(result.membership(Y), expected.membership, rtol=1e-10)
        assert_prediction_matches_fit(result, X)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(25))
def test_membership_invariants(seed, make_rows):
    _, X, Y, options = make_random_case(seed, make_rows)
    result, rows = rhdb.hdbscan(X, **options), np.vstack([X, Y])
    (labels, probabilities), membership = result.predict(rows), result.membership(rows)
    assert membership.shape == (len(rows), result.n_clusters)
    assert_array_equal(membership[: len(X)], result.membership())
    assert (membership >= 0).all()
    assert (membership.sum(axis=1) <= 1).all()
    top = result.membership(rows, top=3)
    assert_array_equal(top.strengths, -np.sort(-membership, axis=1)[:, :3])
    assert_array_equal(top.labels, np.argsort(-membership, axis=1, kind="stable")[:, :3])
    assigned = result.predict(rows, assign_noise=True)
    assert_array_equal(assigned.probabilities, probabilities)
    assert_array_equal(assigned.labels[: len(X)], result.predict(assign_noise=True).labels)
    if result.n_clusters:
        is_member = labels >= 0
        assert_array_equal(membership.argmax(axis=1)[is_member], labels[is_member])
        assert_allclose(membership.sum(axis=1)[is_member], probabilities[is_member], rtol=1e-10)
        assert assigned.labels.min() >= 0
        assert_array_equal(membership[np.arange(len(rows)), assigned.labels], membership.max(axis=1))


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(15))
def test_recut_prediction_matches_fit(seed, make_rows):
    rng, X, _, options = make_random_case(seed, make_rows)
    fit = rhdb.hdbscan(X, sample_weight=rng.integers(0, 3, len(X)), **options)
    recuts = [fit.recut(cluster_selection_persistence=0.3), fit.recut(cluster_selection_epsilon_max=4.5)]
    for result in recuts + ([fit.recut(n_clusters=fit.n_clusters)] if fit.n_clusters > 1 else []):
        assert_prediction_matches_fit(result, X)
        assert_allclose(
            result.membership().sum(axis=1)[result.labels >= 0], result.probabilities[result.labels >= 0]
        )


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_queries_are_independent_of_row_order(seed, make_rows):
    rng, X, Y, options = make_random_case(seed, make_rows)
    order = rng.permutation(len(X))
    result, other = rhdb.hdbscan(X, n_jobs=1, **options), rhdb.hdbscan(X[order], **options)
    label_map = np.full(result.n_clusters + 1, -1)
    label_map[result.labels[order]] = other.labels
    for assign in False, True:
        prediction, other_prediction = (
            result.predict(Y, assign_noise=assign),
            other.predict(Y[::-1], assign_noise=assign),
        )
        assert_array_equal(label_map[prediction.labels], other_prediction.labels[::-1])
        assert_array_equal(prediction.probabilities, other_prediction.probabilities[::-1])
    assert_array_equal(result.membership(Y), other.membership(Y)[:, label_map[:-1]])
    assert_array_equal(result.centroids, other.centroids[label_map[:-1]])
    assert_array_equal(X[result.medoids], X[order][other.medoids[label_map[:-1]]])


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(30))
def test_integer_weights_equal_repeated_rows(seed, make_rows):
    rng, X, Y, options = make_random_case(seed, make_rows)
    weights = rng.choice([0, 1, 1, 1, 2, 3, 15], len(X))
    repeated_rows = np.repeat(X, weights, axis=0)
    expected = rhdb.hdbscan(repeated_rows, **options)
    for engine in ENGINES:
        result = rhdb.hdbscan(X, sample_weight=weights, algorithm=engine, **options)
        for name in "labels", "probabilities", "outlier_scores", "core_distances":
            assert_array_equal(np.repeat(getattr(result, name), weights), getattr(expected, name), name)
        assert_array_equal(result.persistence, expected.persistence)
        assert_array_equal(result.centroids, expected.centroids)
        assert_array_equal(X[result.medoids], repeated_rows[expected.medoids])
        assert_array_equal(np.repeat(result.cut(1.0), weights), expected.cut(1.0))
        assert_array_equal(result.predict(Y), expected.predict(Y))
        # Zero-weight rows must get the outputs of new rows.
        assert_array_equal((result.labels, result.probabilities), expected.predict(X))
        assert_array_equal(result.outlier_scores, expected.predict_outlier_scores(X))
        assert_array_equal(result.membership(), expected.membership(X))


def test_fractional_weights_sum_to_whole_rows():
    X = make_blobs()
    result = rhdb.hdbscan(np.repeat(X, 4, axis=0), 10, sample_weight=np.full(1200, 0.25))
    assert_array_equal(result.probabilities[::4], rhdb.hdbscan(X, 10).probabilities)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("weight_scale", [1, 1 / 8, 1 / 256])
def test_core_distances_with_weights_that_vary_by_region(weight_scale, make_rows):
    """A core distance spans a few rows where weights are large, and up to hundreds elsewhere."""
    rng = np.random.default_rng(5)
    X = make_rows(rng, 1203, 3)
    weights = rng.integers(1, 5, len(X)) * np.where(X[:, 0] < np.median(X[:, 0]), weight_scale, 1)
    D = reference.euclidean(X)
    reaches_min_samples = weights[D.argsort()].cumsum(axis=1) >= 9
    expected = np.where(reaches_min_samples, np.sort(D), np.inf).min(axis=1)
    for engine in ENGINES:
        assert_array_equal(rhdb.core_distances(X, 9, sample_weight=weights, algorithm=engine), expected)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_invalid_weights_raise(weight):
    with pytest.raises(ValueError, match=r"sample_weight must be finite and not negative.* row 1"):
        rhdb.hdbscan([[0], [1]], sample_weight=[1, weight])


def test_all_zero_weights_yield_only_noise():
    result = rhdb.hdbscan(make_blobs(), sample_weight=np.zeros(300))
    assert set(result.labels) == set(result.predict(make_blobs(), assign_noise=True).labels) == {-1}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("engine", ["auto", "brute"])
def test_prediction_matches_precomputed_distances(metric, engine):
    X, options, compute_distances = make_metric_case(metric)
    X, Y = X[:200], X[200:]
    result = rhdb.hdbscan(X, 8, 4, algorithm=engine, **options)
    assert_prediction_matches_fit(result, X)
    D = compute_distances(X, X)
    np.fill_diagonal(D, 0)
    precomputed = rhdb.hdbscan(D, 8, 4, metric="precomputed")
    assert_prediction_matches_fit(precomputed, D)
    assert result.n_clusters > 1
    for assign in False, True:
        expected = precomputed.predict(compute_distances(Y, X), assign_noise=assign)
        assert_allclose(result.predict(Y, assign_noise=assign), expected, rtol=1e-6)
    assert_allclose(result.membership(Y), precomputed.membership(compute_distances(Y, X)), rtol=1e-5)


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_weights_with_precomputed_distances(as_matrix):
    rng = np.random.default_rng(0)
    X, weights = DATA_GENERATORS[0](rng, 200, 2), rng.integers(0, 4, 200)
    D, expected = reference.euclidean(X), rhdb.hdbscan(X, 8, sample_weight=weights)
    result = rhdb.hdbscan(as_matrix(D), 8, metric="precomputed", sample_weight=weights)
    assert_array_equal((result.labels, result.probabilities), (expected.labels, expected.probabilities))
    Y = X[:70] + 0.1
    assert_allclose(result.predict(as_matrix(cdist(Y, X))), expected.predict(Y))
    assert_allclose(result.membership(as_matrix(cdist(Y, X))), expected.membership(Y))


@pytest.mark.parametrize(
    ("metric", "convert_rows"),
    [
        ("canberra", np.asarray),
        (cityblock, np.asarray),
        ("euclidean", sparse.csr_array),
        ("cosine", sparse.csr_array),
    ],
)
def test_prediction_with_scikit_learn_metrics(metric, convert_rows):
    X = DATA_GENERATORS[0](np.random.default_rng(2), 150, 3)
    X[:2, 0] = np.nan, np.inf
    result = rhdb.hdbscan(convert_rows(X), 6, metric=metric)
    assert result.n_clusters > 1
    assert_prediction_matches_fit(result, convert_rows(X))
    assert_prediction_matches_fit(result, X)
    assert_array_equal(
        result.membership(top=1).labels[:, 0], np.maximum(result.predict(assign_noise=True)[0], -1)
    )
    with pytest.raises(ValueError, match="the 3 columns of the fitted rows, but have 2"):
        result.predict(X[:, :2])


def test_approximate_prediction_matches_fit():
    X = np.random.default_rng(0).standard_normal((20_000, 40))
    result = rhdb.hdbscan(X, 3, 5, algorithm="nn_descent", n_neighbors=5, cluster_selection_method="leaf")
    assert (result.core_distances > rhdb.core_distances(X, 5)).any()
    assert_prediction_matches_fit(result, X)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
def test_large_prediction_matches_fit(make_rows):
    X = make_rows(np.random.default_rng(1), 60_000, 3)
    assert_prediction_matches_fit(rhdb.hdbscan(X, 40, cluster_selection_method="leaf"), X)


def test_distant_rows_in_hierarchy_of_linear_depth():
    starts = np.cumsum(10 * 1.00005 ** np.arange(50_000))
    result = rhdb.hdbscan((starts[:, None] + [0, 1, 2]).reshape(-1, 1), 3, 2)
    offsets = np.geomspace(1, 1e4, 20_000)
    assert_allclose(result.predict_outlier_scores(10 - offsets[:, None]), 1 - 1 / (offsets + 1), rtol=1e-9)


def test_prediction_with_epsilon_and_single_cluster():
    assert_prediction_matches_fit(
        rhdb.hdbscan(make_nested_blobs(), 10, cluster_selection_epsilon=5), make_nested_blobs()
    )
    X = make_blobs()[:40]
    result = rhdb.hdbscan(X, 25, 5, cluster_selection_method="leaf", allow_single_cluster=True)
    assert_prediction_matches_fit(result, X)
    assert result.membership().shape == (40, 1)
    assert rhdb.hdbscan(X, 25, 5).membership().shape == (40, 0)
    assert rhdb.hdbscan(X, 25, 5).membership(X, top=2).labels.shape == (40, 0)


def test_new_rows_between_duplicates_and_a_distant_row():
    result = rhdb.hdbscan([[0]] * 10 + [[1000]] * 10 + [[400]])
    Y, expected = [[0], [10], [100], [-400]], np.array([1, 1, 4 / 11, 1 / 11])
    assert_allclose(result.predict(Y).probabilities, expected)
    assert_allclose(result.predict_outlier_scores(Y), 1 - expected)
    assert_allclose(result.membership(Y).sum(axis=1), expected)


def test_membership_with_duplicates_is_finite():
    result = rhdb.hdbscan(np.vstack([make_blobs(), np.full((30, 2), 90.0)]), 10)
    assert np.isfinite(result.membership()).all()
    assert result.predict([[90, 90], [90, 90.001]]).labels.tolist() == [3, 3]
    assert result.predict_outlier_scores([[90, 90.001]]).tolist() == [0]


@pytest.mark.parametrize("engine", ["kd_tree", "ball_tree", "brute"])
def test_invalid_and_distant_rows(engine):
    result = rhdb.hdbscan(make_blobs().astype(np.float32), 10, algorithm=engine)
    Y = [[np.nan, 0], [np.inf, 0], [1e300, -1e300], [1e30, 0], [0, 0]]
    labels, probabilities = result.predict(Y)
    assert labels.tolist() == [-3, -2, -1, -1, 0]
    assert_array_equal(probabilities[:4], [np.nan, 0, 0, 0])
    assert_array_equal(result.predict_outlier_scores(Y)[:4], [np.nan, 1, 1, 1])
    assert_array_equal(result.membership(Y)[:4], 0)
    assert result.predict(Y, assign_noise=True).labels[:2].tolist() == [-3, -2]
    assert rhdb.hdbscan(make_blobs() + 30, 10, metric="cosine").predict(
        [[0, 0]], assign_noise=True
    ).labels == [-1]


def test_new_rows_accept_every_container_type():
    X = make_blobs().round()
    result = rhdb.hdbscan(X, 10)
    containers = (
        X.tolist(),
        np.asfortranarray(X),
        X.astype(">i2"),
        pd.DataFrame(X),
        sparse.coo_array(X),
        pl.DataFrame(X),
    )
    for Y in containers:
        assert_prediction_matches_fit(result, Y)


def test_result_is_independent_of_later_changes_to_input():
    for metric in "euclidean", "canberra":
        X = make_blobs()
        result = rhdb.hdbscan(X, 10, metric=metric)
        X[:] = 0
        assert_prediction_matches_fit(result, make_blobs())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_must_match_fit(frame):
    X = frame(dict(zip("xy", make_blobs().T, strict=True)))
    result = rhdb.hdbscan(X, 10)
    assert_prediction_matches_fit(result, make_blobs())
    for run_query in result.predict, result.membership, result.predict_outlier_scores:
        with pytest.raises(ValueError, match="same order, but its column 0 is 'y' and theirs is 'x'"):
            run_query(X[["y", "x"]])
        with pytest.raises(ValueError, match="the 2 columns of the fitted rows, but have 3"):
            run_query(np.zeros((4, 3)))
        with pytest.raises(ValueError, match="reshape"):
            run_query([1, 2])


def test_invalid_queries_raise():
    D = reference.euclidean(make_blobs())
    result = rhdb.hdbscan(D, 10, metric="precomputed")
    with pytest.raises(ValueError, match="need 300 columns"):
        result.predict(make_blobs())
    with pytest.raises(ValueError, match="NaN or negative, but row 0"):
        result.predict(-D)
    with pytest.raises(ValueError, match="Pass the distances"):
        result.membership()
    with pytest.raises(ValueError, match="top must be at least 1"):
        result.membership(D, top=0)
    with pytest.raises(ValueError, match="radians"):
        rhdb.hdbscan(make_blobs() / 50, metric="haversine").predict([[48.85, 2.35]])


def test_oversized_membership_matrix_raises_before_computing():
    result = rhdb.hdbscan((np.arange(600_000) // 2 * 9 + np.arange(600_000) % 2)[:, None], 2)
    with pytest.raises(MemoryError, match=r"600,000 rows in 300,000 clusters requires 1440\.00 GB.*top="):
        result.membership()


def test_queries_work_after_a_fork_and_stop_on_a_signal():
    code = """
import multiprocessing, signal, numpy as np, rhdb
X = np.random.default_rng(0).random((300_000, 2))
result = rhdb.hdbscan(X, 4, cluster_selection_method="leaf")
def run_query():
    assert (result.predict(X[:5000]).labels == result.labels[:5000]).all()
    assert result.membership(X[:1]).shape == (1, result.n_clusters)
run_query()
child = multiprocessing.get_context("fork").Process(target=run_query)
child.start(), child.join()
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    result.membership(np.tile(X, (10, 1)), top=1)
except KeyboardInterrupt:
    run_query()
    print(child.exitcode, "stopped")
"""
    assert run_python(code).split() == ["0", "stopped"]
