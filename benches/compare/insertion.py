"""Insertion against a refit, repeated insertion, and the fraction of clusters that keep their id."""

import argparse
import gc
import pickle
import time
from functools import partial

import numpy as np
import psutil
from inputs import make_blobs, make_gaussian, make_manifold, make_topics
from timing import to_compute_dtype

import rhdb

SHAPES = {
    "blobs-1kx2": (partial(make_blobs, 1_000, 2, center_count=5), "euclidean"),
    "blobs-200kx2": (partial(make_blobs, 200_000, 2), "euclidean"),
    "gaussian-50kx5": (partial(make_gaussian, 50_000, 5), "euclidean"),
    "manifold-30kx20": (partial(make_manifold, 30_000, 20), "euclidean"),
    "blobs-20kx32": (partial(make_blobs, 20_000, 32), "euclidean"),
    "gaussian-10kx32": (partial(make_gaussian, 10_000, 32), "euclidean"),
    "gaussian-5kx64": (partial(make_gaussian, 5_000, 64), "manhattan"),
    "topics-1kx384": (partial(make_topics, 1_000, 384, center_count=10), "euclidean"),
    "topics-10kx384": (partial(make_topics, 10_000, 384), "cosine"),
}
BATCH_FRACTIONS = 0.001, 0.01, 0.025, 0.07, 0.2, 0.5, 0.95


def measure_time(job, time_budget=0.3):
    """Repeats `job` for about `time_budget` seconds. Returns the minimum time and the last result."""
    times = []
    while sum(times) < time_budget and len(times) < 20:
        start = read_clock()
        result = job()
        times.append(read_clock() - start)
    return min(times), result


def compare_with_refit(name, X):
    """Inserts the last 1% of `X`, into a fit and into the same fit after loading."""
    split = len(X) * 100 // 101
    first = fit(X[:split])
    refit_seconds, expected = measure_time(partial(fit, X))
    for source, result in [("fitted", first), ("loaded", pickle.loads(pickle.dumps(first)))]:
        seconds, result = measure_time(partial(result.insert_rows, X[split:]))
        assert np.array_equal(result.linkage, expected.linkage)
        speedup = refit_seconds / seconds
        print(
            f"{name}, {source}: insert 1% {seconds:.3f} s, refit {refit_seconds:.3f} s, {speedup:.1f}x",
            flush=True,
        )


def repeat_insertion(X, batch_size):
    """Compares the 100th batch with the first, and with the same batch after a fit on the earlier rows."""

    def measure_batch(result, batch):
        seconds = measure_time(partial(result.insert_rows, batch))[0]
        gc.collect()
        initial_bytes = psutil.Process().memory_info().rss
        results = [result.insert_rows(batch) for _ in range(4)]
        megabytes = (psutil.Process().memory_info().rss - initial_bytes) / len(results) / 1e6
        return f"{seconds:.3f} s, {megabytes:.0f} MB, a file of {len(pickle.dumps(results[0])) / 1e6:.0f} MB"

    split = len(X) - 100 * batch_size
    result, batches = fit(X[:split]), np.split(X[split:], 100)
    print(f"batch 1 of {batch_size} rows into {split:,}: {measure_batch(result, batches[0])}")
    for batch in batches[:-1]:
        result = result.insert_rows(batch)
    print(f"  batch 100: {measure_batch(result, batches[-1])}")
    print(f"  batch 100 after a refit: {measure_batch(fit(X[:-batch_size]), batches[-1])}", flush=True)


def compare_shapes():
    print(f"{'insertion / refit':28}" + "".join(f"{fraction:7.1%}" for fraction in BATCH_FRACTIONS))
    for name, (make_rows, metric) in SHAPES.items():
        X, ratios = make_rows(), []
        for fraction in BATCH_FRACTIONS:
            split = len(X) - round(fraction * len(X))
            insert = partial(fit(X[:split], metric=metric).insert_rows, X[split:])
            ratios.append(measure_time(insert)[0] / measure_time(partial(fit, X, metric=metric))[0])
        print(f"{name:17}{metric:11}" + "".join(f"{ratio:7.2f}" for ratio in ratios), flush=True)


def count_kept_ids(name, X):
    split = len(X) * 100 // 101
    first = fit(X[:split])
    second = first.insert_rows(X[split:])
    seconds, match = measure_time(partial(second.match_labels, first))
    continued = match.events[match.events["event"] == "continued"]
    unmoved_count = np.sum(match.ids == np.arange(len(match.ids)))
    print(
        f"{name}: {len(continued) / first.n_clusters:.1%} of {first.n_clusters:,} clusters keep their id, "
        f"and {unmoved_count / first.n_clusters:.1%} their label; matching takes {seconds:.3f} s"
    )


def load_rows(path):
    return np.random.default_rng(0).permutation(to_compute_dtype(np.load(path)["X"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the number of fitted embeddings")
    parser.add_argument("--data", nargs="*", default=[], help=".npz files, each with its rows as X")
    parser.add_argument("--shapes", action="store_true", help="only compare batch sizes on many shapes")
    parser.add_argument("--cpu-time", action="store_true", help="measure the CPU time of one thread")
    args = parser.parse_args()
    read_clock = time.process_time if args.cpu_time else time.perf_counter
    fit = partial(rhdb.hdbscan, min_cluster_size=15, min_samples=10, n_jobs=1 if args.cpu_time else None)
    if args.shapes:
        compare_shapes()
    elif args.data:
        for path in args.data:
            compare_with_refit(path, load_rows(path))
            count_kept_ids(path, load_rows(path))
    else:
        compare_with_refit(f"topics-{args.rows}x384", make_topics(args.rows * 101 // 100, 384))
        repeat_insertion(make_topics(args.rows // 10 * 3, 384), max(1, args.rows // 2000))
        count_kept_ids("blobs-200kx2", make_blobs(202_000, 2, center_count=2000))
