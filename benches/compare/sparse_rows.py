"""Times fits on fingerprints and TF-IDF rows beside their peers, and measures their memory.

    python benches/compare/sparse_rows.py [--data DIRECTORY] [--threads N] [--large] [CASE ...]

Without `--data`, which holds fingerprints.npz and word_counts.npz, the rows are synthetic. `--large` adds one
million fingerprints and 500,000 texts, which take minutes.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ssyrk
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

import rhdb

FIT_OPTIONS: dict[str, Any] = {"min_cluster_size": 15, "min_samples": 10}
#: The Gram matrix is timed on this many rows and scaled, because the whole one has 6.8 GB.
GRAM_ROW_COUNT = 8192


def make_counts(row_count: int, word_count: int, vocabulary_size: int) -> Any:
    """Word counts: 70% of the words follow Zipf's law, and the others follow it within the text's topic."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(row_count, dtype=np.int32), 1 + rng.poisson(word_count, row_count))
    ranks = (vocabulary_size ** rng.random(len(rows))).astype(np.int32)
    topic_offsets = rng.integers(vocabulary_size, size=row_count // 200)[
        rng.integers(row_count // 200, size=row_count)
    ]
    words = np.where(rng.random(len(rows)) < 0.3, (ranks + topic_offsets[rows]) % vocabulary_size, ranks - 1)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (row_count, vocabulary_size))


def load_fingerprints(directory: Path | None, row_count: int = 41_120) -> rhdb.PackedBits:
    """Additional rows are copies in which four bits are set at random and a sixteenth are cleared."""
    if directory is None:
        packed = np.packbits(make_counts(41_120, 50, 2048).astype(bool).toarray(), axis=1)
    else:
        packed = np.load(directory / "fingerprints.npz")["packed"]
    rng, original_count = np.random.default_rng(0), len(packed)
    packed = np.resize(packed, (row_count, packed.shape[1]))
    copies = packed[original_count:]
    copies[rng.integers(16, size=copies.shape, dtype=np.uint8) == 0] = 0
    for bits in rng.integers(2048, size=(4, len(copies))):
        copies[np.arange(len(copies)), bits // 8] |= (1 << bits % 8).astype(np.uint8)
    return rhdb.PackedBits(packed)


def load_short_texts(directory: Path | None) -> Any:
    counts = (
        make_counts(36_783, 8, 5000) if directory is None else sparse.load_npz(directory / "word_counts.npz")
    )
    return convert_to_tfidf(counts)


def convert_to_tfidf(counts: Any) -> Any:
    return TfidfTransformer().fit_transform(counts.astype(np.float32))


def measure_seconds(clock: Callable[[], float], function: Callable[[], Any]) -> float:
    start = clock()
    function()
    return clock() - start


def read_memory(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def report_memory(name: str, X: Any, metric: str, input_bytes: int, threads: int) -> None:
    """Prints the growth of the resident set during one fit. It requires Linux and glibc."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    initial_bytes = read_memory("VmRSS")
    rhdb.hdbscan(X, metric=metric, n_jobs=threads, **FIT_OPTIONS)
    added_bytes, limit = read_memory("VmHWM") - initial_bytes, 3 * input_bytes + 1000 * X.shape[0]
    print(f"{name}, {X.shape[0]:,} rows: {added_bytes / 1e6:.1f} MB added, limit {limit / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["fingerprints", "short", "long", "memory"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time instead of wall time")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    threads, directory = arguments.threads, arguments.data
    measure = partial(measure_seconds, time.process_time if arguments.cpu_time else time.perf_counter)

    def time_fit(name: str, X: Any, metric: str) -> float:
        seconds = measure(lambda: rhdb.hdbscan(X, metric=metric, n_jobs=threads, **FIT_OPTIONS))
        rate = X.shape[0] * (X.shape[0] - 1) / 2 / seconds / threads / 1e6
        print(f"{name}, {X.shape[0]:,} rows: fit {seconds:.2f} s, {rate:,.0f}M distinct pairs/s per core")
        return seconds

    def compare_top_k(name: str, X: Any) -> None:
        seconds = time_fit(name, X, "cosine")
        if not arguments.no_peers:
            from sparse_dot_topn import sp_matmul_topn

            transposed = X.T.tocsr()
            peer_seconds = measure(lambda: sp_matmul_topn(X, transposed, top_n=10, n_threads=threads))
            print(f"  sparse_dot_topn top 10: {peer_seconds:.2f} s, ratio {peer_seconds / seconds:.1f}")

    if "fingerprints" in arguments.cases:
        X = load_fingerprints(directory)
        seconds = time_fit("fingerprints", X, "jaccard")
        if not arguments.no_peers:
            floats = np.asarray(X[:GRAM_ROW_COUNT], np.float32).T
            with threadpool_limits(threads):
                peer_seconds = measure(lambda: ssyrk(1.0, floats, trans=1)) * (len(X) / GRAM_ROW_COUNT) ** 2
            print(f"  half Gram matrix, scaled: {peer_seconds:.1f} s, ratio {peer_seconds / seconds:.1f}")
    if "short" in arguments.cases:
        compare_top_k("short texts", load_short_texts(directory))
    if "long" in arguments.cases:
        compare_top_k("long texts", convert_to_tfidf(make_counts(15_000, 200, 50_000)))
    if "memory" in arguments.cases:
        for row_count in (4_112, 41_120):
            X = load_fingerprints(directory, row_count)
            report_memory("fingerprints", X, "jaccard", X.bytes.nbytes, threads)
        for row_count, word_count in (4_000, 8), (40_000, 8), (2_000, 200), (20_000, 200):
            X = convert_to_tfidf(make_counts(row_count, word_count, 50_000))
            input_bytes = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
            report_memory(f"texts of {word_count} words", X, "cosine", input_bytes, threads)
    if arguments.large:
        time_fit("fingerprints", load_fingerprints(directory, 1_000_000), "jaccard")
        time_fit("short texts", convert_to_tfidf(make_counts(500_000, 8, 50_000)), "cosine")


if __name__ == "__main__":
    main()
