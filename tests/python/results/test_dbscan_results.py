"""The centers, prediction and files of DBSCAN results and flat cuts, against brute-force definitions."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import radius_neighbors_graph

import rhdb
from support import DATA_GENERATORS, ENGINES, METRICS, make_blobs, make_metric_case


def draw_case(seed):
    """Returns rows, queries, integer weights or None, and parameters that give clusters and noise."""
    rng = np.random.default_rng(seed)
    rows = DATA_GENERATORS[seed % len(DATA_GENERATORS)](rng, 240, int(rng.integers(1, 4)))
    X, Y, min_samples = rows[:160], rows[160:] + rng.integers(-1, 2, (80, 1)) / 2, int(rng.integers(1, 8))
    weights = rng.integers(0, 4, len(X)).astype(float) if seed % 3 == 0 else None
    distances = np.sort(cdist(X, X))[:, min_samples]
    return X, Y, weights, max(float(np.quantile(distances, 0.6, method="lower")), 0.05), min_samples


def predict_by_nearest_core(X, Y, labels, is_core, eps):
    core_rows = np.flatnonzero(is_core)
    core_rows = core_rows[np.lexsort(X[core_rows].T[::-1])]
    distances = cdist(Y, X[core_rows])
    return np.where(distances.min(axis=1) <= eps, labels[core_rows[distances.argmin(axis=1)]], -1)


def reload_result(result, tmp_path):
    result.save(tmp_path / "model.rhdb")
    return rhdb.load(tmp_path / "model.rhdb")


@pytest.mark.parametrize("seed", range(32))
def test_dbscan_predicts_the_nearest_core_row(seed):
    X, Y, weights, eps, min_samples = draw_case(seed)
    options = {"sample_weight": weights, "min_cluster_size": [None, 12][seed % 5 == 0]}
    result = rhdb.dbscan(X, eps, min_samples, algorithm=ENGINES[seed // 4 % 4], **options)
    is_core = result.core_mask if weights is None else result.core_mask & (weights > 0)
    expected = predict_by_nearest_core(X, Y, result.labels, is_core, eps)
    for model in result, pickle.loads(pickle.dumps(result)):
        assert_array_equal(model.predict(Y), [expected, expected >= 0])
        assert_array_equal(model.predict(X).labels, result.labels)
        assert_array_equal(model.predict().labels, result.labels)
        assert_array_equal(model.core_mask, result.core_mask)
    precomputed = rhdb.dbscan(cdist(X, X), eps, min_samples, metric="precomputed", **options)
    assert_array_equal(precomputed.predict(cdist(X, X)).labels, precomputed.labels)


@pytest.mark.parametrize("seed", range(16))
def test_min_cluster_size_removes_only_small_clusters(seed):
    X, _, weights, eps, min_samples = draw_case(seed)
    unfiltered = rhdb.dbscan(X, eps, min_samples, sample_weight=weights)
    sizes = np.bincount(unfiltered.labels + 1, weights)[1:]
    min_size = int(np.sort(sizes)[len(sizes) // 2])
    result = rhdb.dbscan(X, eps, min_samples, sample_weight=weights, min_cluster_size=min_size)
    new_labels = np.append(np.where(sizes >= min_size, np.cumsum(sizes >= min_size) - 1, -1), -1)
    assert_array_equal(result.labels, new_labels[unfiltered.labels])
    assert_array_equal(result.core_mask, unfiltered.core_mask)
    assert_array_equal(result.sizes, np.bincount(result.labels + 1)[1:])
    assert (result.n_clusters, result.min_cluster_size) == ((sizes >= min_size).sum(), min_size)


@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (-1, ValueError), (2.5, TypeError)])
def test_invalid_min_cluster_size_is_named(value, error):
    with pytest.raises(error, match=f"min_cluster_size must be .*, but is {value}"):
        rhdb.dbscan(make_blobs(), min_cluster_size=value)


@pytest.mark.parametrize("seed", range(16))
def test_flat_cut_predicts_by_mutual_reachability(seed):
    X, Y, weights, distance, min_samples = draw_case(seed)
    clustering = rhdb.hdbscan(X, 4, min_samples, sample_weight=weights)
    result = clustering.cut_clusters(distance)
    assert_array_equal(result.labels, clustering.cut(distance), strict=True)
    assert_array_equal(result.core_mask, clustering.core_distances <= distance)
    assert (result.eps, result.min_samples, result.min_cluster_size) == (distance, min_samples, 4)
    distances = cdist(Y, X)
    repeats = 1 if weights is None else weights.astype(int)
    query_cores = np.sort(np.repeat(distances, repeats, axis=1))[:, [min_samples - 1]]
    reachabilities = np.maximum(np.maximum(distances, query_cores), clustering.core_distances)
    keys = np.broadcast_arrays(*X.T[::-1], distances, reachabilities)
    expected = np.where(reachabilities.min(axis=1) <= distance, result.labels[np.lexsort(keys)[:, 0]], -1)
    for model in result, pickle.loads(pickle.dumps(result)):
        assert_array_equal(model.predict(Y).labels, expected)
        assert_array_equal(model.predict(X).labels, result.labels)


@pytest.mark.parametrize("metric", [*METRICS, "canberra"])
@pytest.mark.parametrize("is_cut", [False, True])
def test_every_metric_has_centers_and_files(metric, is_cut, tmp_path):
    X, options, compute_distances = make_metric_case(metric)
    distances, weights = compute_distances(X, X), np.random.default_rng(0).integers(0, 4, len(X))
    eps = np.quantile(np.sort(distances)[:, 5], 0.6) * 1.001
    if is_cut:
        result = rhdb.hdbscan(X, 5, sample_weight=weights, **options).cut_clusters(eps)
    else:
        result = rhdb.dbscan(X, eps, 5, sample_weight=weights, **options)
    assert result.n_clusters > 1
    for label, medoid in enumerate(result.medoids):
        members = np.flatnonzero((result.labels == label) & (weights > 0))
        costs = distances[:, members] @ weights[members]
        assert medoid in members
        assert_allclose(costs[medoid], costs[members].min(), atol=1e-12)
        if metric not in ("cosine", "correlation", "haversine"):
            assert_allclose(result.centroids[label], np.average(X[members], 0, weights[members]), atol=1e-9)
    loaded = reload_result(result, tmp_path)
    assert type(loaded) is rhdb.DbscanClusters
    for name in "labels", "core_mask", "sizes", "centroids", "medoids", "eps", "min_samples", "metric":
        assert_array_equal(getattr(loaded, name), getattr(result, name), err_msg=name)
    assert_array_equal(loaded.predict(X).labels, result.labels)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_wide_float32_rows_predict_their_labels(algorithm):
    X = make_blobs(900, 70).astype(np.float32)
    result = rhdb.dbscan(X, 9.6, 12, algorithm=algorithm)
    assert (result.labels < 0).any()
    assert (result.labels[~result.core_mask] >= 0).any()
    assert_array_equal(result.predict(X).labels, result.labels)


def test_fitted_graph_is_identified(tmp_path):
    X, Y = make_blobs(), make_blobs(60, seed=1)
    # Each edge is stored in one direction, and there is no diagonal.
    graph = sparse.triu(radius_neighbors_graph(X, 0.5, mode="distance"), format="csr")
    result = rhdb.dbscan(graph, 0.5, 6, metric="precomputed")
    distances = cdist(Y, X)
    queries = sparse.csr_array(np.where(distances <= 0.5, distances, 0))
    for model in result, reload_result(result, tmp_path):
        assert_array_equal(model.predict(graph.tocoo()).labels, result.labels)
        assert_array_equal(model.predict(queries).labels, rhdb.dbscan(X, 0.5, 6).predict(Y).labels)
        with pytest.raises(ValueError, match="centroids requires feature vectors"):
            _ = model.centroids


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_assign_noise_selects_the_nearest_member(metric):
    X, Y = make_blobs() + 5, make_blobs(90, seed=1) + 5
    X[0, 0] = Y[0, 0] = np.nan
    X[1, 0] = Y[1, 0] = np.inf
    result = rhdb.dbscan(X, {"euclidean": 0.4, "canberra": 0.04}[metric], 6, metric=metric)
    members = np.flatnonzero(result.labels >= 0)
    for queries, rows in (Y, Y), (None, X):
        labels, probabilities = result.predict(queries)
        assert labels[:2].tolist() == [-3, -2]
        assert (labels == -1).any()
        assert_array_equal(probabilities[:2], [np.nan, 0])
        nearest = result.labels[members[cdist(rows, X[members], metric).argmin(axis=1)]]
        expected = np.where(labels == -1, nearest, labels)
        assert_array_equal(result.predict(queries, assign_noise=True), [expected, probabilities])


@pytest.mark.parametrize("X", [[[0, 0]], [[np.nan, 0]] * 3, [[0, 0], [5, 5], [np.inf, 0]]])
def test_result_without_clusters_is_complete(X, tmp_path):
    for fitted in rhdb.dbscan(X, 1, 10**15), rhdb.hdbscan(X).cut_clusters(np.inf):
        for result in fitted, reload_result(fitted, tmp_path):
            assert (result.sizes.shape, result.medoids.shape, result.centroids.shape) == ((0,), (0,), (0, 2))
            assert result.predict([[0, 0], [np.nan, 0]], assign_noise=True).labels.tolist() == [-1, -3]
            assert result.predict(np.empty((0, 2))).labels.shape == (0,)
            assert result.summarize_clusters().empty
            assert not result.core_mask.any()
            with pytest.raises(ValueError, match="2 columns"):
                result.predict([[0, 0, 0]])


def test_geographic_frames_keep_their_column_order():
    frame = pd.DataFrame(make_blobs() / 100 + [100, 40], columns=["lon", "lat"])
    result = rhdb.dbscan(frame, 1500, 5, metric="geographic")
    members = frame[result.labels >= 0].groupby(result.labels[result.labels >= 0])
    assert_allclose(result.centroids, members.mean(), atol=1e-4)
    assert_array_equal(result.predict(frame[["lat", "lon"]]).labels, result.labels)


@pytest.mark.parametrize("duplicate", [lambda result: result, copy.copy, copy.deepcopy])
def test_result_is_independent_of_public_arrays_and_x(duplicate):
    X, expected = make_blobs(), rhdb.dbscan(make_blobs(), 0.6)
    result = rhdb.dbscan(X, 0.6)
    X[:] = result.labels[:] = result.core_mask[:] = 0
    result = duplicate(result)
    pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas())
    assert_array_equal(result.centroids, expected.centroids)
    assert_array_equal(result.predict(make_blobs()).labels, expected.labels)


def test_estimator_exposes_an_independent_result():
    frame = pd.DataFrame(make_blobs(), range(300, 0, -1), ["x", "y"])
    model = pickle.loads(pickle.dumps(rhdb.DBSCAN(0.6).fit(frame)))
    assert_array_equal(model.result_.to_pandas().index, frame.index)
    model = rhdb.DBSCAN(0.6).fit(frame)
    model.labels_[:] = 0
    assert_array_equal(model.result_.labels, rhdb.dbscan(frame, 0.6).labels)


def make_noisy_sets(rng, row_count):
    """Returns boolean rows near three prototypes, among unrelated and empty rows."""
    prototypes = np.random.default_rng(0).random((3, 150)) < 0.15
    rows = prototypes[rng.integers(3, size=row_count)] ^ (rng.random((row_count, 150)) < 0.02)
    rows[::9] = rng.random(rows[::9].shape) < 0.1
    rows[::50] = False
    return rows


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize(
    ("metric", "convert"),
    [
        ("jaccard", np.asarray),
        ("hamming", np.asarray),
        ("cosine", sparse.csr_array),
        ("euclidean", sparse.csr_array),
    ],
)
def test_sparse_and_binary_rows_have_complete_results(metric, convert, is_cut, tmp_path):
    rng = np.random.default_rng(1)
    X, Y, weights = make_noisy_sets(rng, 200), make_noisy_sets(rng, 60), rng.integers(0, 3, 200)
    if convert is not np.asarray:
        X, Y = X * rng.uniform(1, 1.2, X.shape), Y * rng.uniform(1, 1.2, Y.shape)
    options = {"metric": metric, "sample_weight": weights}
    clustering = rhdb.hdbscan(convert(X), 10, **options)
    eps = np.quantile(clustering.core_distances, 0.3, method="lower") * 1.0001
    result = clustering.cut_clusters(eps) if is_cut else rhdb.dbscan(convert(X), eps, 10, **options)
    assert (result.n_clusters, result.metric) == (3, metric)
    is_member = (result.labels == np.arange(3)[:, None]) & (weights > 0)
    for model in result, reload_result(result, tmp_path):
        assert_array_equal(model.predict(convert(X)).labels, result.labels)
        assert_array_equal(result.labels[model.medoids], [0, 1, 2])
        summary = model.summarize_clusters()
        distances = cdist(np.stack(summary["center"]).astype(X.dtype), X, metric)
        assert_allclose(summary["radius"], np.where(is_member, distances, 0).max(axis=1), rtol=1e-6)
        assert model.plot(ax=Figure().subplots()).collections
        if not is_cut:
            is_core = result.core_mask & (weights > 0)
            distances = np.nan_to_num(cdist(Y, X[is_core], metric), nan=np.inf)
            nearest = result.labels[is_core][distances.argmin(axis=1)]
            assert_array_equal(
                model.predict(convert(Y)).labels, np.where(distances.min(axis=1) <= eps, nearest, -1)
            )


def test_embedding_results_describe_the_input_space(tmp_path):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(4, 40)), 100, axis=0) + 0.3 * rng.normal(size=(400, 40))
    frame = pd.DataFrame(X, [f"text {row}" for row in range(400)])
    clustering = rhdb.cluster_embeddings(frame, min_cluster_size=40)
    cut = clustering.cut_clusters(2 * np.quantile(clustering.core_distances, 0.9))
    for result in clustering, cut, reload_result(cut, tmp_path):
        assert (result.n_clusters, result.metric) == (4, "cosine")
        assert_array_equal(result.predict(frame).labels, result.labels)
        assert_array_equal(result.to_pandas().index, frame.index)
        summary = result.summarize_clusters()
        distances = cdist(np.stack(summary["center"]), X, "cosine") * (result.labels == np.arange(4)[:, None])
        assert_allclose(summary["radius"], distances.max(axis=1), rtol=1e-6)
        assert "cosine" in result._repr_html_()
        assert len(result.plot(ax=Figure().subplots(), s=3).collections[0].get_offsets()) == 400
