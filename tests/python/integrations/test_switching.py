"""`rhdb.HDBSCAN` against scikit-learn."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rhdb
from rhdb import compat
from support import (
    assert_same_partition,
    make_blobs,
    make_gaussian_mixture,
    make_nested_blobs,
    run_python,
    run_sklearn_tests,
)

NO_ERROR = "DID NOT RAISE"
#: docs/switching.md has the reason for each.
EXPECTED_FAILURES = {
    "test_hdbscan_algorithms": f"{NO_ERROR}|requires radians",
    "test_hdbscan_cosine_metric_invalid_algorithm": NO_ERROR,
    "test_hdbscan_default_copy_warning": "DID NOT WARN",
    "test_hdbscan_distance_matrix": "Regex pattern did not match",
    "test_hdbscan_error_precomputed_and_store_centers": "Regex pattern did not match",
    "test_hdbscan_precomputed_dense_nan": "Regex pattern did not match",
    "test_hdbscan_precomputed_non_brute": "Regex pattern did not match",
    "test_hdbscan_sparse": NO_ERROR,
    "test_hdbscan_sparse_distances_disconnected_graph": "must be 0 on the diagonal",
    "test_hdbscan_sparse_distances_too_few_nonzero": NO_ERROR,
    "test_hdbscan_too_many_min_samples": NO_ERROR,
    "test_hdbscan_tree_invalid_metric": "takes 1 positional argument",
    "test_hdbscan_usable_inputs": "must be 0 on the diagonal",
    "test_labelling_distinct": "_single_linkage_tree_",
}


def test_sklearn_test_suite():
    outcomes = run_sklearn_tests("sklearn.cluster.HDBSCAN = rhdb.HDBSCAN", "test_hdbscan")
    assert sum(outcome == "passed" for outcome, _, _ in outcomes) > 80
    failures = [(name, message) for outcome, name, message in outcomes if outcome == "failed"]
    assert [
        (name, message)
        for name, message in failures
        if not re.search(EXPECTED_FAILURES.get(name, "$^"), message)
    ] == []
    manual = (Path(__file__).parents[3] / "docs/switching.md").read_text()
    assert all(f"`{name}`" in manual for name in EXPECTED_FAILURES)


@parametrize_with_checks([rhdb.HDBSCAN()])
def test_estimator_conventions(estimator, check):
    check(estimator)


def test_parameters_and_attributes_match_sklearn():
    X = pd.DataFrame(make_gaussian_mixture(np.random.default_rng(2), 600, 2), columns=["x", "y"])
    options = {"min_cluster_size": 30, "min_samples": 2, "store_centers": "both", "copy": True}
    model, peer = rhdb.HDBSCAN(**options).fit(X, X["x"]), cluster.HDBSCAN(**options).fit(X)
    assert peer.get_params().items() <= model.get_params().items()
    names = list(inspect.signature(cluster.HDBSCAN).parameters)
    assert list(inspect.signature(rhdb.HDBSCAN).parameters)[: len(names)] == names
    assert_same_partition(model.labels_, peer.labels_)
    peer_labels = [peer.labels_[model.labels_ == label][0] for label in range(model.labels_.max() + 1)]
    assert_allclose(model.centroids_, peer.centroids_[peer_labels])
    assert_array_equal(model.medoids_, peer.medoids_[peer_labels])
    assert_array_equal(model.feature_names_in_, peer.feature_names_in_)
    for distance in model.result_.linkage[[300, 500, 590], 2]:
        assert_same_partition(model.dbscan_clustering(distance), peer.dbscan_clustering(distance))
    for predict in model.predict, model.result_.predict:
        with pytest.raises(ValueError, match="same order"):
            predict(X[["y", "x"]])


def test_pipeline_clones_pickles_and_predicts():
    pipeline = clone(make_pipeline(StandardScaler(), rhdb.HDBSCAN(30, 5)))
    labels = pipeline.fit_predict(make_blobs(), np.arange(300))
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(make_blobs()), labels)
    assert labels.max() == 2


@pytest.mark.parametrize("estimator", [rhdb.HDBSCAN, compat.HDBSCAN])
def test_refit_resets_fitted_attributes(estimator):
    model, names = estimator(10), ["outlier_scores_", "cluster_persistence_", "probabilities_"]
    with pytest.raises(NotFittedError):
        model.outlier_scores_  # noqa: B018
    for X in make_blobs(), make_nested_blobs():
        model.fit(X)
        for name in names:
            assert_array_equal(getattr(model, name), getattr(estimator(10).fit(X), name))
        assert len(model.minimum_spanning_tree_.to_numpy()) == len(X) - 1
    with pytest.raises(ValueError, match="alpha"):
        model.set_params(alpha=-1).fit(make_blobs())
    assert not any(hasattr(model, name) for name in names)


def test_refit_removes_unrequested_centers():
    model = rhdb.HDBSCAN(10, store_centers="both").fit(make_blobs())
    assert not hasattr(model.set_params(store_centers="medoid").fit(make_nested_blobs()), "centroids_")
    assert model.medoids_.shape == (8, 2)


def test_import_loads_only_numpy():
    module_names = run_python(
        "import sys, rhdb; rhdb.hdbscan([[0], [1]]).predict([[2]]); print(*sys.modules)"
    ).split()
    assert not {"scipy", "sklearn", "pandas", "matplotlib", "dask", "psutil"} & set(module_names)
