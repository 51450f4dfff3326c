"""Rows that the extension stores without their zeros: sparse matrices and packed bits."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._types import Array
from .arrays import convert_to_floats, convert_to_rows
from .frames import is_sparse
from .graphs import convert_to_csr

#: The metrics that compare category codes, with their aliases.
HAMMING_METRICS = ("hamming", "matching")
#: Those, and the metrics under which every nonzero value is a set bit. None applies to a mean of rows.
SET_METRICS = (
    *HAMMING_METRICS,
    *("jaccard", "tanimoto", "dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"),
)


class PackedBits:
    """Binary rows with eight columns per byte, such as molecular fingerprints. It is accepted as `X` or `Y`.

    Parameters
    ----------
    bytes : uint8 array of shape (n_rows, n_bytes)
        As ``np.packbits(X, axis=1)`` returns it. It is not copied. Another bit order only permutes the
        columns, which changes no distance.
    column_count : int, optional
        The number of bits in a row, if it is less than ``8 * n_bytes``.

    Examples
    --------
    >>> import rhdb
    >>> X = PackedBits(np.array([[0b11100000], [0b01110000]], np.uint8))
    >>> X.shape, rhdb.core_distances(X, min_samples=2, metric="jaccard").tolist()
    ((2, 8), [0.5, 0.5])
    """

    dtype = np.dtype(bool)
    ndim = 2

    def __init__(self, bytes: Any, column_count: int | None = None) -> None:
        array = np.asarray(bytes)
        if array.dtype != np.uint8:
            raise TypeError(
                f"bytes must have dtype uint8, but has {array.dtype}. Use np.packbits(X, axis=1), or "
                "view wider words as np.uint8"
            )
        if array.ndim != 2:
            raise ValueError(f"bytes must be 2-D, rows by bytes, but has shape {array.shape}")
        max_count = 8 * array.shape[1]
        column_count = max_count if column_count is None else column_count
        if isinstance(column_count, bool) or not isinstance(column_count, Integral):
            raise TypeError(f"column_count must be an integer, but is {column_count!r}")
        if not max(max_count - 7, 0) <= int(column_count) <= max_count:
            raise ValueError(
                f"column_count must be from {max(max_count - 7, 0)} to {max_count} for rows of "
                f"{array.shape[1]} bytes, but is {column_count}"
            )
        self.bytes: Array = np.ascontiguousarray(array)
        self.column_count = int(column_count)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of bits in a row."""
        return len(self.bytes), self.column_count

    def __len__(self) -> int:
        return len(self.bytes)

    def __getitem__(self, rows: Any) -> PackedBits:
        """Select rows by an index, a slice, an array of indices or a mask."""
        if isinstance(rows, tuple):
            raise IndexError(f"PackedBits is indexed by rows only, but the index is {rows!r}")
        return PackedBits(np.atleast_2d(self.bytes[rows]), self.column_count)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("copy must not be False, because unpacking the bits creates an array")
        return np.asarray(np.unpackbits(self.bytes, axis=1, count=self.column_count).view(bool), dtype)

    def __repr__(self) -> str:
        return f"<rhdb.PackedBits: {len(self):,} rows of {self.column_count:,} bits>"


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The arrays of a CSR matrix, in the types that the extension borrows."""

    offsets: Array
    columns: Array
    values: Array
    column_count: int

    def __len__(self) -> int:
        return len(self.offsets) - 1


def is_packable(X: Any, metric: Any) -> bool:
    """Return whether `X` is dense and has the same distances as its packed bits, without a conversion."""
    if not isinstance(metric, str) or metric not in SET_METRICS:
        return False
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind not in "biu" or not X.size:
        return isinstance(X, PackedBits)
    return metric not in HAMMING_METRICS or X.dtype.kind == "b" or bool(X.min() >= 0 and X.max() <= 1)


def has_sparse_storage(X: Any, metric: Any) -> bool:
    """Return whether the extension stores the feature vectors `X` as sparse rows or bits under `metric`."""
    return isinstance(metric, str) and (metric in SET_METRICS or (is_sparse(X) and metric != "precomputed"))


def convert_features(X: Any, metric: Any, name: str = "X") -> Array | SparseRows | PackedBits:
    """Convert feature vectors to the most compact layout that the extension accepts under `metric`."""
    if is_packable(X, metric):
        return X if isinstance(X, PackedBits) else PackedBits(np.packbits(X, axis=1), X.shape[1])
    if not is_sparse(X):
        return convert_to_rows(X, name)
    # The extension sorts the indices and sums repeated ones, in floats. Other dtypes sum differently.
    if X.format != "csr" or X.ndim != 2 or X.dtype not in (np.float32, np.float64):
        X = convert_to_csr(X)
    columns = np.require(
        X.indices[: X.nnz], np.int32 if X.indices.dtype == np.int32 else np.int64, ["C", "A"]
    )
    values = convert_to_floats(X.data[: X.nnz], name)
    return SparseRows(X.indptr.astype(np.uintp), columns.view(f"u{columns.itemsize}"), values, X.shape[1])
