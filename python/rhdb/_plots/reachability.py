"""The reachability plot of an OPTICS ordering."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from .._types import Array, Floats, Integers
from .canvas import add_legend, get_or_create_axes, set_titles
from .style import Style

#: About one bar per pixel, so that the number of drawn shapes does not depend on the row count.
_MAX_BARS = 1000


def plot_reachability(
    ordering: Integers,
    reachability: Floats,
    fitted_labels: Integers,
    labels: Any,
    ax: Axes | None,
    log: bool,
    options: dict[str, Any],
) -> Axes:
    """Draws `reachability` along `ordering` as bars, which are recomputed when the x range changes."""
    labels, style = Style.from_options(options).resolve_labels(labels, fitted_labels)
    heights, labels = reachability[ordering], labels[ordering]
    positive = heights[np.isfinite(heights) & (heights > 0)]
    low, high = np.quantile(positive, [0, 0.999], method="higher") if len(positive) else (0.1, 1.0)
    # A few outliers would compress a linear scale, so they are clipped at the top, like infinite values.
    bottom, top = (low / 1.5, positive.max(initial=high) * 1.5) if log else (0.0, high * 1.1)
    heights = np.nan_to_num(heights, nan=bottom, posinf=top).clip(bottom, top)

    ax = get_or_create_axes(ax, style.figsize or (10, 3.5))
    # The outline keeps a maximum visible when its bar is narrower than a pixel.
    max_bars = PolyCollection([], color="0.85", linewidth=0.6)
    median_bars = PolyCollection([], linewidth=0, antialiased=False)
    median_bars.set(**style.artist_options)
    for bars in max_bars, median_bars:
        ax.add_collection(bars, autolim=False)

    def update_bars(view: Axes) -> None:
        """Bins the visible rows. A bin shows its median in its majority label's color, over its maximum."""
        start, end = np.clip(np.add(sorted(view.get_xlim()), [0, 1]), 0, len(heights)).astype(int)
        bin_edges = np.unique(np.linspace(start, end, _MAX_BARS + 1).astype(int))
        bins = [slice(*bounds) for bounds in pairwise(bin_edges)]
        max_bars.set_verts(_build_bars(bin_edges, bottom, [heights[rows].max() for rows in bins]))
        median_bars.set_verts(_build_bars(bin_edges, bottom, [np.median(heights[rows]) for rows in bins]))
        bin_labels = np.array([_find_majority_label(labels[rows]) for rows in bins], int)
        median_bars.set_facecolor(style.get_colors(bin_labels).tolist())

    ax.callbacks.connect("xlim_changed", update_bars)
    ax.set_yscale("log" if log else "linear")
    ax.set(xlim=(0, len(heights)), ylim=(bottom, top))
    set_titles(ax, style, xlabel="position in the ordering", ylabel="reachability")
    add_legend(ax, style, labels)
    return ax


def _build_bars(bin_edges: Array, bottom: float, tops: list[float]) -> list[Array]:
    """Returns the four vertices of each bar."""
    left, right, bottoms = bin_edges[:-1], bin_edges[1:], np.full(len(tops), bottom)
    return list(np.array([[left, bottoms], [left, tops], [right, tops], [right, bottoms]]).transpose(2, 0, 1))


def _find_majority_label(labels: Array) -> int:
    """Returns -1 if most rows are noise, and otherwise the most frequent cluster label."""
    values, counts = np.unique(labels[labels >= 0], return_counts=True)
    return int(values[counts.argmax()]) if 2 * counts.sum() >= len(labels) else -1
