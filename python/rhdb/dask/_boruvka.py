"""The core distances, and the workers' side of the coordinator's Boruvka rounds."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._types import Array
from ._chunk import Chunk, align_arrays, concatenate_fields
from ._lists import ChunkNeighbors, ChunkSearch

#: A chunk, its query rows, their upper bounds as weights and as rdists, and the chunks to search.
EdgeRequest: TypeAlias = "tuple[int, Array, tuple[Array, Array], list[int]]"
#: The core rdists and the components of all rows, the metric, and alpha.
Round: TypeAlias = list[Any]


class EdgeSearch:
    """Submits the tasks of each round. The coordinator calls the `find_` methods."""

    def __init__(self, search: ChunkSearch, alpha: float) -> None:
        self.search, self.runner, self.alpha = search, search.runner, alpha
        self.core_rdists: Any = None
        self.round: Round = []

    def compute_layout(self, min_samples: int, weights: Array | None) -> tuple[Array, ...]:
        """Compute the core rdists, and return the coordinator's arrays. `weights` is indexed by input row."""
        search, runner = self.search, self.runner
        weights = runner.broadcast_value(None if weights is None else weights[search.permutation])
        futures = [
            runner.submit_task(summarize_neighbors, neighbors, min_samples, weights, workers=workers)
            for neighbors, workers in zip(search.neighbors, search.workers, strict=True)
        ]
        core_rdists, row_bounds, group_bounds = concatenate_fields(
            runner.gather_results("neighbors", futures)
        )
        self.core_rdists = runner.broadcast_value(core_rdists)
        pair_bounds = np.where(search.is_searched, group_bounds[:, search.groups], 0)
        min_rdists = np.maximum(search.box_bounds, np.maximum(pair_bounds, pair_bounds.T))
        # The rows' own bounds do not cover the chunks that their bounding box excluded.
        is_skipped = ~search.is_searched & ~np.eye(len(min_rdists), dtype=bool)
        skipped_bounds = np.where(is_skipped, min_rdists, np.inf).min(axis=1)
        cross_rdists = np.minimum(row_bounds, np.repeat(skipped_bounds, np.diff(search.offsets)))
        return search.permutation, search.offsets, min_rdists.ravel(), core_rdists, cross_rdists

    def find_listed_edges(self, components: Array) -> tuple[Array, ...]:
        """Start a round with `components`, and scan all lists."""
        search, runner = self.search, self.runner
        self.round = [self.core_rdists, runner.broadcast_value(components), search.metric_future, self.alpha]
        futures = [
            runner.submit_task(find_listed_edges, neighbors, first_row_id, self.round)
            for neighbors, first_row_id in zip(search.neighbors, search.first_row_ids, strict=True)
        ]
        return concatenate_fields(runner.gather_results("spanning tree", futures))

    def find_min_edges(self, requests: list[EdgeRequest]) -> tuple[Array, ...]:
        """Return edges that include each component's minimum among those that `requests` describe."""
        search, futures = self.search, []
        # Requests are batched up to the size of a chunk, so that a target is fetched once per batch.
        capacity, batches, row_count = max(np.diff(search.offsets)), list[list[EdgeRequest]](), np.inf
        for request in requests:
            index, row_ids, (upper_bounds, _), targets = request
            if targets == [index]:
                arguments = search.chunks[index], row_ids, upper_bounds, self.round
                futures.append(
                    self.runner.submit_task(find_internal_edges, *arguments, workers=search.workers[index])
                )
                continue
            if (row_count := row_count + len(row_ids)) > capacity:
                batches.append([])
                row_count = len(row_ids)
            batches[-1].append(request)
        futures += [future for batch in batches for future in self._submit_cross_searches(batch)]
        return concatenate_fields(self.runner.gather_results("spanning tree", futures))

    def _submit_cross_searches(self, requests: list[EdgeRequest]) -> list[Any]:
        """Submit one search per target chunk."""
        search, submit_task, sources_by_target = self.search, self.runner.submit_task, defaultdict(list)
        for index, row_ids, bounds, targets in requests:
            arguments = search.chunks[index], search.neighbors[index], search.first_row_ids[index]
            queries = submit_task(gather_queries, *arguments, row_ids, *bounds, workers=search.workers[index])
            for target in targets:
                group = search.groups[target] if search.is_searched[index, target] else None
                sources_by_target[target].append([queries, group])
        return [
            submit_task(
                find_cross_edges, search.chunks[target], sources, self.round, workers=search.workers[target]
            )
            for target, sources in sources_by_target.items()
        ]


def summarize_neighbors(
    neighbors: ChunkNeighbors, min_samples: int, weights: Array | None
) -> tuple[Array, ...]:
    """Return the core rdists, and the minimum cross bound of each row and of each group."""
    core_rdists = _core.compute_core_rdists(align_arrays(neighbors.lists), min_samples, align_arrays(weights))
    return core_rdists, neighbors.cross_bounds.min(axis=1), neighbors.cross_bounds.min(axis=0, keepdims=True)


def find_listed_edges(neighbors: ChunkNeighbors, first_row_id: int, round: Round) -> tuple[Array, ...]:
    """Return each row's minimum listed edge to another component, and a bound on its unlisted edges."""
    return _core.find_listed_edges(align_arrays(neighbors.lists), first_row_id, align_arrays(tuple(round)))


def find_internal_edges(chunk: Chunk, row_ids: Array, upper_bounds: Array, round: Round) -> tuple[Array, ...]:
    return chunk.get_shard().find_internal_edges(*align_arrays((row_ids, upper_bounds, tuple(round))))


def gather_queries(
    chunk: Chunk,
    neighbors: ChunkNeighbors,
    first_row_id: int,
    selected_ids: Array,
    upper_bounds: Array,
    max_rdists: Array,
) -> tuple[Array, ...]:
    """Return the values, ids and upper bounds of the selected rows, and the groups that each must search."""
    values, row_ids = chunk.gather_rows(selected_ids)
    positions = np.searchsorted(selected_ids, row_ids)
    needs_search = neighbors.cross_bounds[row_ids - first_row_id] < max_rdists[positions, None]
    return values, row_ids, upper_bounds[positions], needs_search


def find_cross_edges(chunk: Chunk, sources: list[list[Any]], round: Round) -> tuple[Array, ...]:
    """Search `chunk` from results of `gather_queries`, each with the group whose bounds cover `chunk`."""
    parts = []
    for (*fields, needs_search), group in sources:
        parts.append(tuple(field if group is None else field[needs_search[:, group]] for field in fields))
    values, row_ids, upper_bounds = concatenate_fields(parts)
    if not len(row_ids):  # The index may have to be rebuilt.
        return row_ids, row_ids, upper_bounds
    return chunk.get_shard().find_cross_edges((values, row_ids), upper_bounds, align_arrays(tuple(round)))
