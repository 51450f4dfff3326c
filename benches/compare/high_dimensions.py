"""High-dimensional rows: the exact fit against a float32 Gram matrix and against NN-descent."""

import argparse
import re
import time
from functools import partial

from inputs import list_inputs, make_topics
from limits import compute_half_gram, fit
from sklearn.metrics import adjusted_rand_score
from timing import measure_best_time, to_compute_dtype


def compare_with_exact(name, X):
    seconds, exact = measure_best_time(partial(fit, X), 2)
    cosine = measure_best_time(partial(fit, X, metric="cosine"), 2)[0]
    descent, approximate = measure_best_time(partial(fit, X, algorithm="nn_descent"))
    gram = measure_best_time(partial(compute_half_gram, X))[0]
    time.sleep(0.3)  # the BLAS threads spin for a while
    excess_weight = approximate.spanning_tree.weights.sum() / exact.spanning_tree.weights.sum() - 1
    ari = adjusted_rand_score(exact.labels, approximate.labels)
    print(f"{name}: exact {seconds:.3f} s, under cosine {cosine:.3f} s, half the Gram matrix {gram:.3f} s")
    print(f"  nn_descent {descent:.3f} s, a tree {excess_weight:.3%} heavier, ARI {ari:.3f}", flush=True)


def compare_with_peer(X):
    from fast_hdbscan import HDBSCAN

    seconds, approximate = measure_best_time(partial(fit, X, algorithm="nn_descent"), 6)
    peer = HDBSCAN(min_cluster_size=15, min_samples=9)
    peer.fit(X[:30_000])  # compiles
    peer_seconds = measure_best_time(partial(peer.fit, X))[0]
    # It joins the components of its graph at infinity, so only as many edges as it has finite ones count.
    weights = peer._min_spanning_tree[:, 2]
    weights = weights[weights < float("inf")]
    rhdb_weight = approximate.spanning_tree.weights[: len(weights)].sum()
    print(f"{X.shape}: nn_descent {seconds:.2f} s, fast_hdbscan {peer_seconds:.2f} s")
    print(f"  the {len(weights):,} smallest edge weights sum to {rhdb_weight:.2f} and {weights.sum():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of .npz files, each with its rows as X")
    parser.add_argument(
        "--only", default="topics", help="a regular expression for the names of the inputs to run"
    )
    parser.add_argument("--large", type=int, help="also time NN-descent on this many synthetic rows")
    args = parser.parse_args()
    for name, make in list_inputs(args.data).items():
        if re.search(args.only, name):
            compare_with_exact(name, to_compute_dtype(make()))
    if args.large:
        compare_with_peer(make_topics(args.large, 384))
