"""The text summary of a clustering, and the coordinates of its plots."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._input.coordinates import SPHERICAL_METRICS
from .._input.frames import is_sparse
from .._input.metadata import InputMetadata
from .._types import Integers

#: With more clusters, the summary lists only the three largest and the smallest.
_MAX_LISTED_SIZES = 5


def count_cluster_sizes(labels: Integers, cluster_count: int) -> Integers:
    """Returns the number of rows with each non-negative label."""
    return np.bincount(labels[labels >= 0], minlength=cluster_count)


def format_summary(labels: Integers, cluster_count: int, engine: str) -> str:
    """Returns one line with the cluster sizes, the noise fraction and the engine."""
    sizes = count_cluster_sizes(labels, cluster_count)
    if cluster_count > _MAX_LISTED_SIZES:
        size_list = ", ".join([*(f"{size:,}" for size in sizes[:3]), "...", f"{sizes[-1]:,}"])
    else:
        size_list = ", ".join(f"{size:,}" for size in sizes)
    clusters = f"{cluster_count:,} cluster{'s' * (cluster_count != 1)}"
    if size_list:
        clusters += f" of {size_list} rows"
    return f"{clusters}; {(labels < 0).mean():.1%} noise in {len(labels):,} rows; engine {engine}"


def get_plot_coordinates(core: _core._AnyResult, metadata: InputMetadata) -> Any:
    """Returns the fitted rows, or the 2-D map of a layout. Field names, if any, label the axes."""
    if layout := _core.get_layout(core, core.n_jobs()):
        return layout.compute_map()
    rows = metadata.get_fitted_rows(core)
    if _core.get_metric_name(core) in SPHERICAL_METRICS:
        return np.rec.fromarrays(rows.T, dtype=[("latitude", np.float64), ("longitude", np.float64)])
    names = metadata.columns or []
    # A frame that was created from an array has its column indices as names.
    if len(set(names) - {"", "0", "1"}) == len(names) == rows.shape[1] <= 2 and not is_sparse(rows):
        return np.rec.fromarrays(rows.T, dtype=[(name, np.float64) for name in names])
    return rows
