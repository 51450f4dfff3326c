"""The index and the neighbor lists of every chunk, from one search of each pair of chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._types import Array
from ._blocks import RowBlocks
from ._chunk import Chunk, Options, align_arrays
from ._partition import partition_rows

#: The maximum number of chunks on each side that a chunk is searched against between merges of its lists.
#: Fewer mean more merge tasks, and more mean that more unmerged lists are in memory.
_MAX_BATCH_WIDTH = 16
#: Each row keeps a bound to at most this many groups of consecutive chunks, at 8 bytes each.
_MAX_GROUP_COUNT = 32
#: The options that the workers' indexes read.
_INDEX_OPTION_NAMES = ("algorithm",)


class ChunkNeighbors(NamedTuple):
    """What the searches so far have found for the rows of one chunk."""

    lists: Any
    #: A lower bound on the rdists from each row to the other searched chunks of each group.
    cross_bounds: Array


class ChunkSearch:
    """The futures that the stages of one call share. Lists are indexed by chunk."""

    def __init__(self, blocks: RowBlocks, rows: Array, metric: _core.FittedMetric, options: Options) -> None:
        """Start to redistribute `rows`, which must be ascending and not empty."""
        self.runner, self.metric = blocks.runner, metric
        self.metric_future = self.runner.broadcast_value(metric)
        self.options = {name: options[name] for name in _INDEX_OPTION_NAMES if name in options}
        partition = partition_rows(blocks, rows, self.metric_future, self.options)
        self.permutation, self.offsets, self._parts, self.workers = partition
        self.first_row_ids: list[int] = self.offsets[:-1].tolist()
        chunk_count = len(self.workers)
        self.groups: list[int] = [
            i * min(chunk_count, _MAX_GROUP_COUNT) // chunk_count for i in range(chunk_count)
        ]
        self.chunks: list[Any] = []
        #: The futures of `ChunkNeighbors`.
        self.neighbors: list[Any] = []
        self.engine = "brute"
        #: Lower bounds on the rdists between chunks, from their bounding boxes.
        self.box_bounds = np.zeros((chunk_count, chunk_count))
        #: Whether two chunks were searched against each other.
        self.is_searched = np.zeros((chunk_count, chunk_count), bool)

    def build_indexes(self) -> None:
        """Index the chunks, without neighbor lists."""
        self.chunks = self._submit_builds(index_chunk)

    def build_lists(self, required_count: int) -> None:
        """Index the chunks, and find at least `required_count` neighbors of each row."""
        runner = self.runner
        results = self._submit_builds(search_chunk, required_count, self.groups[-1] + 1)
        self.chunks, self.neighbors, summaries = (
            [runner.submit_task(getitem, result, field) for result in results] for field in range(3)
        )
        del results
        boxes, max_radii, max_lengths, engines = zip(*runner.gather_results("index", summaries), strict=True)
        self.engine = Counter(engines).most_common(1)[0][0]
        self.box_bounds = self.metric.compute_box_bounds(np.concatenate(boxes)).reshape(len(boxes), -1)
        # Dask would treat a copy without an index as equal, so later tasks name the worker that has it.
        workers_by_key = runner.client.who_has(self.chunks)
        self.workers = [
            tuple(workers_by_key.get(chunk.key, ()))[:1] or workers
            for chunk, workers in zip(self.chunks, self.workers, strict=True)
        ]
        task_counts = Counter[tuple[str, ...]]()
        for batch in _schedule_pair_batches(len(self.chunks)):
            pairs = [(a, b) for a, b in batch if self.box_bounds[a, b] < max(max_radii[a], max_radii[b])]
            self._search_pairs(pairs, max_lengths[0], task_counts)

    def _submit_builds(self, function: Any, *arguments: Any) -> list[Any]:
        """Submit `function` for the rows of each chunk, which the workers can then free."""
        parts_by_chunk, self._parts = self._parts, []
        return [
            self.runner.submit_task(
                function, parts, first_row_id, self.metric_future, self.options, *arguments, workers=workers
            )
            for parts, first_row_id, workers in zip(
                parts_by_chunk, self.first_row_ids, self.workers, strict=True
            )
        ]

    def _search_pairs(
        self, pairs: list[tuple[int, int]], max_length: int, task_counts: Counter[tuple[str, ...]]
    ) -> None:
        """Submit one batch of cross searches and their merges.

        Each search runs on the less loaded of its chunks' workers, according to `task_counts`.
        """
        submit_task, chunks, neighbors = self.runner.submit_task, self.chunks, self.neighbors
        parts_by_chunk: dict[int, list[tuple[Any, int, int]]] = {
            index: [] for pair in pairs for index in pair
        }
        radii = {index: submit_task(get_radii, neighbors[index]) for index in parts_by_chunk}
        for a, b in pairs:
            workers = min(self.workers[a], self.workers[b], key=task_counts.__getitem__)
            task_counts[workers] += 1
            result = submit_task(
                cross_search, chunks[a], chunks[b], [radii[a], radii[b]], max_length, workers=workers
            )
            self.is_searched[a, b] = self.is_searched[b, a] = True
            parts_by_chunk[a].append((result, 0, self.groups[b]))
            parts_by_chunk[b].append((result, 1, self.groups[a]))
        for index, parts in parts_by_chunk.items():
            arguments = map(list, zip(*parts, strict=True))
            neighbors[index] = submit_task(
                merge_neighbors, neighbors[index], *arguments, workers=self.workers[index]
            )


def _schedule_pair_batches(chunk_count: int) -> Iterator[list[tuple[int, int]]]:
    """Yield each pair of chunks once, in batches of increasing cyclic distance.

    The radii shrink between batches, so each batch adds fewer neighbors and can be twice as wide.
    """
    first_step, last_step = 1, chunk_count // 2
    while first_step <= last_step:
        steps = range(first_step, min(2 * first_step, first_step + _MAX_BATCH_WIDTH, last_step + 1))
        # A step of exactly half the cycle would list each pair twice.
        yield [
            (a, (a + step) % chunk_count)
            for step in steps
            for a in range(chunk_count if 2 * step < chunk_count else step)
        ]
        first_step = steps.stop


def index_chunk(parts: list[Array], first_row_id: int, metric: _core.FittedMetric, options: Options) -> Chunk:
    values = np.concatenate(parts)
    return Chunk(
        values, np.arange(first_row_id, first_row_id + len(values), dtype=np.uint32), metric, options
    )


def search_chunk(
    parts: list[Array],
    first_row_id: int,
    metric: _core.FittedMetric,
    options: Options,
    required_count: int,
    group_count: int,
) -> tuple[Chunk, ChunkNeighbors, tuple[Array, float, int, str]]:
    """Index a chunk and search it against itself, in one task because the search leaves bounds in the index.

    The last result has the bounding box, the maximum radius and length of the lists, and the engine.
    """
    chunk = index_chunk(parts, first_row_id, metric, options)
    shard = chunk.get_shard()
    radii, *_, max_length = lists = shard.search_self(required_count)
    summary = shard.compute_bounding_box(), radii.max(), max_length, shard.get_engine()
    return chunk, ChunkNeighbors(lists, np.full((len(radii), group_count), np.inf)), summary


def get_radii(neighbors: ChunkNeighbors) -> Any:
    return neighbors.lists[0]


def cross_search(a: Chunk, b: Chunk, radii: list[Array], max_length: int) -> tuple[Any, Any]:
    """Return the neighbors of `a` in `b` and each row's bound to `b`, and then the same for `b`."""
    radii_a, radii_b = align_arrays(tuple(radii))
    # Either chunk can be the reference side, so prefer one that already has its index.
    if b.is_indexed or not a.is_indexed:
        return b.get_shard().cross_search(a.gather_rows(), radii_a, radii_b, max_length)
    return a.get_shard().cross_search(b.gather_rows(), radii_b, radii_a, max_length)[::-1]


def merge_neighbors(
    neighbors: ChunkNeighbors, cross_results: list[Any], sides: list[int], groups: list[int]
) -> ChunkNeighbors:
    """Merge one side, 0 or 1, of each result of `cross_search`. `groups` are those of the other sides."""
    parts, cross_bounds = [], neighbors.cross_bounds.copy()
    for result, side, group in zip(cross_results, sides, groups, strict=True):
        lists, bounds = result[side]
        parts.append(align_arrays(lists))
        cross_bounds[:, group] = np.minimum(cross_bounds[:, group], bounds)
    return ChunkNeighbors(_core.merge_neighbor_lists(align_arrays(neighbors.lists), parts), cross_bounds)
