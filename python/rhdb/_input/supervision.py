"""Conversion of known labels and cannot-link pairs to the integer arrays of `recut`."""

from __future__ import annotations

import sys
from numbers import Real
from typing import Any

import numpy as np

from .._types import Array, Integers
from .frames import collect_lazy_input


def convert_known_labels(labels: Any, name: str = "known_labels") -> Integers:
    """Convert integers or strings to int64. Negative numbers and missing or masked values become negative."""
    return _encode_labels(read_labels(labels, name), name).astype(np.int64, copy=False)


def read_labels(labels: Any, name: str) -> Array:
    """Convert `labels` to a plain 1-D array of the same values, with None for a masked one."""
    labels = collect_lazy_input(labels)
    array = np.asarray(labels)
    if array.dtype.kind in "US" and isinstance(labels, list | tuple):
        array = np.array(labels, object)  # NumPy would convert a -1 among strings to "-1".
    if np.ma.is_masked(labels):
        array = np.where(np.ma.getmaskarray(labels), np.array(None), array)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, with one label per row, but has shape {array.shape}")
    return array


def append_labels(labels: Array, new_labels: Any, row_count: int, name: str) -> Array:
    """Return `labels` followed by `row_count` new ones, which are unknown if `new_labels` is None."""
    new_labels = np.full(row_count, -1) if new_labels is None else read_labels(new_labels, name)
    if len(new_labels) != row_count:
        raise ValueError(
            f"{name} must have one label for each of {row_count} rows, but has {len(new_labels)}"
        )
    parts = [labels, new_labels] if len(labels) else [new_labels]
    has_one_kind = len({part.dtype.kind for part in parts}) == 1
    return np.concatenate(parts, dtype=None if has_one_kind else object)


def _encode_labels(array: Array, name: str) -> Array:
    kind = array.dtype.kind
    if kind in "bi":
        return array
    if kind in "uUST":
        return np.unique(array, return_inverse=True)[1]
    if kind == "f":
        is_known = array >= 0
        if (is_invalid := is_known & ((array != np.floor(array)) | np.isinf(array))).any():
            row = is_invalid.argmax()
            raise ValueError(f"{name} must hold integers or strings, but holds {array[row]} in row {row}")
        return np.where(is_known, np.searchsorted(np.unique(array[is_known]), array), -1)
    if kind != "O":
        raise TypeError(f"{name} must hold integers or strings, but holds {array.dtype}")
    values = array.tolist()
    try:
        classes = [value for value in set(values) if _is_known(value)]
    except TypeError as error:
        raise TypeError(f"{name} must hold integers or strings: {error}") from None
    # Sorting makes the codes independent of the row order.
    codes = {value: code for code, value in enumerate(sorted(classes, key=repr))}
    return np.array([codes.get(value, -1) for value in values], np.int64)


def _is_known(value: Any) -> bool:
    if isinstance(value, Real):
        return float(value) >= 0
    return value is not None and value is not getattr(sys.modules.get("pandas"), "NA", None)


def convert_row_pairs(pairs: Any, name: str = "cannot_link") -> Integers:
    """Convert row indices of shape (n_pairs, 2) to a flat int64 array."""
    pairs = collect_lazy_input(pairs)
    rule = f"{name} must have shape (n_pairs, 2)"
    try:
        array = np.asarray(list(pairs) if isinstance(pairs, set | frozenset | zip) else pairs)
    except ValueError as error:
        raise ValueError(f"{rule}: {error}") from None
    if array.shape in ((0,), (0, 2)):
        return np.empty(0, np.int64)
    if array.shape[1:] != (2,):
        raise ValueError(f"{rule}, but has shape {array.shape}. Pass row indices, such as [(0, 5)]")
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer row indices, but holds {array.dtype}")
    return array.astype(np.int64).ravel()
