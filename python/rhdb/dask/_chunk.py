"""A chunk of rows on a worker."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._types import Array

Options: TypeAlias = dict[str, Any]


class Chunk:
    """Transformed rows and their ids. They are serialized without their index, which is rebuilt on demand."""

    def __init__(self, values: Array, row_ids: Array, metric: _core.FittedMetric, options: Options) -> None:
        shard = _core.Shard(align_arrays((values, row_ids)), metric, options)
        #: The index, or the rows and their ids. It is one attribute, so that the threads that share a
        #: chunk see it replaced atomically.
        self.storage: _core.Shard | tuple[Array, Array] = shard
        self.metric, self.options = metric, options | {"algorithm": shard.get_engine()}
        # An index takes about a third more memory than its rows.
        self.byte_count = values.nbytes * 4 // 3

    @property
    def is_indexed(self) -> bool:
        return not isinstance(self.storage, tuple)

    def get_shard(self) -> _core.Shard:
        """Return the index, and rebuild it if the chunk has been deserialized."""
        if isinstance(storage := self.storage, tuple):
            self.storage = storage = _core.Shard(align_arrays(storage), self.metric, self.options)
        return storage

    def gather_rows(self, selected_ids: Array | None = None) -> tuple[Array, Array]:
        """Return the values and the ids of all rows, or of the ascending `selected_ids`, in index order."""
        if not isinstance(storage := self.storage, tuple):
            return storage.gather_rows(align_arrays(selected_ids))
        values, row_ids = align_arrays(storage)
        selection = slice(None) if selected_ids is None else np.isin(row_ids, selected_ids)
        return values[selection], row_ids[selection]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"storage": self.gather_rows()}

    def __sizeof__(self) -> int:
        return self.byte_count


def align_arrays(value: Any) -> Any:
    """Copy `value`, or each array in a tuple, if unaligned. Deserialized arrays can start at any byte."""
    if isinstance(value, tuple):
        return tuple(map(align_arrays, value))
    return np.require(value, requirements=["A", "C"]) if isinstance(value, np.ndarray) else value


def concatenate_fields(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    """Concatenate tuples of arrays field by field."""
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
