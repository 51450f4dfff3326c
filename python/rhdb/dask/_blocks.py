"""The input rows on the workers, in the blocks of the user's collection."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from .. import _core
from .._input.metadata import InputMetadata
from .._types import Array
from ._arguments import Call
from ._chunk import Options, align_arrays
from ._runner import TaskRunner

#: The client fetches about this many values at a time, which bounds its memory.
MAX_FETCH_VALUE_COUNT = 1 << 23
NAN_LABEL = -3


class RowBlocks:
    """Converts and scans the blocks of a call. Row indices count through all blocks."""

    def __init__(self, runner: TaskRunner, call: Call) -> None:
        self.runner, self.column_count = runner, call.column_count
        self.futures = [
            runner.submit_task(convert_block, block, f"X in chunk {index}", call.metadata, call.column_count)
            for index, block in enumerate(runner.compute_blocks(call.collection.blocks))
        ]
        options = {name: call.options[name] for name in ("metric", "p")}
        scans = [
            runner.submit_task(scan_block, rows, index, options) for index, rows in enumerate(self.futures)
        ]
        labels, magnitudes, is_f32 = zip(*runner.gather_results("reading", scans), strict=True)
        #: The negative label of each excluded row, and 0 for each included row.
        self.excluded_labels: Array = np.concatenate(labels)
        _core.check_rows(len(self.excluded_labels))
        self.included_rows: Array = np.flatnonzero(self.excluded_labels == 0).astype(np.uint32)
        #: The first row of each block, followed by the number of rows.
        self.offsets: Array = np.cumsum([0, *map(len, labels)])
        self.magnitudes = [min(entry[0] for entry in magnitudes), max(entry[1] for entry in magnitudes)]
        #: The dtype of the concatenated blocks, which Dask's metadata only estimates.
        self.is_f32 = all(is_f32)

    def split_by_block(self, rows: Array) -> list[tuple[Any, slice, Array]]:
        """For each block with some of the ascending `rows`: it, their positions, and their indices in it."""
        bounds = pairwise(np.searchsorted(rows, self.offsets).tolist())
        return [
            (future, slice(start, end), (rows[start:end] - offset).astype(np.uint32))
            for future, offset, (start, end) in zip(self.futures, self.offsets, bounds, strict=False)
            if start < end
        ]

    def fetch_values(self, rows: Array, columns: slice, metric: Any = None) -> Array:
        """Return a submatrix of the included `rows`. With the future of a `metric`, they are transformed."""
        order = np.argsort(rows)
        futures = [
            self.runner.submit_task(take_rows, future, indices, metric, columns)
            for future, _, indices in self.split_by_block(rows[order])
        ]
        parts = self.runner.gather_results("reading", futures)
        values = np.concatenate(parts) if parts else np.empty((0, self.column_count))[:, columns]
        result = np.empty_like(values)
        result[order] = values
        return result


def convert_block(block: Any, name: str, metadata: InputMetadata, column_count: int) -> Array:
    """Convert an array block or a frame partition exactly as a local call converts its input."""
    if block.shape[0] == 0:
        return np.empty((0, column_count), np.float32)
    batches = [batch for batch, _ in metadata.convert_queries(block, False, name)]
    rows: Array = batches[0] if len(batches) == 1 else np.concatenate(batches)
    if rows.shape[1] != column_count:
        raise ValueError(f"{name} must have {column_count} columns, but has {rows.shape[1]}")
    return rows


def transform_block(
    block: Any, name: str, metadata: InputMetadata, column_count: int, metric: _core.FittedMetric
) -> tuple[Array, Array]:
    """Return the transforms of the included rows of `block`, and the excluded labels of all its rows."""
    rows = convert_block(block, name, metadata, column_count)
    try:
        return metric.transform_rows(rows)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def scan_block(rows: Array, block_index: int, options: Options) -> tuple[Array, list[float], bool]:
    """Return the excluded labels of `rows`, the range of their magnitudes, and whether they are float32."""
    try:
        return *_core.scan_block(align_arrays(rows), options), rows.dtype == np.float32
    except ValueError as error:
        # The row indices in the message are relative to the block.
        raise ValueError(f"in chunk {block_index}: {error}") from None


def take_rows(
    rows: Array, indices: Array, metric: _core.FittedMetric | None, columns: slice = slice(None)
) -> Array:
    """Return the `columns` of some included `rows`, after the transform of `metric` if there is one."""
    if metric is None:
        return rows[indices, columns]
    return np.ascontiguousarray(metric.transform_rows(align_arrays(rows[indices]))[0][:, columns])
