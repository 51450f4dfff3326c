"""Times fits on one thread and on all cores."""

import argparse
import os
from functools import partial

import numpy as np
from inputs import make_blobs
from timing import measure_best_time

import rhdb

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help=".npz files, each with its rows as X")
    inputs = {os.path.basename(path): np.load(path)["X"] for path in parser.parse_args().files}
    inputs |= {"blobs-200kx10": make_blobs(200_000, 10), "blobs-10Mx3": make_blobs(10_000_000, 3)}
    for name, X in inputs.items():
        fit = partial(rhdb.hdbscan, X, 15, 10)
        serial, parallel = (measure_best_time(partial(fit, n_jobs=n_jobs), 1)[0] for n_jobs in (1, -1))
        print(f"{name}: {serial:.4f} s on one thread, {parallel:.4f} s on all, {serial / parallel:.1f}x")
        if len(X) <= 1_000_000:
            optics = measure_best_time(partial(rhdb.optics, X, 10, n_jobs=-1), 0.5)[0]
            print(f"  OPTICS takes {optics / parallel:.1f} HDBSCAN fits", flush=True)
