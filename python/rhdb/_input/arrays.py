"""Conversion of dense input to C-contiguous float32 or float64 arrays, with NaN for missing values."""

from __future__ import annotations

import sys
from typing import Any, cast

import numpy as np

from .. import _core
from .._types import Array, Floats
from .frames import (
    collect_lazy_input,
    convert_series,
    convert_uniform_frame,
    get_column_names,
    is_sparse,
    split_columns,
)

__all__ = [
    "convert_to_floats",
    "convert_to_rows",
    "convert_to_vector",
    "get_column_names",
    "is_boolean",
    "is_sparse",
    "select_float_type",
]

#: float64 represents every integer up to this magnitude.
_MAX_EXACT_INTEGER = 2**53
_FLOAT_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


def is_boolean(X: Any) -> bool:
    """Return whether `X` is a plain boolean array."""
    return type(X) is np.ndarray and X.dtype.kind == "b"


def is_float_matrix(X: Any) -> bool:
    """Return whether `X` is an array that needs no conversion, which would be much of a small call."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in _FLOAT_DTYPES
        and X.flags.c_contiguous
        and X.flags.aligned
    )


def convert_to_rows(X: Any, name: str = "X") -> Array:
    """Convert an array, a frame or nested lists to a 2-D float array, copying only if necessary.

    This is the only conversion of dense rows, for local input and for each block of a Dask collection.
    """
    if is_float_matrix(X):
        return cast(Array, X)
    X = collect_lazy_input(X)
    if isinstance(X, np.ndarray) and X.ndim and len(X):
        _core.check_rows(len(X))  # Fail before a memmap or a view is copied.
    column_names = get_column_names(X)
    rows = convert_to_floats(X, name) if column_names is None else _convert_frame(X, column_names, name)
    if rows.ndim != 2:
        remedy = (
            f". Use np.reshape({name}, (-1, 1)) for one column, or np.reshape({name}, (1, -1)) for one row"
        )
        message = f"{name} must be 2-D, rows by columns, but has shape {rows.shape}"
        raise ValueError(message + remedy if rows.ndim == 1 else message)
    return rows


def convert_to_vector(values: Any, name: str) -> Floats:
    """Convert `values` to a 1-D float64 array."""
    vector = convert_to_floats(collect_lazy_input(values), name)
    if vector.ndim != 1:
        raise ValueError(f"{name} must be 1-D, but has shape {vector.shape}")
    return vector.astype(np.float64, copy=False)


def convert_to_floats(values: Any, name: str) -> Array:
    """Convert `values` to an aligned, C-contiguous float array of the same shape."""
    array = _convert_to_numeric(values, name)
    dtype = select_float_type(array.dtype)
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype, order="C")


def select_float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Return float32 if it represents every value of `dtype` exactly, and float64 otherwise."""
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def _convert_to_numeric(values: Any, name: str) -> Array:
    """Convert `values` to an array of NumPy booleans, integers or floats, in any memory layout."""
    array: Array = values if type(values) is np.ndarray else _convert_to_ndarray(values, name)
    dtype = array.dtype
    if dtype.kind == "O":
        return _convert_objects(array, name)
    if dtype.kind in "iu" and dtype.itemsize == 8:
        _check_exact_integers(array, name)
    if dtype.kind in "biuf":
        return array
    if np.can_cast(dtype, np.float32):  # Extension dtypes, such as ml_dtypes.bfloat16.
        return array.astype(np.float32)
    content = {"U": "text", "S": "text", "T": "text", "c": "complex numbers"}.get(dtype.kind, dtype)
    remedy = ". Convert times to numbers, such as seconds since the earliest" if dtype.kind in "mM" else ""
    raise TypeError(f"{name} must hold real numbers, but holds {content}{remedy}")


def _convert_to_ndarray(values: Any, name: str) -> Array:
    """Convert a series, tensor, masked array or nested sequence to a plain array."""
    values = convert_series(values, name)
    if hasattr(type(values), "detach"):  # A torch tensor. Its bfloat16 has no NumPy dtype.
        values = values.detach()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    is_sequence = isinstance(values, list | tuple)
    ma = sys.modules.get("numpy.ma")
    item_types = set(map(type, values)) if ma and is_sequence else {type(values)}
    is_masked = ma and any(issubclass(item_type, ma.MaskedArray) for item_type in item_types)
    try:
        array: Array = np.ma.asarray(values) if is_masked else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    if is_sequence and array.dtype == np.float64 and (np.abs(array) >= _MAX_EXACT_INTEGER).any():
        # NumPy has already rounded any large integer that occurs together with a float.
        for value in np.array(values, object)[np.asarray(np.abs(array) >= _MAX_EXACT_INTEGER)]:
            _convert_scalar(value, name)
    if not is_masked:
        return array
    numbers = _convert_to_numeric(np.asarray(np.ma.filled(array, 0)), name)
    return np.where(np.ma.getmaskarray(array), np.nan, numbers.astype(select_float_type(numbers.dtype)))


def _check_exact_integers(array: Array, name: str) -> None:
    """Raise if float64 would round one of these 64-bit integers, which would change the distances."""
    if not array.size or max(int(array.max()), -int(array.min())) <= _MAX_EXACT_INTEGER:
        return
    floats = array.astype(np.float64)
    # The largest integers round to a float outside their dtype's range, so clip before casting back.
    max_float = np.nextafter(float(np.iinfo(array.dtype).max), 0)
    is_rounded = np.minimum(floats, max_float).astype(array.dtype) != array
    if is_rounded.any():
        index = np.unravel_index(is_rounded.argmax(), array.shape)
        raise _create_rounding_error(
            f"column {index[1]} of {name}" if array.ndim == 2 else name, array[index]
        )


def _create_rounding_error(name: str, value: Any) -> ValueError:
    return ValueError(
        f"{name} holds the integer {value}, which is above 2**53 in magnitude and would be rounded in "
        "float64. Subtract an offset such as the minimum, or convert to float to accept the rounding"
    )


def _convert_objects(array: Array, name: str) -> Array:
    """Convert an array of Python objects to float64."""
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    floats = (np.nan if value is missing else _convert_scalar(value, name) for value in array.flat)
    return np.fromiter(floats, np.float64, array.size).reshape(array.shape)


def _convert_scalar(value: Any, name: str) -> float:
    """Convert a real number to float, and None to NaN."""
    if value is None:
        return np.nan
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} must hold real numbers, but holds text such as {value!r}")
    if isinstance(value, np.ndarray | list):
        raise TypeError(f"{name} must hold real numbers, but holds sequences. Join them with np.stack")
    if isinstance(value, np.complexfloating | np.datetime64 | np.timedelta64):
        raise TypeError(f"{name} must hold real numbers, but holds {value!r}")
    try:
        number = float(value)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    if isinstance(value, int | np.integer) and int(value) != number:
        raise _create_rounding_error(name, value)
    return number


def _convert_frame(frame: Any, column_names: list[Any], name: str) -> Array:
    """Convert a frame or a record array column by column, so that an error can name the column."""
    if not column_names:
        return np.empty((len(frame), 0))
    array = None if isinstance(frame, np.ndarray) else convert_uniform_frame(frame)
    if array is not None and not (array.dtype.kind in "iu" and array.itemsize == 8):
        return convert_to_floats(array, name)
    columns = [
        _convert_to_numeric(column, f"column {column_name!r} of {name}")
        for column_name, column in zip(column_names, split_columns(frame), strict=True)
    ]
    dtype = select_float_type(np.result_type(*{column.dtype for column in columns}))
    # A polars column of fixed-size arrays is already 2-D, and counts as that many columns.
    return convert_to_floats(
        np.concatenate([np.atleast_2d(column.T) for column in columns], dtype=dtype).T, name
    )
