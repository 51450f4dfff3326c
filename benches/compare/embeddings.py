"""Compares cluster_embeddings with EVoC, and with UMAP followed by HDBSCAN: quality, time and memory.

UMAP has BERTopic's settings. AMI and ARI count noise as one class. Peers are warmed on the input itself.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from inputs import make_topics
from libraries import read_memory_status
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from timing import measure_best_time

import rhdb

#: The values of min_cluster_size at which both layouts are clustered, with min_samples=10.
EQUAL_SIZES = (15, 30, 100)


def measure_warm_time(job):
    job()
    return measure_best_time(job, 1)


def fit_evoc(X):
    from evoc import EVoC

    return EVoC().fit_predict(X)


def fit_umap(X):
    from umap import UMAP

    return rhdb.hdbscan(UMAP(15, 5, metric="cosine", min_dist=0.0).fit_transform(X), 15, 10)


def format_scores(classes, labels):
    ami, ari = adjusted_mutual_info_score(classes, labels), adjusted_rand_score(classes, labels)
    return f"AMI {ami:.3f}, ARI {ari:.3f}, {np.mean(labels < 0):.0%} noise, {labels.max() + 1} clusters"


def evaluate_held_out_rows(X, classes):
    """Prints how often fitted and held-out rows are in a cluster whose majority has their class."""
    order = np.random.default_rng(0).permutation(len(X))
    held_out, fitted = np.split(order, [len(X) // 10])
    result = rhdb.cluster_embeddings(X[fitted])
    members = (classes[fitted][result.labels == label] for label in range(result.n_clusters))
    majorities = np.array([*(np.bincount(member_classes).argmax() for member_classes in members), -1])
    for name, rows in ("fitted", fitted), ("held-out", held_out):
        accuracy = np.mean(majorities[result.predict(X[rows]).labels] == classes[rows])
        print(f"  {name} rows with their class: {accuracy:.1%}")


def compare_libraries(X, classes, peers):
    """Prints each library's time, and its scores if there are `classes`."""
    Path("/proc/self/clear_refs").write_text("5")
    initial_memory = read_memory_status("VmRSS")
    rhdb.cluster_embeddings(X)
    added_bytes = (read_memory_status("VmHWM") - initial_memory) * 2**20
    seconds, result = measure_best_time(partial(rhdb.cluster_embeddings, X), 1)
    bytes_per_row = (added_bytes - X.nbytes) / len(X)
    print(f"  rhdb {seconds:.3f} s; adds the input's size and {bytes_per_row:.0f} bytes a row")
    if classes is not None:
        print(f"    {format_scores(classes, result.labels)}")
        evaluate_held_out_rows(X, classes)
    unit_rows = X / np.linalg.norm(X.astype(np.float32), axis=1, keepdims=True) if peers else None
    if "evoc" in peers:
        peer_seconds, labels = measure_warm_time(partial(fit_evoc, unit_rows))
        scores = "" if classes is None else format_scores(classes, labels)
        print(f"  EVoC {peer_seconds:.2f} s, {peer_seconds / seconds:.1f}x. {scores}", flush=True)
    if "umap" in peers:
        fit_umap(unit_rows[:4200])
        peer_seconds, peer = measure_best_time(partial(fit_umap, unit_rows))
        print(f"  UMAP {peer_seconds:.2f} s, {peer_seconds / seconds:.1f}x", flush=True)
        for size in () if classes is None else EQUAL_SIZES:
            labels = rhdb.cluster_embeddings(X, size, 10).labels
            print(f"    size {size}: rhdb {format_scores(classes, labels)}", end="")
            print(f"; UMAP {format_scores(classes, peer.recut(size).labels)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=".npz files with rows as X and classes as labels")
    parser.add_argument(
        "--rows", nargs="*", type=int, default=[], help="sizes of synthetic 384-column inputs"
    )
    parser.add_argument("--peers", nargs="*", choices=["evoc", "umap"], default=["evoc", "umap"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for path in args.files:
        X, classes = np.load(path)["X"], np.unique(np.load(path)["labels"], return_inverse=True)[1]
        print(f"{path.stem}: {X.shape[0]:,} x {X.shape[1]} {X.dtype}, {classes.max() + 1} classes")
        compare_libraries(X, classes, args.peers)
    for row_count in args.rows or ([] if args.files else [10_000]):
        print(f"topics: {row_count:,} x 384")
        compare_libraries(make_topics(row_count, 384), None, args.peers)


if __name__ == "__main__":
    main()
