"""Compares `find_neighbors` with faiss's flat index and SciPy's KD-tree, and times the queries of a fit.

Every time includes building the index. All libraries use every core.
"""

import argparse
import time

import faiss
import numpy as np
from inputs import list_inputs, make_blobs, make_gaussian, make_topics
from scipy.spatial import KDTree
from timing import measure_best_time, to_compute_dtype

import rhdb

#: SciPy is the peer up to this many columns, and faiss above.
MAX_TREE_COLUMNS = 16


def search_with_peer(X, queries, k):
    """Returns the distances to the `k` nearest rows."""
    if X.shape[1] <= MAX_TREE_COLUMNS:
        return KDTree(X).query(queries, k, workers=-1)[0]
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return np.sqrt(index.search(queries, k)[0].clip(0))


def compare_searches(name, X, k):
    X = to_compute_dtype(X[np.random.default_rng(0).permutation(len(X))])
    peer_name = "SciPy" if X.shape[1] <= MAX_TREE_COLUMNS else "faiss"
    rows, queries = X[len(X) // 4 :], X[: len(X) // 4]
    jobs = {
        "self": (lambda: rhdb.find_neighbors(X, k), lambda: search_with_peer(X, X, k + 1)),
        "queries": (
            lambda: rhdb.find_neighbors(rows, k, queries=queries),
            lambda: search_with_peer(rows, queries, k),
        ),
    }
    for job_name, (search, search_peer) in jobs.items():
        (seconds, result), (peer_seconds, distances) = map(measure_best_time, (search, search_peer))
        # faiss computes distances from dot products in float32.
        np.testing.assert_allclose(result.distances[:, -1], distances[:, -1], atol=0.01 * distances.max())
        print(
            f"{name:<22}{job_name:<9}{seconds:8.3f} s; {peer_name} {peer_seconds:7.3f} s, "
            f"{peer_seconds / seconds:.1f}x",
            flush=True,
        )


def measure_first_call(X, call, min_cluster_size=15):
    """Returns the times of a fit and of `call` on its result, which has cached nothing, and that result."""
    start = time.perf_counter()
    result = rhdb.hdbscan(X, min_cluster_size, 10)
    middle = time.perf_counter()
    call(result)
    return middle - start, time.perf_counter() - middle, result


def measure_membership(name, X):
    for top in 2, None:
        fit_seconds, seconds, result = measure_first_call(
            X, lambda result, top=top: result.membership(top=top)
        )
        print(
            f"{name:<22}membership(top={top}), {result.n_clusters} clusters: {seconds / fit_seconds:.2f} fits"
        )


def measure_growth():
    """Prints the growth of two calls for ten times the rows, and the time of distant queries."""
    membership_times, medoid_times = [], []
    for scale in 1, 10:
        X = make_blobs(10_000 * scale, 5, center_count=200 * scale, noise_fraction=0)
        membership_times.append(measure_first_call(X, lambda result: result.membership(top=2))[1])
        X = make_blobs(100_000 * scale, 3, center_count=2, noise_fraction=0)
        _, seconds, result = measure_first_call(X, lambda result: result.medoids, len(X) // 10)
        medoid_times.append(seconds)
    for name, (small, large) in (
        ("membership(top=2), 100,000 rows in 2,000 clusters", membership_times),
        ("medoids, 1,000,000 rows of 3 columns", medoid_times),
    ):
        print(f"{name}: {large:.3f} s, {large / small:.1f} times a tenth of the input")
    for offset in 0, 1e4, 1e8, 1e12:
        queries = X[:1000] + np.float32(offset) * make_gaussian(1000, 3)
        seconds, _ = measure_best_time(lambda queries=queries: result.predict(queries), 0.1)
        print(f"predict, {offset:.0e} from the data: {1e6 * seconds / len(queries):.1f} us a row")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of .npz files, with rows as X")
    parser.add_argument("--inputs", nargs="*", help="names from inputs.py or --data, instead of the defaults")
    parser.add_argument("--neighbors", type=int, default=15)
    args = parser.parse_args()
    inputs = {
        "blobs-500kx2": lambda: make_blobs(500_000, 2),
        "gaussian-100kx5": lambda: make_gaussian(100_000, 5),
        "gaussian-30kx128": lambda: make_gaussian(30_000, 128),
        "topics-20kx384": lambda: make_topics(20_000, 384),
    }
    if args.inputs:
        inputs = {name: list_inputs(args.data)[name] for name in args.inputs}
    for name, make_rows in inputs.items():
        X = to_compute_dtype(make_rows())
        compare_searches(name, X, args.neighbors)
        if X.shape[1] > MAX_TREE_COLUMNS and not name.startswith("gaussian"):
            measure_membership(name, X)
    if not args.inputs:
        measure_growth()


if __name__ == "__main__":
    main()
