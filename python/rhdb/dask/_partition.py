"""Redistribution of the rows into chunks of nearby rows.

Most neighbors of a row are then in its own chunk, and bounds exclude most other chunks from its searches.
The division affects only speed.
"""

from __future__ import annotations

from itertools import zip_longest
from math import ceil, sqrt
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._optics import optics
from .._types import Array
from ._blocks import MAX_FETCH_VALUE_COUNT, RowBlocks, take_rows
from ._chunk import Chunk, Options, align_arrays

#: Chunks are smaller than the blocks to keep every thread busy, but not below this size, where overhead
#: starts to dominate.
_MIN_SPLIT_ROW_COUNT = 4096
#: The target number of chunk pairs per thread. More pairs balance the load better, but move more data.
_PAIRS_PER_THREAD = 4
#: One row in this many is a pivot. Finding the nearest pivots costs twice this fraction of all pairs, and a
#: cluster that has no pivot is scattered over the chunks.
_ROWS_PER_PIVOT = 32
_MIN_PIVOTS_PER_CHUNK = 16


class Partition(NamedTuple):
    """Row ids are consecutive in a chunk, and ascend there with the input row."""

    #: The input row of each row id.
    permutation: Array
    #: The first row id of each chunk, followed by the number of rows.
    offsets: Array
    #: For each chunk, the futures of consecutive parts of its transformed rows.
    parts: list[list[Any]]
    #: For each chunk, the worker that should hold it.
    workers: list[tuple[str, ...]]


def partition_rows(blocks: RowBlocks, rows: Array, metric: Any, options: Options) -> Partition:
    """Divide the ascending, included `rows` into chunks of equal size. `metric` is a future."""
    runner = blocks.runner
    threads_by_worker = [[(worker,)] * count for worker, count in runner.client.nthreads().items()]
    threads = [worker for group in zip_longest(*threads_by_worker) for worker in group if worker] or [()]
    split_row_count = max(
        _MIN_SPLIT_ROW_COUNT, ceil(len(rows) / ceil(sqrt(2 * _PAIRS_PER_THREAD * len(threads))))
    )
    chunk_count = ceil(len(rows) / min(np.diff(blocks.offsets).max(), split_row_count))
    chunk_indices = np.zeros(len(rows), np.intp)
    if chunk_count > 1:
        keys = _compute_keys(blocks, rows, metric, options, chunk_count)
        chunk_indices[np.argsort(keys, kind="stable")] = np.arange(len(rows)) * chunk_count // len(rows)

    parts: list[list[Any]] = [[] for _ in range(chunk_count)]
    for block, positions, indices in blocks.split_by_block(rows):
        targets, counts = np.unique(chunk_indices[positions], return_counts=True)
        indices = indices[np.argsort(chunk_indices[positions], kind="stable")]
        pieces = runner.submit_task(split_block, block, np.split(indices, np.cumsum(counts)[:-1]), metric)
        for position, target in enumerate(targets):
            parts[target].append(runner.submit_task(getitem, pieces, position))
    return Partition(
        rows[np.argsort(chunk_indices, kind="stable")],
        np.cumsum([0, *np.bincount(chunk_indices)]).astype(np.uint32),
        parts,
        [threads[index % len(threads)] for index in range(chunk_count)],
    )


def _compute_keys(blocks: RowBlocks, rows: Array, metric: Any, options: Options, chunk_count: int) -> Array:
    """Return for each row the position of its nearest pivot, on a path that visits similar pivots in turn."""
    runner = blocks.runner
    pivot_count = min(len(rows) // _ROWS_PER_PIVOT, MAX_FETCH_VALUE_COUNT // blocks.column_count)
    pivot_count = min(len(rows), max(pivot_count, _MIN_PIVOTS_PER_CHUNK * chunk_count))
    pivot_rows = np.random.default_rng(0).choice(rows, pivot_count, replace=False)
    values = runner.broadcast_value(blocks.fetch_values(pivot_rows, slice(None), metric))
    pivots = runner.submit_task(index_pivots, values, metric, options)
    path = runner.submit_task(order_pivots, pivots)
    futures = [
        runner.submit_task(find_nearest_pivots, block, part, pivots)
        for block, _, indices in blocks.split_by_block(rows)
        for part in np.array_split(indices, ceil(len(indices) * chunk_count / len(rows)))
    ]
    *nearest_pivots, pivot_ids = runner.gather_results("partitioning", [*futures, path])
    keys: Array = np.argsort(pivot_ids)[np.concatenate(nearest_pivots)]
    return keys


def index_pivots(values: Array, metric: _core.FittedMetric, options: Options) -> Chunk:
    return Chunk(values, np.arange(len(values), dtype=np.uint32), metric, options)


def order_pivots(pivots: Chunk) -> Array:
    """Return the pivot ids in a tree's order, which forms compact boxes, or else in Prim's order."""
    values, pivot_ids = pivots.gather_rows()
    if pivots.options["algorithm"] != "brute" or len(values) < 2:
        return pivot_ids
    # The order is a heuristic, so the Euclidean distance of rescaled values serves every metric.
    values = values / (np.abs(values).max() or 1)
    ordering: Array = pivot_ids[optics((values - values[0]).astype(np.float32), 2, n_jobs=1).ordering]
    return ordering


def find_nearest_pivots(rows: Array, indices: Array, pivots: Chunk) -> Array:
    return pivots.get_shard().find_neighbors(take_rows(rows, indices, pivots.metric), 1)[1].ravel()


def split_block(rows: Array, indices_by_part: list[Array], metric: _core.FittedMetric) -> list[Array]:
    return [take_rows(align_arrays(rows), indices, metric) for indices in indices_by_part]
