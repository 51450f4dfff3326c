"""Compares prediction and soft membership with the hdbscan package, on rows that the fit has not seen.

Our times include what a model builds on its first query. The peer's leave out its prediction data.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from inputs import list_inputs
from timing import measure_best_time, to_compute_dtype

import rhdb


def measure_first_query(fit, run_query):
    times = []
    while sum(seconds for seconds, _ in times) < 0.5 and len(times) < 5:
        start = time.perf_counter()
        result = fit()
        middle = time.perf_counter()
        run_query(result)
        times.append(((end := time.perf_counter()) - start, end - middle))
    return min(seconds for _, seconds in times)


def compare_queries(X, args):
    order = np.random.default_rng(0).permutation(len(X))
    count = min(args.queries, len(X) // 3)
    X, Y = X[order[count:]], X[order[:count]]
    membership_queries = Y[: args.soft]

    def fit():
        return rhdb.hdbscan(X, args.min_cluster_size, args.min_samples)

    result = fit()
    rhdb_times = (
        measure_first_query(fit, lambda r: r.predict(Y)),
        measure_first_query(fit, lambda r: r.membership(membership_queries)),
    )
    single_row_seconds, _ = measure_best_time(lambda: [result.predict(row) for row in Y[:200, None]], 0.1)
    print(f"  {result.n_clusters} clusters; one row {1e6 * single_row_seconds / len(Y[:200]):.1f} us")
    peer_times = None, None
    if len(X) * X.shape[1] <= args.peer_values:
        import hdbscan

        peer = hdbscan.HDBSCAN(args.min_cluster_size, args.min_samples - 1, prediction_data=True).fit(X)
        seconds, _ = measure_best_time(lambda: hdbscan.approximate_predict(peer, Y))
        peer_times = (
            seconds,
            measure_best_time(lambda: hdbscan.membership_vector(peer, membership_queries))[0],
        )
    for job, rows, rhdb_seconds, peer_seconds in zip(
        ("predict", "membership"), (Y, membership_queries), rhdb_times, peer_times, strict=True
    ):
        speedup = (
            f"; hdbscan {peer_seconds:.3f} s, {peer_seconds / rhdb_seconds:.0f}x" if peer_seconds else ""
        )
        print(f"  {job:<11}{len(rows):>7,} rows {rhdb_seconds:9.5f} s{speedup}", flush=True)


def evaluate_noise_assignment(X, classes, args):
    """Assigns each library's noise rows by highest membership, and prints the accuracy."""
    import hdbscan

    classes = np.unique(classes, return_inverse=True)[1]
    result = rhdb.hdbscan(X, args.min_cluster_size, args.min_samples)
    peer = hdbscan.HDBSCAN(args.min_cluster_size, args.min_samples - 1, prediction_data=True).fit(X)
    for name, labels, membership in [
        ("rhdb", result.labels, result.membership),
        ("hdbscan", peer.labels_, lambda rows: hdbscan.membership_vector(peer, rows)),
    ]:
        if len(rows := np.flatnonzero(labels == -1)) and labels.max() >= 0:
            majority_classes = np.array(
                [np.bincount(classes[labels == label]).argmax() for label in range(labels.max() + 1)]
            )
            is_correct = majority_classes[membership(X[rows]).argmax(axis=1)] == classes[rows]
            print(
                f"  {name:<8}{is_correct.mean():.1%} of {len(rows):,} noise rows join a cluster of "
                "their class"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of .npz files, with rows as X and any classes as labels")
    parser.add_argument("--only", default="", help="a regular expression for the names of the inputs to run")
    parser.add_argument("--min-cluster-size", type=int, default=15)
    parser.add_argument("--min-samples", type=int, default=10, help="counts the row itself")
    parser.add_argument("--queries", type=int, default=10_000, help="the rows to predict")
    parser.add_argument("--soft", type=int, default=1_000, help="the number of rows for membership")
    parser.add_argument("--peer-values", type=int, default=500_000, help="larger inputs run without the peer")
    parser.add_argument("--noise", action="store_true", help="also check where noise rows are assigned")
    args = parser.parse_args()
    for name, make in list_inputs(args.data).items():
        if re.search(args.only, name):
            X, path = to_compute_dtype(make()), Path(args.data or "", f"{name}.npz")
            print(f"{name}: {X.shape[0]:,} x {X.shape[1]} {X.dtype}")
            compare_queries(X, args)
            if args.noise and path.exists() and "labels" in (file := np.load(path)):
                evaluate_noise_assignment(X, file["labels"], args)


if __name__ == "__main__":
    main()
