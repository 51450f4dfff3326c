"""The trees of a clustering. Their column names match those of the hdbscan package.

Methods read only private state, because the caller may have edited the public arrays.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._cache import cached_attribute
from ._types import Array, Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SPANNING_TREE_ARRAYS = "edges", "weights", "core_distances", "linkage"


class _UnpickledSpanningTree:
    """Replaces `_core.SpanningTree`, which cannot be pickled. Each method returns a new array, as there."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.edges, self.weights, self.core_distances, self.linkage = (
            state[name].copy for name in _SPANNING_TREE_ARRAYS
        )


class SpanningTree:
    """A minimum spanning tree of mutual reachability, with edges in ascending order of weight.

    Disconnected components and excluded rows are attached by edges of infinite weight. The data determines
    the weights uniquely, but not the choice among edges of equal weight.
    """

    def __init__(
        self,
        core: _core.SpanningTree | _UnpickledSpanningTree,
        labels: Integers | None = None,
        get_coordinates: Callable[[], Any] | None = None,
    ) -> None:
        self._core = core
        self._labels = labels
        self._get_coordinates = get_coordinates

    @cached_attribute
    def edges(self) -> Integers:
        """The two row indices of each edge, the lower first: shape (n - 1, 2)."""
        return self._core.edges()

    @cached_attribute
    def weights(self) -> Floats:
        """The weight of each edge, in the metric's units: shape (n - 1,), ascending."""
        return self._core.weights()

    @cached_attribute
    def core_distances(self) -> Floats:
        """Each row's distance to its `min_samples`-th nearest row, including itself."""
        return self._core.core_distances()

    @cached_attribute
    def linkage(self) -> Floats:
        """The SciPy linkage matrix. Components that merge at one distance are ordered by their lowest row."""
        return self._core.linkage()

    def to_numpy(self) -> Floats:
        """Return the two row indices and the weight of each edge: shape (n - 1, 3)."""
        return np.column_stack([self._core.edges(), self._core.weights()])

    def to_pandas(self) -> Any:
        """Return a DataFrame with the columns from, to and distance."""
        from pandas import DataFrame

        edges = self._core.edges()
        return DataFrame({"from": edges[:, 0], "to": edges[:, 1], "distance": self._core.weights()})

    def to_networkx(self) -> Any:
        """Return a weighted graph with one node per row."""
        from networkx import empty_graph

        edges, weights = self._core.edges(), self._core.weights()
        graph = empty_graph(len(weights) + 1)
        graph.add_weighted_edges_from(zip(*edges.T.tolist(), weights.tolist(), strict=True))
        return graph

    def plot(
        self,
        X: Any = None,
        *,
        labels: Any = None,
        ax: Axes | None = None,
        max_edges: int = 20_000,
        **style: Any,
    ) -> Axes:
        """Draw the rows and the `max_edges` edges that are longest in the plot, colored by weight.

        `X` provides the coordinates. For the tree of a clustering, the default is the fitted rows.
        `labels` and `style` apply to the rows, as in `Clustering.plot`.
        """
        from ._plots.points import plot_spanning_tree

        if X is None:
            if self._get_coordinates is None:
                raise ValueError("X is required, because this tree stores no coordinates. Pass the rows as X")
            X = self._get_coordinates()
        edges, weights = self._core.edges(), self._core.weights()
        fitted_labels = np.full(len(weights) + 1, -1) if self._labels is None else self._labels
        return plot_spanning_tree(X, fitted_labels, labels, edges, weights, max_edges, ax, style)

    def __copy__(self) -> SpanningTree:
        return SpanningTree(self._core, self._labels, self._get_coordinates)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self._core, name)() for name in _SPANNING_TREE_ARRAYS}
        state |= {"_labels": self._labels, "_points": None}
        if self._get_coordinates is not None:
            with suppress(ValueError):  # A fit on precomputed distances or on Dask has no coordinates.
                state["_points"] = self._get_coordinates()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._core = _UnpickledSpanningTree(state)
        self._labels = state["_labels"]
        self._get_coordinates = None if state["_points"] is None else state["_points"].copy

    def __repr__(self) -> str:
        return f"<rhdb.SpanningTree: {len(self.weights):,} edges>"


class SingleLinkageTree:
    """The hierarchy as binary merges. With n rows, nodes 0 to n - 1 are the rows and n + i is merge i."""

    def __init__(self, linkage: Floats, labels: Integers) -> None:
        self._linkage = linkage
        self._labels = labels

    def to_numpy(self) -> Floats:
        """Return the SciPy linkage matrix."""
        return self._linkage.copy()

    def to_pandas(self) -> Any:
        """Return a DataFrame with the columns parent, left_child, right_child, distance and size."""
        from pandas import DataFrame

        names = "parent", "left_child", "right_child", "distance", "size"
        return DataFrame(dict(zip(names, self._build_columns(), strict=True)), copy=True)

    def to_networkx(self) -> Any:
        """Return a directed graph from merges to children. Nodes have a size; edge weights are distances."""
        parents, left_children, right_children, distances, merge_sizes = self._build_columns()
        children = np.concatenate([left_children, right_children])
        node_sizes = np.concatenate([np.ones_like(self._labels), merge_sizes])
        return _build_digraph(np.tile(parents, 2), children, np.tile(distances, 2), node_sizes)

    def _build_columns(self) -> tuple[Array, ...]:
        """Returns each merge's node id, left child, right child, distance and size."""
        left_children, right_children, sizes = self._linkage[:, [0, 1, 3]].astype(np.int64).T
        parents = len(self._labels) + np.arange(len(sizes))
        return parents, left_children, right_children, self._linkage[:, 2], sizes

    def plot(
        self, *, labels: Any = None, ax: Axes | None = None, max_leaves: int = 100, **style: Any
    ) -> Axes:
        """Draw a dendrogram of the merges whose smaller child is largest, colored by cluster.

        `labels` and `style` are as in `Clustering.plot`.
        """
        from ._plots.dendrogram import plot_dendrogram

        return plot_dendrogram(self._linkage, self._labels, labels, max_leaves, ax, style)

    def __repr__(self) -> str:
        return f"<rhdb.SingleLinkageTree: {len(self._linkage):,} merges>"


class CondensedTree:
    """Every cluster of the hierarchy, and the lambda at which each row leaves it.

    With n rows, nodes 0 to n - 1 are the rows and n is the root. The other clusters follow in order of birth.

    Attributes
    ----------
    selected : int64 array of shape (n_clusters,)
        The node id of the cluster with each label.
    """

    def __init__(self, edges: Floats, selected: Integers) -> None:
        has_integer_sizes = bool((edges[:, 3] == edges[:, 3].round()).all())
        names = "parent", "child", "lambda_val", "child_size"
        dtypes = np.int64, np.int64, np.float64, np.int64 if has_integer_sizes else np.float64
        self._table = np.empty(len(edges), list(zip(names, dtypes, strict=True)))
        for name, column in zip(names, edges.T, strict=True):
            self._table[name] = column
        self._selected, self.selected = selected, selected.copy()

    def to_numpy(self) -> Array:
        """Return one record per row and per cluster except the root, sorted by parent, lambda and child.

        The child leaves the parent at `lambda_val`, the reciprocal of the distance. `child_size` is its
        number of rows, or their total weight.
        """
        return self._table.copy()

    def to_pandas(self) -> Any:
        """Return a DataFrame with the columns parent, child, lambda_val and child_size."""
        from pandas import DataFrame

        return DataFrame(self._table, copy=True)

    def to_networkx(self) -> Any:
        """Return a directed graph from parents to children. Nodes have a size; edge weights are lambdas."""
        table = self._table
        node_sizes = np.zeros(len(table) + 1, table["child_size"].dtype)
        node_sizes[table["child"]] = table["child_size"]
        root = table["parent"][0]
        node_sizes[root] = table["child_size"][table["parent"] == root].sum()
        return _build_digraph(table["parent"], table["child"], table["lambda_val"], node_sizes)

    def plot(
        self,
        *,
        labels: Any = None,
        ax: Axes | None = None,
        max_clusters: int = 5_000,
        kind: str = "auto",
        **style: Any,
    ) -> Axes:
        """Draw the `max_clusters` largest clusters, with the selected ones in color.

        Parameters
        ----------
        labels : array of shape (n_rows,), optional
            Each selected cluster gets the color and the name of the most frequent label of its rows.
        kind : {"auto", "icicle", "dendrogram"}
            An icicle plot draws every cluster as wide as its rows. A dendrogram gives each selected cluster
            a column and draws its ancestors as lines. "auto" selects the dendrogram above 30 columns.
        ax, **style
            As in `Clustering.plot`.
        """
        from ._plots.condensed import plot_condensed_tree

        return plot_condensed_tree(self._table, self._selected, labels, max_clusters, kind, ax, style)

    def __getstate__(self) -> dict[str, Any]:
        return {"_table": self._table, "selected": self._selected}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._table, self._selected = state["_table"], state["selected"]
        self.selected = self._selected.copy()

    def __repr__(self) -> str:
        cluster_count = len(self._table) + 1 - self._table["parent"][0]
        return f"<rhdb.CondensedTree: {cluster_count:,} clusters, {len(self._selected):,} selected>"


def _build_digraph(parents: Array, children: Array, edge_weights: Array, node_sizes: Array) -> Any:
    """Returns a networkx graph with an edge from each parent to its child."""
    from networkx import DiGraph

    graph = DiGraph()
    graph.add_nodes_from((node, {"size": size}) for node, size in enumerate(node_sizes.tolist()))
    graph.add_weighted_edges_from(
        zip(parents.tolist(), children.tolist(), edge_weights.tolist(), strict=True)
    )
    return graph
