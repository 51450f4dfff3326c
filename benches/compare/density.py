"""Compares OPTICS with rhdb's HDBSCAN and scikit-learn, and DBSCAN with the dbscan package."""

import argparse
import re

import numpy as np
from inputs import list_inputs
from scipy.spatial import KDTree
from timing import measure_best_time, to_compute_dtype

import rhdb


def benchmark_optics(X, args):
    def fit_with_labels():
        result = rhdb.optics(X, args.min_samples)
        return result, result.labels

    rhdb_seconds, (result, _) = measure_best_time(fit_with_labels)
    hdbscan_seconds, _ = measure_best_time(lambda: rhdb.hdbscan(X, 15, args.min_samples))
    print(f"  OPTICS {rhdb_seconds:9.4f} s = {rhdb_seconds / hdbscan_seconds:.1f} HDBSCAN fits", end="")
    if len(X) <= args.sklearn_rows:
        from sklearn.cluster import OPTICS

        peer_seconds, peer = measure_best_time(lambda: OPTICS(min_samples=args.min_samples).fit(X))
        equal_fraction = (peer.ordering_ == result.ordering).mean()
        print(
            f"; scikit-learn {peer_seconds:.2f} s, {peer_seconds / rhdb_seconds:.0f}x, "
            f"{equal_fraction:.1%} of the ordering equal",
            end="",
        )
    print(flush=True)


def check_core_rows(X, eps, min_samples, rhdb_mask, peer_mask):
    """Where the two core masks differ, checks `rhdb_mask` against SciPy's count of neighbors."""
    mismatched_rows = np.flatnonzero(rhdb_mask != peer_mask)
    if not len(mismatched_rows):
        return "same core rows"
    counts = KDTree(X, balanced_tree=False).query_ball_point(X[mismatched_rows], eps, return_length=True)
    agreed_count = (rhdb_mask[mismatched_rows] == (counts >= min_samples)).sum()
    return f"SciPy agrees with rhdb on {agreed_count} of {len(mismatched_rows)} rows"


def benchmark_dbscan(X, args):
    """Eps runs from where a tenth of the rows are core to far beyond where all are."""
    import dbscan

    core = rhdb.core_distances(X, args.min_samples)
    low, middle, high = np.quantile(core[core > 0], [0.1, 0.5, 0.99])
    X_float64 = X.astype(np.float64)
    hdbscan_seconds, _ = measure_best_time(lambda: rhdb.hdbscan(X, 15, args.min_samples))
    for eps in args.eps or [float(f"{eps:.2g}") * 1.0001 for eps in (low, middle, high, 5 * high, 30 * high)]:
        rhdb_seconds, result = measure_best_time(lambda eps=eps: rhdb.dbscan(X, eps, args.min_samples))
        largest = np.mean(result.labels == np.bincount(result.labels + 1, minlength=2)[1:].argmax())
        print(f"  DBSCAN {rhdb_seconds:9.4f} s = {rhdb_seconds / hdbscan_seconds:.2f} HDBSCAN fits", end="")
        print(f" at eps {eps:<7.3g} (largest cluster {largest:4.0%})", end="")
        if 2 <= X.shape[1] <= args.peer_columns:
            peer_seconds, (_, mask) = measure_best_time(
                lambda eps=eps: dbscan.DBSCAN(X_float64, eps, args.min_samples)
            )
            check_result = check_core_rows(X_float64, eps, args.min_samples, result.core_mask, mask)
            print(
                f"; dbscan {peer_seconds:.4f} s, {peer_seconds / rhdb_seconds:.1f}x, {check_result}", end=""
            )
        print(flush=True)


def main():
    benchmarks = {"optics": benchmark_optics, "dbscan": benchmark_dbscan}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=list(benchmarks))
    parser.add_argument("--data", help="a directory of .npz files, each with its rows as X")
    parser.add_argument("--only", default="", help="a regular expression for the names of the inputs to run")
    parser.add_argument("--min-samples", type=int, default=10, help="counts the row itself")
    parser.add_argument("--eps", type=float, nargs="*", help="by default five, from the core distances")
    parser.add_argument("--sklearn-rows", type=int, default=5000, help="the most rows to give scikit-learn")
    parser.add_argument("--peer-columns", type=int, default=5, help="the most columns to give dbscan")
    args = parser.parse_args()
    for name, make in list_inputs(args.data).items():
        if re.search(args.only, name):
            X = to_compute_dtype(make())
            print(f"{name}: {X.shape[0]:,} x {X.shape[1]} {X.dtype}")
            benchmarks[args.benchmark](X, args)


if __name__ == "__main__":
    main()
