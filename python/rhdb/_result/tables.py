"""A result as pandas frames: one by row and one by cluster."""

from __future__ import annotations

from typing import Any

from .._input.metadata import InputMetadata
from .._types import Array, Floats


def build_row_table(columns: dict[str, Array], metadata: InputMetadata) -> Any:
    """Returns a frame of copies of `columns`, with the index of the fitted input."""
    from pandas import DataFrame

    index = None if metadata.index is None else metadata.index.to_pandas(len(columns["label"]))
    return DataFrame(columns, index, copy=True)


def build_cluster_table(
    columns: dict[str, Array],
    centers_and_radii: tuple[Floats, Floats] | None,
    column_names: list[str] | None,
    expand_center: bool,
) -> Any:
    """Returns a frame indexed by label. `column_names` are those of the fitted input."""
    from pandas import DataFrame, RangeIndex, Series, concat

    table = DataFrame(columns, RangeIndex(len(columns["size"]), name="label"))
    if centers_and_radii is None:
        return table
    centers, radii = centers_and_radii
    if expand_center:
        # One column of a polars frame can hold several coordinates.
        has_names = column_names is not None and len(column_names) == centers.shape[1]
        suffixes = column_names if column_names and has_names else range(centers.shape[1])
        center_table = DataFrame(centers, table.index, [f"center_{suffix}" for suffix in suffixes])
    else:
        center_table = Series(list(centers), table.index, object, name="center")
    return concat([table, center_table, Series(radii, table.index, name="radius")], axis=1)
