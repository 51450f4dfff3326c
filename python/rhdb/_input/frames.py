"""Recognition of data frames and lazy collections by their type, through narwhals."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_BUILTIN_CONTAINERS = (np.ndarray, list, tuple)


def is_sparse(X: Any) -> bool:
    """Return whether `X` is a SciPy sparse array or matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return type(X) is not np.ndarray and sparse is not None and bool(sparse.issparse(X))


def _is_builtin_container(X: Any) -> bool:
    """Return whether `X` is known not to be a frame, so that array input never imports narwhals."""
    return X is None or isinstance(X, _BUILTIN_CONTAINERS) or is_sparse(X)


def _wrap_native(X: Any) -> Any:
    """Return `X` as a narwhals frame or series, or unchanged if it is neither."""
    import narwhals as nw

    if nw.dependencies.is_pandas_like_dataframe(X):
        # pandas allows duplicate column names, and narwhals does not.
        X = X if X.columns.is_unique else X.set_axis(range(X.shape[1]), axis=1)
    elif (pyarrow := nw.dependencies.get_pyarrow()) is not None:
        if isinstance(X, pyarrow.RecordBatch):
            X = pyarrow.Table.from_batches([X])
        elif isinstance(X, pyarrow.Array):
            X = pyarrow.chunked_array([X])
    return nw.from_native(X, pass_through=True, allow_series=True)


def collect_lazy_input(X: Any) -> Any:
    """Compute a Dask array or a lazy frame. Any other input is returned unchanged."""
    if _is_builtin_container(X):
        return X
    if (dask_array := sys.modules.get("dask.array")) and isinstance(X, dask_array.Array):
        return X.compute()  # Unlike np.asarray, this keeps a mask.
    import narwhals as nw

    if nw.dependencies.is_dask_dataframe(X):  # Wrapping one requires a narwhals plugin.
        return X.compute()
    frame = _wrap_native(X)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else X


def get_column_names(X: Any) -> list[Any] | None:
    """Return the column names of an eager or lazy frame or a record array, and None for other input."""
    if _is_builtin_container(X):
        return list(X.dtype.names) if isinstance(X, np.ndarray) and X.dtype.names else None
    import narwhals as nw

    if nw.dependencies.is_pandas_like_dataframe(X) or nw.dependencies.is_dask_dataframe(X):
        return list(X.columns)
    frame = _wrap_native(X)
    return frame.collect_schema().names() if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def split_columns(X: Any) -> list[Any]:
    """Return the columns of an eager frame or a record array."""
    if isinstance(X, np.ndarray):
        return [X[name] for name in X.dtype.names or ()]
    return list(_wrap_native(X).iter_columns())


def convert_uniform_frame(X: Any) -> Any:
    """Return a pandas frame of one numeric NumPy dtype as an array, which needs no copy. Otherwise None."""
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(X) and len(dtypes := set(X.dtypes)) == 1:
        (dtype,) = dtypes
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return X.to_numpy()
    return None


def convert_series(values: Any, name: str) -> Any:
    """Return a series as a NumPy array, masked where integers or booleans are null.

    Any other input is returned unchanged. Masking keeps the integers exact and makes the dtype
    independent of whether there are nulls, so all partitions of a Dask frame get the same one.
    """
    if _is_builtin_container(values):
        return values
    import narwhals as nw

    series = _wrap_native(values)
    if not isinstance(series, nw.Series):
        return values
    if series.dtype in (nw.Categorical, nw.Enum):
        raise TypeError(f"{name} must hold real numbers, but holds categories. Encode or drop them")
    if series.dtype in (nw.Int128, nw.UInt128):
        return np.array(series.to_list(), object)
    if not series.dtype.is_integer() and series.dtype != nw.Boolean:
        return np.asarray(series.to_native())
    if not series.null_count():
        return series.to_numpy()
    filled = series.fill_null(0 if series.dtype.is_integer() else False)
    return np.ma.array(filled.to_numpy(), mask=series.is_null().to_numpy())
