"""OPTICS, and cluster extraction from its ordering."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._cache import cached_attribute
from ._call import call_core
from ._types import Floats, Integers, Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class XiClusters(NamedTuple):
    """The clusters that the xi method extracts from a reachability plot."""

    #: Each row's innermost cluster, numbered along the ordering. Noise is -1.
    labels: Integers
    #: The first and last position in the ordering of every cluster. Children precede their parents.
    hierarchy: Integers


class Reachability:
    """The result of `rhdb.optics`. Clusters of any density can be extracted without another fit.

    Array attributes belong to the caller: editing one affects no other attribute or method.
    """

    def __init__(self, parts: _core._Ordering, extraction: dict[str, Any]) -> None:
        # Methods read only private state, because the caller may have edited the public arrays.
        self._parts, self._extraction = parts, extraction

    @cached_attribute
    def ordering(self) -> Integers:
        """The row indices in processing order. Excluded rows, such as those with a NaN, are last."""
        return self._parts[0].copy()

    @cached_attribute
    def reachability(self) -> Floats:
        """Each row's distance to its predecessor, or the predecessor's core distance if that is larger.

        It is infinite for a row without a predecessor.
        """
        return self._parts[1].copy()

    @cached_attribute
    def core_distances(self) -> Floats:
        """Each row's distance to its `min_samples`-th nearest row, or infinity if that exceeds `max_eps`."""
        return self._parts[2].copy()

    @cached_attribute
    def predecessor(self) -> Integers:
        """For each row, the earliest processed row from which it has its reachability, or -1."""
        return self._parts[3].copy()

    @cached_attribute
    def labels(self) -> Integers:
        """The labels from `xi` with the fitted options. Noise is -1, and non-finite rows are -2 or -3."""
        return self._clusters.labels.copy()

    @cached_attribute
    def hierarchy(self) -> Integers:
        """The hierarchy from `xi` with the fitted options."""
        return self._clusters.hierarchy.copy()

    @cached_attribute
    def _clusters(self) -> XiClusters:
        return XiClusters(*_core.optics_xi(self._parts, self._extraction))

    def _set_clusters(self, labels: Integers, hierarchy: Integers) -> None:
        """Replaces the default clusters, before their first use, by copies of an estimator's."""
        self._clusters = XiClusters(labels.copy(), hierarchy.copy())

    def xi(
        self,
        xi: float = 0.05,
        min_cluster_size: float | None = None,
        *,
        predecessor_correction: bool = True,
    ) -> XiClusters:
        """Extract the clusters that steep areas of the plot enclose. Parameters are as in `rhdb.optics`."""
        options = {
            "xi": xi,
            "min_cluster_size": min_cluster_size,
            "predecessor_correction": predecessor_correction,
        }
        return XiClusters(*_core.optics_xi(self._parts, self._extraction | options))

    def cut(self, eps: float) -> Integers:
        """Extract DBSCAN-like labels at `eps`, which is at most `max_eps`, numbered along the ordering.

        Core rows are clustered as by DBSCAN. A border row that precedes its cluster in the ordering is noise.
        """
        return _core.optics_cut(self._parts, self._extraction | {"eps": eps})

    def plot(self, labels: Any = None, *, ax: Axes | None = None, log: bool = False, **style: Any) -> Axes:
        """Draw reachability along the ordering, colored by cluster. Requires matplotlib.

        Parameters
        ----------
        labels : array of shape (n_rows,), optional
            Labels from `xi` or `cut`, or categories; by default the fitted labels. Noise is gray.
        ax : matplotlib Axes, optional
            The axes to draw on; by default those of a new figure.
        log : bool
            Use a logarithmic scale, which shows clusters of very different densities.
        **style
            As in `Clustering.plot`. The names of labels appear only in a legend.
        """
        from ._plots.reachability import plot_reachability

        ordering, reachability = self._parts[:2]
        return plot_reachability(ordering, reachability, self._clusters.labels, labels, ax, log, style)

    def __getstate__(self) -> dict[str, Any]:
        clusters = self._clusters._asdict() if "_clusters" in vars(self) else {}
        return {"_parts": self._parts, "_extraction": self._extraction, **clusters}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In a pickle of version 0.1.0, the arrays in `_parts` are also an estimator's public attributes.
        self._parts, self._extraction = deepcopy(state["_parts"]), state["_extraction"]
        if "labels" in state and "hierarchy" in state:
            self._set_clusters(state["labels"], state["hierarchy"])

    def __repr__(self) -> str:
        cluster_count = int(self._clusters.labels.max(initial=-1)) + 1
        return f"<rhdb.Reachability: {len(self._parts[0]):,} rows, {cluster_count} clusters>"


def optics(
    X: Any,
    min_samples: float = 5,
    *,
    max_eps: float = float("inf"),
    xi: float = 0.05,
    min_cluster_size: float | None = None,
    predecessor_correction: bool = True,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: bool = False,
) -> Reachability:
    """Order the rows of `X` by OPTICS, exactly.

    The ordering starts at row 0 and continues with the unprocessed row of minimum reachability, or the
    lowest such row on a tie. If no row is reachable, it restarts at the lowest unprocessed row.

    Parameters
    ----------
    X : array, frame, tensor or sparse matrix, of shape (n_rows, n_columns)
        The rows, or with ``metric="precomputed"`` their distances. It is never modified.
    min_samples : int or float
        The number of rows within a core distance, **including the row itself**: at least 2, or a
        fraction of the rows.
    max_eps : float
        The maximum distance between neighbors. The default, infinity, is no slower.
    xi : float
        For the labels: the minimum relative change in reachability between rows at a cluster's boundary.
    min_cluster_size : int or float, optional
        For the labels: the minimum row count of a cluster, or a fraction. By default `min_samples`.
    predecessor_correction : bool
        For the labels: drop rows from a cluster's end that were reached from outside it.
    metric, p, metric_params, algorithm, n_jobs, progress
        As for `hdbscan`. The engine must be exact.

    Examples
    --------
    >>> result = optics([[1, 2], [2, 5], [8, 7], [3, 6], [8, 8], [7, 3], [4, 5]], min_samples=2)
    >>> result.ordering.tolist()
    [0, 1, 3, 6, 5, 2, 4]
    >>> result.cut(2.0).tolist()
    [-1, 0, 1, 0, 1, -1, 0]
    """
    options = dict(locals())
    extraction = {
        name: options[name] for name in ("xi", "min_cluster_size", "predecessor_correction", "n_jobs")
    }
    extraction["is_haversine"] = metric == "haversine"
    return Reachability(call_core(_core.optics, options), extraction)
