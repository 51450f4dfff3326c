"""Pairwise distances from scikit-learn, with corrections for the cancellation in its formulas."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._types import Array, Floats, Metric
from .compressed import convert_features
from .frames import is_sparse

#: The metrics that scikit-learn computes as ``|x|^2 - 2 x.y + |y|^2``.
_EUCLIDEAN_METRICS = ("euclidean", "l2", "nan_euclidean")
#: The name under which `pairwise_distances` computes a metric. SciPy removed sokalmichener as a duplicate.
_SKLEARN_NAMES = {"arccos": "cosine", "infinity": "chebyshev", "p": "minkowski"}
_SKLEARN_NAMES |= {"sokalmichener": "rogerstanimoto", "tanimoto": "jaccard"}
#: A Euclidean distance below this fraction of the row's norm has lost half its digits to cancellation.
_EUCLIDEAN_CANCELLATION_RATIO = 1e-4
#: The largest rounding residue of a metric function: the arc cosine of 1 - 4 eps in float32.
_MAX_FUNCTION_RESIDUE = 1e-3
#: The number of values that are gathered at once to recompute distances. It bounds temporary memory.
_BATCH_VALUE_COUNT = 1 << 22
_EPSILON = float(np.finfo(np.float64).eps)


class PairwiseDistances:
    """Computes distances from query rows to the reference rows `X`, which contain no infinity."""

    def __init__(self, X: Any, metric: Metric, params: dict[str, Any]) -> None:
        # Only a model file of version 1 has sparse rows under a native metric.
        self._native_metric = metric if is_sparse(X) and not callable(metric) else None
        if self._native_metric and (params or not _core.is_native_metric(self._native_metric)):
            raise ValueError(
                "metric must be a function, or without parameters one of euclidean, sqeuclidean, manhattan, "
                f"cosine, arccos, hamming and the boolean metrics, for sparse rows, but is {metric!r}"
            )
        self._metric = metric if callable(metric) else _SKLEARN_NAMES.get(metric, metric)
        self._params, self._is_angle = params, metric == "arccos"
        # Parameters such as missing_values are in the units of the rows, which rules out rescaling.
        self._is_euclidean = metric in _EUCLIDEAN_METRICS and not params and not is_sparse(X)
        self._scale_exponent = 0
        if self._is_euclidean:
            self._center = _compute_medians(X)
            self._scale_exponent = np.frexp(np.nanmax(np.abs(X), initial=0))[1]
        self._references = self._center_and_scale(X)

    def compute_block(self, Y: Any, first_reference: int = 0) -> Floats:
        """Return the distances from each row of `Y` to ``X[first_reference:]``."""
        from sklearn.metrics import pairwise_distances

        X = self._references[first_reference:] if first_reference else self._references
        if self._native_metric:
            return _compute_native_distances(Y, X, self._native_metric)
        Y = self._center_and_scale(Y)
        distances: Floats = pairwise_distances(Y, X, metric=self._metric, **self._params)
        if self._is_euclidean:
            _refine_euclidean(distances, Y, X)
        elif callable(self._metric):
            _zero_identical_pairs(distances, Y, X)
        elif self._metric == "correlation":
            # With weights, SciPy subtracts a quotient of dot products from 1. Each has this rounding error.
            distances[distances <= 2 * (X.shape[1] + 2) * _EPSILON] = 0
        if (is_undefined := np.isnan(distances)).any():
            if callable(self._metric):
                raise ValueError("metric must return a number for every pair of rows, but returned NaN")
            # For example two empty sets, or two rows with no column in common.
            for row in np.flatnonzero(is_undefined.any(axis=1)):
                columns = np.flatnonzero(is_undefined[row])
                distances[row, columns] = np.where((X[columns] == Y[row]).all(axis=1), 0, np.inf)
        if self._is_angle:
            distances = 2 / np.pi * np.arcsin(np.sqrt(distances / 2))
        return np.ldexp(distances, self._scale_exponent, out=distances)

    def _center_and_scale(self, X: Any) -> Any:
        """Return rows of moderate magnitude whose distances differ only by ``2**_scale_exponent``."""
        return np.ldexp(X - self._center, -self._scale_exponent) if self._is_euclidean else X


def _compute_native_distances(Y: Any, X: Any, metric: str) -> Floats:
    """Return the matrix of distances from the valid sparse rows `Y` to `X`, as their neighbor lists."""
    options = {"metric": metric, "n_neighbors": X.shape[0]}
    indices, distances = _core.find_neighbors(
        convert_features(X, metric), convert_features(Y, metric), options
    )
    # A missing neighbor has the index -1, which selects the additional column.
    matrix = np.full((Y.shape[0], X.shape[0] + 1), np.inf)
    np.put_along_axis(matrix, indices, distances, axis=1)
    return matrix[:, :-1]


def _iter_pair_batches(mask: Array, X: Any) -> Iterator[tuple[Array, Array]]:
    """Yield the row and column indices of the true entries of `mask`, in batches of bounded memory."""
    pairs = np.argwhere(mask)
    values_per_row = 1 + (X.nnz // X.shape[0] if is_sparse(X) else X.shape[1])
    for batch in np.array_split(pairs, 1 + len(pairs) * values_per_row // _BATCH_VALUE_COUNT):
        if len(batch):
            yield batch[:, 0], batch[:, 1]


def _refine_euclidean(distances: Floats, Y: Any, X: Any) -> None:
    """Recompute from coordinate differences the distances that are affected by cancellation."""
    norms = np.sqrt(_compute_squared_norms(Y))[:, None]
    for rows, columns in _iter_pair_batches(distances < _EUCLIDEAN_CANCELLATION_RATIO * norms, X):
        differences = Y[rows] - X[columns]
        present_fraction = np.isfinite(differences).mean(axis=1)
        distances[rows, columns] = np.sqrt(_compute_squared_norms(differences) / present_fraction)


def _zero_identical_pairs(distances: Floats, Y: Any, X: Any) -> None:
    """Replace the rounding residue that a metric function returns for identical rows with 0."""
    is_small = (distances != 0) & (np.abs(distances) < _MAX_FUNCTION_RESIDUE)
    for rows, columns in _iter_pair_batches(is_small, X):
        is_identical = compare_rows(Y[rows], X[columns])
        distances[rows[is_identical], columns[is_identical]] = 0


def compare_rows(Y: Any, X: Any) -> Array:
    """Return whether each row of `Y` equals the corresponding row of `X`. Both are dense or both sparse."""
    return np.asarray((Y != X).sum(axis=1) == 0).ravel()


def _compute_medians(X: Any) -> Floats:
    """Return the column medians, without the missing values."""
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    return np.asarray(np.nanmedian(X, axis=0) if len(X) else X.sum(axis=0), np.float64)


def _compute_squared_norms(X: Any) -> Any:
    return np.nansum(X * X, axis=1)
