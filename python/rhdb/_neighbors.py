"""Exact nearest-neighbor search."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import _core
from ._call import run_with_progress
from ._input.compressed import has_sparse_storage
from ._input.distances import prepare_input
from ._input.frames import is_sparse
from ._input.metadata import InputMetadata
from ._memory import check_available_memory
from ._types import Floats, Integers, Metric

_NAN_LABEL = -3


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors:
    """The result of `rhdb.find_neighbors`.

    Attributes
    ----------
    indices : int64 array of shape (n_queries, n_neighbors)
        The rows of `X` that are nearest to each query, nearest first. A list with too few rows at a
        finite distance is padded with -1.
    distances : float64 array of shape (n_queries, n_neighbors)
        Their distances in the metric's units. Padding is infinite, or NaN for a query with a NaN.
    n_rows : int
        The number of rows of `X`.
    """

    indices: Integers
    distances: Floats
    n_rows: int

    def to_sparse(self) -> Any:
        """Return the distances as a SciPy CSR array of shape (n_queries, n_rows), without the padding.

        Each row is sorted by distance, and a distance of 0 is stored, as ``metric="precomputed"`` requires
        in rhdb and in scikit-learn.
        """
        from scipy.sparse import csr_array

        is_present = self.indices >= 0
        offsets = np.r_[0, np.cumsum(is_present.sum(axis=1))]
        # scikit-learn requires 32-bit indices where they suffice.
        dtype = np.int32 if offsets[-1] <= np.iinfo(np.int32).max else np.int64
        arrays = self.distances[is_present], self.indices[is_present].astype(dtype), offsets.astype(dtype)
        return csr_array(arrays, shape=(len(self.indices), self.n_rows))

    def __repr__(self) -> str:
        query_count, neighbor_count = self.indices.shape
        return f"<rhdb.Neighbors: {neighbor_count} of {self.n_rows:,} rows for {query_count:,} queries>"


def find_neighbors(
    X: Any,
    n_neighbors: int = 15,
    *,
    queries: Any = None,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """Find the exact nearest neighbors of each row of `X`, or of each of `queries`, among the rows of `X`.

    Rows at equal distances are ordered by their coordinates and then by index, so the result does not
    depend on the engine or the thread count. A row that `hdbscan` excludes (one with a NaN or an
    infinity, or a zero row under cosine) has no neighbors and is no row's neighbor.

    Parameters
    ----------
    X : array, frame, tensor or sparse matrix, of shape (n_rows, n_columns)
        Feature vectors, or pairwise distances if ``metric="precomputed"``. It is not modified.
    n_neighbors : int
        The length of each list. Without `queries`, **a row is not its own neighbor**.
    queries : array, frame, tensor or sparse matrix, of shape (n_queries, n_columns), optional
        Other rows to find neighbors for. If ``metric="precomputed"``, their distances to the rows of `X`.
    metric, p, metric_params, algorithm, n_jobs, progress
        As for `hdbscan`. `algorithm` must be exact.

    Examples
    --------
    >>> find_neighbors([[0], [1], [3], [7]], 2).indices.tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    >>> find_neighbors([[0], [1], [3], [7]], 2, queries=[[6]]).distances.tolist()
    [[1.0, 3.0]]
    """
    options = {"n_neighbors": n_neighbors, "algorithm": algorithm, "n_jobs": n_jobs}
    metadata = InputMetadata.from_input(X, metric, p, metric_params)
    if metadata.rows is not None:
        return _search_pairwise(metadata, queries, options, progress)
    data, metric_options = prepare_input(X, metric, p, metric_params)
    row_count = X.shape[0] if isinstance(data, tuple) else len(data)
    if queries is not None and has_sparse_storage(X, metric):
        ((queries, _),) = metadata.convert_queries(queries, False, "queries", metric_options["metric"])
    elif queries is not None:
        queries = _convert_queries(metadata, queries, metric_options["metric"] == "precomputed")
    search = partial(_core.find_neighbors, data, queries)
    return Neighbors(*run_with_progress(search, options | metric_options, progress), row_count)


def _convert_queries(metadata: InputMetadata, queries: Any, is_precomputed: bool) -> Any:
    """Convert `queries` for the extension in one batch, because each call builds the index again."""
    if is_sparse(queries) and not is_precomputed:
        byte_count = 16 * queries.shape[0] * queries.shape[-1]
        check_available_memory(byte_count, "converting queries to dense rows", "Pass fewer queries per call")
    batches = [batch for batch, _ in metadata.convert_queries(queries, is_precomputed, "queries")]
    return batches[0] if len(batches) == 1 else np.concatenate(batches)


def _search_pairwise(
    metadata: InputMetadata, queries: Any, options: dict[str, Any], progress: bool
) -> Neighbors:
    """Search under a metric that Python computes. `metadata.rows` is replaced by a sorted copy."""
    assert metadata.metric is not None
    row_count = metadata.rows.shape[0]
    _core.check_rows(row_count)
    # The extension sees only distances and breaks ties by index, so indices must follow the coordinates.
    order = np.arange(row_count) if is_sparse(metadata.rows) else np.lexsort(metadata.rows.T[::-1])
    metadata.rows = metadata.rows[order]
    if queries is None:
        matrix, metric_options = prepare_input(metadata.rows, metadata.metric, None, metadata.params)
        search = partial(_core.find_neighbors, matrix, None)
        indices, distances = run_with_progress(search, options | metric_options, progress)
        positions = np.argsort(order)
        indices, distances = indices[positions], distances[positions]
    else:
        blocks = []
        for block, excluded_labels in metadata.convert_queries(queries, False, "queries"):
            indices, distances = _core.select_neighbors(block, row_count, options)
            distances[excluded_labels == _NAN_LABEL] = np.nan
            blocks.append((indices, distances))
        indices, distances = map(np.concatenate, zip(*blocks, strict=True))
    return Neighbors(np.where(indices < 0, -1, order[indices]), distances, row_count)
