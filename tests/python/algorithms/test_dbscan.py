"""DBSCAN matches its reference implementation, for any engine and row order."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster

import rhdb
from support import DATA_GENERATORS, ENGINES, assert_same_partition, make_blobs, reference, run_python


def assert_same_clusters(result, expected):
    assert_array_equal(result.core_mask, expected.core_mask)
    assert_array_equal(result.labels, expected.labels)
    assert result.n_clusters == expected.labels.max() + 1


@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(40))
def test_engines_match_reference(seed, generate_data):
    rng = np.random.default_rng(seed)
    X = generate_data(rng, rng.integers(1, 500), rng.choice([1, 2, 2, 3, 5, 17, 64]))
    X = X.astype(rng.choice([np.float32, np.float64]))
    D, min_samples = reference.euclidean(X), int(rng.integers(1, rng.choice([8, 40])))
    eps = np.quantile(D, rng.random() ** 3 / 2, method="lower") or 0.5
    expected = reference.dbscan(D, eps, min_samples, X)
    for engine in ENGINES:
        assert_same_clusters(rhdb.dbscan(X, eps, min_samples, algorithm=engine), expected)
    assert_same_clusters(
        rhdb.dbscan(D, eps, min_samples, metric="precomputed"), reference.dbscan(D, eps, min_samples)
    )
    permutation = rng.permutation(len(X))
    assert_same_partition(rhdb.dbscan(X[permutation], eps, min_samples).labels, expected.labels[permutation])


@pytest.mark.parametrize("quantile", [0, 0.002, 0.03, 0.4, 1])
@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
def test_brute_force_with_many_chunks_matches_reference(generate_data, quantile):
    """The values of eps range from one that includes only duplicates to one that includes every row."""
    rng = np.random.default_rng(7)
    X, weights = generate_data(rng, 1300, 60).astype(np.float32), rng.choice([0, 0.5, 1, 8], 1300)
    D = reference.euclidean(X)
    eps = np.quantile(D, quantile, method="lower") or 1e-30
    assert_same_clusters(rhdb.dbscan(X, eps, 7, algorithm="brute"), reference.dbscan(D, eps, 7, X))
    brute, tree = (
        rhdb.dbscan(X, eps, 7, sample_weight=weights, algorithm=name) for name in ("brute", "kd_tree")
    )
    assert_array_equal(brute.core_mask, (eps >= D) @ weights >= 7)
    assert_same_clusters(brute, tree)


@pytest.mark.parametrize("eps", [0.05, 0.12, 0.3, 1.0])
@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
def test_matches_sklearn_except_for_shared_border_rows(generate_data, eps):
    X = generate_data(np.random.default_rng(3), 8000, 3) * 1.001
    actual, expected = rhdb.dbscan(X, eps, 6), cluster.DBSCAN(eps, min_samples=6).fit(X)
    assert_array_equal(np.flatnonzero(actual.core_mask), expected.core_sample_indices_)
    for row in np.flatnonzero(actual.labels != expected.labels_):
        core_neighbor_mask = actual.core_mask & (np.linalg.norm(X - X[row], axis=1) <= eps)
        assert not actual.core_mask[row]
        assert {actual.labels[row], expected.labels_[row]} <= set(expected.labels_[core_neighbor_mask])


def test_border_row_joins_nearest_core_row():
    X = np.array([0, 1, 2, 3, 13, 22, 24, 25, 26]).reshape(-1, 1)
    assert rhdb.dbscan(X, 10, 4).labels.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_integer_weights_equal_repeated_rows(seed, generate_data):
    rng = np.random.default_rng(seed)
    X, weights = generate_data(rng, 300, 2), rng.integers(0, 4, 300)
    eps = rng.choice([0.25, 1.0])
    result, repeated = (
        rhdb.dbscan(X, eps, 9, sample_weight=weights),
        rhdb.dbscan(X.repeat(weights, 0), eps, 9),
    )
    assert_array_equal(result.labels.repeat(weights), repeated.labels)
    adjacency = reference.euclidean(X) <= eps
    assert_array_equal(result.core_mask, adjacency @ weights >= 9)
    assert_array_equal(result.labels >= 0, adjacency[:, result.core_mask & (weights > 0)].any(axis=1))


@pytest.mark.parametrize(("metric", "eps"), [("cityblock", 0.7), ("cosine", 0.002), ("mahalanobis", 0.3)])
def test_eps_is_in_metric_units(metric, eps):
    X = make_blobs(300, 3)
    params = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    assert_same_clusters(
        rhdb.dbscan(X, eps, metric=metric), reference.dbscan(reference.distances(X, metric, **params), eps, 5)
    )


def test_haversine_eps_above_pi_raises():
    X = np.radians(make_blobs())
    with pytest.raises(ValueError, match=r"eps must be .*radians.*500"):
        rhdb.dbscan(X, 500, metric="haversine")
    with pytest.raises(ValueError, match=r"eps must be .*radians"):
        rhdb.DBSCAN(3.15, metric="haversine").fit(X)
    assert rhdb.dbscan(X, np.pi, metric="haversine").n_clusters == 1
    assert rhdb.dbscan(make_blobs(), 500_000, metric="geographic").n_clusters == 3


def test_sparse_graph_matches_dense_reference():
    D = reference.euclidean(make_blobs())
    assert_same_clusters(
        rhdb.dbscan(csr_array(D * (D < 1)), 0.4, metric="precomputed"), reference.dbscan(D, 0.4, 5)
    )


def test_non_finite_rows_do_not_affect_other_rows():
    result = rhdb.dbscan(np.vstack([[np.nan, 0], [0, np.inf], make_blobs()]))
    assert result.labels.tolist() == [-3, -2, *rhdb.dbscan(make_blobs()).labels]
    assert rhdb.dbscan([[np.nan]]).labels.tolist() == [-3]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("fit", ["dbscan(X, 15.0)", "dbscan(X, 1.0, 3000)", "optics(X, 3000)"])
def test_neighborhoods_are_not_stored(fit):
    code = f"""
import rhdb, support
X = support.make_blobs(20_000)
read_peak_kib = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
initial_peak_kib = read_peak_kib()
rhdb.{fit.replace(")", ", n_jobs=2)")}
print(read_peak_kib() - initial_peak_kib)
"""
    assert int(run_python(code)) < 20_000


@pytest.mark.parametrize(
    ("name", "value"),
    [("eps", 0), ("eps", np.nan), ("min_samples", 0), ("min_samples", 0.5), ("sample_weight", [1, -1])],
)
def test_invalid_option_error_names_parameter(name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} must be"):
        rhdb.dbscan([[0], [1]], **{name: value})
