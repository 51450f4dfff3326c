"""Times rhdb and its peers, each in its own process, and checks that the results agree.

A time is the best of at least three warm fits. Memory is what the first adds to the process at its peak.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from inputs import list_inputs
from libraries import PEERS
from sklearn.metrics import adjusted_rand_score


def run_library(name, directory, args, timeout):
    script = Path(__file__).with_name("libraries.py")
    command = [
        sys.executable,
        "-W",
        "ignore",
        script,
        name,
        directory,
        str(args.min_cluster_size),
        str(args.min_samples),
    ]
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(command, timeout=timeout, check=name == "rhdb")
    path = directory / f"{name}.npz"
    return dict(np.load(path)) if path.exists() else None


def compare_outputs(rhdb_result, peer_result, is_f32):
    """Returns a description and whether the check passed. Labels may differ where edges tie."""
    if "weights" in peer_result:
        is_close = np.allclose(
            rhdb_result["weights"], peer_result["weights"], rtol=1e-5 if is_f32 else 1e-9, atol=0
        )
        return ("same weights" if is_close else "WEIGHTS DIFFER"), is_close
    if "labels" in peer_result:
        return f"ARI {adjusted_rand_score(rhdb_result['labels'], peer_result['labels']):.3f}", True
    return "", True


def benchmark_input(name, X, args):
    """Prints a row for each library. Returns the speedup over the fastest peer, and whether all agreed."""
    is_f32 = X.dtype.itemsize <= (4 if X.dtype.kind == "f" else 2)
    print(f"\n{name}: {X.shape[0]:,} x {X.shape[1]} {X.dtype}")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        np.save(directory / "X.npy", X.astype(np.float32 if is_f32 else np.float64))
        rhdb_result, times, speedups, agreed = run_library("rhdb", directory, args, None), {}, [], True
        print(
            f"  {'rhdb':<14}{rhdb_result['seconds']:>10.5f} s{'':>9}{rhdb_result['memory']:>8.0f} MB",
            flush=True,
        )
        for peer in args.peers:
            peer_result = run_library(peer, directory, args, args.timeout)
            if peer_result is None:
                print(f"  {peer:<14}  failed, or had no result within {args.timeout:g} s", flush=True)
                continue
            check_result, passed = compare_outputs(rhdb_result, peer_result, is_f32)
            speedups.append(peer_result["seconds"] / rhdb_result["seconds"])
            times[peer] = float(peer_result["seconds"])
            agreed &= passed
            figures = (
                f"{peer_result['seconds']:>10.5f} s{speedups[-1]:>8.1f}x{peer_result['memory']:>8.0f} MB"
            )
            print(f"  {peer:<14}{figures}  {check_result}", flush=True)
    if args.log and speedups:
        peer, seconds = min(times.items(), key=lambda entry: entry[1])
        row = {
            "input": name,
            "shape": X.shape,
            "rhdb": float(rhdb_result["seconds"]),
            "peer": peer,
            "seconds": seconds,
        }
        with open(args.log, "a") as log:
            print(json.dumps(row), file=log)
    return min(speedups, default=None), agreed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of .npz files, each with its rows as X")
    parser.add_argument("--only", default="", help="a regular expression for the names of the inputs to run")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--rows", type=int, help="take a random sample of this many rows")
    parser.add_argument("--min-cluster-size", type=int, default=15)
    parser.add_argument("--min-samples", type=int, default=10, help="counts the row itself")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each peer on each input")
    parser.add_argument("--dtype", help="convert the rows to this type")
    parser.add_argument("--log", help="a file to add the fastest peer on each input to, for chart.py")
    args = parser.parse_args()

    outcomes = []
    for name, make in list_inputs(args.data).items():
        if re.search(args.only, name):
            X = np.random.default_rng(0).permutation(make())[: args.rows] if args.rows else make()
            outcomes.append(benchmark_input(name, X.astype(args.dtype or X.dtype), args))
    if speedups := [speedup for speedup, _ in outcomes if speedup]:
        mean = np.exp(np.log(speedups).mean())
        print(f"\nSpeedup over the fastest peer: geometric mean {mean:.1f}x, minimum {min(speedups):.1f}x")
    sys.exit(0 if all(agreed for _, agreed in outcomes) else "The results differ.")


if __name__ == "__main__":
    main()
