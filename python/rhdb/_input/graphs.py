"""Conversion and validation of sparse matrices, in particular graphs of precomputed distances."""

from __future__ import annotations

from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from .._types import Array
from .arrays import convert_to_floats

#: The offsets, column indices and distances of a CSR matrix.
GraphArrays: TypeAlias = "tuple[Array, Array, Array]"

#: The values of min_samples in the default grid of a sweep, which uses those up to a tenth of the rows.
_DEFAULT_SWEEP_MIN_SAMPLES = (3, 5, 10, 18, 30)


def convert_to_csr(X: Any) -> Any:
    """Return `X` in canonical CSR format. Duplicate entries are summed, and explicit zeros are kept."""
    from scipy.sparse import csr_matrix

    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, rows by columns, but has shape {X.shape}")
    X = X.tocsr()
    # A new object discards SciPy's cached format flags, which are stale after an in-place reordering.
    # Unlike csr_array, csr_matrix narrows the indices to the 32 bits that scikit-learn requires.
    X = csr_matrix((X.data, X.indices, X.indptr), X.shape)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def round_integer_distances(distances: Any) -> Any:
    """Convert 64-bit integer distances to float64. Unlike coordinates, they are never subtracted."""
    if isinstance(distances, np.ndarray) and distances.dtype.kind in "iu" and distances.itemsize == 8:
        return distances.astype(np.float64)
    return distances


def convert_graph(X: Any) -> GraphArrays:
    """Return the CSR arrays of a sparse matrix of distances."""
    if X.format == "bsr" and X.blocksize != (1, 1):
        raise ValueError(
            f"precomputed distances must not be in BSR format with blocksize={X.blocksize}: the zeros that "
            "pad a block cannot be distinguished from distances of 0. Build the graph in CSR or COO format"
        )
    X = convert_to_csr(X)
    distances = convert_to_floats(round_integer_distances(X.data), "X")
    return X.indptr.astype(np.uintp), X.indices.astype(np.uint32), distances


def compute_checksum(graph: Any) -> bytes:
    """Return a digest of the entries of `graph` that does not depend on its sparse format."""
    from hashlib import sha256

    digest = sha256()
    for array in convert_graph(graph):
        digest.update(array.data)
    return digest.digest()


def add_zero_diagonal(graph: Any) -> Any:
    """Store each row's distance to itself, by which prediction identifies a fitted row."""
    from scipy.sparse import coo_array

    edges, diagonal = graph.tocoo(), np.arange(graph.shape[0])
    indices = np.r_[edges.row, diagonal], np.r_[edges.col, diagonal]
    return coo_array((np.r_[edges.data, 0 * diagonal], indices), graph.shape)


def check_graph_degree(data: Any, options: dict[str, Any]) -> None:
    """Raise if `data` is a k-nearest-neighbor graph whose k is too small for `min_samples`.

    Such a graph omits distances that determine core distances. In any other graph, such as a radius
    graph, a row with few neighbors is in a sparse region, and its infinite core distance is valid.
    """
    if not isinstance(data, tuple):
        return
    offsets, columns, distances = data
    row_count, stored_counts = len(offsets) - 1, np.diff(offsets).astype(np.intp)
    min_samples, weights = _find_max_min_samples(options, row_count), options.get("sample_weight")
    if not row_count or not stored_counts.min() or (weights is None and stored_counts.min() >= min_samples):
        return
    weights = np.ones(row_count) if weights is None else weights
    if len(weights) != row_count or weights.sum() < min_samples or columns.max() >= row_count:
        return  # The extension rejects invalid input, and too few rows are all noise.
    rows = np.repeat(np.arange(row_count), stored_counts)
    is_edge = rows != columns
    rows, columns, distances = rows[is_edge], columns[is_edge].astype(np.intp), distances[is_edge]
    is_truncated = weights + np.bincount(rows, weights[columns], row_count) < min_samples
    if isinstance(radius := options.get("eps", options.get("max_eps")), Real):
        # A row that stores a neighbor beyond the radius stores all neighbors within it.
        is_truncated[rows[distances > float(radius)]] = False
    degree = int(np.bincount(rows, minlength=row_count).min())
    if degree and is_truncated.any() and _is_knn_graph(rows, columns, distances, stored_counts, degree):
        raise ValueError(
            f"min_samples={min_samples} requires {min_samples - 1} neighbors per row, but the "
            f"k-nearest-neighbor graph has a stored degree of {degree}. Build it with "
            f"n_neighbors={min_samples}, or pass min_samples={degree + 1} or less"
        )


def _find_max_min_samples(options: dict[str, Any], row_count: int) -> int:
    """Return the largest `min_samples` that `options` specify, or 0 if it is not valid."""
    if "min_samples" in options:
        min_samples = options["min_samples"]
        values = [options.get("min_cluster_size") if min_samples is None else min_samples]
    elif "labels" in options:
        values = []  # A validity score has no min_samples.
    else:
        default_values = [value for value in _DEFAULT_SWEEP_MIN_SAMPLES if value <= row_count // 10]
        values = options.get("min_samples_values", default_values)
    numbers = [float(value) for value in values if isinstance(value, Real) and np.isfinite(float(value))]
    # OPTICS accepts a fraction of the rows.
    return max((int(value * row_count if value < 1 else value) for value in numbers), default=0)


def _is_knn_graph(rows: Array, columns: Array, distances: Array, stored_counts: Array, degree: int) -> bool:
    """Return whether the edges are those to each row's `degree` nearest neighbors, symmetrized or not.

    A radius graph that also fits this description, such as a lattice, counts as a radius graph.
    """
    row_count = len(stored_counts)
    if stored_counts.min() == stored_counts.max():
        # The edges are sorted by row and column, and a radius graph is symmetric.
        return not np.array_equal(rows * row_count + columns, np.sort(columns * row_count + rows))
    row_starts = np.searchsorted(rows, np.arange(row_count))
    kth_distances = distances[np.lexsort((distances, rows))][row_starts + degree - 1]
    is_knn_edge = distances <= np.maximum(kth_distances[rows], kth_distances[columns]) * (1 + 1e-6)
    return degree > 1 and bool(is_knn_edge.all()) and not np.allclose(kth_distances, kth_distances[0], atol=0)
