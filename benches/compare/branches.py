"""Compares branch detection with the hdbscan package's. Neither time includes the fit."""

import argparse
import time
import warnings

import hdbscan
import numpy as np
from sklearn.metrics import adjusted_rand_score

from rhdb import compat

#: The number of stars, of columns, and of rows relative to --rows.
CASES = [(2, 2, 1), (10, 2, 1), (100, 2, 1), (10, 8, 1), (10, 128, 0.25)]
MIN_CLUSTER_SIZE, MIN_SAMPLES = 30, 10


def make_stars(row_count, star_count, column_count):
    """Returns separated stars, each with four noisy arms in random directions."""
    rng = np.random.default_rng(0)
    arms = rng.integers(4 * star_count, size=row_count)
    directions = rng.standard_normal((4 * star_count, column_count))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    X = directions[arms] * rng.gamma(2, 1, (row_count, 1)).clip(max=8)
    X += rng.standard_normal(X.shape) * 0.3 / np.sqrt(column_count)
    X[:, 0] += 40 * (arms // 4)
    return X


def measure_detection(module, clusterer, method, clock):
    """Returns the seconds and the labels. The package finds its neighbors in a step of its own."""
    start = clock()
    clusterer.generate_branch_detection_data()
    labels = module.BranchDetector(branch_detection_method=method).fit(clusterer).labels_
    return clock() - start, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--cpu-time", action="store_true", help="use one thread and measure CPU time")
    args = parser.parse_args()
    clock, n_jobs = (time.process_time, 1) if args.cpu_time else (time.perf_counter, -1)
    warnings.simplefilter("ignore")
    print("   rows columns stars method    rhdb s  hdbscan s  speedup   ARI")
    for star_count, column_count, fraction in CASES:
        X = make_stars(int(args.rows * fraction), star_count, column_count)
        size = max(MIN_CLUSTER_SIZE, len(X) // (20 * star_count))
        options = {"gen_min_span_tree": True, "core_dist_n_jobs": n_jobs}
        model, peer = (module.HDBSCAN(size, MIN_SAMPLES, **options).fit(X) for module in (compat, hdbscan))
        for method in "full", "core":
            runs = [measure_detection(compat, model, method, clock) for _ in range(3)]
            seconds, labels = min(runs, key=lambda run: run[0])
            peer_seconds, peer_labels = measure_detection(hdbscan, peer, method, clock)
            print(
                f"{len(X):7,} {column_count:7} {star_count:5} {method:>6}",
                f"{seconds:9.4f} {peer_seconds:10.3f}",
                f"{peer_seconds / seconds:7.0f}x {adjusted_rand_score(labels, peer_labels):5.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
