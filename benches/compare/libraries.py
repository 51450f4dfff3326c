"""One whole fit by each library. `min_samples` counts the row itself; most peers do not.

Each fit function returns a function that extracts the outputs to compare, outside the timed region.

Run as a script, this times one of them in a process of its own.
"""

import sys
import time
from pathlib import Path

import numpy as np


def fit_rhdb(X, min_cluster_size, min_samples, **options):
    import rhdb

    result = rhdb.hdbscan(X, min_cluster_size, min_samples, **options)
    return lambda: {"labels": result.labels, "weights": result.spanning_tree.weights}


def fit_quitefastmst(X, min_cluster_size, min_samples):
    """The spanning tree only."""
    import quitefastmst

    weights = quitefastmst.mst_euclid(X, M=min_samples - 1)[0]
    return lambda: {"weights": np.sort(weights)}


def fit_estimator(estimator, X):
    labels = estimator.fit(X).labels_
    return lambda: {"labels": labels}


def fit_hdbscan_rs(X, min_cluster_size, min_samples):
    import hdbscan_rs

    labels = hdbscan_rs.HDBSCAN(min_cluster_size, min_samples).fit_predict(X.astype(np.float64, copy=False))
    return lambda: {"labels": labels}


def fit_fast_plscan(X, min_cluster_size, min_samples):
    """It selects clusters by another rule, so its labels are not compared."""
    import fast_plscan

    fast_plscan.PLSCAN(min_samples=min_samples - 1, min_cluster_size=min_cluster_size).fit(X)
    return dict


def fit_fast_hdbscan(X, min_cluster_size, min_samples):
    import fast_hdbscan

    return fit_estimator(
        fast_hdbscan.HDBSCAN(min_cluster_size=min_cluster_size, min_samples=min_samples - 1), X
    )


def fit_hdbscan(X, min_cluster_size, min_samples):
    import hdbscan

    return fit_estimator(hdbscan.HDBSCAN(min_cluster_size=min_cluster_size, min_samples=min_samples - 1), X)


def fit_sklearn(X, min_cluster_size, min_samples):
    from sklearn.cluster import HDBSCAN

    return fit_estimator(HDBSCAN(min_cluster_size, min_samples=min_samples, n_jobs=-1, copy=True), X)


PEERS = {
    fit.__name__.removeprefix("fit_"): fit
    for fit in [fit_quitefastmst, fit_hdbscan_rs, fit_fast_plscan, fit_fast_hdbscan, fit_hdbscan, fit_sklearn]
}


def read_memory_status(field):
    """Returns a memory field of Linux's process status, in megabytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def measure_fit(name, directory, min_cluster_size, min_samples):
    fit, X = (PEERS | {"rhdb": fit_rhdb})[name], np.load(directory / "X.npy")
    fit(
        X[: max(2 * min_samples, 500)], min_cluster_size, min_samples
    )  # loads the library, and runs any JIT compilation
    Path("/proc/self/clear_refs").write_text("5")
    before, times = read_memory_status("VmRSS"), []
    while len(times) < 3 or sum(times) < 1.5:
        start = time.perf_counter()
        get_outputs = fit(X, min_cluster_size, min_samples)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            memory, outputs = read_memory_status("VmHWM") - before, get_outputs()
        del get_outputs
        if times[-1] == min(times):  # saved at once, in case the peer exceeds the timeout later
            np.savez(directory / name, seconds=times[-1], memory=memory, **outputs)


if __name__ == "__main__":
    measure_fit(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
