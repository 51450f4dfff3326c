"""`BranchDetector`, `flat` and `RobustSingleLinkage` of `rhdb.compat` against the hdbscan package."""

import inspect
import pickle
from operator import attrgetter

import hdbscan
import hdbscan.flat
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone

from rhdb import compat
from support import assert_same_partition, make_gaussian_mixture, make_nested_blobs, reference
from support.branches import build_branch_graph, make_stars

STARS = make_stars(500, star_count=2)[0]


@pytest.mark.parametrize(
    "name",
    [
        *(
            "BranchDetector",
            "BranchDetector.fit",
            "detect_branches_in_clusters",
            "approximate_predict_branch",
        ),
        *("RobustSingleLinkage", "robust_single_linkage"),
        *(f"flat.{name}" for name in compat.flat.__all__),
    ],
)
def test_parameters_match_the_package(name):
    actual, expected = (inspect.signature(attrgetter(name)(module)) for module in (compat, hdbscan))
    assert list(actual.parameters) == list(expected.parameters)


def test_full_graph_branches_match_the_package():
    options = {"branch_detection_data": True, "approx_min_span_tree": False, "core_dist_n_jobs": 1}
    detector, peer = (
        module.BranchDetector(min_cluster_size=15).fit(module.HDBSCAN(150, 5, **options).fit(STARS))
        for module in (compat, hdbscan)
    )
    assert_same_partition(detector.cluster_labels_, peer.cluster_labels_)
    assert_allclose(detector.centralities_, peer.centralities_)
    # Each of the four splits has one connecting row, which the package counts in a branch.
    is_connecting = (detector.branch_labels_ < 0) != (peer.branch_labels_ < 0)
    assert is_connecting.sum() <= 4
    for name in "probabilities_", "branch_probabilities_":
        assert_allclose(getattr(detector, name)[~is_connecting], getattr(peer, name)[~is_connecting])
    assert_same_partition(detector.labels_[~is_connecting], peer.labels_[~is_connecting])
    (points, edges), (peer_points, peer_edges) = (
        fit.approximation_graph_.to_numpy() for fit in (detector, peer)
    )
    assert (points.dtype, edges.dtype) == (peer_points.dtype, peer_edges.dtype)
    for name in "parent", "child", "centrality":
        assert_allclose(*(np.sort(table, order=["parent", "child"])[name] for table in (edges, peer_edges)))
    weights = reference.compute_mutual_reachability(reference.euclidean(STARS), 6)
    assert_allclose(edges["mutual_reachability"], weights[edges["parent"], edges["child"]])
    exemplars, peer_exemplars = (
        {frozenset(map(tuple, rows)) for cluster in fit.exemplars_ for rows in cluster}
        for fit in (detector, peer)
    )
    assert exemplars == peer_exemplars


@pytest.mark.parametrize(("options", "expected_count"), [({}, 8), ({"max_cluster_size": 50}, 7)])
def test_branch_counts_match_the_package_tests_given_its_clusters(options, expected_count):
    from hdbscan.tests.test_branches import X

    peer, detector = hdbscan.HDBSCAN(5).fit(X), compat.BranchDetector(label_sides_as_branches=True, **options)
    assert (
        detector.fit_predict(compat.HDBSCAN(5).fit(X), peer.labels_, peer.probabilities_).max() + 1
        == expected_count
    )


@pytest.mark.parametrize("method", ["full", "core"])
def test_graph_of_custom_clusters_matches_the_reference(method):
    rng = np.random.default_rng(0)
    X, labels = rng.integers(0, 25, (200, 2)).astype(float), rng.integers(-1, 3, 200)
    outputs = compat.detect_branches_in_clusters(compat.HDBSCAN(5, 2).fit(X), labels, None, method)
    assert_array_equal(outputs[2], labels)
    for edges, rows in zip(outputs[7], outputs[11], strict=True):
        is_edge = np.triu(build_branch_graph(reference.euclidean(X), rows, 3, method), 1)
        assert_array_equal(edges[:, :2], rows[np.argwhere(is_edge)])


@pytest.mark.parametrize(
    ("metric", "params"), [("euclidean", {}), ("minkowski", {"p": 3}), ("cityblock", {})]
)
def test_centers_of_branches(metric, params):
    detector = compat.BranchDetector(min_cluster_size=15).fit(
        compat.HDBSCAN(150, 5, metric=metric, **params).fit(STARS)
    )
    rows, weights = STARS[detector.labels_ == 2], detector.probabilities_[detector.labels_ == 2]
    assert_allclose(detector.weighted_centroid(2), weights @ rows / weights.sum())
    assert_allclose(detector.weighted_centroid(2, 2 * STARS), 2 * weights @ rows / weights.sum())
    assert_array_equal(
        detector.weighted_medoid(2), rows[(cdist(rows, rows, metric, **params) @ weights).argmin()]
    )


def test_detector_survives_pickling_and_a_refit(tmp_path):
    X = np.vstack([STARS, [np.nan, 0], [np.inf, 0]])
    model = compat.HDBSCAN(150, 5).fit(X)
    detector = compat.BranchDetector(min_cluster_size=15).fit(model, (X[:, 0] > 15).astype(int))
    model.fit(make_nested_blobs())
    restored = pickle.loads(pickle.dumps(detector))
    labels, probabilities, *_, branch_labels, branch_probabilities = compat.approximate_predict_branch(
        restored, X
    )
    assert_array_equal(labels, detector.labels_)
    assert_array_equal(branch_labels, detector.branch_labels_)
    assert (labels[-2:].tolist(), probabilities[-2:].tolist(), branch_probabilities[-2:].tolist()) == (
        [-1, -1],
        [0, 0],
        [1, 1],
    )
    assert set(restored.linkage_trees_[0].get_clusters(0.5, 15)) == {-1, 0, 1, 2}
    with pytest.raises(ValueError, match="caller-defined clusters"):
        restored.result_.save(tmp_path / "branches.rhdb")
    graph = restored.approximation_graph_
    assert graph.to_networkx(["x", "y"]).nodes[7]["x"] == X[7, 0]
    pyplot.switch_backend("agg")
    figure, ax = pyplot.subplots()
    assert graph.plot() is ax
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size must be"),
        ({"min_cluster_size": 2.0}, "min_cluster_size must be"),
        ({"cluster_selection_epsilon": -0.1}, "selection_epsilon must be"),
        ({"cluster_selection_persistence": -0.1}, "selection_persistence must be"),
        ({"cluster_selection_method": "other"}, "selection_method must be"),
        ({"branch_detection_method": "other"}, "branch_detection_method must be"),
        ({"cluster_labels": [0, 1]}, "one value per fitted row"),
        ({"cluster_labels": np.full(500, 0.5)}, "must be integers"),
        ({"cluster_labels": np.full(500, 2)}, "consecutive from 0"),
        ({"cluster_probabilities": np.full(500, np.nan)}, "from 0 to 1"),
    ],
)
def test_invalid_branch_parameters_raise(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        compat.detect_branches_in_clusters(compat.HDBSCAN(150, 5).fit(STARS), **options)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("cluster_count", [2, 3, 5, 8])
def test_flat_clusters_match_the_package(cluster_count, method):
    X, options = (
        make_nested_blobs(),
        {"min_cluster_size": 15, "min_samples": 1, "cluster_selection_method": method},
    )
    model, peer = (module.flat.HDBSCAN_flat(X, cluster_count, **options) for module in (compat, hdbscan))
    assert model.labels_.max() + 1 == cluster_count
    assert_same_partition(model.labels_, peer.labels_)
    assert_array_equal(clone(model).fit(X).labels_, model.labels_)


def test_flat_prediction_leaves_the_model_unchanged():
    X = make_nested_blobs()
    model = compat.HDBSCAN(15).fit(X)
    labels, _, data = compat.flat.approximate_predict_flat(model, X, 2, return_prediction_data=True)
    assert_array_equal(labels, np.arange(240) // 120)
    assert compat.flat.membership_vector_flat(model, X, data).shape == (240, 2)
    with pytest.warns(UserWarning, match='"leaf" instead|so there are 8') as records:
        assert compat.flat.HDBSCAN_flat(X, 50, clusterer=model).labels_.max() == 7
    assert [record.filename for record in records] == [__file__] * 2
    assert (model.cluster_selection_method, model.cluster_selection_epsilon, len(model.exemplars_)) == (
        "eom",
        0,
        8,
    )
    assert compat.flat.HDBSCAN_flat(X, 2, clusterer=model, inplace=True) is model
    assert len(model.exemplars_) == 2


@pytest.mark.parametrize("alpha", [1.0, 2**0.5])
def test_robust_single_linkage_matches_the_reference(alpha):
    X = make_gaussian_mixture(np.random.default_rng(2), 200, 2)
    minimax = reference.compute_minimax_distances(
        reference.compute_mutual_reachability(reference.euclidean(X), 5, alpha)
    )
    is_connected = minimax < 0.4
    expected = np.where(is_connected.sum(axis=1) >= 6, is_connected.argmax(axis=1), -1)
    labels, linkage = compat.robust_single_linkage(X, 0.4, 4, alpha, 6)
    assert labels.max() > 0
    assert_same_partition(labels, expected)
    model = compat.RobustSingleLinkage(0.4, 4, alpha, 6).fit(X)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.cluster_hierarchy_.to_numpy(), linkage)
