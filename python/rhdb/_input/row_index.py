"""The row index of a pandas frame, and its serialization without pickle.

An encoded index is an `.npz` archive: a JSON description, and the arrays that it refers to by name.
"""

from __future__ import annotations

import io
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from .._types import Array

_DESCRIPTION_NAME = "description"
#: What pandas, NumPy and the standard library raise for an index or a description that they cannot convert.
_CONVERSION_ERRORS = (ArithmeticError, AttributeError, ImportError, LookupError, TypeError, ValueError)


class RowIndex:
    """Holds an index as a pandas object or as bytes, so that loading a model does not import pandas."""

    def __init__(self, index: Any = None, encoded: bytes | None = None) -> None:
        self._index, self._encoded = index, encoded

    @classmethod
    def from_input(cls, X: Any) -> RowIndex | None:
        """Return a copy of the index of `X`, or None if it has none or its index is the default."""
        pandas = sys.modules.get("pandas")
        if pandas is None or not isinstance(X, pandas.DataFrame):
            return None
        index = X.index
        if isinstance(index, pandas.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None):
            return None
        return cls(index.copy(deep=True))

    def to_pandas(self, row_count: int) -> Any:
        """Return a new pandas index, which must have `row_count` entries."""
        if self._index is None:
            self._index = _decode_index(self._encoded or b"")
        if len(self._index) != row_count:
            raise ValueError(
                f"the model is corrupt: its index has {len(self._index)} entries for {row_count} rows"
            )
        return self._index.copy(deep=True)

    def to_bytes(self) -> bytes | None:
        """Return the encoded index, or None if it holds objects that only pickle can restore."""
        return self._encoded if self._encoded is not None else _encode_index(self._index)

    def __reduce__(self) -> tuple[Any, ...]:
        encoded = self.to_bytes()
        return RowIndex, (self._index if encoded is None else None, encoded)


def concatenate_indexes(
    first: RowIndex | None, first_count: int, Y: Any, total_count: int
) -> RowIndex | None:
    """Return the index of `first_count` fitted rows and then `Y`. Rows without one get their positions."""
    second = RowIndex.from_input(Y)
    if first is None and second is None:
        return None
    from pandas import RangeIndex

    head = RangeIndex(first_count) if first is None else first.to_pandas(first_count)
    if second is None:
        return RowIndex(head.append(RangeIndex(first_count, total_count, name=head.name)))
    return RowIndex(head.append(second.to_pandas(total_count - first_count)))


def _encode_index(index: Any) -> bytes | None:
    """Return the archive of `index`, or None unless decoding restores its values, types and names."""
    import json

    arrays: dict[str, Any] = {}
    buffer = io.BytesIO()
    try:
        description = json.dumps(_describe_index(index, arrays), default=_convert_scalar)
        arrays[_DESCRIPTION_NAME] = np.frombuffer(description.encode(), np.uint8)
        np.savez(buffer, **arrays)
        restored = _decode_index(buffer.getvalue())
    except _CONVERSION_ERRORS:
        return None
    is_restored = restored.equals(index) and restored.dtype == index.dtype and restored.names == index.names
    return buffer.getvalue() if is_restored else None


def _convert_scalar(value: Any) -> Any:
    """Return a NumPy scalar as a Python number for JSON. Any other object is a TypeError."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _describe_index(index: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    """Return the description of `index`, and add its numeric data to `arrays`."""
    import pandas as pd

    def add_array(values: Any) -> str:
        arrays[name := f"array_{len(arrays)}"] = np.asarray(values)
        return name

    if isinstance(index, pd.MultiIndex):
        levels = [_describe_index(level, arrays) for level in index.levels]
        return {"kind": "multi", "levels": levels, "codes": [add_array(codes) for codes in index.codes]}
    if isinstance(index, pd.RangeIndex):
        fields: dict[str, Any] = {"kind": "range", "range": [index.start, index.stop, index.step]}
    elif isinstance(index, pd.CategoricalIndex):
        fields = {"kind": "categorical", "codes": add_array(index.codes), "ordered": index.ordered}
        fields["categories"] = _describe_index(index.categories, arrays)
    elif isinstance(index, pd.IntervalIndex):
        bounds = [_describe_index(side, arrays) for side in (index.left, index.right)]
        fields = {"kind": "interval", "bounds": bounds, "closed": index.closed}
    elif isinstance(index, pd.PeriodIndex):
        fields = {"kind": "period", "values": add_array(index.asi8), "dtype": str(index.dtype)}
    elif isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        timezone = getattr(index, "tz", None)
        values = index if timezone is None else index.tz_convert(None)
        fields = {"kind": "time", "values": add_array(values), "frequency": index.freqstr}
        fields["timezone"] = None if timezone is None else str(timezone)
    elif isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        fields = {"kind": "array", "values": add_array(index)}
    elif index.inferred_type == "date":
        fields = {"kind": "date", "values": add_array(np.array(index.tolist(), "datetime64[D]"))}
    else:
        values = [None if value is pd.NA else value for value in index.tolist()]
        is_arrow = isinstance(index.dtype, getattr(pd, "ArrowDtype", ()))
        fields = {"kind": "list", "values": values, "dtype": str(index.dtype), "arrow": is_arrow}
    return fields | {"name": index.name}


def _decode_index(encoded: bytes) -> Any:
    import json
    from zipfile import BadZipFile

    import pandas  # noqa: F401  (a missing pandas is not a corrupt model)

    try:
        with np.load(io.BytesIO(encoded), allow_pickle=False) as archive:
            return _build_index(json.loads(archive[_DESCRIPTION_NAME].tobytes()), archive)
    except (*_CONVERSION_ERRORS, BadZipFile, EOFError, RecursionError) as error:
        raise ValueError(f"the model's row index cannot be restored: {error}") from error


def _build_index(fields: dict[str, Any], arrays: dict[str, Array]) -> Any:
    """The inverse of `_describe_index`."""
    import pandas as pd

    match fields["kind"]:
        case "multi":
            levels = [_build_index(level, arrays) for level in fields["levels"]]
            codes = [arrays[name] for name in fields["codes"]]
            return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
        case "range":
            values = pd.RangeIndex(*fields["range"])
        case "categorical":
            categories = _build_index(fields["categories"], arrays)
            values = pd.Categorical.from_codes(arrays[fields["codes"]], categories, fields["ordered"])
        case "interval":
            left, right = (_build_index(side, arrays) for side in fields["bounds"])
            values = pd.IntervalIndex.from_arrays(left, right, fields["closed"])
        case "period":
            dtype = pd.api.types.pandas_dtype(fields["dtype"])
            values = pd.arrays.PeriodArray(arrays[fields["values"]], dtype=dtype)
        case "time":
            values = pd.Index(arrays[fields["values"]])
            if fields["timezone"] is not None:
                values = values.tz_localize("UTC").tz_convert(fields["timezone"])
            with suppress(ValueError):  # The name of a custom frequency does not include its holidays.
                values = type(values)(values, freq=fields["frequency"])
        case "date":
            values = pd.Index(arrays[fields["values"]].astype(object), object)
        case "array":
            values = arrays[fields["values"]]
        case _:
            values = pd.Index(fields["values"], fields["dtype"], tupleize_cols=False)
            if fields["arrow"] and not isinstance(values.dtype, pd.ArrowDtype):
                # The name "string[pyarrow]" also denotes a StringDtype, and parses as that.
                values = values.astype(pd.ArrowDtype(sys.modules["pyarrow"].string()))
    return pd.Index(values, getattr(values, "dtype", None), name=fields["name"])
