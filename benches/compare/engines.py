"""Times each exact engine over a grid of shapes, and shows how far `auto` is from the best."""

import argparse
import itertools
import signal
import time
from functools import partial

import inputs
from timing import measure_best_time

import rhdb

GENERATORS = {
    "diffuse": inputs.make_gaussian,
    "blobs": inputs.make_blobs,
    "sheet": inputs.make_manifold,
    "solid": partial(inputs.make_manifold, intrinsic_dim=7),
}


def raise_timeout(*_):
    raise TimeoutError


def measure_with_timeout(fit, baseline_seconds, time_budget):
    """Returns the time of `fit`, or infinity once it takes 1.5 times `baseline_seconds`."""
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, time_budget + 1.5 * baseline_seconds + 0.05)
    try:
        return measure_best_time(fit, time_budget)[0]
    except TimeoutError:
        return float("inf")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 2_000, 20_000, 200_000])
    parser.add_argument("--columns", nargs="+", type=int, default=[2, 8, 16, 32, 64, 128, 384, 1536])
    parser.add_argument("--kinds", nargs="+", choices=list(GENERATORS), default=list(GENERATORS))
    parser.add_argument("--metric", default="euclidean")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--time-budget", type=float, default=0.2, help="seconds of repeats for each time")
    args = parser.parse_args()

    max_ratio = 0
    for row_count, column_count, kind in itertools.product(args.rows, args.columns, args.kinds):
        X = GENERATORS[kind](row_count, column_count).astype(args.dtype)
        time.sleep(0.3)  # the BLAS threads that made X spin for a while
        fit = partial(rhdb.hdbscan, X, 15, 10, metric=args.metric)
        auto, result = measure_best_time(fit, args.time_budget)
        engines = ["kd_tree", "brute"] + ["prim", "ball_tree"] * (row_count <= 2_000)
        times = {
            name: measure_with_timeout(partial(fit, algorithm=name), auto, args.time_budget)
            for name in engines
        }
        if auto > 1.1 * min(times.values()):  # repeat, since other load may have slowed either
            auto = min(auto, measure_best_time(fit, args.time_budget)[0])
            times = {
                name: min(seconds, measure_with_timeout(partial(fit, algorithm=name), auto, args.time_budget))
                for name, seconds in times.items()
            }
        ratio = auto / min(auto, *times.values())
        max_ratio = max(max_ratio, ratio)
        others = "  ".join(f"{name} {seconds * 1e3:.2f}" for name, seconds in times.items())
        shape = f"{row_count:>7} x {column_count:<5}{kind:<8}"
        print(
            f"{shape} auto ({result.algorithm}) {auto * 1e3:.2f} ms, {ratio:.2f}x the best:  {others}",
            flush=True,
        )
    print(f"At worst, auto takes {max_ratio:.2f} times as long as the best engine.")


if __name__ == "__main__":
    main()
