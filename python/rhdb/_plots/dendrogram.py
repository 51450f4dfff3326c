"""The single-linkage tree as a truncated dendrogram.

The last merges of a large tree only add outliers, so the plot keeps the merges whose smaller child is
largest. With n rows, nodes 0 to n - 1 are the rows and n + i is merge i.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._types import Array
from .canvas import add_legend, check_max_count, get_or_create_axes, set_titles
from .style import Style
from .tree_axes import compute_log_limits, format_distance_axis

_UNLABELED_COLOR = (0.4, 0.4, 0.4, 1)


def plot_dendrogram(
    linkage: Array,
    fitted_labels: Array,
    labels: Any,
    max_leaves: int,
    ax: Axes | None,
    options: dict[str, Any],
) -> Axes:
    """Draws `linkage` with at most `max_leaves` leaves. A branch's line width increases with its size."""
    check_max_count("max_leaves", max_leaves)
    labels, style = Style.from_options(options).resolve_labels(labels, fitted_labels)
    ax, row_count = get_or_create_axes(ax, style.figsize), len(labels)
    sizes = np.concatenate([np.ones(row_count), linkage[:, 3]])
    children = linkage[:, :2].astype(np.int64)
    is_larger_first = sizes[children[:, 0]] >= sizes[children[:, 1]]
    children = np.where(is_larger_first[:, None], children, children[:, ::-1])
    visible_merges = np.argsort(-sizes[children[:, 1]], kind="stable")[: max_leaves - 1]
    representatives = _find_representatives(children, visible_merges)
    low, high = compute_log_limits(linkage[visible_merges, 2])
    low /= np.sqrt(np.sqrt(high / low))

    # For each node: x, y, and the label that all its leaves have, or -1.
    layout: dict[int, tuple[float, float, int]] = {}
    lines, line_labels, line_widths, leaf_count = [], [], [], 0
    for node in reversed(_list_preorder(children, representatives)):
        if node < row_count:
            layout[node] = leaf_count, low, labels[node]
            leaf_count += 1
            continue
        merge = node - row_count
        left, right = (layout[child] for child in representatives[children[merge]])
        x, y = (left[0] + right[0]) / 2, min(max(linkage[merge, 2], low), high)
        layout[node] = x, y, left[2] if left[2] == right[2] else -1
        for (child_x, child_y, label), child in zip((left, right), children[merge], strict=True):
            lines.append([(child_x, child_y), (child_x, y), (x, y)])
            line_labels.append(label)
            line_widths.append(0.8 + 3 * np.sqrt(sizes[child] / row_count))
    label_array = np.array(line_labels, int)
    colors = np.where(label_array[:, None] < 0, _UNLABELED_COLOR, style.get_colors(label_array))
    branches = LineCollection(lines, colors=colors, linewidths=line_widths or 1, joinstyle="miter")
    branches.set(**style.artist_options)
    ax.add_collection(branches)
    ax.set_xlim(-1, leaf_count)
    format_distance_axis(ax, low, high)
    set_titles(ax, style, xlabel=f"the {leaf_count:,} main branches of {row_count:,} rows", ylabel="distance")
    add_legend(ax, style, label_array[label_array >= 0])
    return ax


def _find_representatives(children: Array, visible_merges: Array) -> Array:
    """Maps each node to the row or visible merge that is drawn for it. Larger children are in column 0."""
    row_count = len(children) + 1
    # The smaller child of a hidden merge contains no visible merge, so the larger child represents it.
    representatives = np.concatenate([np.arange(row_count), children[:, 0]])
    representatives[row_count + visible_merges] = row_count + visible_merges
    while ((compressed := representatives[representatives]) != representatives).any():
        representatives = compressed
    return representatives


def _list_preorder(children: Array, representatives: Array) -> list[int]:
    """Returns the drawn nodes in depth-first order, parents first.

    `children` has the two nodes of each merge. `representatives` maps each node to the one drawn for it.
    """
    row_count = len(children) + 1
    preorder, stack = [], [int(representatives[-1])]
    while stack:
        preorder.append(node := stack.pop())
        if node >= row_count:
            stack += representatives[children[node - row_count]].tolist()
    return preorder
