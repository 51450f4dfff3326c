"""Times what follows a DBSCAN fit, beside the pandas and SciPy code that gives the same answers."""

import argparse

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from timing import measure_best_time

import rhdb


def make_scan(row_count):
    """Returns a scan of 2,000 objects, with a tenth of its rows as background."""
    rng = np.random.default_rng(0)
    centers = rng.uniform(0, 200, (2000, 3))
    X = centers[rng.integers(len(centers), size=row_count)] + rng.normal(0, 0.5, (row_count, 3))
    X[::10] = rng.uniform(0, 200, X[::10].shape)
    return X


def summarize_with_pandas(X, labels):
    members = pd.DataFrame(X[labels >= 0], labels[labels >= 0])
    groups = members.groupby(level=0)
    distances = np.sqrt(((members - groups.transform("mean")) ** 2).sum(axis=1))
    return groups.size(), groups.mean(), distances.groupby(level=0).max()


def predict_with_scipy(X, result, Y):
    tree = KDTree(X[result.core_mask], balanced_tree=False)
    _, neighbors = tree.query(Y, distance_upper_bound=result.eps, workers=-1)
    return np.append(result.labels[result.core_mask], -1)[neighbors]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    X = make_scan(parser.parse_args().rows)
    Y = X + 0.05
    fit_seconds, result = measure_best_time(lambda: rhdb.dbscan(X, 0.5, 10))
    filter_seconds, _ = measure_best_time(lambda: rhdb.dbscan(X, 0.5, 10, min_cluster_size=50))
    print(f"{result}\nfit {fit_seconds:.3f} s; with min_cluster_size {filter_seconds:.3f} s")

    seconds, summary = measure_best_time(result.summarize_clusters)
    peer_seconds, (*_, radii) = measure_best_time(lambda: summarize_with_pandas(X, result.labels))
    np.testing.assert_allclose(summary["radius"], radii, atol=1e-9)
    print(f"summarize_clusters {seconds:.3f} s; pandas {peer_seconds:.3f} s")

    seconds, prediction = measure_best_time(lambda: result.predict(Y))
    peer_seconds, labels = measure_best_time(lambda: predict_with_scipy(X, result, Y))
    np.testing.assert_array_equal(prediction.labels, labels)
    print(f"predict {seconds:.3f} s; SciPy's KDTree, with its build, {peer_seconds:.3f} s")


if __name__ == "__main__":
    main()
