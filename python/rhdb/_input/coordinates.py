"""Identification of the latitude and longitude columns by name. The extension takes latitude first."""

from __future__ import annotations

import re
from typing import Any, Literal, TypeAlias

import numpy as np

from .._types import Array, Metric
from .frames import get_column_names

ColumnOrder: TypeAlias = Literal["latitude_first", "longitude_first"]

SPHERICAL_METRICS = ("haversine", "geographic")
#: A full name matches anywhere. An abbreviation must end a word, optionally with a unit.
_AXIS_PATTERNS = {
    "latitude": r"lat+itud|lati?(s|deg|rad|dd)?(?![a-z])",
    "longitude": r"longt?itud|(lon|lng|longi?)(s|deg|rad|dd)?(?![a-z])",
}


def identify_axis(column_name: Any) -> str | None:
    """Return the axis that `column_name` refers to, or None if it refers to neither or both."""
    name = str(column_name)
    # Search the name as it is, and with camel case split into words.
    text = f"{name} {re.sub('(?<=[a-z])(?=[A-Z])', ' ', name)}".lower()
    axes = [axis for axis, pattern in _AXIS_PATTERNS.items() if re.search(pattern, text)]
    return axes[0] if len(axes) == 1 else None


def is_longitude_first(X: Any) -> bool | None:
    """Return whether the names of the two columns of `X` put longitude first, or None if they do not say."""
    column_names = get_column_names(X)
    if column_names is None or len(column_names) != 2:
        return None
    first_axis, second_axis = map(identify_axis, column_names)
    if first_axis == second_axis:
        return None
    return first_axis == "longitude" or second_axis == "latitude"


def find_column_order(X: Any, metric: Metric) -> ColumnOrder | None:
    """Return the order of the coordinates in `X`, or None if `metric` is not spherical."""
    if metric not in SPHERICAL_METRICS:
        return None
    return "longitude_first" if is_longitude_first(X) else "latitude_first"


def reorder_columns(rows: Array, column_order: ColumnOrder | None) -> Array:
    """Convert `rows` from `column_order` to latitude first, or back: the swap is its own inverse."""
    return np.ascontiguousarray(rows[:, ::-1]) if column_order == "longitude_first" else rows
