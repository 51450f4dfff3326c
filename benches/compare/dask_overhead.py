"""Compares a call on local Dask workers with the same call in one process, on the same number of threads.
The workers hold the rows before the clock starts.
"""

import argparse
import re
import time
from collections import Counter
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client, get_task_stream, wait
from inputs import list_inputs, make_topics
from timing import to_compute_dtype

import rhdb

#: The positional arguments of each function, and the attributes of its result that are compared.
FUNCTIONS = {
    "hdbscan": ((15, 10), ("labels", "probabilities", "core_distances")),
    "find_neighbors": ((15,), ("indices", "distances")),
    "cluster_embeddings": ((), ("labels", "probabilities")),
}


def scatter_rows(client, X, chunk_rows):
    parts = [X[start : start + chunk_rows] for start in range(0, len(X), chunk_rows)]
    blocks = zip(client.scatter(parts), parts, strict=True)
    distributed_rows = da.concatenate(
        [da.from_delayed(block, part.shape, X.dtype) for block, part in blocks]
    ).persist()
    wait(distributed_rows)
    return distributed_rows


def count_transferred_bytes(client):
    """Returns the number of bytes that the workers have sent."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def summarize_tasks(stream):
    """Returns the compute time and the count of the tasks, for the kinds that took longest."""
    seconds, counts = Counter(), Counter()
    for task in stream.data:
        name = str(task["key"]).split("-")[0]
        counts[name] += 1
        seconds[name] += sum(
            span["stop"] - span["start"] for span in task["startstops"] if span["action"] == "compute"
        )
    details = ", ".join(f"{name} {time:.2f} s ({counts[name]})" for name, time in seconds.most_common(7))
    return f"{counts.total()} tasks, {seconds.total():.2f} s: {details}"


def measure_cpu_time(client):
    """Returns the CPU time of the workers and of this process, which also runs the scheduler."""
    return time.process_time() + sum(client.run(time.process_time).values())


def compare_with_local(client, X, args):
    arguments, fields = FUNCTIONS[args.function]
    local_options = {"exact_neighbors": True} if args.function == "cluster_embeddings" else {}
    start, cpu_start = time.perf_counter(), time.process_time()
    expected = getattr(rhdb, args.function)(X, *arguments, n_jobs=args.workers, **local_options)
    local, local_cpu = time.perf_counter() - start, time.process_time() - cpu_start

    distributed_rows = scatter_rows(client, X, args.chunk or -(-len(X) // 4))
    run_distributed = partial(getattr(rhdb.dask, args.function), n_jobs=args.workers)
    run_distributed(distributed_rows[:100], *arguments)  # The workers import rhdb.
    byte_count, cpu_start = count_transferred_bytes(client), measure_cpu_time(client)
    with get_task_stream() as stream:
        start = time.perf_counter()
        result = run_distributed(distributed_rows, *arguments)
        seconds, cpu = time.perf_counter() - start, measure_cpu_time(client) - cpu_start
    is_identical = all(np.array_equal(getattr(result, name), getattr(expected, name)) for name in fields)
    print(
        f"  wall: local {local:.2f} s, Dask {seconds:.2f} s = {seconds / local:.2f}x, equal: {is_identical}"
    )
    print(f"  CPU: local {local_cpu:.2f} s, Dask {cpu:.2f} s = {cpu / local_cpu:.2f}x")
    print(
        f"  {(count_transferred_bytes(client) - byte_count) / X.nbytes:.1f}x the data moved between workers"
    )
    print(f"  {summarize_tasks(stream)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a directory of .npz files, each with its rows as X")
    parser.add_argument(
        "--only", default="topics", help="a regular expression for the names of the inputs to run"
    )
    parser.add_argument(
        "--topics", type=int, nargs="*", help="instead, synthetic embeddings of this many rows by 768"
    )
    parser.add_argument(
        "--workers", type=int, default=2, help="one-thread processes, and the local fit's threads"
    )
    parser.add_argument("--chunk", type=int, help="rows in a chunk; by default a quarter of them")
    parser.add_argument("--function", choices=FUNCTIONS, default="hdbscan")
    args = parser.parse_args()
    inputs = {f"topics-{rows}": partial(make_topics, rows, 768) for rows in args.topics or []} or list_inputs(
        args.data
    )
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=args.workers, threads_per_worker=1, **loopback) as client:
        for name, make in inputs.items():
            if re.search(args.only, name):
                X = to_compute_dtype(make())
                print(f"{name}: {X.shape[0]:,} x {X.shape[1]} {X.dtype}")
                compare_with_local(client, X, args)


if __name__ == "__main__":
    main()
