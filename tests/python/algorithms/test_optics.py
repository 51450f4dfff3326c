"""OPTICS matches its quadratic reference implementation, and scikit-learn's cluster extraction."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    assert_same_partition,
    make_blobs,
    make_gaussian_mixture,
    make_integer_grid,
    reference,
    run_python,
)

FIELDS = "ordering", "reachability", "core_distances", "predecessor"


def assert_same_ordering(result, expected):
    for name in FIELDS:
        assert_array_equal(getattr(result, name), getattr(expected, name), err_msg=name)


def test_small_example_has_known_ordering():
    result = rhdb.optics([(1, 2), (2, 5), (8, 7), (3, 6), (8, 8), (7, 3), (4, 5)], min_samples=2)
    assert result.ordering.tolist() == [0, 1, 3, 6, 5, 2, 4]
    assert_allclose(result.reachability, np.sqrt([np.inf, 10, 17, 2, 1, 13, 2]), rtol=1e-15)


@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(50))
def test_engines_match_reference(seed, generate_data):
    rng = np.random.default_rng(seed)
    X = generate_data(rng, rng.integers(1, 500), rng.choice([1, 2, 2, 3, 5, 17, 64]))
    X = X.astype(rng.choice([np.float32, np.float64]))
    D = reference.euclidean(X)
    min_samples = int(rng.integers(2, rng.choice([4, 12, 150])))
    max_eps = rng.choice([np.inf, np.quantile(D, rng.random() / 4, method="lower")])
    expected = reference.optics(D, min_samples, max_eps)
    for engine in ENGINES:
        assert_same_ordering(rhdb.optics(X, min_samples, max_eps=max_eps, algorithm=engine), expected)
    assert_same_ordering(rhdb.optics(D, min_samples, max_eps=max_eps, metric="precomputed"), expected)


@pytest.mark.parametrize("metric", ["chebyshev", "cityblock", "sqeuclidean"])
@pytest.mark.parametrize("seed", range(6))
def test_tied_distances_between_clusters_match_reference(seed, metric):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (900, 6))
    X[:, 0] = 5 * rng.integers(0, 4, len(X))
    assert_same_ordering(
        rhdb.optics(X, 2 + seed, metric=metric), reference.optics(reference.distances(X, metric), 2 + seed)
    )


@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
def test_ordering_is_independent_of_thread_count(generate_data):
    X = generate_data(np.random.default_rng(1), 3000, 3)
    expected = reference.optics(reference.euclidean(X), 6)
    for n_jobs in 1, 3:
        assert_same_ordering(rhdb.optics(X, 6, n_jobs=n_jobs), expected)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "canberra"])
def test_non_euclidean_metrics_match_reference(metric):
    X = make_gaussian_mixture(np.random.default_rng(0), 300, 5)
    result, expected = rhdb.optics(X, 4, metric=metric), reference.optics(reference.distances(X, metric), 4)
    assert_array_equal(result.ordering, expected.ordering)
    assert_allclose(result.reachability, expected.reachability, rtol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_parallel_rows_under_cosine_match_reference(seed):
    """Parallel rows are at distance 0, but their distances to other rows differ by rounding."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((25, 4))[rng.zipf(1.4, 70) % 25] * rng.choice([1, 3, 7, 0.1], (70, 1))
    D = np.zeros((70, 70))
    for a, b in zip(*np.triu_indices(70, 1), strict=True):
        D[a, b] = D[b, a] = rhdb.core_distances(X[[a, b]], 2, metric="cosine")[0]
    for min_samples in 2, 4:
        expected = reference.optics(D, min_samples)
        for engine in ENGINES:
            assert_same_ordering(rhdb.optics(X, min_samples, metric="cosine", algorithm=engine), expected)


def test_radius_graph_equals_dense_matrix_with_max_eps():
    D = reference.euclidean(make_blobs())
    assert_same_ordering(
        rhdb.optics(csr_array(D * (D <= 0.6)), 4, metric="precomputed"), reference.optics(D, 4, 0.6)
    )


@pytest.mark.parametrize("max_eps", [np.inf, 2.0])
@pytest.mark.parametrize("generate_data", [make_gaussian_mixture, make_integer_grid])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_ordering_matches_sklearn(seed, generate_data, max_eps):
    X = generate_data(np.random.default_rng(seed), 250, 3)
    actual = rhdb.optics(X, 3 + 2 * seed, max_eps=max_eps)
    expected = cluster.OPTICS(min_samples=3 + 2 * seed, max_eps=max_eps).fit(X)
    for name in "ordering", "predecessor", "labels":
        assert_array_equal(getattr(actual, name), getattr(expected, name + "_"))
    assert_allclose(actual.reachability, expected.reachability_, rtol=1e-12)


@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(25))
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_cluster_extraction_matches_sklearn(seed, generate_data):
    rng = np.random.default_rng(seed)
    min_samples = int(rng.integers(2, 9))
    result = rhdb.optics(generate_data(rng, 400, 2), min_samples, max_eps=rng.choice([np.inf, 1.0]))
    plot_arrays = {"reachability": result.reachability, "ordering": result.ordering}
    for xi in 0.0, 0.01, 0.05, 0.3:
        options = {"min_cluster_size": [None, 2, 20, 0.03][seed % 4], "predecessor_correction": seed % 3 > 0}
        labels, hierarchy = cluster.cluster_optics_xi(
            predecessor=result.predecessor, min_samples=min_samples, xi=xi, **plot_arrays, **options
        )
        actual = result.xi(xi, **options)
        assert_array_equal(actual.labels, labels)
        assert_array_equal(actual.hierarchy, hierarchy.reshape(-1, 2))
    for eps in 0.0, 0.2, 1.0:
        expected = cluster.cluster_optics_dbscan(core_distances=result.core_distances, eps=eps, **plot_arrays)
        assert_array_equal(result.cut(eps), expected)


def test_cut_matches_dbscan_on_core_rows():
    result = rhdb.optics(make_blobs(), 5)
    for eps in 0.3, 1.0, 30.0, np.inf:
        expected = rhdb.dbscan(make_blobs(), eps, 5)
        assert_same_partition(result.cut(eps)[expected.core_mask], expected.labels[expected.core_mask])


def test_fractional_min_samples_converts_to_row_count():
    assert_same_ordering(rhdb.optics(make_blobs(), 0.05), rhdb.optics(make_blobs(), np.int32(15)))
    assert_same_ordering(rhdb.optics(make_blobs(), 0.0), rhdb.optics(make_blobs(), 2))


def test_non_finite_rows_come_last_and_do_not_affect_other_rows():
    result, expected = (
        rhdb.optics(np.vstack([[np.nan, 0], [0, np.inf], make_blobs()])),
        rhdb.optics(make_blobs()),
    )
    assert result.ordering.tolist() == [*(expected.ordering + 2), 0, 1]
    assert_array_equal(result.reachability, [np.nan, np.inf, *expected.reachability])
    assert result.labels.tolist() == [-3, -2, *expected.labels]
    assert result.cut(1).tolist() == [-3, -2, *expected.cut(1)]
    assert rhdb.optics([[np.nan]]).labels.tolist() == [-3]


def test_large_duplicate_groups_are_ordered_by_row():
    result = rhdb.optics(np.arange(200_000).reshape(-1, 1) % 2, 5)
    assert_array_equal(result.ordering, np.arange(200_000).reshape(-1, 2).T.ravel())
    assert_array_equal(result.predecessor[2:], np.arange(2, 200_000) % 2)


def test_result_survives_pickling():
    result = rhdb.optics(make_blobs())
    assert_array_equal(pickle.loads(pickle.dumps(result)).xi(0.2).labels, result.xi(0.2).labels)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_samples", 1),
        ("min_samples", -3),
        ("min_samples", 2.5),
        ("min_samples", "5"),
        ("max_eps", -1),
        ("max_eps", -np.inf),
        ("xi", 1.5),
        ("min_cluster_size", 1),
        ("algorithm", "nn_descent"),
    ],
)
def test_invalid_option_error_names_parameter(name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} must be .*{str(value)[1:]}"):
        rhdb.optics(make_blobs(), **{name: value})


def test_cut_above_max_eps_raises():
    result = rhdb.optics(make_blobs(), max_eps=2)
    with pytest.raises(ValueError, match="max_eps, which is 2, but is 3"):
        result.cut(3)


def test_haversine_eps_above_pi_raises():
    X = np.radians(make_blobs())
    with pytest.raises(ValueError, match=r"max_eps must be .*radians.*500"):
        rhdb.optics(X, max_eps=500, metric="haversine")
    with pytest.raises(ValueError, match=r"eps must be .*radians.*500"):
        rhdb.OPTICS(cluster_method="dbscan", eps=500, metric="haversine").fit(X)
    result = pickle.loads(pickle.dumps(rhdb.optics(X, metric="haversine")))
    with pytest.raises(ValueError, match=r"eps must be .*radians.*500"):
        result.cut(500)
    assert result.cut(np.pi).tolist() == result.cut(np.inf).tolist() == [0] * len(X)
    assert rhdb.optics(make_blobs(), metric="geographic").cut(500_000).max() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads the address space size from /proc")
@pytest.mark.parametrize("available_bytes", [200_000_000, 400_000_000])
def test_neighbor_lists_above_address_space_limit_raise_memory_error(available_bytes):
    code = f"""
import resource, rhdb, support
X = support.make_blobs(1_000_000)
expected = rhdb.optics(X[:20_000], n_jobs=2).ordering
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + {available_bytes}, resource.RLIM_INFINITY))
try:
    rhdb.optics(X, 50, n_jobs=2)
except MemoryError:
    print((rhdb.optics(X[:20_000], n_jobs=2).ordering == expected).all())
"""
    assert run_python(code) == "True\n"
