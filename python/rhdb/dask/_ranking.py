"""The lexicographic order of rows that are on the workers, which breaks ties and orders sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Array
from . import _blocks

#: Each pass reads this many times more columns than the last, so that few passes suffice.
_WIDTH_GROWTH = 4


def sort_rows(blocks: _blocks.RowBlocks, metric: Any = None) -> tuple[Array, Array]:
    """Return the included rows by coordinates and then by index, and whether each differs from the previous.

    With the future of a `metric`, the coordinates are transformed. This is a most-significant-digit radix
    sort: each pass fetches the next columns of only those rows that are still tied.
    """
    order = blocks.included_rows.copy()
    is_first = np.arange(len(order)) == 0
    first_column, width = 0, 1
    # A row is tied if it, or the next row, continues a group.
    while len(positions := np.flatnonzero(~(is_first & np.roll(is_first, -1)))):
        width = max(1, min(_WIDTH_GROWTH * width, _blocks.MAX_FETCH_VALUE_COUNT // len(positions)))
        values = blocks.fetch_values(order[positions], slice(first_column, first_column + width), metric)
        is_last_pass, first_column = values.shape[1] < width, first_column + width
        # Omitting the columns that split no group makes duplicates cheap.
        continues_group = ~is_first[positions][1:]
        values = values[:, (values[1:] != values[:-1])[continues_group].any(axis=0)]
        permutation = np.lexsort((*values.T[::-1], np.cumsum(is_first[positions])))
        order[positions], values = order[positions][permutation], values[permutation]
        is_first[positions[1:]] |= (values[1:] != values[:-1]).any(axis=1)
        if is_last_pass:
            break
    return order, is_first
