"""The value of `BranchDetector.approximation_graph_`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._result import BranchPrediction
from .._types import Array, Floats


class ApproximationGraph:
    """The counterpart of ``hdbscan.plots.ApproximationGraph``: the graphs of all clusters' members."""

    def __init__(
        self, graphs: list[Floats], outputs: BranchPrediction, centralities: Floats, rows: Any
    ) -> None:
        edges = np.concatenate([np.empty((0, 4)), *graphs])
        parents, children = edges[:, :2].astype(np.intp).T
        self._edges = _build_records(
            parent=parents,
            child=children,
            centrality=edges[:, 2],
            mutual_reachability=edges[:, 3],
            component=outputs.cluster_labels[parents],
        )
        self._points = _build_records(
            id=np.arange(len(centralities)),
            label=outputs.labels,
            probability=outputs.probabilities,
            centrality=centralities,
            cluster_label=outputs.cluster_labels,
            cluster_probability=outputs.cluster_probabilities,
            branch_label=outputs.branch_labels,
            branch_probability=outputs.branch_probabilities,
        )[outputs.cluster_labels >= 0]
        self._labels, self._rows = outputs.labels, rows

    def to_numpy(self) -> tuple[Array, Array]:
        """Return one record per row that is not noise, and one per edge. Ids are row indices."""
        return self._points.copy(), self._edges.copy()

    def to_pandas(self) -> tuple[Any, Any]:
        """Return the records of `to_numpy` as two DataFrames."""
        from pandas import DataFrame

        return DataFrame(self._points, copy=True), DataFrame(self._edges, copy=True)

    def to_networkx(self, feature_names: list[str] | None = None) -> Any:
        """Return a graph whose nodes have their record's fields and their coordinates as attributes."""
        from networkx import from_pandas_edgelist

        points, edges = self.to_pandas()
        edges["weight"] = 1 / (1 + edges["mutual_reachability"])
        names = feature_names or [f"feature {column}" for column in range(self._rows.shape[1])]
        points[list(names)] = self._rows[self._points["id"]]
        graph = from_pandas_edgelist(edges, "parent", "child", edge_attr=True)
        graph.add_nodes_from(points.set_index("id").to_dict("index").items())
        return graph

    def plot(self, positions: Any = None, *args: Any, max_edges: int = 20_000, **style: Any) -> Any:
        """Draw the rows and the longest edges on pyplot's current axes. Style options are ignored.

        `positions` has the coordinates of all fitted rows, and defaults to those rows.
        """
        from matplotlib import pyplot

        from .._plots.points import plot_spanning_tree

        edges = np.column_stack([self._edges["parent"], self._edges["child"]])
        coordinates = self._rows if positions is None else positions
        weights = self._edges["mutual_reachability"]
        return plot_spanning_tree(
            coordinates, self._labels, None, edges, weights, max_edges, pyplot.gca(), {}
        )


def _build_records(**columns: Array) -> Array:
    """Returns a structured array with one field per keyword."""
    dtype = [(name, column.dtype) for name, column in columns.items()]
    return np.asarray(np.rec.fromarrays(list(columns.values()), dtype=dtype)).view(dtype)
