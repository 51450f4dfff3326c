"""The condensed tree as a dendrogram, for many clusters.

Each *terminal* cluster, which is a selected one or a leaf under none, has a column of its own. It is drawn
with its descendants as one bar that narrows as its rows leave. The clusters above are lines.
"""

from __future__ import annotations

from bisect import bisect
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from .._types import Array
from .canvas import LITERAL_TEXT, get_or_create_axes, set_titles
from .cluster_tree import ClusterTree
from .style import Style
from .tree_axes import compute_log_limits, format_distance_axis

_OUTLINE_STEP_COUNT = 24
#: The fraction of its column that a bar fills, so that neighbors do not touch.
_FILL_FRACTION = 0.75
#: A new figure has this width per column, within the limits, in inches.
_COLUMN_WIDTH, _FIGURE_WIDTH_LIMITS = 0.04, (8, 18)
#: The size of a tick label, and the minimum distance between two, in points.
_FONT_SIZE, _TICK_SPACING = 7, 9
#: This fraction of the bars may be cut at the bottom, so that a few dense ones do not compress the others.
_CLIPPED_FRACTION = 0.05


def find_terminal_clusters(tree: ClusterTree) -> Array:
    """Returns the visible clusters that get a column, largest first."""
    has_children = np.bincount(tree.parents[tree.visible[1:]], minlength=len(tree.parents)) > 0
    is_terminal = ~has_children & (tree.find_ancestors(tree.selected) < 0)
    is_terminal[tree.selected] = True
    terminals: Array = tree.visible[is_terminal[tree.visible]]
    return terminals


def draw_cluster_dendrogram(tree: ClusterTree, terminals: Array, ax: Axes | None, style: Style) -> Axes:
    """Draws a bar for each of `terminals`, and lines for their ancestors."""
    figure_width = float(np.clip(_COLUMN_WIDTH * len(terminals), *_FIGURE_WIDTH_LIMITS))
    ax = get_or_create_axes(ax, style.figsize or (figure_width, 6))
    is_drawn = tree.find_ancestors(terminals) < 0
    is_drawn[terminals] = True
    clusters = tree.visible[is_drawn[tree.visible]]
    widths, centers = _compute_columns(tree, clusters, terminals)

    fractions, ys = _sample_outlines(tree, terminals)
    half_widths = widths[terminals, None] * _FILL_FRACTION / 2 * fractions
    xs = centers[terminals, None] + np.hstack([-half_widths, half_widths[:, ::-1]])
    outlines: Any = np.dstack([xs, np.hstack([ys, ys[:, ::-1]])])
    colors = style.get_colors(tree.labels[terminals])
    bars = PolyCollection(outlines, facecolors=colors, edgecolors=colors, linewidths=0.4, zorder=2.5)
    bars.set(**style.artist_options)
    ax.add_collection(bars)
    ax.add_collection(_build_branches(tree, clusters, centers))

    low = compute_log_limits(np.r_[np.quantile(ys[:, -1], _CLIPPED_FRACTION), ys[:, 0]])[0]
    high = compute_log_limits(tree.birth_distances[clusters[1:]])[1] if len(clusters) > 1 else tree.high
    format_distance_axis(ax, min(low, high / 2), high)
    if style.annotate is not False:
        is_labeled = tree.labels[terminals] >= 0
        names = [style.get_name(label) for label in tree.labels[terminals[is_labeled]].tolist()]
        _attach_ticks(ax, np.column_stack([centers[terminals], ys[:, -1]])[is_labeled], names)
    ax.set_xlim(-0.01 * widths[0], 1.01 * widths[0])
    xlabel = f"{len(tree.selected):,} selected clusters (width: square root of size)"
    set_titles(ax, style, xlabel=xlabel, ylabel="distance")
    return ax


def _compute_columns(tree: ClusterTree, clusters: Array, terminals: Array) -> tuple[Array, Array]:
    """Returns the total width of the columns under each of `clusters`, and the cluster's x coordinate."""
    widths, starts = np.zeros((2, len(tree.parents)))
    widths[terminals] = np.sqrt(np.maximum(tree.sizes[terminals], 1))
    edges = list(zip(clusters[1:].tolist(), tree.parents[clusters[1:]].tolist(), strict=True))
    for cluster, parent in reversed(edges):
        widths[parent] += widths[cluster]
    next_starts = starts.copy()
    for cluster, parent in edges:
        starts[cluster] = next_starts[cluster] = next_starts[parent]
        next_starts[parent] += widths[cluster]
    return widths, starts + widths / 2


def _sample_outlines(tree: ClusterTree, terminals: Array) -> tuple[Array, Array]:
    """Returns the fraction of each terminal's rows that remain, and the distances, down its outline."""
    edges, groups = tree.group_row_edges(terminals)
    order = np.lexsort((-tree.distances[edges], groups))
    distances, offsets = (
        tree.distances[edges[order]],
        np.searchsorted(groups[order], np.arange(len(terminals) + 1)),
    )
    cumulative_sizes = np.r_[0, np.cumsum(tree.table["child_size"][edges[order]], dtype=np.float64)]
    starts, ends = offsets[:-1, None], offsets[1:, None]
    samples = starts + ((ends - starts - 1) * np.linspace(0, 1, _OUTLINE_STEP_COUNT)).round().astype(int)
    totals = np.maximum(cumulative_sizes[ends] - cumulative_sizes[starts], np.finfo(float).tiny)
    fractions = (cumulative_sizes[ends] - cumulative_sizes[samples]) / totals
    ys = np.column_stack([tree.birth_distances[terminals], distances[samples]])
    return np.column_stack([np.ones(len(terminals)), fractions]), ys


def _build_branches(tree: ClusterTree, clusters: Array, centers: Array) -> LineCollection:
    """Returns a line from each cluster's parent to the cluster, and for an ancestor on down to its split."""
    children = clusters[1:]
    end_distances = tree.birth_distances.copy()
    np.minimum.at(end_distances, tree.parents[children], tree.birth_distances[children])
    births, xs = tree.birth_distances[clusters], centers[clusters]
    vertices = [centers[tree.parents[clusters]], births, xs, births, xs, end_distances[clusters]]
    lines: Any = np.column_stack(vertices).reshape(-1, 3, 2)
    line_widths = 0.4 + 1.2 * np.sqrt(tree.sizes[clusters] / (tree.sizes[0] or 1))
    return LineCollection(lines, colors="0.3", linewidths=line_widths)


def _attach_ticks(ax: Axes, tips: Array, names: list[str]) -> None:
    """Names as many columns as fit in the view, in the given order of priority, also after a zoom.

    A guide line joins each name to `tips`, the x and y of the lower end of its bar.
    """
    bottom, guides = ax.get_ylim()[0], LineCollection([], colors="0.85", linewidths=0.5)
    ax.add_collection(guides, autolim=False)

    def update_ticks(view: Axes) -> None:
        left, right = sorted(view.get_xlim())
        min_gap = (right - left) * _TICK_SPACING / (view.bbox.width * 72 / view.figure.dpi)
        ticks: list[tuple[float, int]] = []
        for column in np.flatnonzero((tips[:, 0] >= left) & (tips[:, 0] <= right)).tolist():
            tick = float(tips[column, 0]), column
            position = bisect(ticks, tick)
            if all(abs(tick[0] - x) >= min_gap for x, _ in ticks[max(0, position - 1) : position + 1]):
                ticks.insert(position, tick)
        xs, texts = [x for x, _ in ticks], [names[column] for _, column in ticks]
        view.set_xticks(xs, texts, rotation=90, fontsize=_FONT_SIZE, **LITERAL_TEXT)
        guides.set_segments([[(x, bottom), tips[column]] for x, column in ticks])

    ax.callbacks.connect("xlim_changed", update_ticks)
