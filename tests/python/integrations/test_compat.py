"""`rhdb.compat` against the hdbscan package."""

import inspect
import re
from pathlib import Path

import hdbscan
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from rhdb import compat
from support import assert_same_partition, make_blobs, make_gaussian_mixture, make_nested_blobs, run_python

TREE_NAMES = "condensed_tree_", "single_linkage_tree_", "minimum_spanning_tree_"
#: For each test file of the package: its minimum number of tests, and those that fail, with their messages.
#: docs/switching.md has the reasons.
PACKAGE_TESTS = {
    "test_hdbscan.py": (
        37,
        {
            "test_hdbscan_approximate_predict": "assert",
            "test_hdbscan_approximate_predict_score": "DID NOT RAISE",
            "test_hdbscan_boruvka_balltree": "DID NOT RAISE",
            "test_hdbscan_prims_balltree": "DID NOT RAISE",
        },
    ),
    "test_flat.py": (10, {}),
    "test_rsl.py": (10, {}),
    "test_branches.py": (
        21,
        {
            "test_branch_detection_data": "branch_detection_data_",
            "test_branch_detection_data_with_missing": "branch_detection_data_",
            "test_generate_branch_detection_data": "branch_detection_data_",
            "test_branch_detection_data_with_unsupported_input": "IndexError",
            "test_badargs": "DID NOT RAISE",
            "test_exemplars": "is None",
            "test_approximate_predict": "assert",
            "test_label_sides_as_branches": "== 8",
            "test_max_cluster_size": "== 7",
            "test_branch_detector": "== 7",
            "test_allow_single_cluster_with_filters": "== 6",
        },
    ),
}


@pytest.mark.parametrize("file_name", PACKAGE_TESTS)
def test_hdbscan_package_test_suite(file_name):
    output = run_python(f"""
import importlib.util, os, pathlib, pytest, rhdb.compat, shutil, tempfile, types

class Reporter:
    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            message = report.longrepr.reprcrash.message if report.failed else ""
            print("\\nRAN", report.outcome, report.nodeid.split("::")[1], repr(message))

directory = pathlib.Path(importlib.util.find_spec("hdbscan").origin).parent / "tests"
test_package = types.ModuleType("hdbscan.tests")
test_package.__path__ = [str(directory)]
sys.modules |= {{"hdbscan": rhdb.compat, "hdbscan.flat": rhdb.compat.flat, "hdbscan.tests": test_package}}
with tempfile.TemporaryDirectory() as tempfile.tempdir:
    path = shutil.copy(directory / {file_name!r}, tempfile.tempdir)
    pytest.main(["-qs", "--tb=line", "-c", os.devnull, "-p", "no:cacheprovider", path], [Reporter()])
""")
    min_test_count, expected_failures = PACKAGE_TESTS[file_name]
    outcomes = re.findall(r"^RAN (\w+) (\w+) (.*)", output, re.MULTILINE)
    failures = {name: message for outcome, name, message in outcomes if outcome == "failed"}
    assert len(outcomes) >= min_test_count
    assert failures.keys() == expected_failures.keys(), failures
    manual = (Path(__file__).parents[3] / "docs/switching.md").read_text()
    for name, expected_message in expected_failures.items():
        assert expected_message in failures[name]
        assert f"`{name}`" in manual


@pytest.mark.parametrize(
    "options", [{}, {"metric": "minkowski", "p": 3}, {"cluster_selection_method": "leaf"}]
)
def test_results_match_the_package_without_ties(options):
    X = make_gaussian_mixture(np.random.default_rng(2), 900, 3)
    options = {"min_cluster_size": 25, "min_samples": 1, "approx_min_span_tree": False, **options}
    model = compat.HDBSCAN(**options).fit(X)
    peer = hdbscan.HDBSCAN(gen_min_span_tree=True, algorithm="generic", **options).fit(X)
    assert_same_partition(model.labels_, peer.labels_)
    assert_allclose(model.probabilities_, peer.probabilities_)
    assert_allclose(model.outlier_scores_, peer.outlier_scores_, atol=1e-12)
    peer._metric_kwargs = {"p": options["p"]} if "p" in options else {}
    for label in range(model.labels_.max() + 1):
        peer_label = peer.labels_[model.labels_ == label][0]
        assert_allclose(model.cluster_persistence_[label], peer.cluster_persistence_[peer_label])
        assert_allclose(model.weighted_cluster_centroid(label), peer.weighted_cluster_centroid(peer_label))
        assert_array_equal(model.weighted_cluster_medoid(label), peer.weighted_cluster_medoid(peer_label))
        assert set(map(tuple, model.exemplars_[label])) == set(map(tuple, peer.exemplars_[peer_label]))
    for name in "condensed_tree_", "single_linkage_tree_", "minimum_spanning_tree_":
        tree, peer_tree = getattr(model, name), getattr(peer, name)
        assert list(tree.to_pandas()) == list(peer_tree.to_pandas())
        assert_allclose(
            np.sort(tree.to_numpy().tolist(), 0)[:, 2], np.sort(peer_tree.to_numpy().tolist(), 0)[:, 2]
        )
        assert tree.to_networkx().number_of_edges() == peer_tree.to_networkx().number_of_edges()
        assert tree.plot(axis=(ax := Figure().subplots()), colorbar=False) is ax
    assert_same_partition(*(fit.single_linkage_tree_.get_clusters(0.5, 4) for fit in (model, peer)))


def test_parameters_and_prediction_match_the_package():
    assert list(inspect.signature(compat.HDBSCAN).parameters) == list(
        inspect.signature(hdbscan.HDBSCAN).parameters
    )
    X, Y = make_blobs(), make_blobs(seed=1)
    options = {"min_cluster_size": 12, "approx_min_span_tree": False, "prediction_data": True}
    model, peer = compat.HDBSCAN(**options).fit(X), hdbscan.HDBSCAN(algorithm="generic", **options).fit(X)
    assert_allclose(*(fit.single_linkage_tree_.to_numpy()[:, 2] for fit in (model, peer)))
    labels, _, neighbors = compat.approximate_predict(model, Y, return_connecting_points=True)
    assert adjusted_rand_score(labels, hdbscan.approximate_predict(peer, Y)[0]) == 1
    assert_array_equal(model.labels_[neighbors], labels)
    assert_array_equal(compat.approximate_predict_scores(model, X), model.outlier_scores_)
    assert_array_equal(compat.membership_vector(model, X), compat.all_points_membership_vectors(model))
    assert_array_equal(compat.hdbscan(X, 12)[0], model.labels_)
    assert clone(compat.HDBSCAN(metric="seuclidean", V=[1, 4])).fit(X).get_params()["V"] == [1, 4]


def test_non_finite_rows_are_noise():
    X = make_blobs()
    X[:2, 0] = np.nan, np.inf
    model = compat.HDBSCAN(10).fit(X)
    for labels in model.labels_, model.dbscan_clustering(2), compat.approximate_predict(model, X)[0]:
        assert labels[:2].tolist() == [-1, -1]
    assert model.probabilities_[:2].tolist() == [0, 0]
    assert model.outlier_scores_[:2].tolist() == [1, 1]


@pytest.mark.parametrize("name", TREE_NAMES)
def test_plots_use_the_current_axes(name):
    pyplot.switch_backend("agg")
    figure, ax = pyplot.subplots()
    assert getattr(compat.HDBSCAN(10).fit(make_blobs()), name).plot() is ax
    assert ax.collections
    pyplot.close(figure)


def test_plots_accept_positional_arguments():
    model, ax = compat.HDBSCAN(10).fit(make_blobs()), Figure().subplots()
    assert model.condensed_tree_.plot(1, "viridis", True, False, None, ax) is ax
    assert model.single_linkage_tree_.plot(ax, "lastp", 10) is ax


@pytest.mark.parametrize("cluster_id", [-1, 3])
def test_center_of_a_missing_cluster_raises(cluster_id):
    model = compat.HDBSCAN(10).fit(make_blobs())
    for get_center in model.weighted_cluster_centroid, model.weighted_cluster_medoid:
        with pytest.raises(ValueError, match=f"one of the 3 clusters, but is {cluster_id}"):
            get_center(cluster_id)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix])
def test_arccos_is_the_angle_over_pi(convert):
    angles = np.radians(72 * np.arange(5))
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * np.arange(1, 6)[:, None]
    model = compat.HDBSCAN(2, 1, metric="arccos").fit(convert(X))
    assert_allclose(model.minimum_spanning_tree_.to_numpy()[:, 2], 0.4)


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"metric": "chebyshev"}, {"core_dist_n_jobs": 0}])
def test_function_matches_the_package(options):
    assert list(inspect.signature(compat.hdbscan).parameters) == list(
        inspect.signature(hdbscan.hdbscan).parameters
    )
    actual, expected = (
        module.hdbscan(make_blobs(), algorithm="generic", **options) for module in (compat, hdbscan)
    )
    assert_allclose(actual[4][:, 2], expected[4][:, 2])


def test_internal_attributes_that_public_code_reads():
    X = make_blobs()
    model = compat.hdbscan_.HDBSCAN(10).fit(make_nested_blobs())
    assert len(model.prediction_data_.exemplars) == len(model.exemplars_) == 8
    model.fit(X)
    assert_array_equal(model.prediction_data_.raw_data, X)
    assert len(model.prediction_data_.exemplars) == len(model.exemplars_) == 3
    for coordinates, indices in zip(model.prediction_data_.exemplars, model.result_.exemplars, strict=True):
        assert_array_equal(coordinates, X[indices])
    assert_array_equal(model.single_linkage_tree_._linkage, model.result_.linkage)
    assert_array_equal(model.minimum_spanning_tree_._mst, model.result_.spanning_tree.to_numpy())


def test_tree_is_unaffected_by_a_refit():
    model = compat.HDBSCAN(10).fit(make_blobs())
    tree, expected = model.single_linkage_tree_, model.dbscan_clustering(2)
    model.fit(make_nested_blobs())
    assert_array_equal(tree.get_clusters(2), expected)


def test_flat_cut_with_min_cluster_size_1_has_singletons():
    X = np.array([[0.0], [1], [2], [3], [50], [99]])
    model, peer = (module.HDBSCAN(2, 1).fit(X) for module in (compat, hdbscan))
    for labels in model.dbscan_clustering(5, 1), model.single_linkage_tree_.get_clusters(5, 1):
        assert labels.tolist() == [0, 0, 0, 0, 1, 2]
        assert_same_partition(labels, peer.dbscan_clustering(5, 1))
