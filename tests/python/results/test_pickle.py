"""Pickles and copies of results, including the pickles that version 0.1.0 wrote."""

import copy
import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import rhdb
from rhdb import compat
from support import assert_identical, make_blobs, make_nested_blobs

# Written by tests/fixtures/write_pickles.py.
FIXTURE = pickle.loads(
    lzma.decompress((Path(__file__).parents[2] / "fixtures/pickles-0.1.0.xz").read_bytes())
)
X = FIXTURE["X"]
EXPECTED_LABELS = np.repeat([0, 1, 2], [20, 16, 12])


def parametrize_fixtures(*prefixes):
    return pytest.mark.parametrize("name", [name for name in FIXTURE["pickles"] if name.startswith(prefixes)])


def load_fixture(name):
    return pickle.loads(FIXTURE["pickles"][name])


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def get_queries(name):
    if name.startswith("precomputed"):
        return cdist(X, X)
    return pd.DataFrame(X, columns=["x", "y"]) if "frame" in name else X


def draw_plot(plot, *args):
    ax = plot(*args, ax=Figure().subplots())
    assert ax.collections
    return ax


def assert_usable(result, queries):
    assert_array_equal(result.labels, EXPECTED_LABELS)
    assert_array_equal(result.predict(queries).labels, EXPECTED_LABELS)
    assert_array_equal(result.membership(queries).argmax(axis=1), EXPECTED_LABELS)
    assert result.recut(14).sizes.tolist()[0] >= 20
    assert result.recut(14).n_clusters == 2
    draw_plot(result.plot, X)


@parametrize_fixtures("clustering", "precomputed")
def test_released_clustering_loads(name):
    result = load_fixture(name)
    assert_usable(result, get_queries(name))
    assert_identical(round_trip(result), result)
    if name.startswith("clustering"):
        assert_array_equal(result.labels[result.medoids], [0, 1, 2])
        assert_allclose(result.centroids, [[10, 60], [35, 35], [60, 10]], atol=1)
        draw_plot(result.spanning_tree.plot)
    if "frame" in name:
        with pytest.raises(ValueError, match="order"):
            result.predict(get_queries(name)[["y", "x"]])


@parametrize_fixtures("estimator", "compat")
def test_released_hdbscan_estimator_loads(name):
    model, queries = load_fixture(name), get_queries(name)
    assert_usable(model.result_, queries)
    assert_array_equal(model.labels_, EXPECTED_LABELS)
    assert_array_equal(compat.approximate_predict(model, queries)[0], EXPECTED_LABELS)
    assert model.outlier_scores_.shape == (len(X),)
    draw_plot(model.minimum_spanning_tree_.plot)
    if name.startswith("compat"):
        assert_array_equal(model.prediction_data_.raw_data, X)
        assert model.weighted_cluster_medoid(0).tolist() in X[:20].tolist()
    else:
        assert_array_equal(model.predict(queries), EXPECTED_LABELS)
    assert_array_equal(round_trip(model).fit_predict(queries), EXPECTED_LABELS)


@parametrize_fixtures("unfitted", "dbscan_estimator", "optics_estimator")
def test_released_estimator_refits(name):
    model = load_fixture(name)
    if not name.startswith("unfitted"):
        assert_array_equal(model.labels_, EXPECTED_LABELS)
    if name.startswith("optics"):
        model.ordering_[:] = model.labels_[:] = 0
        assert_array_equal(model.result_.labels, EXPECTED_LABELS)
        assert_array_equal(model.result_.cut(5), EXPECTED_LABELS)
    assert_array_equal(model.fit_predict(X), EXPECTED_LABELS)


@parametrize_fixtures("tree", "wrapper")
def test_released_tree_loads(name):
    tree, result = load_fixture(name), rhdb.hdbscan(X, 8, 3)
    if "condensed" in name:
        assert_allclose(tree.to_pandas(), result.condensed_tree.to_pandas())
    else:
        assert_allclose(tree.to_numpy()[:, 2], result.linkage[:, 2])
    assert tree.to_networkx().number_of_nodes() >= len(X)
    assert_array_equal(round_trip(tree).to_numpy(), tree.to_numpy())
    if isinstance(tree, rhdb.SpanningTree):
        draw_plot(tree.plot, X)
    elif "spanning" not in name:
        draw_plot(tree.plot)
    if name.startswith("wrapper_single_linkage"):
        assert_array_equal(tree.get_clusters(5), EXPECTED_LABELS)


@parametrize_fixtures("reachability")
def test_released_reachability_loads(name):
    result, expected = load_fixture(name), rhdb.optics(X, 8)
    for attribute in "ordering", "reachability", "core_distances", "predecessor", "labels", "hierarchy":
        assert_array_equal(getattr(result, attribute), getattr(expected, attribute))
        assert_array_equal(getattr(round_trip(result), attribute), getattr(expected, attribute))
    assert_array_equal(result.cut(5), EXPECTED_LABELS)
    assert_array_equal(result.xi(0.3).labels, expected.xi(0.3).labels)
    draw_plot(result.plot)


@parametrize_fixtures("prediction", "top_membership", "xi_clusters", "dbscan_clusters")
def test_released_record_loads(name):
    labels = load_fixture(name).labels
    expected = rhdb.optics(X, 8).labels if name.startswith("xi") else EXPECTED_LABELS
    assert_array_equal(labels[:, 0] if labels.ndim == 2 else labels, expected)


@parametrize_fixtures("dbscan_clusters")
def test_released_dbscan_clusters_load(name):
    for result in load_fixture(name), round_trip(load_fixture(name)):
        assert isinstance(result, rhdb.DbscanClusters)
        assert_array_equal(result.core_mask, rhdb.dbscan(X, 3, 3).core_mask)
        assert (result.n_clusters, result.sizes.tolist()) == (3, [20, 16, 12])
        assert_array_equal(result.to_pandas()["label"], EXPECTED_LABELS)
        assert "3 clusters" in repr(result)
        assert "3 clusters" in result._repr_html_()
        draw_plot(result.plot, X)
        with pytest.raises(ValueError, match=r"pickled by rhdb 0\.1\.0"):
            result.predict(X)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, round_trip])
@pytest.mark.parametrize(
    "options", [{}, {"metric": "canberra", "cluster_selection_method": "leaf", "max_cluster_size": 100}]
)
def test_sweep_can_be_duplicated(duplicate, options):
    rows = make_nested_blobs() + 3
    original = rhdb.sweep(rows, min_samples=[2, 5], min_cluster_size=[10, 40], **options)
    sweep = duplicate(duplicate(original))
    assert_array_equal(sweep.table, original.table)
    assert_array_equal(sweep.agreement, original.agreement)
    assert sweep.best_params == original.best_params
    assert_identical(sweep.best, original.best)
    assert_identical(sweep[2, 17], original[2, 17])
    assert_array_equal(sweep[5, 10].predict(rows + 0.01).labels, original[5, 10].predict(rows + 0.01).labels)
    with pytest.raises(ValueError, match=r"\[2, 5\], but is 3"):
        sweep[3, 10]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, round_trip])
def test_duplicated_trees_plot(duplicate):
    rows = make_blobs()
    result = rhdb.hdbscan(rows, 10)
    for tree in result.spanning_tree, result.single_linkage_tree, result.condensed_tree:
        assert_array_equal(duplicate(tree).to_numpy(), tree.to_numpy())
        draw_plot(duplicate(duplicate(tree)).plot)
    precomputed = rhdb.hdbscan(cdist(rows, rows), 10, metric="precomputed")
    draw_plot(duplicate(precomputed.spanning_tree).plot, rows)
