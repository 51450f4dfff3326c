"""Times recuts, sweeps and DBCV, and measures how well a sweep chooses."""

import argparse
import re
import warnings
from pathlib import Path

import numpy as np
from inputs import list_inputs
from labeled import make_development_sets, make_held_out_sets, make_hot_spots, read_arff_sets
from sklearn.metrics import adjusted_rand_score
from timing import measure_best_time, to_compute_dtype

import rhdb


def time_cuts(X, args):
    fit, result = measure_best_time(lambda: rhdb.hdbscan(X, 15, 10))
    print(f"  fit {fit:.4f} s")
    rng, count = np.random.default_rng(0), min(20, max(result.n_clusters, 1))
    classes = result.recut(n_clusters=count).predict(assign_noise=True).labels
    some_classes = np.where(rng.random(len(X)) < 0.1, classes, -1)
    pairs = rng.choice(len(X), (len(X) // 10, 2), replace=False)
    jobs = {
        "recut, 10% of labels known": lambda: result.recut(known_labels=some_classes),
        "recut, all labels known": lambda: result.recut(known_labels=classes),
        "recut, n / 10 cannot-links": lambda: result.recut(cannot_link=pairs),
        f"recut to {count} clusters": lambda: result.recut(n_clusters=count),
        "find_layers": result.find_layers,
        "recut to size 5": lambda: result.recut(5),
        "recut to size 50": lambda: result.recut(50),
        "recut to leaves": lambda: result.recut(cluster_selection_method="leaf"),
        "sweep, default grid": lambda: rhdb.sweep(X),
        "sweep and its best cell": lambda: rhdb.sweep(X).best,
        "sweep, 5 to 25 by 10 to 100": lambda: rhdb.sweep(
            X, min_samples=range(5, 26, 5), min_cluster_size=range(10, 101, 10)
        ),
    }
    for name, job in jobs.items():
        print(f"  {name:<28}{measure_best_time(job)[0] / fit:7.3f} fits", flush=True)


def benchmark_validity(X, args):
    from hdbscan.validity import validity_index

    X = np.random.default_rng(0).permutation(X)[: args.rows].astype(np.float64)
    halves = (X[:, 0] > np.median(X[:, 0])).astype(int)
    for labels in rhdb.hdbscan(X, 15, 10).labels, halves:
        rhdb_seconds, score = measure_best_time(lambda labels=labels: rhdb.validity(X, labels))
        print(f"  {len(X):,} rows, {labels.max() + 1:4} clusters: {rhdb_seconds:.4f} s, {score:.3f}", end="")
        try:
            peer_seconds, score = measure_best_time(lambda labels=labels: validity_index(X, labels))
            print(
                f"; hdbscan {peer_seconds:.3f} s, {score:.3f}; {peer_seconds / rhdb_seconds:.0f}x", flush=True
            )
        except (AssertionError, ValueError) as error:
            print(f"; hdbscan fails: {error!r}")


def evaluate_choices(sets):
    """Prints the adjusted Rand index of each way to choose clusters. Noise counts as a class."""
    from fast_plscan import PLSCAN

    columns = "defaults", "plscan", "top score", ".best", "best cell", "or leaves", "true k"
    print(f"{'':<28}", *(f"{name:>9}" for name in columns), " clusters")
    table = []
    for name, (X, truth) in sets:
        grid, default = rhdb.sweep(X), rhdb.hdbscan(X)
        cells = [grid[cell[0], cell[1]] for cell in grid.table]
        indices = [adjusted_rand_score(truth, cell.labels) for cell in cells]
        leaves = (cell.recut(cluster_selection_method="leaf") for cell in cells)
        max_count = max(default.recut(cluster_selection_method="leaf").n_clusters, 1)
        counted = default.recut(n_clusters=min(len(set(truth) - {-1}), max_count))
        table.append(
            [
                adjusted_rand_score(truth, default.labels),
                adjusted_rand_score(truth, PLSCAN().fit(X).labels_),
                indices[grid.table["score"].argmax()],
                adjusted_rand_score(truth, grid.best.labels),
                max(indices),
                max(*indices, *(adjusted_rand_score(truth, leaf.labels) for leaf in leaves)),
                adjusted_rand_score(truth, counted.labels),
            ]
        )
        print(
            f"{name:<28}", *(f"{value:9.3f}" for value in table[-1]), f"{grid.best.n_clusters:9}", flush=True
        )
    means = np.mean(table, axis=0)
    print(f"{f'mean of {len(table)}':<28}", *(f"{value:9.3f}" for value in means))
    fractions = (means[3] - means[0]) / (means[4:6] - means[0])
    print(
        "gap closed by .best: {:.0%} to the best cell, {:.0%} to the best cell or leaves".format(*fractions)
    )


def list_labeled_sets(args):
    if args.arff:
        return read_arff_sets(args.arff)
    if args.data:
        files = {path.stem: np.load(path) for path in sorted(Path(args.data).glob("*.npz"))}
        return {name: (file["X"], file["labels"]) for name, file in files.items() if "labels" in file}
    return (
        make_held_out_sets() if args.held_out else make_development_sets() | {"hot-spots": make_hot_spots()}
    )


def main():
    jobs = {"cuts": time_cuts, "validity": benchmark_validity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=[*jobs, "choice"])
    parser.add_argument("--data", help="a directory of .npz files with X; for choice, with labels too")
    parser.add_argument("--arff", help="for choice: a directory of ARFF files")
    parser.add_argument("--only", default="", help="a regular expression for the names of the inputs to run")
    parser.add_argument(
        "--held-out", action="store_true", help="for choice: generated sets that were not tuned on"
    )
    parser.add_argument("--rows", type=int, default=6000, help="the size of the sample for validity")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.job == "choice":
        sets = list_labeled_sets(args).items()
        return evaluate_choices(entry for entry in sets if re.search(args.only, entry[0]))
    for name, make in list_inputs(args.data).items():
        if re.search(args.only, name):
            X = to_compute_dtype(make())
            print(f"{name}: {X.shape[0]:,} x {X.shape[1]} {X.dtype}")
            jobs[args.job](X, args)


if __name__ == "__main__":
    main()
