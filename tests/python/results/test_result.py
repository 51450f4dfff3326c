"""Centers, flat cuts, trees, plots and empty query batches."""

import pickle
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

import rhdb
from support import (
    DATA_GENERATORS,
    METRICS,
    assert_same_partition,
    draw_options,
    make_blobs,
    make_metric_case,
    make_nested_blobs,
    reference,
)


def assert_medoids(result, X, compute_distances, weights=1):
    assert len(result.medoids) == result.n_clusters > 0
    for label, medoid in enumerate(result.medoids):
        rows = np.flatnonzero(result.labels == label)
        costs = compute_distances(X[rows], X[rows]) @ (result.probabilities * weights)[rows]
        assert costs[rows == medoid] <= costs.min() * (1 + 1e-9)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("engine", ["auto", "brute"])
def test_centers_match_the_metric(metric, engine):
    X, options, compute_distances = make_metric_case(metric, 1500)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    result = rhdb.hdbscan(X, 60, 5, sample_weight=weights, algorithm=engine, **options)
    assert_medoids(result, X, compute_distances, weights)

    def transform_rows(X):
        if metric == "haversine":
            latitudes, longitudes = X.T
            X = np.column_stack(
                [
                    np.cos(latitudes) * np.cos(longitudes),
                    np.cos(latitudes) * np.sin(longitudes),
                    np.sin(latitudes),
                ]
            )
        return X - X.mean(axis=1, keepdims=True) if metric == "correlation" else X

    def normalize_rows(X):
        is_normalized = metric in ("haversine", "cosine", "correlation")
        return X / np.linalg.norm(X, axis=1, keepdims=True) if is_normalized else X

    member_weights = (result.labels == np.arange(result.n_clusters)[:, None]) * result.probabilities * weights
    expected = normalize_rows(
        member_weights @ normalize_rows(transform_rows(X)) / member_weights.sum(axis=1, keepdims=True)
    )
    assert_allclose(transform_rows(result.centroids), expected, atol=1e-10)


@pytest.mark.parametrize("p", [0.5, 1, 2])
def test_medoids_of_large_non_convex_clusters(p):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 2500)
    X = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), make_blobs(7500)[:2500] + 30])
    result = rhdb.hdbscan(X, 1500, 5, metric="minkowski", p=p)
    assert_medoids(result, X, lambda A, B: cdist(A, B, "minkowski", p=p))


def test_centroid_on_the_antimeridian():
    X = make_blobs(200 * 3)[:400] * 0.3 + [0, 180]
    X[:, 1] -= 360 * (X[:, 1] > 180)
    centroids = rhdb.hdbscan(X, 50, metric="geographic").centroids
    assert_allclose(np.abs(centroids), [[0, 180], [6, 180]], atol=0.1)
    frame = pd.DataFrame(X[:, ::-1], columns=["longitude", "latitude"])
    assert_array_equal(rhdb.hdbscan(frame, 50, metric="geographic").centroids, centroids[:, ::-1])


def test_whitened_centroids_are_means_or_raise():
    X = np.column_stack([make_blobs(), make_blobs(seed=1)[:, 1] + 1e6, np.full(300, 7.0)])
    for metric, rows in ("seuclidean", X), ("mahalanobis", X[:, :3]):
        result = rhdb.hdbscan(rows, 10, 3, metric=metric)
        expected = np.average(rows, axis=0, weights=result.probabilities * (result.labels == 0))
        assert_allclose(result.centroids[0], expected, rtol=1e-10)
    with pytest.raises(ValueError, match="dropped column 3"):
        rhdb.hdbscan(X, 10, 3, metric="mahalanobis").centroids  # noqa: B018
    model = rhdb.HDBSCAN(10, 3, metric="mahalanobis", store_centers="centroid").fit(X)
    assert_allclose(model.centroids_[:, 3], 7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "arccos"])
def test_sparse_centers_match_dense_centers(metric):
    X = make_metric_case("euclidean")[0]
    X[0] = np.nan
    dense, result = (rhdb.hdbscan(rows, 20, 2, metric=metric) for rows in (X, sparse.csr_array(X)))
    assert_allclose(result.centroids, dense.centroids, rtol=1e-9)
    assert_array_equal(result.medoids, dense.medoids)
    all_noise = rhdb.hdbscan(sparse.csr_array(X), 200, metric=metric)
    assert (all_noise.centroids.shape, all_noise.medoids.shape) == ((0, 4), (0,))


def test_precomputed_fit_has_exemplars_but_no_centers():
    result = rhdb.hdbscan(reference.euclidean(make_blobs()), 10, metric="precomputed")
    assert_array_equal(
        np.concatenate(result.exemplars), np.concatenate(rhdb.hdbscan(make_blobs(), 10).exemplars)
    )
    for name in "centroids", "medoids":
        with pytest.raises(ValueError, match=r"coordinates|feature vectors"):
            getattr(result, name)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(15))
def test_condensed_tree_and_exemplars_match_reference(seed, make_rows):
    rng = np.random.default_rng(seed)
    X, options = make_rows(rng, 150, 2), draw_options(rng)
    fit = reference.hdbscan(reference.euclidean(X), **options)
    clusters = sorted(fit.root.list_subtree(), key=lambda node: (node.birth, -len(node.rows), node.rows[0]))
    node_ids = {cluster: 150 + index for index, cluster in enumerate(clusters)}
    expected = [(node_ids[exit.cluster], exit.tree_lambda, row, 1) for row, exit in enumerate(fit.exits)]
    expected += [(node_ids[node.parent], node.birth, node_ids[node], len(node.rows)) for node in clusters[1:]]
    result = rhdb.hdbscan(X, **options)
    tree = result.condensed_tree
    assert tree.to_numpy()[["parent", "lambda_val", "child", "child_size"]].tolist() == sorted(expected)
    peak_rows = [
        row
        for row, exit in enumerate(fit.exits)
        if not exit.cluster.children and exit.score_lambda == exit.cluster.peak_lambda
    ]
    for label, node_id in enumerate(tree.selected):
        assert set(np.flatnonzero(fit.labels == label)) <= set(clusters[node_id - 150].rows)
        assert result.exemplars[label].tolist() == [row for row in peak_rows if fit.labels[row] == label]


@pytest.mark.parametrize("make_rows", DATA_GENERATORS[:3])
@pytest.mark.parametrize("distance", [0.3, 1, 2])
def test_flat_cut_is_dbscan_without_border_rows(make_rows, distance):
    X = make_rows(np.random.default_rng(3), 300, 2)
    peer = DBSCAN(distance, min_samples=4).fit(X)
    expected = np.where(np.isin(np.arange(300), peer.core_sample_indices_), peer.labels_, -1)
    result = rhdb.hdbscan(X, 12, 4)
    assert_same_partition(result.cut(distance, 1), expected)
    labels = result.cut(distance)
    assert_same_partition(labels, np.where(np.bincount(expected + 1)[expected + 1] >= 12, expected, -1))
    assert (np.diff(np.bincount(labels[labels >= 0])) <= 0).all()


def test_flat_cut_at_extreme_distances():
    result = rhdb.hdbscan([[0], [0], [5], [np.nan], [np.inf], [0.5]], 2, sample_weight=[1, 1, 1, 1, 1, 0])
    assert result.cut(0).tolist() == [0, 0, -1, -3, -2, -1]
    assert result.cut(1).tolist() == [0, 0, -1, -3, -2, 0]
    assert result.cut(np.inf).tolist() == [0, 0, 0, -3, -2, 0]
    for distance in -1, np.nan:
        with pytest.raises(ValueError, match="distance must be at least 0"):
            result.cut(distance)


def test_trees_export_to_pandas_and_networkx():
    X = make_nested_blobs()
    X[7] = np.nan
    result = rhdb.hdbscan(X, 10)
    condensed, single_linkage, spanning = (
        result.condensed_tree,
        result.single_linkage_tree,
        result.spanning_tree,
    )
    assert list(condensed.to_pandas()) == ["parent", "child", "lambda_val", "child_size"]
    assert_array_equal(single_linkage.to_pandas().iloc[:, 1:], result.linkage)
    assert_array_equal(spanning.to_pandas(), spanning.to_numpy())
    assert_array_equal(pickle.loads(pickle.dumps(spanning)).to_numpy(), spanning.to_numpy())
    assert nx.is_tree(spanning.to_networkx())
    assert sorted(weight for *_, weight in spanning.to_networkx().edges(data="weight")) == list(
        spanning.weights
    )
    for graph in condensed.to_networkx(), single_linkage.to_networkx():
        assert nx.is_arborescence(graph)
        for node, size in graph.nodes("size"):
            assert size == sum(other < 240 for other in nx.descendants(graph, node) | {node})


def test_repr_summarizes_the_result():
    assert repr(rhdb.hdbscan(make_blobs(), 10, algorithm="prim")) == (
        "<rhdb.Clustering: 3 clusters of 100, 100, 100 rows; 0.0% noise in 300 rows; engine prim>"
    )
    assert "8 clusters of 30, 30, 30, ..., 30 rows" in repr(rhdb.hdbscan(make_nested_blobs(), 10))
    assert "0 clusters; 100.0% noise" in repr(rhdb.hdbscan(make_blobs(), 200))


def count_colors(plot):
    """Returns the number of saturated colors that each cover more than 20 pixels of the rendered plot."""
    figure = Figure()
    ax = figure.subplots()
    assert plot(ax=ax) is ax
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3].reshape(-1, 3).astype(int)
    return (np.bincount(pixels[np.ptp(pixels, axis=1) > 50] @ [1 << 16, 1 << 8, 1]) > 20).sum()


def get_plot_methods(result):
    return result.plot, result.condensed_tree.plot, result.single_linkage_tree.plot, result.spanning_tree.plot


@pytest.mark.parametrize(("row_count", "column_count"), [(300, 1), (300, 2), (300, 6), (60_000, 2)])
def test_every_plot_shows_every_cluster(row_count, column_count):
    result = rhdb.hdbscan(make_blobs(row_count, column_count), row_count // 6, 5)
    assert result.n_clusters == 3
    assert min(map(count_colors, get_plot_methods(result))) >= 3


@pytest.mark.parametrize("X", [[[1, 2]], np.ones((20, 3)), [[np.nan, 0]] * 3, [[0, 1], [np.inf, 0], [2, 2]]])
def test_data_without_clusters_plots_in_gray(X):
    assert [count_colors(plot) for plot in get_plot_methods(rhdb.hdbscan(X))[:3]] == [0, 0, 0]
    count_colors(rhdb.hdbscan(X).spanning_tree.plot)


def test_plots_of_precomputed_distances_require_coordinates():
    result = rhdb.hdbscan(reference.euclidean(make_blobs()), 10, metric="precomputed")
    assert count_colors(lambda ax: result.plot(make_blobs(), ax=ax)) >= 3
    for plot in result.plot, rhdb.spanning_tree(make_blobs()).plot:
        with pytest.raises(ValueError, match=r"coordinates|feature vectors"):
            count_colors(plot)
    with pytest.raises(ValueError, match="each of the 300 fitted rows, but has 5"):
        count_colors(lambda ax: result.plot(make_blobs()[:5], ax=ax))


@pytest.mark.parametrize("metric", ["geographic", "haversine"])
def test_geographic_plots_have_longitude_on_x(metric, tmp_path):
    X = (make_blobs() + np.array([0, 100])) * (1 if metric == "geographic" else np.pi / 180)
    frame = pd.DataFrame(X, columns=["Latitude", "Longitude"])
    swapped_frame = frame[["Longitude", "Latitude"]]
    result = rhdb.hdbscan(X, 10, metric=metric)
    result.save(tmp_path / "model.rhdb")
    for plot in (
        result.plot,
        result.spanning_tree.plot,
        pickle.loads(pickle.dumps(result.spanning_tree)).plot,
        rhdb.load(tmp_path / "model.rhdb").plot,
        rhdb.hdbscan(swapped_frame, 10, metric=metric).plot,
        partial(result.plot, frame),
        partial(result.plot, swapped_frame),
    ):
        ax = plot(ax=Figure().subplots())
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("longitude", "latitude")
        assert_allclose(ax.collections[0].get_offsets().mean(axis=0), X.mean(axis=0)[::-1])


@pytest.mark.parametrize("metric", ["euclidean", "canberra", "precomputed"])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
def test_empty_batch_returns_empty_arrays(metric, convert):
    X = reference.euclidean(make_blobs()) if metric == "precomputed" else make_blobs() + 5
    model = rhdb.HDBSCAN(10, metric=metric).fit(X)
    result = model.result_
    for query in (
        result.predict,
        lambda Y: [result.predict_outlier_scores(Y), result.membership(Y), model.predict(Y)],
        partial(result.membership, top=2),
        partial(result.membership, top=1000),
        partial(rhdb.compat.approximate_predict, model, return_connecting_points=True),
    ):
        for actual, expected in zip(query(convert(X[:0])), query(X[:1]), strict=True):
            assert_array_equal(actual, expected[:0], strict=True)


def test_empty_batch_is_validated():
    result = rhdb.hdbscan(make_blobs(), 10)
    with pytest.raises(ValueError, match="2 columns"):
        result.predict(np.empty((0, 3)))
    with pytest.raises(ValueError, match="top must be at least 1"):
        result.membership(np.empty((0, 2)), top=0)
