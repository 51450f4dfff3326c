"""rhdb.OPTICS and rhdb.DBSCAN as replacements for scikit-learn's estimators, and the reachability plot."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn import cluster
from sklearn.utils.estimator_checks import parametrize_with_checks

import rhdb
from support import make_blobs, run_python, run_sklearn_tests

#: docs/optics-dbscan.md explains each of these failures.
EXPECTED_FAILURES = {
    "test_dbscan_input_not_modified": "must be 0 on the diagonal",
    "test_dbscan_input_not_modified_precomputed_sparse_nodiag": "must be symmetric",
    "test_dbscan_precomputed_metric_with_degenerate_input_arrays": "must be 0 on the diagonal",
    "test_optics_input_not_modified_precomputed_sparse_nodiag": "must be symmetric",
    "test_weighted_dbscan": "finite and not negative, but is -1",
}


def test_sklearn_suite_fails_only_on_documented_differences():
    patch_code = """
sklearn.cluster.OPTICS = rhdb.OPTICS
sklearn.cluster.DBSCAN = sklearn.cluster._dbscan.DBSCAN = rhdb.DBSCAN
"""
    outcomes = run_sklearn_tests(patch_code, "test_optics", "test_dbscan")
    assert sum(outcome == "passed" for outcome, _, _ in outcomes) > 80
    failures = [(name, reason) for outcome, name, reason in outcomes if outcome == "failed"]
    assert [
        (name, reason)
        for name, reason in failures
        if name not in EXPECTED_FAILURES or EXPECTED_FAILURES[name] not in reason
    ] == []
    page = (Path(__file__).parents[3] / "docs/optics-dbscan.md").read_text()
    assert all(f"`{name}`" in page for name in EXPECTED_FAILURES)


@parametrize_with_checks([rhdb.OPTICS(), rhdb.DBSCAN()])
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["OPTICS", "DBSCAN"])
def test_parameters_and_attributes_match_sklearn(name):
    X = pd.DataFrame(make_blobs(150), columns=["x", "y"])
    actual, expected = getattr(rhdb, name)().fit(X), getattr(cluster, name)().fit(X)
    assert actual.get_params() == expected.get_params()
    for attribute in (attribute for attribute in vars(expected) if attribute.endswith("_")):
        assert np.shape(getattr(actual, attribute)) == np.shape(getattr(expected, attribute))
    assert actual.feature_names_in_.tolist() == ["x", "y"]


def test_refit_removes_stale_attributes():
    estimator = rhdb.OPTICS().fit(make_blobs())
    estimator.set_params(cluster_method="dbscan", eps=3).fit(make_blobs(90))
    assert not hasattr(estimator, "cluster_hierarchy_")
    assert_array_equal(estimator.result_.labels, np.arange(90) // 30)


def test_memory_caches_one_ordering_for_all_xi(tmp_path):
    for xi in 0.05, 0.3:
        labels = rhdb.OPTICS(xi=xi, memory=str(tmp_path)).fit_predict(make_blobs())
        assert_array_equal(labels, rhdb.optics(make_blobs(), xi=xi).labels)
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


def test_import_does_not_load_sklearn_or_matplotlib():
    assert run_python("import rhdb, sys; print({'sklearn', 'matplotlib'} & sys.modules.keys())") == "set()\n"


def test_plot_has_one_bar_per_row_colored_by_cluster():
    result = rhdb.optics(make_blobs())
    bars = result.plot(result.cut(3), ax=Figure().subplots()).collections[1]
    heights = [path.vertices[:, 1].max() for path in bars.get_paths()]
    assert_array_equal(heights[1:], result.reachability[result.ordering][1:])
    assert np.unique(bars.get_facecolor(), axis=0, return_counts=True)[1].tolist() == [100] * 3


@pytest.mark.parametrize("log", [False, True])
def test_downsampled_plot_is_redrawn_on_zoom(log):
    ax = rhdb.optics(make_blobs(30_000)).plot(ax=Figure().subplots(), log=log)
    assert len(ax.collections[1].get_paths()) == 1000
    ax.set_xlim(500, 599)
    assert len(ax.collections[1].get_paths()) == 100


@pytest.mark.parametrize("X", [[[0.0]], [[np.nan]], np.zeros((9, 2))])
def test_plot_of_degenerate_data_has_finite_limits(X):
    ax = rhdb.optics(X).plot(ax=Figure().subplots(), log=True)
    assert np.isfinite(ax.get_ylim()).all()
