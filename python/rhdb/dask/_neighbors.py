"""Exact nearest neighbors among rows that remain on the workers."""

from __future__ import annotations

from functools import partial
from operator import getitem, index
from typing import Any

import numpy as np

from .. import _core
from .._memory import check_available_memory
from .._neighbors import Neighbors
from .._neighbors import find_neighbors as local_find_neighbors
from .._types import Array
from ._arguments import Call, Collection, split_query_blocks, validate_call
from ._blocks import NAN_LABEL, RowBlocks, transform_block
from ._chunk import Chunk, Options, align_arrays, concatenate_fields
from ._lists import ChunkNeighbors, ChunkSearch
from ._metric import fit_metric
from ._nearest import Nearest, convert_rdists, merge_nearest, reduce_tasks, search_queries
from ._ranking import sort_rows
from ._runner import TaskRunner, run_on_cluster

#: The client's peak bytes per neighbor: the gathered lists, their copies, and the result.
_BYTES_PER_NEIGHBOR = 64


def find_neighbors(
    X: Any, n_neighbors: int = 15, *, queries: Any = None, client: Any = None, **options: Any
) -> Neighbors:
    """Find exact neighbors among the rows of a Dask array or frame, as `rhdb.find_neighbors` does.

    The result is on the client, and has the bits of the local one.

    Parameters
    ----------
    X : Dask array or frame, of shape (n_rows, n_columns)
    queries : Dask collection or in-memory rows, of shape (n_queries, n_columns), optional
        Other rows to find neighbors for.
    n_neighbors, **options
        As for `rhdb.find_neighbors`. The metric must be native.
    client : distributed.Client, optional
        By default the current client.
    """
    call = validate_call(local_find_neighbors, X, n_neighbors, **options)
    query_blocks = None if queries is None else split_query_blocks(queries, "queries", call.metadata)
    return run_on_cluster(client, call.arguments["progress"], partial(_run_stages, call, query_blocks))


def _run_stages(call: Call, queries: Collection | None, runner: TaskRunner) -> Neighbors:
    blocks, k = RowBlocks(runner, call), index(call.options["n_neighbors"])
    metric = fit_metric(blocks, call.options)
    labels, row_count = blocks.excluded_labels, len(blocks.excluded_labels)
    if queries is not None:
        shared_arguments = call.metadata, call.column_count, runner.broadcast_value(metric)
        transforms = [
            runner.submit_task(transform_block, block, f"queries in chunk {block_index}", *shared_arguments)
            for block_index, block in enumerate(runner.compute_blocks(queries.blocks))
        ]
        label_futures = [runner.submit_task(getitem, transform, 1) for transform in transforms]
        labels = np.concatenate(runner.gather_results("reading", label_futures))
    check_neighbor_memory(len(labels), k)
    indices, distances = np.full((len(labels), k), -1, np.int64), np.full((len(labels), k), np.inf)
    if len(blocks.included_rows):
        search = NeighborSearch(blocks, metric, call.options)
        del blocks  # The chunks hold the rows, so the workers can free the input.
        if queries is None:
            query_rows, (rdists, rows) = search.search_self(k)
        else:
            values = [runner.submit_task(getitem, transform, 0) for transform in transforms]
            query_rows, (rdists, rows) = np.flatnonzero(labels == 0), search.search_queries(values, k)
        indices[query_rows, : rows.shape[1]] = np.where(np.isfinite(rdists), rows.astype(np.int64), -1)
        distances[query_rows, : rows.shape[1]] = convert_rdists(rdists, metric)
    distances[labels == NAN_LABEL] = np.nan
    return Neighbors(indices, distances, row_count)


def check_neighbor_memory(query_count: int, k: int) -> None:
    operation = f"gathering {k:,} neighbors of {query_count:,} rows on the client"
    check_available_memory(_BYTES_PER_NEIGHBOR * query_count * k, operation, "Lower n_neighbors")


class NeighborSearch:
    """One search among the included rows, of which there must be one. Results have input rows as ids.

    On the workers, a neighbor's id is its rank by coordinates, so that ids break ties between chunks.
    """

    def __init__(
        self,
        blocks: RowBlocks,
        metric: _core.FittedMetric,
        options: Options,
        *,
        skip_duplicates: bool = False,
    ) -> None:
        self.runner = blocks.runner
        order, is_first = sort_rows(blocks, self.runner.broadcast_value(metric))
        #: The input row of each rank.
        self.order = order[is_first] if skip_duplicates else order
        self.search = ChunkSearch(blocks, np.sort(self.order), metric, options)
        ranks_by_row = np.zeros(len(blocks.excluded_labels), np.uint32)
        ranks_by_row[self.order] = np.arange(len(self.order))
        self.ranks = self.runner.broadcast_value(ranks_by_row[self.search.permutation])

    def search_queries(self, queries: list[Any], k: int) -> Nearest:
        """Find at most `k` neighbors for futures of transformed rows."""
        self.search.build_indexes()
        rdists, ranks = self._gather_nearest(queries, min(k, len(self.order)))
        return rdists, self.order[ranks]

    def search_self(self, k: int) -> tuple[Array, Nearest]:
        """Return the searched rows, and at most `k` neighbors of each other than itself."""
        search, runner, length = self.search, self.runner, min(k + 1, len(self.order))
        search.build_lists(length)
        futures = [
            runner.submit_task(
                select_listed_neighbors, neighbors, length, self.ranks, search.metric_future, workers=workers
            )
            for neighbors, workers in zip(search.neighbors, search.workers, strict=True)
        ]
        nearest, incomplete_lists = zip(*runner.gather_results("neighbors", futures), strict=True)
        rdists, ranks = concatenate_fields(list(nearest))
        # A list omits the rows that tie at its radius, so a search of all chunks selects among those.
        tied_ids = [
            (indices + first_row_id).astype(np.uint32)
            for indices, first_row_id in zip(incomplete_lists, search.first_row_ids, strict=True)
        ]
        queries = [
            runner.submit_task(gather_sorted_rows, chunk, row_ids)
            for chunk, row_ids in zip(search.chunks, tied_ids, strict=True)
            if len(row_ids)
        ]
        if queries:
            row_ids = np.concatenate(tied_ids)
            rdists[row_ids], ranks[row_ids] = self._gather_nearest(queries, length)

        # A list has one extra entry: the row itself, unless `length` rows at distance 0 precede it.
        rows = self.order[ranks]
        is_extra = (rows == search.permutation[:, None]) & np.isfinite(rdists)
        is_extra[:, -1] |= ~is_extra.any(axis=1)
        shape = len(rows), length - 1
        return search.permutation, (rdists[~is_extra].reshape(shape), rows[~is_extra].reshape(shape))

    def _gather_nearest(self, queries: list[Any], k: int) -> tuple[Array, ...]:
        """Search every chunk for each of `queries`, and return the concatenated rdists and ranks."""
        search, submit_task, futures = self.search, self.runner.submit_task, []
        for values in queries:
            parts = [
                submit_task(search_queries, chunk, values, k, self.ranks, workers=workers)
                for chunk, workers in zip(search.chunks, search.workers, strict=True)
            ]
            futures.append(
                reduce_tasks(lambda parts: submit_task(merge_nearest, parts, search.metric_future), parts)
            )
        return concatenate_fields(self.runner.gather_results("neighbors", futures))


def select_listed_neighbors(
    neighbors: ChunkNeighbors, k: int, ranks: Array, metric: _core.FittedMetric
) -> tuple[Nearest, Array]:
    """Return the first `k` entries of each list, and the indices of the lists that have too few."""
    return _core.select_listed_neighbors(align_arrays(neighbors.lists), k, align_arrays(ranks), metric)


def gather_sorted_rows(chunk: Chunk, selected_ids: Array) -> Array:
    """Return the rows with the ascending `selected_ids`, in that order."""
    values, row_ids = chunk.gather_rows(selected_ids)
    return values[np.argsort(row_ids)]
