"""Each metric returns SciPy's distances and the reference implementation's clusters, on every engine."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import DistanceMetric, pairwise_distances

import rhdb
from support import (
    ENGINES,
    assert_close,
    assert_identical,
    draw_options,
    make_blobs,
    make_gaussian_mixture,
    make_integer_grid,
    reference,
)

METRICS = [
    *[(name, {}) for name in ["sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]],
    *[("minkowski", {"p": p}) for p in [1.5, 1.7, 3, 7.25]],
    ("seuclidean", {}),
    ("mahalanobis", {}),
]


def compute_scipy_distances(X, metric, params):
    X = X.astype(np.float64)
    fitted = {"seuclidean": {"V": X.var(axis=0, ddof=1)}}
    if metric == "mahalanobis":
        fitted[metric] = {"VI": np.linalg.inv(np.cov(X.T))}
    return reference.distances(X, metric, **(params or fitted.get(metric, {})))


@pytest.mark.parametrize(("metric", "params"), METRICS)
@pytest.mark.parametrize("seed", range(8))
def test_metric_matches_reference(seed, metric, params):
    rng = np.random.default_rng(seed)
    X, options = make_gaussian_mixture(rng, 170, [4, 9, 30, 80][seed % 4]), draw_options(rng)
    options["cluster_selection_epsilon"] /= 40 if metric in ("cosine", "correlation") else 1
    expected = reference.hdbscan(compute_scipy_distances(X, metric, params), **options)
    results = [rhdb.hdbscan(X, metric=metric, algorithm=engine, **params, **options) for engine in ENGINES]
    assert_close(results[0], expected, rtol=1e-7)
    for result in results[1:]:
        assert_identical(result, results[0])


@pytest.mark.parametrize(("metric", "params"), METRICS)
@pytest.mark.parametrize("columns", [5, 70])
def test_float32_distances_match_scipy_and_engines_agree(columns, metric, params):
    X = make_gaussian_mixture(np.random.default_rng(columns), 900, columns).astype(np.float32)
    results = [rhdb.hdbscan(X, 7, metric=metric, algorithm=engine, **params) for engine in ENGINES]
    expected = reference.core_distances(compute_scipy_distances(X, metric, params), 7)
    assert_allclose(results[0].core_distances, expected, rtol=5e-5)
    for result in results[1:]:
        assert_identical(result, results[0])


@pytest.mark.parametrize("p", [0.3, 1.7, 19.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [3, 70])
def test_approximate_powers_do_not_prune_near_ties(columns, dtype, p):
    """The jitter is much smaller than the estimates' error."""
    rng = np.random.default_rng(6)
    X = rng.integers(0, 12 if columns == 3 else 2, (500, columns))
    X = (X + 1e-5 * rng.random(X.shape) * rng.integers(2, size=(500, 1))).astype(dtype)
    engines = [engine for engine in ENGINES if p >= 1 or engine != "ball_tree"]
    results = [rhdb.hdbscan(X, 6, metric="minkowski", p=p, algorithm=engine) for engine in engines]
    expected = reference.core_distances(compute_scipy_distances(X, "minkowski", {"p": p}), 6)
    assert_allclose(results[0].core_distances, expected, rtol=200 * np.finfo(dtype).eps)
    for result in results[1:]:
        assert_identical(result, results[0])


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev"])
@pytest.mark.parametrize("seed", range(12))
def test_ties_on_integer_grids(seed, metric):
    rng = np.random.default_rng(seed)
    X, options = make_integer_grid(rng, 150, 1 + seed % 4), draw_options(rng)
    expected = reference.hdbscan(reference.distances(X, metric), **options)
    for engine in ENGINES:
        assert_close(rhdb.hdbscan(X, metric=metric, algorithm=engine, **options), expected)


@pytest.mark.parametrize(
    ("alias", "canonical"),
    [
        ({"metric": "l2"}, {}),
        ({"metric": "minkowski"}, {}),
        ({"metric": "minkowski", "p": 1}, {"metric": "manhattan"}),
        ({"metric": "minkowski", "metric_params": {"p": np.inf}}, {"metric": "chebyshev"}),
        ({"metric": "l1"}, {"metric": "cityblock"}),
    ],
)
def test_metric_aliases(alias, canonical):
    assert_identical(rhdb.hdbscan(make_blobs(), **alias), rhdb.hdbscan(make_blobs(), **canonical))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("seuclidean", {"V": [1, 4, 0.1]}),
        ("mahalanobis", {"VI": [[2, 1, 0], [1, 3, 1], [0, 1, 1]]}),
        ("mahalanobis", {"VI": [[1, 1, 0], [1, 1, 0], [0, 0, 1]]}),
        ("minkowski", {"p": 0.5}),
        ("minkowski", {"p": 3, "w": np.array([1, 2, 3])}),
    ],
)
def test_explicit_metric_parameters(metric, params):
    X = make_blobs(column_count=3)
    expected = reference.core_distances(reference.distances(X, metric, **params), 5)
    assert_allclose(rhdb.core_distances(X, metric=metric, metric_params=params), expected, rtol=1e-10)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_constant_and_dependent_columns_are_ignored(metric):
    X = make_blobs(column_count=3)
    extra = [np.full(len(X), 7.0)] + [X[:, 0] - 2 * X[:, 1]] * (metric == "mahalanobis")
    expected = rhdb.core_distances(X, metric=metric)
    assert_allclose(rhdb.core_distances(np.column_stack([X, *extra]), metric=metric), expected, rtol=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(6))
def test_spherical_metrics_match_reference(seed, engine):
    rng = np.random.default_rng(seed)
    degrees = make_gaussian_mixture(rng, 160, 2) * [7, 8] + [-30, 140]
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180  # across the date line
    D, options = pairwise_distances(np.radians(degrees), metric="haversine"), draw_options(rng)
    epsilon = options.pop("cluster_selection_epsilon") / 20
    expected = reference.hdbscan(D, cluster_selection_epsilon=epsilon, **options)
    for X, metric, radius in [(np.radians(degrees), "haversine", 1), (degrees, "geographic", 6_371_008.8)]:
        result = rhdb.hdbscan(
            X, metric=metric, algorithm=engine, cluster_selection_epsilon=epsilon * radius, **options
        )
        assert_close(result, expected, rtol=1e-9)
        assert_allclose(result.core_distances, radius * reference.core_distances(D, options["min_samples"]))


@pytest.mark.parametrize(("metric", "row"), [("cosine", 0.0), ("correlation", 0.1)])
def test_zero_norm_rows_are_noise(metric, row):
    X = make_blobs(column_count=6) + np.arange(6)
    result = rhdb.hdbscan(np.vstack([np.full((20, 6), row), X]), 10, metric=metric)
    assert (result.labels[:20] == -1).all()
    assert (result.outlier_scores[:20] == 1).all()
    assert_array_equal(result.labels[20:], rhdb.hdbscan(X, 10, metric=metric).labels)
    assert result.n_clusters > 1


@pytest.mark.parametrize(
    "metric", ["canberra", "braycurtis", "hamming", lambda a, b: np.abs(a - b).sum() ** 0.5]
)
def test_pairwise_metrics_match_reference(metric):
    X = np.abs(make_blobs(120, 4).round(1 if metric != "hamming" else 0)) + 1
    result = rhdb.hdbscan(np.vstack([X, [[np.nan] * 4, [np.inf] * 4]]), metric=metric)
    expected = reference.hdbscan(reference.distances(X, metric))
    assert_array_equal(result.labels, [*expected.labels, -3, -2])
    assert_allclose(result.probabilities[:-2], expected.probabilities)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_features_stay_sparse(metric, dtype):
    rng = np.random.default_rng(0)
    dense = (np.repeat(np.eye(3), 50, axis=0).repeat(20, axis=1) * rng.random((150, 60))).astype(dtype)
    dense[7] = 0
    rows, columns = dense.nonzero()
    # Dense, these rows would take 6 to 12 GB.
    X = scipy.sparse.coo_array((dense[rows, columns], (rows, columns * 150_000)), (150, 10_000_000))
    result, expected = rhdb.hdbscan(X, 10, metric=metric), rhdb.hdbscan(dense, 10, metric=metric)
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.core_distances, expected.core_distances, rtol=1e-5)
    assert result.n_clusters == 3


@pytest.mark.parametrize(
    ("container", "metric"), [(scipy.sparse.csr_array, "euclidean"), (np.array, "nan_euclidean")]
)
@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X + 1.7e9,
        lambda X: X + 1.7e9 * (np.arange(300) < 100)[:, None],
        lambda X: X * 1e200,
        lambda X: (X * 1e30).astype("f4"),
        lambda X: (X * 1e-30).astype("f4"),
    ],
)
def test_pairwise_euclidean_is_accurate_at_any_offset_and_scale(transform, container, metric):
    X = transform(make_blobs())
    result, expected = rhdb.hdbscan(container(X), 10, metric=metric), rhdb.hdbscan(X, 10)
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.core_distances, expected.core_distances, rtol=1e-5)
    assert_array_equal(result.predict(container(X)).labels, expected.labels)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_sparse_cosine_at_any_scale(scale):
    X = (make_blobs(column_count=4) + 9).astype("f4")
    actual = rhdb.core_distances(scipy.sparse.csr_array(X * np.float32(scale)), metric="cosine")
    assert_allclose(actual, rhdb.core_distances(X, metric="cosine"), rtol=1e-3)


def test_undefined_distances():
    sets = np.random.default_rng(0).random((60, 8)) > 0.5
    sets[:2] = False
    assert rhdb.core_distances(sets, 2, metric="dice")[:2].tolist() == [0, 0]
    with pytest.raises(ValueError, match="returned NaN"):
        rhdb.hdbscan(sets, metric=lambda a, b: np.nan)


def test_metric_parameters_are_copied():
    weights = np.array([1.0, 2.0])
    result = rhdb.hdbscan(make_blobs(), 10, metric="minkowski", metric_params={"w": weights})
    before = result.predict(make_blobs() + 0.01).probabilities
    weights *= 100
    assert_array_equal(result.predict(make_blobs() + 0.01).probabilities, before)


def test_oversized_distance_matrix_raises_with_size():
    with pytest.raises(MemoryError, match=r"32000\.00 GB"):
        rhdb.hdbscan(np.zeros((2_000_000, 1)), metric="canberra")


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[48.85, 2.35]], {"metric": "haversine"}, "radians, but row 0 has latitude 48.85"),
        ([[0, 0], [139.7, 35.7]], {"metric": "geographic"}, "row 1 has latitude 139.7"),
        ([[0, 0, 0]], {"metric": "haversine"}, "2 columns"),
        (np.eye(3), {"metric": "mahalanobis"}, "more rows than columns"),
        (np.eye(2), {"metric": "mahalanobis", "metric_params": {"VI": [[1, 2], [2, 1]]}}, "semi-definite"),
        (np.eye(2), {"metric": "seuclidean", "metric_params": {"V": [1, 0]}}, "above 0"),
        (np.eye(2), {"metric": "seuclidean", "metric_params": {"V": [1]}}, "length 2"),
        (np.eye(2), {"metric": "minkowski", "p": 0}, "p must be"),
        (np.eye(2), {"metric": "minkowski", "p": 0.5, "algorithm": "ball_tree"}, "ball tree"),
        (scipy.sparse.csr_array(np.eye(2)), {"metric": "chebyshev"}, "for sparse rows"),
        (np.eye(2), {"p": 3}, "no parameter 'p'"),
        (np.eye(2), {"metric": "nearness"}, "nearness"),
    ],
)
def test_invalid_metric_input_raises(X, options, message):
    with pytest.raises(ValueError, match=message):
        rhdb.hdbscan(X, **options)


def test_misspelled_metric_lists_native_metrics():
    with pytest.raises(ValueError, match=r"geographic.*Did you mean 'euclidean'"):
        rhdb.hdbscan(make_blobs(), metric="euclidian")


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("pyfunc", {"func": lambda a, b: np.abs(a - b).sum()}),
        ("sokalmichener", {}),
        ("minkowski", {"p": 3, "w": None}),
    ],
)
def test_metrics_of_sklearn_hdbscan_are_accepted(metric, params):
    X = np.random.default_rng(0).random((60, 12))
    X = X > 0.5 if metric == "sokalmichener" else X
    distances = DistanceMetric.get_metric(metric, **params).pairwise(X.astype(float))
    model = rhdb.HDBSCAN(metric=metric, metric_params=params).fit(X)
    assert_allclose(model.result_.core_distances, reference.core_distances(distances, 5))
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_arccos_is_angle_over_pi(container):
    X = container([[2, 0], [np.cos(0.4 * np.pi), np.sin(0.4 * np.pi)]])
    assert_allclose(rhdb.core_distances(X, 2, metric="arccos"), 0.4)


@pytest.mark.parametrize("duration_unit", [1, 1e-3])
@pytest.mark.parametrize("has_outlier", [False, True])
def test_mahalanobis_keeps_small_directions(has_outlier, duration_unit):
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 100, 600) if has_outlier else 1.7e9 + rng.uniform(0, 3.15e7, 600)
    end = start + duration_unit * rng.normal(np.repeat([2, 12], 300), 0.3)
    if has_outlier:
        start[0] = end[0] = 99999999
    other = rng.normal(size=600) + (end - start) / duration_unit
    actual = rhdb.core_distances(np.c_[start, end, other, start + end], metric="mahalanobis")
    expected = rhdb.core_distances(np.c_[start, end - start, other], metric="mahalanobis")
    assert_allclose(actual, expected, rtol=5e-3)


@pytest.mark.parametrize("container", [np.float32, np.float64])
def test_mahalanobis_drops_dependence_within_float32_rounding(container):
    X = make_blobs(column_count=3).astype(np.float32)
    actual = rhdb.core_distances(container(np.c_[X, X[:, 0] - 2 * X[:, 1]]), metric="mahalanobis")
    assert_allclose(actual, rhdb.core_distances(X, metric="mahalanobis"), rtol=1e-9)
