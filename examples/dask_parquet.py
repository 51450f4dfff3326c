"""Clusters embeddings from Parquet files on Dask.

    python examples/dask_parquet.py [DIRECTORY [SCHEDULER]]

The files need a column `embedding` of equal-length lists. Without a directory, synthetic files are used.
Without a scheduler's address, workers start on this machine.
"""

import sys
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

import rhdb


def write_synthetic_files(directory):
    rng = np.random.default_rng(0)
    centers = rng.standard_normal((12, 96))
    for part in range(4):
        rows = centers[rng.integers(12, size=2000)] + 0.5 * rng.standard_normal((2000, 96))
        pq.write_table(pa.table({"embedding": list(rows.astype(np.float32))}), f"{directory}/{part}.parquet")
    return directory


def read_file(path):
    lists = pq.read_table(path, columns=["embedding"])["embedding"].combine_chunks()
    return lists.flatten().to_numpy().astype(np.float32).reshape(len(lists), -1)


def read_embeddings(directory):
    """One chunk for each file. The workers read them, and their sizes need not be known."""
    paths = sorted(Path(directory).glob("*.parquet"))
    shape = np.nan, read_file(paths[0]).shape[1]
    chunks = [da.from_delayed(dask.delayed(read_file)(path), shape, np.float32) for path in paths]
    return da.concatenate(chunks, allow_unknown_chunksizes=True)


def main(directory=None, scheduler=None):
    local_options = {} if scheduler else {"n_workers": 2, "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as scratch, Client(scheduler, **local_options):
        print(
            rhdb.dask.hdbscan(
                read_embeddings(directory or write_synthetic_files(scratch)),
                min_cluster_size=25,
                metric="cosine",
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
