"""The plot of a condensed tree: an icicle plot for few clusters, and a dendrogram for many."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from .._types import Array
from .canvas import add_legend, check_max_count
from .cluster_dendrogram import draw_cluster_dendrogram, find_terminal_clusters
from .cluster_tree import ClusterTree
from .icicle import draw_icicle
from .style import Style

#: With more clusters side by side, the wide ancestors of an icicle plot hide how they are connected.
_MAX_ICICLE_CLUSTERS = 30


def plot_condensed_tree(
    table: Array,
    selected: Array,
    labels: Any,
    max_clusters: int,
    kind: str,
    ax: Axes | None,
    options: dict[str, Any],
) -> Axes:
    """Draws the `max_clusters` largest clusters of `table`, which is sorted by parent and lambda."""
    check_max_count("max_clusters", max_clusters)
    if kind not in ("auto", "icicle", "dendrogram"):
        raise ValueError(f'kind must be "auto", "icicle" or "dendrogram", but is {kind!r}')
    tree = ClusterTree(table, selected, max_clusters)
    style = tree.relabel_clusters(labels, Style.from_options(options))
    terminals = find_terminal_clusters(tree)
    if kind == "icicle" or (kind == "auto" and len(terminals) <= _MAX_ICICLE_CLUSTERS):
        ax = draw_icicle(tree, ax, style)
    else:
        ax = draw_cluster_dendrogram(tree, terminals, ax, style)
    add_legend(ax, style, tree.labels[tree.selected])
    return ax
