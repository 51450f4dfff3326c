"""A distributed fit on worker processes equals the local fit."""

import os
import pickle
import signal
import time
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import rhdb
from support import (
    DATA_GENERATORS,
    METRICS,
    assert_identical,
    draw_options,
    make_blobs,
    make_gaussian_mixture,
    make_metric_case,
)


@contextmanager
def start_cluster(**options):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    } | options
    with Client(worker_dashboard_address="127.0.0.1:0", **options) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with start_cluster(threads_per_worker=2) as client:
        yield client


def split_randomly(X, rng, max_chunk_count=6):
    """Return `X` as a Dask array with random chunk boundaries. Chunks may be empty."""
    ends = np.sort(rng.integers(0, len(X) + 1, rng.integers(max_chunk_count)))
    return da.from_array(X, (tuple(np.diff([0, *ends, len(X)]).tolist()), -1))


def count_tasks(stream, name):
    return sum(str(task["key"]).startswith(name) for task in stream.data)


@pytest.mark.parametrize("generate_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(10))
def test_any_chunking_matches_local_fit(client, seed, generate_data):
    rng = np.random.default_rng(seed)
    X = generate_data(rng, rng.integers(2, 900), rng.choice([1, 2, 5, 40, 100])).astype(
        [np.float32, np.float64][seed % 2]
    )
    X = X[np.argsort(X[:, 0])] if seed % 3 == 0 else X
    X[rng.integers(len(X), size=2), 0] = np.nan, np.inf
    options = draw_options(rng) | {"algorithm": ["auto", "brute", "ball_tree", "brute", "kd_tree"][seed % 5]}
    if seed % 4 == 1:
        options["sample_weight"] = rng.choice([0.3, 1, 2, 20], len(X))
    assert_identical(rhdb.dask.hdbscan(split_randomly(X, rng), **options), rhdb.hdbscan(X, **options))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("engine", ["kd_tree", "brute"])
def test_supported_metrics_match_local_fit(client, metric, engine):
    X, options, _ = make_metric_case(metric)
    X[7] = 0
    result = rhdb.dask.hdbscan(da.from_array(X, (90, 1)), 8, algorithm=engine, **options)
    assert_identical(result, rhdb.hdbscan(X, 8, **options))


@pytest.mark.parametrize("max_fetch_value_count", [1 << 20, 400])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_estimated_moments_match_local_fit(client, monkeypatch, metric, max_fetch_value_count):
    """The rows have duplicates, ties in the first columns, and a linearly dependent column."""
    monkeypatch.setattr("rhdb.dask._blocks.MAX_FETCH_VALUE_COUNT", max_fetch_value_count)
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=(150, 4)), make_blobs(150) + 1000].astype(np.float32)
    X = np.c_[X, X[:, 0] - X[:, 1]][rng.integers(150, size=200)]
    X[3, 2] = np.nan
    options = {"metric": metric, "sample_weight": rng.choice([0.3, 1, 2], len(X))}
    assert_identical(rhdb.dask.hdbscan(da.from_array(X, (110, -1)), **options), rhdb.hdbscan(X, **options))


def test_exception_in_moment_callback_reaches_caller(client, monkeypatch):
    monkeypatch.setattr("rhdb.dask._metric.SortedRows.fetch_row_batch", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rhdb.dask.hdbscan(da.from_array(make_blobs()), metric="mahalanobis")


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_large_high_dimensional_blocks_match_local_fit(client):
    rng = np.random.default_rng(0)
    X = (
        make_gaussian_mixture(rng, 70_000, 6) @ rng.standard_normal((6, 200))
        + 0.05 * rng.standard_normal((70_000, 200))
    ).astype("f4")
    result = rhdb.dask.hdbscan(da.from_array(X, (40_000, -1)), 50, 10, algorithm="brute")
    assert_identical(result, rhdb.hdbscan(X, 50, 10))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_values_in_one_chunk_rescale_all_chunks(client, scale):
    X = make_blobs().astype(np.float32)
    X[200:] *= scale
    assert_identical(rhdb.dask.hdbscan(da.from_array(X, 100), 10), rhdb.hdbscan(X, 10))


@pytest.mark.parametrize(
    "X", [make_blobs()[:1], make_blobs()[:4], np.full((9, 2), np.nan), np.ones((3000, 40), np.uint8)]
)
def test_degenerate_input_matches_local_fit(client, X):
    assert_identical(rhdb.dask.hdbscan(da.from_array(X, (max(1, len(X) // 3), -1))), rhdb.hdbscan(X))


def test_unknown_chunk_sizes_and_parquet_match_local_fit(client, tmp_path):
    X = make_blobs(900, 3)
    lazy = da.from_array(X, (100, -1))
    assert_identical(
        rhdb.dask.hdbscan(lazy[lazy[:, 0] > 10], 10, progress=True), rhdb.hdbscan(X[X[:, 0] > 10], 10)
    )
    dd.from_pandas(pd.DataFrame(X, columns=list("xyz")), npartitions=4).to_parquet(tmp_path)
    assert_identical(rhdb.dask.hdbscan(dd.read_parquet(tmp_path), 10), rhdb.hdbscan(X, 10))


@pytest.mark.parametrize(
    "dtype", ["Float32", "Float64", "Int16", "Int64", "int64[pyarrow]", "float[pyarrow]"]
)
def test_nullable_columns_match_local_fit(client, dtype):
    frame = pd.DataFrame((10 * make_blobs()).round(), columns=["x", "y"]).astype(dtype)
    frame.iloc[5, 1] = None
    result = rhdb.dask.hdbscan(dd.from_pandas(frame, npartitions=3), 10)
    assert result.labels[5] == -3
    assert_identical(result, rhdb.hdbscan(frame, 10))


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        (pd.Categorical(np.arange(300) % 3), TypeError, "categories"),
        (np.arange(300).astype(str), TypeError, "text"),
        (pd.date_range("2020", periods=300), TypeError, "datetime64"),
        (1_700_000_000_000_000_000 + np.arange(300), ValueError, r"above 2\*\*53"),
    ],
)
def test_invalid_column_error_names_column(client, column, error, message):
    frame = pd.DataFrame(make_blobs(), columns=["x", "y"]).assign(z=column)
    with pytest.raises(error, match=f"column 'z'.*{message}"):
        rhdb.dask.hdbscan(dd.from_pandas(frame, npartitions=3))


def test_large_integers_in_array_raise(client):
    X = np.c_[np.arange(300), 2**60 + np.arange(300)]
    with pytest.raises(ValueError, match=r"column 1 of X.*above 2\*\*53"):
        rhdb.dask.hdbscan(da.from_array(X, 100))


def test_dtype_comes_from_blocks_and_not_from_metadata(client):
    X = make_blobs()
    mislabeled = da.from_array(X, 100).map_blocks(np.copy, dtype=np.float32)
    assert_identical(rhdb.dask.hdbscan(mislabeled, 10), rhdb.hdbscan(X, 10))


@pytest.mark.parametrize("chunks", [(100, 2), (100, 1)])
@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_masked_values_are_missing(client, chunks, dtype):
    X = np.ma.array((10 * make_blobs()).astype(dtype))
    X[[1, 250], [1, 0]] = np.ma.masked
    result = rhdb.dask.hdbscan(da.from_array(X, chunks), 10)
    assert np.flatnonzero(result.labels == -3).tolist() == [1, 250]
    assert_identical(result, rhdb.hdbscan(X, 10))


@pytest.mark.parametrize("metric", ["geographic", "haversine"])
def test_coordinate_columns_are_identified_by_name(client, metric):
    X = make_blobs() + np.array([20, 100])
    X = X if metric == "geographic" else np.radians(X)
    frame = pd.DataFrame({"Longitude": X[:, 1], "LAT": X[:, 0]})
    result = rhdb.dask.hdbscan(dd.from_pandas(frame, npartitions=3), 10, metric=metric)
    assert_identical(result, rhdb.hdbscan(X, 10, metric=metric))


def test_duplicates_use_the_local_lambda_rule(client):
    X = np.array([[0]] * 10 + [[1000]] * 10 + [[400]])
    result = rhdb.dask.hdbscan(da.from_array(X, 4))
    assert_allclose([result.probabilities[-1], result.outlier_scores[-1]], [1 / 11, 10 / 11])
    X = np.array([[0]] * 5 + [[1e6]])
    assert rhdb.dask.hdbscan(da.from_array(X, 2), allow_single_cluster=True).labels.tolist() == [0] * 5 + [-1]


@pytest.mark.parametrize("engine", ["kd_tree", "brute"])
@pytest.mark.parametrize(
    ("metric", "rows"),
    [
        ("cosine", [[1, 1, 1], [7, 7, 7]]),
        ("correlation", [[1, 2, 4], [2, 3, 5]]),
        ("geographic", [[10, 180], [10, -180]]),
    ],
)
def test_equivalent_rows_in_different_chunks_have_zero_distance(client, metric, rows, engine):
    result = rhdb.dask.hdbscan(da.from_array(np.array(rows), (1, -1)), 2, metric=metric, algorithm=engine)
    assert result.core_distances.tolist() == [0, 0]
    assert result.linkage[0, 2] == 0


def test_distant_chunk_pairs_are_not_searched(client):
    """The blocks are random samples, so only the redistribution separates the three groups."""
    rng = np.random.default_rng(0)
    X = rng.permutation(np.arange(1200) // 400 * 100 + rng.random(1200))[:, None]
    with get_task_stream() as stream:
        result = rhdb.dask.hdbscan(da.from_array(X, 200), 10)
    assert_identical(result, rhdb.hdbscan(X, 10))
    assert count_tasks(stream, "cross_search") < 15  # Six chunks have 15 pairs.


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("seed", range(3))
def test_one_cluster_per_chunk_matches_local_fit(client, seed, metric):
    """The bounding boxes overlap, so only the bounds from the cross searches can prune chunks."""
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.standard_normal((7, 3)) @ rng.standard_normal((3, 80)), 300, axis=0)
    X += rng.standard_normal(X.shape)
    result = rhdb.dask.hdbscan(da.from_array(X, (300, -1)), 20, 5, metric=metric, algorithm="brute")
    assert_identical(result, rhdb.hdbscan(X, 20, 5, metric=metric))


def test_methods_that_require_rows_raise_and_others_work(client):
    X, Y = make_blobs(), make_blobs(seed=1)
    result, local = (
        pickle.loads(pickle.dumps(rhdb.dask.hdbscan(da.from_array(X, 70), 10))),
        rhdb.hdbscan(X, 10),
    )
    for call_method in lambda: result.predict(Y), result.membership, result.plot, lambda: result.medoids:
        with pytest.raises(ValueError, match="on the Dask cluster"):
            call_method()
    assert_array_equal(result.predict(sparse.csr_array(cdist(Y, X))).labels, local.predict(Y).labels)
    assert_array_equal(result.cut(0.5), local.cut(0.5))
    assert_identical(result.recut(30, n_clusters=2), local.recut(30, n_clusters=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0]}}, "each value of V"),
        ({"metric": "canberra"}, "native"),
        ({"metric": "haversine"}, "in chunk 0: .*radians, but row"),
        ({"metric": "haversine", "cluster_selection_epsilon": 500}, "cluster_selection_epsilon must be"),
        ({"algorithm": "nn_descent"}, "exact"),
        ({"min_cluster_size": 1}, "min_cluster_size must be at least 2"),
        ({"sample_weight": np.arange(300)}, "above 0 on a cluster.* 0 in row 0"),
        ({"sample_weight": [1]}, "has 300 rows"),
    ],
)
def test_invalid_options_raise(client, options, message):
    with pytest.raises(ValueError, match=message):
        rhdb.dask.hdbscan(da.from_array(make_blobs()), **options)


def test_invalid_collections_raise(client):
    with pytest.raises(TypeError, match="must be a Dask array"):
        rhdb.dask.hdbscan(make_blobs())
    with pytest.raises(ValueError, match="must be 2-D"):
        rhdb.dask.hdbscan(da.ones(5))
    with pytest.raises(ValueError, match="must be 2-D"):
        rhdb.dask.hdbscan(dd.from_pandas(pd.Series([1.0, 2.0])))
    with pytest.raises(ValueError, match="at least 1 row"):
        rhdb.dask.hdbscan(da.ones((0, 3)))


def test_fit_releases_intermediate_results_and_keeps_input(client):
    X = da.from_array(make_blobs(), 100).persist()
    rhdb.dask.hdbscan(X)
    for _ in range(200):
        if len(workers_by_key := client.who_has()) == 3:
            break
        time.sleep(0.05)
    assert len(workers_by_key) == 3
    assert_array_equal(X.compute(), make_blobs())


class KillWorkerPlugin(WorkerPlugin):
    """Kills the first worker that starts a task with `task_prefix`. A marker file records the kill."""

    def __init__(self, task_prefix, marker_path):
        self.task_prefix, self.marker_path = task_prefix, marker_path

    def transition(self, key, start, finish, **details):
        if finish == "executing" and str(key).startswith(self.task_prefix):
            try:
                self.marker_path.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_result_is_unchanged_by_worker_failures(tmp_path):
    X, tasks = (
        make_gaussian_mixture(np.random.default_rng(2), 4000, 50),
        ["split_block", "cross_search", "find_internal_edges"],
    )
    # A nanny does not replace a worker that is killed while it restarts, so one must be left in any case.
    with start_cluster(n_workers=len(tasks)) as client:
        for task in tasks:
            client.register_plugin(KillWorkerPlugin(task, tmp_path / task), name=task)
        result = rhdb.dask.hdbscan(da.from_array(X, (700, -1)), 20, 5, algorithm="brute")
    assert all((tmp_path / task).exists() for task in tasks)
    assert_identical(result, rhdb.hdbscan(X, 20, 5))


def assert_same_neighbors(actual, expected):
    assert_array_equal(actual.distances, expected.distances, strict=True)
    assert_array_equal(actual.indices, expected.indices, strict=True)
    assert actual.n_rows == expected.n_rows


def draw_rows_and_queries(seed):
    """Return a generator, rows with ties and invalid values, and queries of which some are fitted rows."""
    rng = np.random.default_rng(seed)
    rows = DATA_GENERATORS[seed % len(DATA_GENERATORS)](rng, rng.integers(50, 500), rng.choice([2, 5, 40]))
    rows = rows.astype([np.float32, np.float64][seed // 4 % 2])
    rows[rng.integers(len(rows), size=3)] = np.array([[np.nan], [np.inf], [0]])
    return rng, rows[: len(rows) * 3 // 4], rows[len(rows) // 2 :]


@pytest.mark.parametrize("seed", range(12))
def test_neighbors_match_local_search(client, seed):
    rng, X, Y = draw_rows_and_queries(seed)
    options = {
        "n_neighbors": rng.choice([1, 7, 40, 600]),
        "metric": ["euclidean", "cosine", "manhattan", "seuclidean", "correlation"][seed % 5],
        "algorithm": ["auto", "brute", "kd_tree"][seed % 3],
    }
    rows = split_randomly(X, rng)
    assert_same_neighbors(rhdb.dask.find_neighbors(rows, **options), rhdb.find_neighbors(X, **options))
    assert_same_neighbors(
        rhdb.dask.find_neighbors(rows, queries=split_randomly(Y, rng, 3) if seed % 2 else Y, **options),
        rhdb.find_neighbors(X, queries=Y, **options),
    )


@pytest.mark.parametrize("X", [np.ones((200, 3)), np.full((9, 2), np.nan), np.ones((1, 2))])
def test_neighbors_of_degenerate_input_match_local_search(client, X):
    actual = rhdb.dask.find_neighbors(da.from_array(X, (70, -1)), 3)
    assert_same_neighbors(actual, rhdb.find_neighbors(X, 3))


@pytest.mark.parametrize("seed", range(12))
def test_prediction_matches_local_prediction(client, seed):
    rng, X, Y = draw_rows_and_queries(seed)
    options = draw_options(rng) | {
        "metric": ["euclidean", "cosine", "manhattan", "seuclidean", "arccos"][seed % 5]
    }
    if seed % 3 == 0:
        options["sample_weight"] = rng.choice([0.3, 1, 2, 20], len(X))
    local = rhdb.hdbscan(X, **options)
    remote = pickle.loads(pickle.dumps(rhdb.dask.hdbscan(split_randomly(X, rng, 2), **options)))
    for result, assign_noise in (remote, False), (remote, True), (local, True):
        lazy = rhdb.dask.predict(
            result, split_randomly(Y, rng, 3), X=split_randomly(X, rng, 8), assign_noise=assign_noise
        )
        actual = dask.compute(*lazy, scheduler="sync" if seed else client.get)
        for values, expected in zip(actual, local.predict(Y, assign_noise=assign_noise), strict=True):
            assert_array_equal(values, expected, strict=True)


def test_prediction_reads_only_the_requested_chunk(client, tmp_path):
    X = make_blobs()
    rhdb.dask.hdbscan(da.from_array(X, 100), 10).save(tmp_path / "model")
    unreadable = da.from_delayed(dask.delayed(np.load)(tmp_path / "missing"), (5, 2), X.dtype)
    Y = da.concatenate([da.from_array(X[:20]), unreadable])
    labels, _ = rhdb.dask.predict(rhdb.load(tmp_path / "model"), Y, X=da.from_array(X, 70))
    assert labels.chunks == ((20, 5),)
    assert_array_equal(labels.blocks[0].compute(), rhdb.hdbscan(X, 10).labels[:20])


def test_prediction_identifies_coordinates_by_name(client):
    X = make_blobs() + np.array([20, 100])
    frame = pd.DataFrame({"lon": X[:, 1], "lat": X[:, 0]}, index=np.arange(len(X)) + 7)
    rows = dd.from_pandas(frame, npartitions=3)
    result = rhdb.dask.hdbscan(rows, 10, metric="geographic")
    assert_array_equal(result.to_pandas()["label"], result.labels)
    for Y in rows, rows[["lat", "lon"]], frame, frame[["lat", "lon"]], frame.to_numpy():
        assert_array_equal(rhdb.dask.predict(result, Y, X=rows).labels.compute(), result.labels)


def test_invalid_prediction_arguments_raise(client):
    X = da.from_array(make_blobs(), 100)
    result = rhdb.dask.hdbscan(X)
    with pytest.raises(ValueError, match="X is required"):
        rhdb.dask.predict(result, X)
    with pytest.raises(ValueError, match="the 300 fitted rows, but has 200"):
        rhdb.dask.predict(result, X, X=X[:200])
    with pytest.raises(ValueError, match="Y in chunk 0 must have 2 columns, but has 1"):
        rhdb.dask.predict(result, X[:50, :1], X=X).labels.compute()
    with pytest.raises(TypeError, match=r"must be an rhdb\.Clustering"):
        rhdb.dask.predict(X, X)


@pytest.mark.parametrize(
    ("dtype", "metric"), [(np.float16, "cosine"), (np.int8, "euclidean"), (np.float64, "seuclidean")]
)
def test_embedding_clusters_match_local_exact_fit(client, dtype, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(np.repeat(3 * rng.standard_normal((5, 40)), 100, axis=0))[
        rng.integers(500, size=600)
    ].astype(dtype)
    X[9] = 0
    result = rhdb.dask.cluster_embeddings(da.from_array(X, (170, -1)), metric=metric)
    local = rhdb.cluster_embeddings(X, metric=metric, exact_neighbors=True)
    assert_array_equal(result.layout.coordinates, local.layout.coordinates)
    assert_identical(result, local)
    assert_array_equal(rhdb.dask.predict(result, da.from_array(X[:40])).labels.compute(), local.labels[:40])


def test_embedding_clusters_require_exact_neighbors(client):
    with pytest.raises(ValueError, match="exact_neighbors must be True"):
        rhdb.dask.cluster_embeddings(da.ones((9, 3)), exact_neighbors=False)


def test_neighbors_and_predictions_are_unchanged_by_worker_failures(tmp_path):
    X = np.random.default_rng(0).integers(3, size=(900, 3)).astype(np.float32)
    rows, local = da.from_array(X, (300, -1)), rhdb.hdbscan(X)
    with start_cluster() as client:
        result = rhdb.dask.hdbscan(rows)
        for task in (tasks := ["search_queries", "find_nearest_edges"]):
            client.register_plugin(KillWorkerPlugin(task, tmp_path / task), name=task)
        assert_same_neighbors(rhdb.dask.find_neighbors(rows), rhdb.find_neighbors(X))
        assert_array_equal(rhdb.dask.predict(result, rows, X=rows).labels.compute(), local.labels)
    assert all((tmp_path / task).exists() for task in tasks)


def make_high_dimensional_block(seed):
    """The factors are integers, so the product is exact for any number of BLAS threads."""
    rng = np.random.default_rng(seed)
    left, right = (rng.integers(-20, 21, shape).astype(np.float32) for shape in [(500, 8), (8, 8192)])
    return left @ right + np.float32(600 * seed)


def test_data_larger_than_worker_memory_matches_local_fit(tmp_path):
    memory_limit, chunk_count = 500_000_000, 32
    parts = [
        da.from_delayed(dask.delayed(make_high_dimensional_block)(seed), (500, 8192), np.float32)
        for seed in range(chunk_count)
    ]
    X = da.concatenate(parts)
    assert X.nbytes > memory_limit
    # Spilling starts early, since the interpreter itself uses a third of this limit.
    spill_config = dask.config.set({"distributed.worker.memory.target": 0.2})
    with spill_config, start_cluster(memory_limit=memory_limit, local_directory=str(tmp_path)) as client:
        initial_pids = client.run(os.getpid)
        result = rhdb.dask.hdbscan(X, 20, 5)
        assert client.run(os.getpid) == initial_pids
    assert_identical(
        result,
        rhdb.hdbscan(
            np.concatenate([make_high_dimensional_block(seed) for seed in range(chunk_count)]), 20, 5
        ),
    )
