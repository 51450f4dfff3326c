"""Fits the metric to rows that are on the workers, with the bits of a local fit."""

from __future__ import annotations

import numpy as np

from .. import _core
from .._types import Array
from . import _blocks
from ._arguments import WHITENING_METRICS
from ._chunk import Options
from ._ranking import sort_rows


def fit_metric(
    blocks: _blocks.RowBlocks, options: Options, weights: Array | None = None
) -> _core.FittedMetric:
    """`weights` are quantized and indexed by input row."""
    if options["metric"] not in WHITENING_METRICS:
        return _core.FittedMetric.from_magnitudes(
            blocks.magnitudes, blocks.is_f32, blocks.column_count, options
        )
    value_count = len(blocks.included_rows) * blocks.column_count
    return _core.FittedMetric.from_sorted_rows(SortedRows(blocks, weights), value_count, options)


class SortedRows:
    """Streams the distinct rows to the extension in lexicographic order, which is the order of its sums."""

    def __init__(self, blocks: _blocks.RowBlocks, weights: Array | None) -> None:
        order, is_first = sort_rows(blocks)
        self.blocks, self.rows = blocks, order[is_first]
        # Quantized weights have exact sums.
        self.weights = np.bincount(np.cumsum(is_first) - 1, None if weights is None else weights[order])
        #: The only batch, if it holds all values. A singular covariance takes many passes.
        self.cached_batch: tuple[Array, Array] | None = None

    def fetch_row_batch(self, batch_index: int) -> tuple[Array, Array] | None:
        """Return the values and weights of a range of rows, or None after the last range."""
        height = max(1, _blocks.MAX_FETCH_VALUE_COUNT // self.blocks.column_count)
        start = batch_index * height
        return (
            self._fetch_batch(slice(start, start + height), slice(None)) if start < len(self.rows) else None
        )

    def fetch_column_batch(self, batch_index: int) -> tuple[Array, Array] | None:
        """Return the values and weights of a range of columns, or None after the last range."""
        width = max(1, _blocks.MAX_FETCH_VALUE_COUNT // max(1, len(self.rows)))
        start = batch_index * width
        if start >= self.blocks.column_count:
            return None
        return self._fetch_batch(slice(None), slice(start, start + width))

    def _fetch_batch(self, positions: slice, columns: slice) -> tuple[Array, Array]:
        if self.cached_batch is not None:
            return self.cached_batch
        values = self.blocks.fetch_values(self.rows[positions], columns)
        batch = np.ascontiguousarray(values, np.float64), self.weights[positions].astype(np.float64)
        if len(self.rows) * self.blocks.column_count <= _blocks.MAX_FETCH_VALUE_COUNT:
            self.cached_batch = batch
        return batch
