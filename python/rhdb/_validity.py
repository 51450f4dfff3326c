"""DBCV, the density-based validity index of a labeling."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, overload

import numpy as np

from . import _core
from ._call import call_core
from ._input.arrays import convert_to_rows, is_sparse
from ._input.compressed import is_packable
from ._types import Floats, Integers, Metric


@overload
def validity(X: Any, labels: Any, *, per_cluster: Literal[False] = False, **options: Any) -> float: ...
@overload
def validity(X: Any, labels: Any, *, per_cluster: Literal[True], **options: Any) -> tuple[float, Floats]: ...
def validity(  # type: ignore[misc]  # the overloads leave the options to this signature
    X: Any,
    labels: Any,
    *,
    per_cluster: bool = False,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    dimensions: float | None = None,
    raw_distances: bool = False,
    n_jobs: int | None = None,
    progress: bool = False,
) -> float | tuple[float, Floats]:
    """Compute DBCV (Moulavi et al. 2014), which compares cluster separation with cluster sparseness.

    It ranges from -1 to 1. Memory is linear, and time is quadratic in the size of each cluster.

    Parameters
    ----------
    X : array, frame or tensor, of shape (n_rows, n_columns)
        Feature vectors, or pairwise distances if ``metric="precomputed"``.
    labels : integer array of shape (n_rows,)
        Labels from any method. Negative labels are noise, which scores 0, as does a cluster of one row.
        With fewer than two clusters the score is 0.
    per_cluster : bool
        Also return each cluster's validity, in ascending order of label.
    dimensions : float, optional
        The dimension in the paper's density estimate. By default the number of columns; precomputed
        distances require it.
    raw_distances : bool
        Use the metric's distances instead of mutual reachability. This favors elongated clusters.
    metric, p, metric_params, n_jobs, progress
        As for `hdbscan`.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [23]]
    >>> round(validity(X, [0, 0, 0, 0, 1, 1, 1, 1]), 3)
    0.937
    """
    options = dict(locals())
    # For a metric that is not native, the extension receives a distance matrix and cannot count the
    # columns. The spherical metrics are always native, and need the column names of X.
    if dimensions is None and metric not in ("precomputed", "haversine", "geographic"):
        options["X"] = X = X if is_sparse(X) or is_packable(X, metric) else convert_to_rows(X)
        options["dimensions"] = max(X.shape[-1], 1)
    score, cluster_scores = call_core(partial(_core.validity, _convert_labels(labels)), options)
    return (score, cluster_scores) if per_cluster else score


def _convert_labels(labels: Any) -> Integers:
    """Convert `labels` to a contiguous int64 array, and raise if that would change a value."""
    array = np.asarray(labels)
    if np.ma.is_masked(labels):
        raise ValueError("labels must have no masked values. Fill them with -1 for noise")
    if array.ndim != 1:
        raise ValueError(f"labels must be 1-D, but has shape {array.shape}")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"labels must be integers, but has dtype {array.dtype}")
    with np.errstate(invalid="ignore"):
        integers = np.array(array, np.int64, order="C")
    if len(invalid_rows := np.flatnonzero(integers != array)):
        raise ValueError(f"labels must be integers, but row {invalid_rows[0]} has {array[invalid_rows[0]]}")
    return integers
