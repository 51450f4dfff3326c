"""The grid of a sweep as a heat map."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from .._types import Array
from .canvas import get_or_create_axes, set_titles
from .style import Style

_COLORBAR_LABELS = {
    "agreement": "agreement with adjacent cells",
    "quality": "quality",
    "score": "score",
    "noise": "noise fraction",
}
#: With more rows or columns, text does not fit in the cells.
_MAX_TICKS = 20
#: The color scale spans at least this range, so that it does not magnify insignificant differences.
_MIN_COLOR_RANGE = 0.1
#: The contributions of red, green and blue to brightness, from ITU-R BT.601.
_LUMA_WEIGHTS = 0.299, 0.587, 0.114


def plot_sweep(
    table: Array,
    values: Array,
    value_name: str,
    best_cell: tuple[int, int, bool],
    ax: Axes | None,
    options: dict[str, Any],
) -> Axes:
    """Colors each cell of `table` by `values`, writes its cluster count, and outlines `best_cell`.

    `best_cell` is `min_samples`, `min_cluster_size` and whether the best result is that cell's leaves.
    """
    y_ticks, x_ticks = np.unique(table["min_samples"]), np.unique(table["min_cluster_size"])
    style = Style.from_options(options)
    ax = get_or_create_axes(ax, style.figsize or (8, 2 + 0.35 * min(len(y_ticks), _MAX_TICKS)))
    vmax = max(values.max(), _MIN_COLOR_RANGE)
    vmin = min(np.quantile(values, 0.05), vmax - _MIN_COLOR_RANGE)
    grid = values.reshape(len(y_ticks), len(x_ticks))
    cmap = ListedColormap(style.cmap) if isinstance(style.cmap, list | tuple) else style.cmap or "Blues"
    image_options: dict[str, Any] = {"cmap": cmap, "vmin": vmin, "vmax": vmax, "aspect": "auto"}
    image = ax.imshow(grid, origin="lower", **image_options | style.artist_options)
    ax.figure.colorbar(image, ax=ax, label=_COLORBAR_LABELS[value_name], extend="min")
    if max(grid.shape) <= _MAX_TICKS if style.annotate is None else style.annotate:
        lumas = image.to_rgba(grid)[..., :3] @ _LUMA_WEIGHTS
        for (y, x), cluster_count in np.ndenumerate(table["n_clusters"].reshape(grid.shape)):
            text_color = "white" if lumas[y, x] < 0.5 else "black"
            ax.text(x, y, str(cluster_count), ha="center", va="center", color=text_color, fontsize="small")
    best_y, best_x = np.searchsorted(y_ticks, best_cell[0]), np.searchsorted(x_ticks, best_cell[1])
    corner = float(best_x) - 0.5, float(best_y) - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="darkorange", linewidth=2.5, clip_on=False))
    for axis, ticks in (ax.xaxis, x_ticks), (ax.yaxis, y_ticks):
        step = -(-len(ticks) // _MAX_TICKS)
        axis.set_ticks(range(0, len(ticks), step), [str(tick) for tick in ticks[::step]])
    title = "Number of clusters; the best cell is outlined" + " (its leaves are best)" * best_cell[2]
    set_titles(ax, style, xlabel="min_cluster_size", ylabel="min_samples", title=title)
    return ax
