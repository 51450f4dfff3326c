"""Preparation of the extension's input for a metric: rows, a dense distance matrix or a sparse graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _core
from .._memory import check_available_memory
from .._types import Array, Metric
from .arrays import convert_to_floats, convert_to_rows, is_boolean, is_float_matrix, select_float_type
from .compressed import PackedBits, SparseRows, convert_features
from .coordinates import find_column_order, reorder_columns
from .frames import is_sparse
from .graphs import GraphArrays, convert_graph, convert_to_csr, round_integer_distances
from .metrics import is_pairwise, resolve_metric
from .pairwise import PairwiseDistances, compare_rows

#: Distances per call to scikit-learn. More amortizes its overhead; fewer answers Ctrl-C sooner.
_BLOCK_DISTANCE_COUNT = 1 << 21


def prepare_input(
    X: Any, metric: Metric, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Array | GraphArrays | SparseRows | PackedBits, dict[str, Any]]:
    """Return the extension's input, and the options that describe it."""
    metric, params = resolve_metric(metric, p, metric_params)
    if is_pairwise(metric, params):
        return _compute_distance_matrix(to_feature_matrix(X), metric, params)
    if not params and is_float_matrix(X):
        return X, {"metric": metric}
    if is_sparse(X) and metric == "precomputed":
        graph = convert_graph(X)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"precomputed distances must be square, but are {X.shape[0]} by {X.shape[1]}")
        return graph, {"metric": metric}
    for name in params.keys() & {"V", "VI"}:
        params[name] = convert_to_floats(params[name], name).astype(np.float64).ravel()
    rows = convert_features(round_integer_distances(X) if metric == "precomputed" else X, metric)
    if isinstance(rows, np.ndarray):
        rows = reorder_columns(rows, find_column_order(X, metric))
    return rows, {"metric": metric, **params}


def to_feature_matrix(X: Any, name: str = "X") -> Any:
    """Convert `X` to the dense or CSR matrix that scikit-learn's metrics accept."""
    if not is_sparse(X):
        rows = convert_to_rows(X, name)
        # scikit-learn warns if a boolean metric receives any other dtype.
        return rows.astype(bool) if is_boolean(X) or isinstance(X, PackedBits) else rows
    X = convert_to_csr(X)
    return type(X)((convert_to_floats(X.data, name), X.indices, X.indptr), X.shape)


def _compute_distance_matrix(X: Any, metric: Metric, params: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
    """Return the full distance matrix and its options. An excluded row is infinitely far from the others."""
    _core.check_rows(X.shape[0])
    row_count, dtype = X.shape[0], np.dtype(select_float_type(X.dtype) if is_sparse(X) else np.float64)
    check_available_memory(
        row_count * row_count * dtype.itemsize,
        f"for this metric and input, the full {row_count} by {row_count} distance matrix",
        'Use a native metric, or a sparse nearest-neighbor graph with metric="precomputed"',
    )
    excluded_labels = _label_excluded_rows(X, metric)
    valid_rows = np.flatnonzero(excluded_labels == 0)
    if len(valid_rows) < row_count:
        X = X[valid_rows]
    matrix = np.full((row_count, row_count), np.inf, dtype)
    pairwise, block_size = PairwiseDistances(X, metric, params), max(1, _BLOCK_DISTANCE_COUNT // row_count)
    for start in range(0, len(valid_rows), block_size):
        # A metric function is slow, so only the upper triangle is computed and then mirrored. The built-in
        # formulas round the two directions differently, so both are kept and the extension symmetrizes them.
        first_reference = start if callable(metric) else 0
        rows, columns = valid_rows[start : start + block_size], valid_rows[first_reference:]
        block = pairwise.compute_block(X[start : start + block_size], first_reference)
        matrix[np.ix_(rows, columns)] = block
        if callable(metric):
            matrix[np.ix_(columns[len(rows) :], rows)] = block[:, len(rows) :].T
    np.fill_diagonal(matrix, 0)
    return matrix, {"metric": "precomputed", "excluded_labels": excluded_labels}


def compute_distances_to(
    Y: Any, X: Any, metric: Metric, params: dict[str, Any]
) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of distances from `Y` to the fitted rows `X`, with the labels of excluded rows."""
    if Y.shape[1] != X.shape[1]:
        raise ValueError(
            f"new rows must have the {X.shape[1]} columns of the fitted rows, but have {Y.shape[1]}"
        )
    fitted_count, valid_rows = X.shape[0], np.flatnonzero(_label_excluded_rows(X, metric) == 0)
    if not Y.shape[0]:
        yield np.empty((0, fitted_count)), np.empty(0, np.int8)
        return
    _core.check_rows(Y.shape[0])
    if len(valid_rows) < fitted_count:
        X = X[valid_rows]
    pairwise, block_size = PairwiseDistances(X, metric, params), max(1, _BLOCK_DISTANCE_COUNT // fitted_count)
    for start in range(0, Y.shape[0], block_size):
        queries = Y[start : start + block_size]
        if is_sparse(queries) != is_sparse(X):
            queries = type(X)(queries) if is_sparse(X) else queries.toarray()
        queries = queries if X.dtype == bool else queries.astype(X.dtype)
        excluded_labels = _label_excluded_rows(queries, metric)
        block = np.full((queries.shape[0], fitted_count), np.inf)
        if len(valid_queries := np.flatnonzero(excluded_labels == 0)) and len(valid_rows):
            distances = pairwise.compute_block(queries[valid_queries])
            # The fit set the diagonal to 0 whatever the metric returned, and prediction must agree with it.
            nearest = distances.argmin(axis=1)
            duplicates = np.flatnonzero(compare_rows(queries[valid_queries], X[nearest]))
            distances[duplicates, nearest[duplicates]] = 0
            block[np.ix_(valid_queries, valid_rows)] = distances
        yield block, excluded_labels


def _label_excluded_rows(X: Any, metric: Metric) -> Array:
    """Return the label of each row for which `metric` is undefined, and 0 for the other rows."""

    def find_rows(predicate: Callable[[Any], Any]) -> Any:
        if not is_sparse(X):
            return predicate(X).any(axis=1)
        entry_rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        return np.bincount(entry_rows[predicate(X.data)], minlength=X.shape[0]) > 0

    labels = np.zeros(X.shape[0], np.int8)
    if metric in ("cosine", "arccos"):
        labels[~find_rows(lambda values: values != 0)] = -1
    labels[find_rows(np.isinf)] = -2
    if metric != "nan_euclidean":
        labels[find_rows(np.isnan)] = -3
    return labels
