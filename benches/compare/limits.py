"""rhdb against itself: degenerate inputs, options, growth with size, memory, threads, start-up and Ctrl-C."""

import argparse
import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import inputs
import numpy as np
from libraries import read_memory_status
from timing import measure_best_time

import rhdb

fit = partial(rhdb.hdbscan, min_cluster_size=15, min_samples=10)


def make_degenerate_inputs(X):
    """Returns inputs of the shape of `X` on which spatial trees can degenerate."""
    rng, (rows, columns) = np.random.default_rng(0), X.shape
    return {
        "90% duplicates": np.where(rng.random((rows, 1)) < 0.9, X[0], X),
        "two distinct rows": X[rng.integers(2, size=rows)],
        "all identical": np.ones_like(X),
        "constant columns": X * (np.arange(columns) < (columns + 1) // 2),
        "on a line": np.outer(rng.random(rows), rng.random(columns)),
        "exponential": np.outer(np.geomspace(1e-15, 1e15, rows), np.ones(columns)),
        "sorted": X[np.argsort(X[:, 0])],
        "lattice": rng.integers(max(2, round(rows ** (1 / columns))), size=X.shape),
    }


def make_poorly_quantized_inputs(X):
    """Returns high-dimensional inputs with a large int8 quantization error."""
    rng, (rows, columns) = np.random.default_rng(0), X.shape
    return {
        "dominant column": X * np.r_[100, np.ones(columns - 1)],
        "large offset": X + 1000,
        "far outliers": X * np.where(rng.random((rows, 1)) < 0.01, 1e6, 1),
        "2 tight clusters": X + 100 * rng.standard_normal((2, columns))[rng.integers(2, size=rows)],
        "20 tight clusters": X + 100 * rng.standard_normal((20, columns))[rng.integers(20, size=rows)],
    }


def print_relative_times(X, variants, baseline_seconds, **options):
    for name, variant in variants.items():
        seconds = measure_best_time(partial(fit, variant.astype(X.dtype), **options), 0.3)[0]
        print(f"  {name:<18}{seconds:8.3f} s {seconds / baseline_seconds:6.2f}x", flush=True)


def benchmark_shapes():
    for X in inputs.make_blobs(500_000, 3), inputs.make_blobs(10_000, 256):
        baseline_seconds = measure_best_time(partial(fit, X))[0]
        print(f"blobs {X.shape}: {baseline_seconds:.3f} s")
        print_relative_times(X, make_degenerate_inputs(X), baseline_seconds)


def compute_half_gram(X):
    for start in range(0, len(X), 2000):
        X[start : start + 2000] @ X[start:].T


def benchmark_quantization():
    X = inputs.make_topics(20_000, 384)
    baseline_seconds = measure_best_time(partial(compute_half_gram, X))[0]
    print(f"half the float32 Gram matrix of {X.shape}: {baseline_seconds:.3f} s")
    print_relative_times(
        X, {"ordinary": X} | make_poorly_quantized_inputs(X), baseline_seconds, algorithm="brute"
    )


def benchmark_variations():
    """Prints the cost of metrics and weights relative to a plain Euclidean fit."""
    for X in inputs.make_blobs(100_000, 5), inputs.make_topics(4000, 256):
        baseline_seconds = measure_best_time(partial(fit, X))[0]
        print(f"{X.shape}: {baseline_seconds:.4f} s")
        weights = np.random.default_rng(0).integers(1, 4, len(X))
        print_relative_times(X, {"weights 1 to 3": X}, baseline_seconds, sample_weight=weights)
        for metric in "cosine", "manhattan", "chebyshev":
            print_relative_times(X, {metric: X}, baseline_seconds, metric=metric)
        for p in 3, 1.7:
            print_relative_times(X, {f"minkowski {p}": X}, baseline_seconds, metric="minkowski", p=p)
        for min_samples in 2, 150, 1000:
            print_relative_times(
                X, {f"min_samples {min_samples}": X}, baseline_seconds, min_samples=min_samples
            )


def measure_first_fit(make, options):
    X = make()
    fit(X[:5000])
    Path("/proc/self/clear_refs").write_text("5")
    before, job = read_memory_status("VmRSS"), partial(fit, X, **options)
    job()
    return (
        read_memory_status("VmHWM") - before,
        X.nbytes / 2**20,
        min(measure_best_time(job, 1)[0] for _ in range(2)),
    )


def benchmark_memory():
    for name, make, options in [
        ("1M x 3", partial(inputs.make_blobs, 1_000_000, 3), {}),
        ("10M x 3", partial(inputs.make_blobs, 10_000_000, 3), {}),
        ("60,000 x 3, min_samples=3000", partial(inputs.make_blobs, 60_000, 3), {"min_samples": 3000}),
        ("40,000 x 384", partial(inputs.make_topics, 40_000, 384), {}),
        ("20,000 x 1536", partial(inputs.make_topics, 20_000, 1536), {"metric": "cosine"}),
    ]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            added, size, seconds = pool.submit(measure_first_fit, make, options).result()
        print(f"{name:<30}{seconds:8.3f} s, adds {added:6.0f} MB to {size:.0f} MB of rows", flush=True)


def benchmark_threads(files=()):
    """Amdahl's law attributes all of the loss to serial work, so the serial fraction is an upper bound."""
    generated = (
        inputs.make_blobs(2_000_000, 3),
        inputs.make_blobs(200_000, 10),
        inputs.make_topics(30_000, 384),
    )
    for X in *generated, *(np.load(path)["X"] for path in files):
        timings = [[measure_best_time(partial(fit, X, n_jobs=jobs))[0] for jobs in (1, 2)] for _ in range(8)]
        serial_seconds, parallel_seconds = np.min(timings, axis=0)
        speedup = serial_seconds / parallel_seconds
        figures = f"{serial_seconds:.3f} s on one thread, {speedup:.2f}x on two, {2 / speedup - 1:.0%} serial"
        print(f"{X.shape}: {figures}", flush=True)


def benchmark_startup():
    code = "import numpy, time; t = time.perf_counter(); import rhdb; print(time.perf_counter() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    print(f"import rhdb adds {seconds * 1e3:.1f} ms")
    print(
        f"a fit of 100 x 2 takes "
        f"{measure_best_time(partial(fit, inputs.make_blobs(100, 2, 3)))[0] * 1e6:.0f} µs"
    )


def benchmark_interrupts():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for X, options in [
        (inputs.make_blobs(10_000_000, 3), {}),
        (inputs.make_blobs(60_000, 3), {"algorithm": "prim"}),
        (inputs.make_blobs(300_000, 3), {"min_samples": 5000}),
        (inputs.make_topics(50_000, 384), {}),
        (inputs.make_topics(100_000, 384), {"algorithm": "nn_descent"}),
    ]:
        fit_seconds, delays = measure_best_time(partial(fit, X, **options), 0.1)[0], []
        for delay_seconds in np.linspace(0.02, 0.95, 12) * fit_seconds:
            start = time.perf_counter()
            signal.setitimer(signal.ITIMER_REAL, delay_seconds)
            try:
                fit(X, **options)
                while True:
                    time.sleep(0.001)
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - delay_seconds)
        print(
            f"{X.shape} {options}: a fit of {fit_seconds:.1f} s stops within {max(delays):.3f} s", flush=True
        )


BENCHMARKS = {
    benchmark.__name__.removeprefix("benchmark_"): benchmark
    for benchmark in [
        benchmark_shapes,
        benchmark_quantization,
        benchmark_variations,
        benchmark_memory,
        benchmark_threads,
        benchmark_startup,
        benchmark_interrupts,
    ]
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--files", nargs="*", default=[], help=".npz files with more inputs for threads")
    args = parser.parse_args()
    BENCHMARKS["threads"] = partial(benchmark_threads, args.files)
    for name in args.parts or BENCHMARKS:
        BENCHMARKS[name]()
