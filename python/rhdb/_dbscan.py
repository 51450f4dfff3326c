"""Classic DBSCAN."""

from __future__ import annotations

from typing import Any

from . import _core
from ._call import call_core
from ._input.metadata import InputMetadata
from ._result import DbscanClusters
from ._types import Metric

# Pickles of version 0.1.0 name the class in this module.
__all__ = ["DbscanClusters", "dbscan"]


def dbscan(
    X: Any,
    eps: float = 0.5,
    min_samples: int = 5,
    *,
    min_cluster_size: int | None = None,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: bool = False,
) -> DbscanClusters:
    """Cluster the rows of `X` by DBSCAN, in memory that does not grow with `eps`.

    A border row joins its nearest core row's cluster, so the partition does not depend on row order.

    Parameters
    ----------
    X : array, frame, tensor or sparse matrix, of shape (n_rows, n_columns)
        Feature vectors, or pairwise distances if ``metric="precomputed"``. It is not modified.
    eps : float
        The maximum distance between neighbors, in the metric's units.
    min_samples : int
        A core row has at least this many rows within `eps`, **including itself**.
    min_cluster_size : int, optional
        Clusters with fewer rows, border rows included, become noise. By default every cluster is kept.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row. An integer weight is equivalent to repeating the row.
    metric, p, metric_params, algorithm, n_jobs, progress
        As for `hdbscan`. `algorithm` must be exact.

    Examples
    --------
    >>> dbscan([[0], [1], [2], [10], [20], [21], [22]], eps=1, min_samples=3).labels.tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """
    outputs = call_core(_core.dbscan, locals())
    return DbscanClusters(*outputs, InputMetadata.from_input(X, metric, p, metric_params, hash_graph=False))
