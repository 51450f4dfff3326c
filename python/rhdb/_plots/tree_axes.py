"""The logarithmic distance scale of the tree plots."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from .._types import Array


def compute_log_limits(distances: Array) -> tuple[float, float]:
    """Returns limits for a logarithmic scale, with margins in which to draw 0 and infinity."""
    positive = distances[np.isfinite(distances) & (distances > 0)]
    low, high = (positive.min(), positive.max()) if len(positive) else (1.0, 1.0)
    margin = np.exp(max(0.1, 0.05 * (np.log(high) - np.log(low))))
    return low / margin, high * margin


def format_distance_axis(ax: Axes, low: float, high: float) -> None:
    """Puts distance on a logarithmic y axis from `low` to `high`, and hides the other spines."""
    ax.set(yscale="log", ylim=(low, high), xticks=[], ylabel="distance")
    for side in "top", "right", "bottom":
        ax.spines[side].set_visible(False)
