"""The condensed tree as an icicle plot: a cluster's width at each distance is its remaining size."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from .._types import Array
from .canvas import annotate_cluster, get_or_create_axes, set_titles, should_annotate
from .cluster_tree import ClusterTree
from .style import Style
from .tree_axes import compute_log_limits, format_distance_axis

#: The number of steps in a cluster's outline. More are smoother and slower to draw.
_OUTLINE_STEP_COUNT = 48
#: The fraction of its horizontal extent that a cluster fills, so that siblings do not touch.
_FILL_FRACTION = 0.85
#: A longer name is written vertically, along its cluster.
_MAX_HORIZONTAL_LENGTH = 3


def draw_icicle(tree: ClusterTree, ax: Axes | None, style: Style) -> Axes:
    """Draws the visible clusters of `tree`."""
    ax, visible = get_or_create_axes(ax, style.figsize), tree.visible
    starts, ends = tree.offsets[visible], tree.offsets[visible + 1]
    centers = _compute_centers(visible, tree.parents, tree.sizes)
    step_edges = _sample_step_edges(tree.table["parent"], tree.distances, starts, ends)
    remaining_sizes = tree.cumulative_sizes[ends[:, None]] - tree.cumulative_sizes[step_edges]
    half_widths = np.repeat(remaining_sizes * _FILL_FRACTION / 2, 2, axis=1)
    step_distances = np.repeat(tree.distances[step_edges], 2, axis=1)[:, :-1]
    ys = np.column_stack([tree.birth_distances[visible], step_distances])
    xs = centers[visible, None] + np.hstack([-half_widths, half_widths[:, ::-1]])
    outlines: Any = np.dstack([xs, np.hstack([ys, ys[:, ::-1]])])
    colors, line_width = _compute_colors(tree, style)[visible], 1.0 if len(visible) < 200 else 0.5
    icicles = PolyCollection(outlines, facecolors=colors, edgecolors=colors, linewidths=line_width)
    icicles.set(**style.artist_options)
    ax.add_collection(icicles)

    base_half_widths = np.zeros(len(tree.sizes))
    base_half_widths[visible] = half_widths[:, -1]
    connectors = _build_connectors(visible[1:], tree.parents, centers, base_half_widths, tree.birth_distances)
    ax.add_collection(LineCollection(connectors, colors="0.4", linewidths=0.7 * line_width))
    if should_annotate(style, len(tree.selected)):
        for index in np.flatnonzero(tree.labels[visible] >= 0):
            name = style.get_name(tree.labels[visible[index]])
            middle_distance = np.sqrt(ys[index, 0]) * np.sqrt(ys[index, -1])
            rotation = 90 * (len(name) > _MAX_HORIZONTAL_LENGTH)
            annotate_cluster(ax, name, centers[visible[index]], middle_distance, rotation)
    total_width = tree.sizes[0] or 1
    ax.set_xlim(-0.02 * total_width, 1.02 * total_width)
    format_distance_axis(ax, max(tree.low, compute_log_limits(ys)[0]), tree.high)
    set_titles(ax, style, xlabel=f"cluster size ({tree.sizes[0]:,.0f} rows in total)", ylabel="distance")
    return ax


def _compute_centers(visible: Array, parents: Array, sizes: Array) -> Array:
    """Returns each cluster's x coordinate. The parent's width that no child uses becomes equal gaps."""
    children = visible[1:]
    child_sizes = np.bincount(parents[children], sizes[children], len(sizes))
    gaps = (sizes - child_sizes) / np.maximum(1, np.bincount(parents[children], minlength=len(sizes)))
    centers, next_child_x = sizes / 2, np.zeros(len(sizes))
    for cluster, parent in zip(children.tolist(), parents[children].tolist(), strict=True):
        next_child_x[cluster] = next_child_x[parent] + gaps[parent] / 2
        next_child_x[parent] += sizes[cluster] + gaps[parent]
        centers[cluster] += next_child_x[cluster]
    return centers


def _sample_step_edges(edge_parents: Array, distances: Array, starts: Array, ends: Array) -> Array:
    """Returns evenly spaced table indices in each range `start:end`, one per step of the outline."""
    fractions = np.linspace(0, 1, _OUTLINE_STEP_COUNT)
    samples = starts[:, None] + ((ends - starts - 1)[:, None] * fractions).round().astype(int)
    # Children at equal distances leave together, so each sample moves to the first edge of its tie.
    is_first = np.r_[True, (distances[1:] != distances[:-1]) | (edge_parents[1:] != edge_parents[:-1])]
    first_tied_edges: Array = np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))[samples]
    return first_tied_edges


def _compute_colors(tree: ClusterTree, style: Style) -> Array:
    """Returns each cluster's color. Descendants of a selected cluster get a tint of its color."""
    # The position -1, of a cluster without a selected ancestor, selects the appended noise label.
    inherited_labels = np.append(tree.labels[tree.selected], -1)[tree.find_ancestors(tree.selected)]
    colors = style.get_colors(inherited_labels)
    is_descendant = (tree.labels < 0) & (inherited_labels >= 0)
    return np.where(is_descendant[:, None], 0.55 + 0.45 * colors, colors)


def _build_connectors(
    children: Array, parents: Array, centers: Array, base_half_widths: Array, birth_distances: Array
) -> Any:
    """Returns a horizontal segment from the base of each child's parent to the child's center."""
    parent_centers, half_widths = centers[parents[children]], base_half_widths[parents[children]]
    start_xs = centers[children].clip(parent_centers - half_widths, parent_centers + half_widths)
    ys = birth_distances[children]
    return np.column_stack([start_xs, ys, centers[children], ys]).reshape(-1, 2, 2)
