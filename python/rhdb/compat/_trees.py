"""The trees with the hdbscan package's signatures, including the private names that public code reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._types import Array, Integers


class Tree:
    """Wraps one of rhdb's trees."""

    #: The position of `axis` among the parameters of the hdbscan package's `plot`.
    _AXIS_POSITION = 0

    def __init__(self, tree: Any) -> None:
        self._tree = tree

    def to_numpy(self) -> Array:
        """Return the tree as a new array."""
        array: Array = self._tree.to_numpy()
        return array

    def to_pandas(self) -> Any:
        """Return the tree as a DataFrame."""
        return self._tree.to_pandas()

    def to_networkx(self) -> Any:
        """Return the tree as a networkx graph."""
        return self._tree.to_networkx()

    def plot(self, *args: Any, axis: Any = None, ax: Any = None, **style: Any) -> Any:
        """Draw on `axis`, by default pyplot's current axes. Style options are accepted and ignored."""
        from matplotlib import pyplot

        if len(args) > self._AXIS_POSITION:
            axis = args[self._AXIS_POSITION]
        return self._tree.plot(ax=axis or ax or pyplot.gca())


class CondensedTree(Tree):
    """The counterpart of ``hdbscan.plots.CondensedTree``."""

    _AXIS_POSITION = 5

    @property
    def _raw_tree(self) -> Array:
        return self.to_numpy()

    def _select_clusters(self) -> list[int]:
        return list(self._tree._selected.tolist())


class SingleLinkageTree(Tree):
    """The counterpart of ``hdbscan.plots.SingleLinkageTree``."""

    def __init__(self, tree: Any, cut: Callable[[float, int], Integers]) -> None:
        super().__init__(tree)
        self._cut = cut

    @property
    def _linkage(self) -> Array:
        return self.to_numpy()

    def get_clusters(self, cut_distance: float, min_cluster_size: int = 5) -> Integers:
        """Label the rows as `HDBSCAN.dbscan_clustering` does."""
        return self._cut(cut_distance, min_cluster_size)


class MinimumSpanningTree(Tree):
    """The counterpart of ``hdbscan.plots.MinimumSpanningTree``."""

    def __init__(self, tree: Any, rows: Any) -> None:
        super().__init__(tree)
        self._rows = rows

    @property
    def _mst(self) -> Array:
        return self.to_numpy()

    @property
    def _data(self) -> Any:
        return None if self._rows is None else self._rows.copy()
