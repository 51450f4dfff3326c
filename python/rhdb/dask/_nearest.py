"""The nearest rows of queries among all chunks, in the order of a local search.

A result is a pair of matrices with a row per query: rdists, which are infinite for padding, and ids.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._types import Array
from ._chunk import Chunk, align_arrays

Nearest: TypeAlias = tuple[Array, Array]

#: The partial results that one task merges. More mean fewer tasks, but more results in memory.
_MERGE_WIDTH = 4


def reduce_tasks(merge_parts: Callable[[list[Any]], Any], parts: list[Any]) -> Any:
    """Reduce futures or delayed values in a tree. `merge_parts` creates the task for a list of them."""
    while len(parts) > 1:
        parts = [
            merge_parts(parts[start : start + _MERGE_WIDTH]) for start in range(0, len(parts), _MERGE_WIDTH)
        ]
    return parts[0]


def search_queries(chunk: Chunk, queries: Array, k: int, ranks: Array | None = None) -> Nearest:
    """Find `k` neighbors in `chunk`. If `ranks` is given, it is indexed by row id and replaces the ids."""
    rdists, row_ids = chunk.get_shard().find_neighbors(align_arrays(queries), k)
    return rdists, row_ids if ranks is None else ranks[row_ids]


def merge_nearest(parts: list[Nearest], metric: _core.FittedMetric) -> Nearest:
    """Keep the first neighbors of each query by distance and then by id. Different rdists can tie."""
    rdists, ids = map(np.hstack, zip(*parts, strict=True))
    selection = np.lexsort((ids, convert_rdists(rdists, metric)))[:, : parts[0][0].shape[1]]
    return np.take_along_axis(rdists, selection, 1), np.take_along_axis(ids, selection, 1)


def convert_rdists(rdists: Array, metric: _core.FittedMetric) -> Array:
    return metric.convert_rdists(rdists.ravel()).reshape(rdists.shape)
