"""`insert_rows` and `partial_fit` equal one fit on all rows, bit for bit."""

import pickle
import signal
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    METRICS,
    assert_close,
    assert_identical,
    draw_options,
    make_blobs,
    make_gaussian_mixture,
    make_metric_case,
    make_nested_blobs,
    reference,
)

WHITENED_METRICS = ["seuclidean", "mahalanobis"]


def draw_weights(rng, row_count):
    return [
        None,
        None,
        rng.integers(0, 4, row_count).astype(float),
        rng.uniform(0, 2, row_count),
        rng.choice([0.1, 0.3, 0.7], row_count),
    ][rng.integers(5)]


def add_invalid_rows(rng, X):
    for value in np.nan, np.inf:
        X[rng.random(len(X)) < 0.01, 0] = value
    return X


def assert_batches_equal_fits(rng, X, weights, stops, options, path):
    """Inserts the rows up to each of `stops`, sometimes after loading, and compares with a fit."""

    def slice_weights(start, stop):
        return None if weights is None else weights[start:stop]

    result = rhdb.hdbscan(X[: stops[0]], sample_weight=slice_weights(0, stops[0]), **options)
    for start, stop in pairwise(stops):
        if rng.random() < 0.5:
            result.save(path)
            result = rhdb.load(path)
        result = result.insert_rows(X[start:stop], sample_weight=slice_weights(start, stop))
        expected = rhdb.hdbscan(X[:stop], sample_weight=slice_weights(0, stop), **options)
        assert_identical(result, expected)
    assert_array_equal(result.predict(X[:20]), expected.predict(X[:20]))


@pytest.mark.parametrize("seed", range(80))
def test_any_split_equals_one_fit(seed, tmp_path):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(2, 250))
    X = DATA_GENERATORS[seed % 4](rng, row_count, int(rng.choice([1, 2, 3, 20])))
    X = add_invalid_rows(rng, X).astype(rng.choice([np.float32, np.float64]))
    stops = [*np.sort(rng.integers(1, row_count + 1, rng.integers(1, 5))), row_count]
    options = draw_options(rng) | {"algorithm": rng.choice(["auto", *ENGINES]).item()}
    assert_batches_equal_fits(rng, X, draw_weights(rng, row_count), stops, options, tmp_path / "model")


@pytest.mark.parametrize("seed", range(90))
def test_small_batches_equal_one_fit(seed, tmp_path):
    """Small batches update the tree of a brute-force index. From 4,096 rows, the fit keeps neighbor lists."""
    rng = np.random.default_rng(seed)
    row_count = 4400 if seed % 7 == 0 else int(rng.integers(300, 1200))
    X = DATA_GENERATORS[seed % 4](rng, row_count, int(rng.choice([2, 5, 16, 40])))
    metric = rng.choice(["euclidean", "euclidean", "euclidean", "cosine", "sqeuclidean", "manhattan"]).item()
    # The last rows fill the gaps between clusters, form a cluster of their own, or follow the distribution.
    tail = X[-row_count // 50 :]
    if seed % 3 == 1:
        tail[:] = np.round(tail + (X[: len(tail)] - tail) * rng.random((len(tail), 1)), 1)
    elif seed % 3 == 2:
        tail[:] = tail[rng.integers(len(tail) // rng.integers(1, 6), size=len(tail))] / 8 - 1
    X = add_invalid_rows(rng, X).astype(rng.choice([np.float32, np.float64]))
    stops = [*np.sort(row_count - rng.integers(1, len(tail), 3)), row_count]
    options = draw_options(rng) | {"algorithm": "brute", "metric": metric}
    assert_batches_equal_fits(rng, X, draw_weights(rng, row_count), stops, options, tmp_path / "model")


def test_insertion_matches_the_reference():
    X = DATA_GENERATORS[1](np.random.default_rng(3), 300, 3)
    result = rhdb.hdbscan(X[:297], 8, 3, algorithm="brute").insert_rows(X[297:])
    assert_close(result, reference.hdbscan(reference.euclidean(X), 8, 3))


def test_index_with_pca_filters_stays_exact():
    rng = np.random.default_rng(0)
    X = make_gaussian_mixture(rng, 9000, 12) @ rng.standard_normal((12, 128))
    X = (X + 0.01 * rng.standard_normal(X.shape)).astype(np.float32)
    result = rhdb.hdbscan(X[:8500], 15, algorithm="brute")
    for start in range(8500, 9000, 100):
        result = result.insert_rows(X[start : start + 100])
    expected = rhdb.hdbscan(X, 15, algorithm="brute")
    assert_identical(result, expected)
    assert_array_equal(result.predict(X[::90] + 0.1), expected.predict(X[::90] + 0.1))


@pytest.mark.parametrize("min_samples", [1, 5])
def test_new_rows_near_every_row(min_samples):
    X = np.random.default_rng(0).standard_normal((4200, 100), np.float32)
    X[-60:] *= 0.01
    result = rhdb.hdbscan(X[:-60], 5, min_samples, algorithm="brute")
    for new_count in 1, 60:
        expected = rhdb.hdbscan(X[: 4140 + new_count], 5, min_samples)
        assert_identical(result.insert_rows(X[4140 : 4140 + new_count]), expected)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("metric", [metric for metric in METRICS if metric not in WHITENED_METRICS])
def test_native_metrics(metric, algorithm):
    X, options, _ = make_metric_case(metric, 600)
    result = rhdb.hdbscan(X[:598], algorithm=algorithm, **options).insert_rows(X[598:])
    assert_identical(result, rhdb.hdbscan(X, **options))


@pytest.mark.parametrize("metric", WHITENED_METRICS)
def test_fitted_statistics_are_kept(metric):
    X = make_gaussian_mixture(np.random.default_rng(0), 300, 3)
    X[200:] *= 3
    first = rhdb.hdbscan(X[:200], metric=metric)
    result = first.insert_rows(X[200:])
    assert_identical(result, first.insert_rows(X[200:250]).insert_rows(X[250:]))
    params = (
        {"V": X[:200].var(0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X[:200].T))}
    )
    expected = rhdb.hdbscan(X, metric=metric, metric_params=params)
    assert_allclose(result.core_distances, expected.core_distances, rtol=1e-9)
    assert_allclose(result.spanning_tree.weights, expected.spanning_tree.weights, rtol=1e-9)
    with pytest.raises(ValueError, match="standard deviations from the fitted rows"):
        first.insert_rows([[1e200, 0, 0]])


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("p", [1, 2, 3, 12])
@pytest.mark.parametrize(
    ("dtypes", "factors"),
    [
        ("f4 f4", [1, 1e4]),
        ("f4 f4", [1, 1e-15]),
        ("f4 f4", [1e20, 1e-20]),
        ("f4 f4", [1e25, 1e25]),
        ("f4 f8", [1, 1]),
        ("f8 f4", [1, 1]),
        ("f8 f8", [1e-100, 1]),
    ],
)
def test_new_rows_change_the_scale_or_the_float_type(dtypes, factors, p, algorithm):
    X, options = make_blobs(400, 3), {"metric": "minkowski", "p": p, "algorithm": algorithm}
    first, second = (
        (rows * factor).astype(dtype)
        for rows, factor, dtype in zip([X[2:], X[:2]], factors, dtypes.split(), strict=True)
    )
    result = pickle.loads(pickle.dumps(rhdb.hdbscan(first, **options))).insert_rows(second)
    assert_identical(result, rhdb.hdbscan(np.vstack([first, second]), **options))
    result = result.insert_rows(first[:2])
    assert_identical(result, rhdb.hdbscan(np.vstack([first, second, first[:2]]), **options))


def test_float64_rows_are_rounded_for_a_float32_cosine_fit():
    X = make_blobs(200, 4)
    result = rhdb.hdbscan(X[:150].astype(np.float32), metric="cosine").insert_rows(X[150:])
    assert_identical(result, rhdb.hdbscan(X.astype(np.float32), metric="cosine"))


@pytest.mark.parametrize("heavy_row", [0, -1])
def test_weights_are_quantized_by_the_total_of_all_rows(heavy_row):
    """On the coarse grid of a large total, weights of 0.32 round up, and three of them reach 1."""
    X, weights = make_blobs(600, 2), np.full(600, 0.32)
    X[heavy_row], weights[heavy_row] = np.nan, 9e14
    options = {"min_samples": 1, "algorithm": "brute"}
    result = pickle.loads(pickle.dumps(rhdb.hdbscan(X[:-2], sample_weight=weights[:-2], **options)))
    result = result.insert_rows(X[-2:], sample_weight=weights[-2:])
    assert_identical(result, rhdb.hdbscan(X, sample_weight=weights, **options))


def test_rows_without_weights_have_weight_one():
    X, weights = make_blobs(), np.r_[np.ones(100), np.arange(100) % 3, np.ones(100)]
    result = (
        rhdb.hdbscan(X[:100]).insert_rows(X[100:200], sample_weight=weights[100:200]).insert_rows(X[200:])
    )
    assert_identical(result, rhdb.hdbscan(X, sample_weight=weights))


def test_approximate_result_keeps_its_seed_and_neighbor_count():
    X = np.random.default_rng(0).standard_normal((3000, 30))
    options = {"algorithm": "nn_descent", "seed": 7, "n_neighbors": 6}
    result = pickle.loads(pickle.dumps(rhdb.hdbscan(X[:2990], **options))).insert_rows(X[2990:])
    assert result.approximate
    assert_identical(result, rhdb.hdbscan(X, **options))


def test_automatic_engine_is_selected_again():
    X = make_blobs(5000)
    assert rhdb.hdbscan(X[:20]).insert_rows(X[20:]).algorithm == rhdb.hdbscan(X).algorithm != "prim"
    assert rhdb.hdbscan(X[:20], algorithm="ball_tree").insert_rows(X[20:]).algorithm == "ball_tree"


def test_recut_and_sweep_parameters_are_kept():
    X = np.random.default_rng(0).permutation(make_blobs())
    result = rhdb.hdbscan(X[:250], 5).recut(10, n_clusters=2).insert_rows(X[250:])
    assert_identical(result, rhdb.hdbscan(X, 5).recut(10, n_clusters=2))
    result = rhdb.sweep(X[:250], min_samples=[4], min_cluster_size=[9]).best.insert_rows(X[250:])
    assert_identical(result, rhdb.hdbscan(X, 9, 4))


@pytest.mark.parametrize("metric", ["canberra", lambda a, b: np.abs(a - b).sum()])
def test_metric_that_is_not_native(metric):
    rng = np.random.default_rng(0)
    X, weights = rng.permutation(make_blobs(90)), rng.integers(0, 3, 90)
    X[[3, 80], 0] = np.nan
    result = rhdb.hdbscan(X[:60], 6, 3, metric=metric, alpha=0.8, sample_weight=weights[:60])
    result = result.insert_rows(X[60:], sample_weight=weights[60:])
    expected = rhdb.hdbscan(X, 6, 3, metric=metric, alpha=0.8, sample_weight=weights)
    assert_identical(result, expected)
    assert_array_equal(result.predict(X[:9]), expected.predict(X[:9]))
    assert_identical(result.insert_rows([]), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "jaccard", "hamming"])
@pytest.mark.parametrize("container", ["csr", "dense", "packed"])
def test_sparse_and_packed_rows(metric, container, tmp_path):
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    bits = (rng.random((4, 200)) < 0.1)[rng.integers(4, size=150)] ^ (rng.random((150, 200)) < 0.01)
    bits[[5, 120]] = False
    X, weights = (
        bits if container == "packed" else bits * rng.integers(1, 4, bits.shape),
        rng.integers(0, 3, 150),
    )
    convert = {
        "csr": csr_array,
        "dense": np.asarray,
        "packed": lambda rows: rhdb.PackedBits(np.packbits(rows, 1)),
    }
    rhdb.hdbscan(csr_array(X[:100]), metric=metric, sample_weight=weights[:100]).save(tmp_path / "model")
    result = rhdb.load(tmp_path / "model").insert_rows(
        convert[container](X[100:140]), sample_weight=weights[100:140]
    )
    result = result.insert_rows([]).insert_rows(csr_array(X[140:]), sample_weight=weights[140:])
    assert_identical(result, rhdb.hdbscan(csr_array(X), metric=metric, sample_weight=weights))


def test_packed_fit_accepts_packed_rows():
    packed = np.packbits(np.random.default_rng(0).random((90, 64)) < 0.2, axis=1)
    result = rhdb.hdbscan(rhdb.PackedBits(packed[:80]), metric="jaccard").insert_rows(
        rhdb.PackedBits(packed[80:])
    )
    assert_identical(result, rhdb.hdbscan(rhdb.PackedBits(packed), metric="jaccard"))


def test_sparse_rows_with_invalid_values():
    from scipy.sparse import csr_array

    X = make_blobs(100, 5).astype(np.float32)
    X[[3, 90], 1], X[[4, 91], 2] = np.nan, np.inf
    assert_identical(rhdb.hdbscan(csr_array(X[:80])).insert_rows(X[80:]), rhdb.hdbscan(csr_array(X)))
    assert_identical(rhdb.hdbscan(X[:80]).insert_rows(csr_array(X[80:])), rhdb.hdbscan(X))


def test_known_labels_and_constraints_are_kept():
    X, known_labels = np.random.default_rng(0).permutation(make_nested_blobs()), np.full(240, -1)
    known_labels[:30] = X[:30, 0] > 25
    pair = [[0, int(np.argmax((abs(X[:, 0] - X[0, 0]) < 9) & (abs(X[:, 1] - X[0, 1]) > 0.5)))]]
    first, complete = rhdb.hdbscan(X[:200], 10), rhdb.hdbscan(X, 10)
    result = first.recut(known_labels=known_labels[:200], cannot_link=pair).insert_rows(X[200:])
    assert_identical(result, complete.recut(known_labels=known_labels, cannot_link=pair))
    assert 2 < result.n_clusters < complete.n_clusters
    assert_identical(pickle.loads(pickle.dumps(result)).recut(12), result.recut(12))


@pytest.mark.parametrize("dtype", ["float16", "float32", "csr"])
def test_embeddings_are_inserted_in_the_existing_layout(dtype):
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    X = rng.standard_normal((5, 64))[rng.integers(5, size=600)] + 0.3 * rng.standard_normal((600, 64))
    X[[7, 510]], X[520, 0], X[530, 0] = 0, np.nan, np.inf
    X = csr_array(X) if dtype == "csr" else X.astype(dtype)
    first, weights = rhdb.cluster_embeddings(X[:500], 20, 5), np.r_[np.ones(550), np.arange(50) % 3]
    result = pickle.loads(pickle.dumps(first.insert_rows(X[500:550])))
    result = pickle.loads(pickle.dumps(result.insert_rows(X[550:], sample_weight=weights[550:])))
    coordinates = np.vstack([first.layout.coordinates, first.layout.transform(X[500:])])
    assert_array_equal(result.layout.coordinates, coordinates)
    is_valid = np.isfinite(coordinates[:, 0])
    expected = rhdb.hdbscan(coordinates, 20, 5, sample_weight=weights)
    for name in "labels", "probabilities", "core_distances":
        assert_array_equal(getattr(result, name)[is_valid], getattr(expected, name)[is_valid], err_msg=name)
    assert result.labels[~is_valid].tolist() == [-1, -1, -3, -2]
    assert_array_equal(result.predict(X).labels, result.labels)
    assert_array_equal(result.membership(X), result.membership())
    assert result.centroids.shape == (5, 64)
    assert len(pickle.dumps(result)) < 1.4 * len(pickle.dumps(first))


def test_frames_keep_their_columns_and_index():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(make_blobs(), columns=["longitude", "latitude"], index=np.arange(300) * 7)
    result = rhdb.hdbscan(frame[:200], metric="geographic").insert_rows(
        frame[200:][["latitude", "longitude"]]
    )
    assert_identical(result, rhdb.hdbscan(frame, metric="geographic"))
    assert result.to_pandas().index.equals(frame.index)
    with pytest.raises(ValueError, match="columns of the fitted rows"):
        rhdb.hdbscan(frame).insert_rows(frame[["latitude", "longitude"]])


def test_version_1_file_accepts_rows():
    result = rhdb.load(Path(__file__).parents[2] / "fixtures" / "version-1.rhdb")
    centroid = result.centroids[:1]
    extended = result.insert_rows(np.repeat(centroid, result.min_samples, axis=0))
    assert extended.core_distances[-1] == 0
    assert not (extended.core_distances[: len(result.labels)] > result.core_distances).any()


@pytest.mark.parametrize(
    ("Y", "options", "error", "message"),
    [
        (np.ones((2, 3)), {}, ValueError, "the 2 columns of the fitted rows, but have 3"),
        (np.ones(2), {}, ValueError, "Y must be 2-D"),
        (None, {}, TypeError, "Y must hold the new rows"),
        ([["a", "b"]], {}, TypeError, "Y must hold real numbers"),
        ([[1e300, 1e-300]], {}, ValueError, "cannot represent distances"),
        (np.ones((2, 2)), {"sample_weight": [1]}, ValueError, "has 2 rows, but is of length 1"),
        (np.ones((2, 2)), {"sample_weight": [1, -1]}, ValueError, "-1 in row 1"),
    ],
)
def test_failed_insertion_changes_nothing(Y, options, error, message):
    X = make_blobs()
    result = rhdb.hdbscan(X[:250])
    saved_bytes = pickle.dumps(result)
    with pytest.raises(error, match=message):
        result.insert_rows(Y, **options)
    assert pickle.dumps(result) == saved_bytes
    assert_identical(result.insert_rows(X[250:]).insert_rows([]).insert_rows(X[:0]), rhdb.hdbscan(X))
    assert pickle.dumps(result) == saved_bytes


def test_precomputed_distances_are_rejected():
    distances = reference.euclidean(make_blobs(30))
    with pytest.raises(ValueError, match="insert_rows requires feature vectors"):
        rhdb.hdbscan(distances, metric="precomputed").insert_rows(distances[:2])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="requires POSIX timers")
def test_interrupted_partial_fit_changes_nothing():
    X = np.random.default_rng(0).standard_normal((200_000, 64), np.float32)
    model = rhdb.HDBSCAN().fit(X[:500])
    saved_bytes = pickle.dumps(model)
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[500:])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert pickle.dumps(model) == saved_bytes
    assert_identical(model.partial_fit(X[500:505]).result_, rhdb.hdbscan(X[:505]))


def test_partial_fit_equals_fit():
    rng = np.random.default_rng(0)
    X, weights = rng.permutation(make_blobs()), np.r_[rng.integers(1, 3, 200), np.zeros(50), np.full(50, 2)]
    model = rhdb.HDBSCAN(8, store_centers="both").partial_fit(X[:200], sample_weight=weights[:200])
    model.partial_fit(X[200:250], sample_weight=weights[200:250]).partial_fit(X[250:], sample_weight=2)
    expected = rhdb.HDBSCAN(8, store_centers="both").fit(X, sample_weight=weights)
    for name in "labels_", "probabilities_", "outlier_scores_", "centroids_", "medoids_", "n_features_in_":
        assert_array_equal(getattr(model, name), getattr(expected, name), err_msg=name)
    with pytest.raises(ValueError, match="X has 3 features"):
        model.partial_fit(np.ones((2, 3)))
    assert len(model.fit(X[:50]).labels_) == 50
