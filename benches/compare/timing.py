"""Timing within one process."""

import time

import numpy as np


def measure_best_time(job, time_budget=0.6):
    """Repeats `job` for about `time_budget` seconds. Returns the minimum time and the last result."""
    times = []
    while sum(times) < time_budget and len(times) < 20:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def to_compute_dtype(X):
    """Converts `X` to the dtype that rhdb computes in, so that no library's time includes a conversion."""
    return X.astype(np.float32 if X.dtype.itemsize <= (4 if X.dtype.kind == "f" else 2) else np.float64)
