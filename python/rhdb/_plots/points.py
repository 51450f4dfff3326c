"""Scatter plots of the rows, colored by cluster, with or without the spanning tree."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LogNorm

from .._types import Array
from .canvas import (
    add_legend,
    annotate_cluster,
    check_max_count,
    get_or_create_axes,
    set_titles,
    should_annotate,
)
from .projection import project_rows
from .style import Style
from .tree_axes import compute_log_limits

#: More rows are drawn as an image, because markers would be slow and smaller than a pixel.
_MAX_MARKERS = 50_000
#: More markers are rasterized in vector formats, which keeps the file small.
_MAX_VECTOR_MARKERS = 5_000


def plot_points(X: Any, fitted_labels: Array, ax: Axes | None, labels: Any = None, **options: Any) -> Axes:
    """Draws the rows of `X` in the colors of `labels`, or if that is None of `fitted_labels`."""
    return _draw_rows(X, fitted_labels, labels, ax, options)[0]


def plot_spanning_tree(
    X: Any,
    fitted_labels: Array,
    labels: Any,
    edges: Array,
    weights: Array,
    max_edges: int,
    ax: Axes | None,
    options: dict[str, Any],
) -> Axes:
    """Draws the rows of `X` and the `max_edges` edges that are longest in the plot."""
    check_max_count("max_edges", max_edges)
    ax, xy = _draw_rows(X, fitted_labels, labels, ax, options)
    lengths = np.hypot(*(xy[edges[:, 0]] - xy[edges[:, 1]]).T)
    visible = np.flatnonzero(np.isfinite(lengths) & np.isfinite(weights) & (weights > 0))
    if len(visible) > max_edges:
        visible = np.sort(visible[np.argpartition(-lengths[visible], max_edges)[:max_edges]])
    line_width = float(np.clip(40 / np.sqrt(len(xy)), 0.35, 1.2))
    norm = LogNorm(*compute_log_limits(weights[visible]))
    segments: Any = xy[edges[visible]]
    lines = LineCollection(
        segments, array=weights[visible], cmap="copper", norm=norm, linewidths=line_width, zorder=1.5
    )
    ax.add_collection(lines, autolim=False)
    location = "right" if ax.get_legend() is None else "bottom"
    ax.figure.colorbar(lines, ax=ax, label="mutual reachability", location=location)
    return ax


def _draw_rows(
    X: Any, fitted_labels: Array, labels: Any, ax: Axes | None, options: dict[str, Any]
) -> tuple[Axes, Array]:
    """Draws a scatter plot with its text. Returns the axes, and the coordinates of the rows."""
    labels, style = Style.from_options(options).resolve_labels(labels, fitted_labels)
    xy, axis_labels = project_rows(X, len(labels))
    ax = get_or_create_axes(ax, style.figsize)
    _draw_points(ax, xy, labels, style)
    set_titles(ax, style, **axis_labels)
    add_legend(ax, style, labels)
    return ax, xy


def _draw_points(ax: Axes, xy: Array, labels: Array, style: Style) -> None:
    """Draws the finite rows of `xy`, and annotates the clusters if there are few."""
    # Ascending labels put noise at the bottom, and small clusters on top of large ones.
    order = np.argsort(labels, kind="stable")
    order = order[np.isfinite(xy[order]).all(axis=1)]
    row_count, xy, labels = len(xy), xy[order], labels[order]
    # An image has no markers, so any option for them requires a scatter plot.
    if len(xy) > _MAX_MARKERS and not style.artist_options:
        _draw_image(ax, xy, labels, style)
    else:
        defaults: dict[str, Any] = {"s": float(np.clip(12_000 / max(1, len(xy)), 1.5, 20))}
        # A marker such as "x" consists of lines only.
        defaults["linewidth"] = 0.8 if "marker" in style.artist_options else 0
        defaults["rasterized"] = len(xy) > _MAX_VECTOR_MARKERS
        options = normalize_kwargs(style.artist_options, PathCollection)
        # A value for each row, such as a marker size, is reordered with the rows.
        for name in options.keys() & {"s", "alpha"}:
            if np.shape(options[name]) == (row_count,):
                options[name] = np.asarray(options[name])[order]
        ax.scatter(xy[:, 0], xy[:, 1], c=style.get_colors(labels), **defaults | options)
    clusters = np.unique(labels[labels >= 0])
    if should_annotate(style, len(clusters)):
        for label in clusters.tolist():
            members = xy[np.searchsorted(labels, label) : np.searchsorted(labels, label, "right")]
            # The median of a non-convex cluster can lie outside it, so use the member nearest to it.
            position = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
            annotate_cluster(ax, style.get_name(label), *position)


def _draw_image(ax: Axes, xy: Array, labels: Array, style: Style) -> None:
    """Rasterizes the rows. Each pixel gets the color of its highest label."""
    low, high = xy.min(axis=0), xy.max(axis=0)
    margin = 0.03 * np.where(high > low, high - low, np.maximum(1, np.abs(low)))
    low, high = low - margin, high + margin
    image_size = np.clip(np.array([ax.bbox.width, ax.bbox.height]), 200, 2000).astype(int)
    x, y = ((xy - low) / (high - low) * (image_size - 1)).round().astype(int).T
    empty_label = np.iinfo(np.int64).min
    pixel_labels = np.full(image_size[::-1], empty_label)
    np.maximum.at(pixel_labels, (y, x), labels)
    image = style.get_colors(pixel_labels)
    image[pixel_labels == empty_label] = 1, 1, 1, 0
    ax.imshow(image, origin="lower", extent=(low[0], high[0], low[1], high[1]), aspect="auto")
