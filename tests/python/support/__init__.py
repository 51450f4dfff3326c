"""Seeded data, and the comparisons that the tests share."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

ENGINES = ["prim", "kd_tree", "ball_tree", "brute"]


def make_blobs(row_count=300, column_count=2, seed=0):
    """Three unit Gaussians, 20 apart."""
    X = np.random.default_rng(seed).standard_normal((row_count, column_count))
    X[:, 0] += 20 * (np.arange(row_count) * 3 // row_count)
    return X


def make_nested_blobs(seed=0):
    """Two groups 50 apart, each of four tight blobs about 1 apart."""
    centers = [(x + shift, y) for shift in (0, 50) for x in (0, 1) for y in (0, 1)]
    return np.repeat(centers, 30, axis=0) + 0.03 * np.random.default_rng(seed).standard_normal((240, 2))


def make_gaussian_mixture(rng, row_count, column_count):
    centers = rng.uniform(0, 10, (rng.integers(1, 8), column_count))
    labels = rng.integers(len(centers), size=row_count)
    return (
        centers[labels]
        + rng.standard_normal((row_count, column_count)) * rng.uniform(0.1, 1, len(centers))[labels, None]
    )


def make_integer_grid(rng, row_count, column_count):
    return rng.integers(0, rng.integers(2, 20), (row_count, column_count)).astype(float)


def make_duplicate_rows(rng, row_count, column_count):
    return make_gaussian_mixture(rng, row_count, column_count)[rng.zipf(1.3, row_count) % row_count]


def make_rounded_rows(rng, row_count, column_count):
    return make_gaussian_mixture(rng, row_count, column_count).round(1)


DATA_GENERATORS = [make_gaussian_mixture, make_integer_grid, make_duplicate_rows, make_rounded_rows]


METRICS = [
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation"),
    *("seuclidean", "mahalanobis", "haversine"),
]


def make_metric_case(metric, row_count=260):
    """Returns rows that are valid for `metric`, its options, and an independent distance function."""
    from scipy.spatial.distance import cdist
    from sklearn.metrics.pairwise import haversine_distances

    X = make_gaussian_mixture(np.random.default_rng(2), row_count, 4)
    if metric == "haversine":
        return X[:, :2] / 10, {"metric": metric}, haversine_distances
    params_by_metric = {
        "minkowski": {"p": 1.5},
        "seuclidean": {"V": X.var(0)},
        "mahalanobis": {"VI": np.cov(X.T) + 1},
    }
    params = params_by_metric.get(metric, {})
    return X, {"metric": metric, "metric_params": params}, lambda A, B: cdist(A, B, metric, **params)


def draw_options(rng):
    def choose_value(value, default):
        return value if rng.random() < 0.35 else default

    return {
        "min_cluster_size": int(rng.integers(2, 14)),
        "min_samples": choose_value(int(rng.integers(1, 60)), int(rng.integers(1, 8))),
        "alpha": choose_value(float(rng.choice([0.5, 0.7, 1.3, 1.5, 2.0])), 1.0),
        "cluster_selection_method": choose_value("leaf", "eom"),
        "cluster_selection_epsilon": choose_value(float(rng.choice([0.3, 1.0, 2.0, 4.5])), 0.0),
        "max_cluster_size": choose_value(int(rng.integers(5, 90)), None),
        "allow_single_cluster": choose_value(True, False),
    }


def assert_close(result, expected, rtol=1e-12):
    """Asserts equal labels, and scores that are equal up to `rtol`."""
    assert_array_equal(result.labels, expected.labels)
    for name in "probabilities", "outlier_scores", "persistence":
        assert_allclose(getattr(result, name), getattr(expected, name), rtol=rtol, atol=rtol, err_msg=name)


def assert_identical(result, other):
    """Asserts that two results are bit-identical."""
    for name in "labels", "probabilities", "outlier_scores", "persistence", "core_distances", "linkage":
        assert_array_equal(getattr(result, name), getattr(other, name), err_msg=name)


def assert_same_partition(labels, other):
    assert_array_equal(np.minimum(labels, 0), np.minimum(other, 0))
    assert len(set(zip(labels, other, strict=True))) == len(set(labels)) == len(set(other))


def run_python(code, env=None):
    """Runs `code` in a subprocess that can import the test modules, and returns its output."""
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{code}"
    process = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_sklearn_tests(patch_code, *modules):
    """Runs `patch_code`, then scikit-learn's test `modules`. Returns each outcome, name and message."""
    code = f"""
import os, pytest, rhdb, sklearn.cluster
{patch_code}

class Report:
    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            reason = report.longrepr.reprcrash.message if report.failed else ""
            print("\\nRAN", report.outcome, report.nodeid.split("::")[1].split("[")[0], repr(reason))

modules = ["sklearn.cluster.tests." + module for module in {modules}]
flags = ["-qs", "--tb=line", "-c", os.devnull, "-p", "no:cacheprovider"]
pytest.main([*flags, "--pyargs", *modules], [Report()])
"""
    return re.findall(r"^RAN (\w+) (\w+) (.*)", run_python(code), re.MULTILINE)
