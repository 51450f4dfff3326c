"""A fitted graph layout."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._cache import cached_attribute
from ._call import run_with_progress
from ._input.metadata import InputMetadata
from ._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Layout:
    """The result of `rhdb.reduce_dimensions`. It holds a copy of the rows, from which it places new rows."""

    def __init__(self, core: _core.Layout, metadata: InputMetadata) -> None:
        self._core = core
        self._source = metadata

    @cached_attribute
    def coordinates(self) -> Array:
        """A float32 array of shape (n_rows, n_components). A row that the metric is undefined for has NaN."""
        return self._core.coordinates()

    @property
    def approximate(self) -> bool:
        """Whether the neighbor search was approximate."""
        return self._core.is_approximate()

    def transform(self, Y: Any, *, progress: bool = False) -> Array:
        """Return the coordinates of new rows. A fitted row gets its own, and no row affects another."""
        if Y is None:
            raise TypeError("Y must be rows with the columns of the fitted rows, but is None")
        batches = self._source.convert_queries(Y, False, "Y", self._core.sparse_metric())
        parts = [run_with_progress(partial(self._core.transform, rows), {}, progress) for rows, _ in batches]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_attribute
    def _map(self) -> Array:
        return self._core.compute_map()

    def plot(self, labels: Any = None, *, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the rows, colored by `labels`. Other than two components are laid out again in two.

        `labels` and `style` are as in `Clustering.plot`.
        """
        from ._plots.points import plot_points

        if labels is None:
            style = {"annotate": False} | style
        return plot_points(self._map, np.zeros(len(self._map), np.int64), ax, labels, **style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write a model file that `rhdb.load` and the Rust crate can read."""
        _core.save_layout(self._core, self._source.to_notes(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return decode_layout, (
            _core.layout_to_bytes(self._core, self._source.to_notes()),
            self._core.n_jobs(),
        )

    def __repr__(self) -> str:
        row_count, component_count = self.coordinates.shape
        search = "approximate" if self.approximate else "exact"
        return f"<rhdb.Layout: {row_count:,} rows in {component_count} dimensions; {search} neighbors>"


def decode_layout(data: bytes, n_jobs: int | None) -> Layout:
    """Read a layout from the bytes of a model file. Pickles name this function."""
    (core,), entries = _core.from_bytes(data, {"n_jobs": n_jobs})
    return Layout(core, InputMetadata.from_notes(entries, None, {}))
