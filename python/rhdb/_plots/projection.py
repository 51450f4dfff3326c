"""Converts rows of any dimension to the two coordinates of a scatter plot."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._input.coordinates import identify_axis
from .._input.distances import to_feature_matrix
from .._input.frames import get_column_names, is_sparse
from .._types import Array

#: The principal axes are fitted on at most this many rows. More are slower and barely change the plot.
_MAX_PCA_ROWS = 10_000


def project_rows(X: Any, row_count: int) -> tuple[Array, dict[str, str]]:
    """Returns x and y for each row of `X`, and axis labels under the keys xlabel and ylabel."""
    column_names = get_column_names(X) or []
    X = to_feature_matrix(X)
    if X.shape[0] != row_count:
        raise ValueError(f"X must have a row for each of the {row_count} fitted rows, but has {X.shape[0]}")
    if X.shape[1] > 2:
        return _project_by_pca(X), {"xlabel": "first principal axis", "ylabel": "second principal axis"}
    X = np.asarray(X.toarray() if is_sparse(X) else X, np.float64)
    # One column of a polars frame can hold several coordinates.
    has_names = len(column_names) == X.shape[1] and all(isinstance(name, str) for name in column_names)
    axis_labels = dict(zip(("xlabel", "ylabel"), column_names, strict=False)) if has_names else {}
    if X.shape[1] == 1:
        return np.column_stack([X, np.arange(row_count)]), {**axis_labels, "ylabel": "row"}
    axis_names = [identify_axis(name) for name in column_names]
    if set(axis_names) == {"latitude", "longitude"}:
        return X[:, ::-1] if axis_names[0] == "latitude" else X, {"xlabel": "longitude", "ylabel": "latitude"}
    return X, axis_labels


def _project_by_pca(X: Any) -> Array:
    """Projects `X` onto its first two principal axes. Non-finite rows get NaN."""
    from sklearn.decomposition import PCA

    finite_rows = np.flatnonzero(np.isfinite(np.asarray(X.sum(axis=1)).ravel()))
    sample = X[np.random.default_rng(0).permutation(finite_rows)[:_MAX_PCA_ROWS]]
    xy = np.full((X.shape[0], 2), np.nan)
    xy[finite_rows] = 0
    if len(finite_rows) > 2 and abs(sample[1:] - sample[:-1]).max() > 0:
        # PCA sums squares: a large offset would cause cancellation, and a large scale overflow.
        origin = 0 if is_sparse(X) else np.median(sample, axis=0)
        sample = (sample - origin).astype(np.float64)
        components = PCA(2, random_state=0).fit(sample / abs(sample).max()).components_
        centered = (X if len(finite_rows) == X.shape[0] else X[finite_rows]) - origin
        xy[finite_rows] = centered @ components.T - sample.mean(axis=0) @ components.T
    return xy
