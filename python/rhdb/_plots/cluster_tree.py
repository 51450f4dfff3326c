"""The table of a condensed tree as arrays by cluster, which both of its plots read."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Array
from .style import Style
from .tree_axes import compute_log_limits


class ClusterTree:
    """Clusters are indexed by their node id minus the root's, so the root is 0 and parents come first."""

    def __init__(self, table: Array, selected: Array, max_clusters: int) -> None:
        """`table` is sorted by parent and lambda. Only the `max_clusters` largest clusters are visible."""
        self.table, self.row_count = table, int(table["parent"][0])
        cluster_count = len(table) + 1 - self.row_count
        with np.errstate(divide="ignore", over="ignore"):
            distances = 1 / table["lambda_val"]
        self.low, self.high = compute_log_limits(distances)
        #: The distance at which each edge's child leaves its parent.
        self.distances = distances.clip(self.low, self.high)
        #: The first edge of each cluster, and the number of edges.
        self.offsets = np.searchsorted(table["parent"], self.row_count + np.arange(cluster_count + 1))
        self.cumulative_sizes = np.concatenate([[0], np.cumsum(table["child_size"], dtype=np.float64)])
        self.sizes = np.diff(self.cumulative_sizes[self.offsets])
        cluster_edges = np.flatnonzero(table["child"] > self.row_count)
        children = table["child"][cluster_edges] - self.row_count
        self.parents, self.birth_distances = np.zeros(cluster_count, int), np.full(cluster_count, self.high)
        self.parents[children] = table["parent"][cluster_edges] - self.row_count
        self.birth_distances[children] = self.distances[cluster_edges]
        self.selected = selected - self.row_count
        #: The label of each selected cluster, and -1 for the others.
        self.labels = np.full(cluster_count, -1)
        self.labels[self.selected] = np.arange(len(selected))
        # A parent is larger than its children, so the largest clusters form a tree, with parents first.
        self.visible = np.argsort(-self.sizes, kind="stable")[:max_clusters]

    def find_ancestors(self, clusters: Array) -> Array:
        """Returns, for each cluster, the position in `clusters` of itself or its nearest ancestor, or -1."""
        positions = np.full(len(self.parents), -1)
        positions[clusters] = np.arange(len(clusters))
        targets = np.where(positions >= 0, np.arange(len(positions)), self.parents)
        while ((compressed := targets[targets]) != targets).any():
            targets = compressed
        ancestors: Array = positions[targets]
        return ancestors

    def group_row_edges(self, clusters: Array) -> tuple[Array, Array]:
        """Returns the edges of the rows under `clusters`, and the position in `clusters` of each."""
        groups = self.find_ancestors(clusters)[self.table["parent"] - self.row_count]
        edges = np.flatnonzero((self.table["child"] < self.row_count) & (groups >= 0))
        return edges, groups[edges]

    def relabel_clusters(self, row_labels: Any, style: Style) -> Style:
        """Gives each selected cluster its rows' most frequent label. Returns the style that names them."""
        if row_labels is None:
            return style
        row_labels, style = style.resolve_labels(row_labels, np.empty(self.row_count, np.int64))
        edges, groups = self.group_row_edges(self.selected)
        pairs = np.column_stack([groups, row_labels[self.table["child"][edges]]])
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        pairs = pairs[np.lexsort((-counts, pairs[:, 0]))]
        groups, first_pairs = np.unique(pairs[:, 0], return_index=True)
        self.labels[self.selected[groups]] = np.maximum(pairs[first_pairs, 1], -1)
        return style
