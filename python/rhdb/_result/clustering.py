"""The public interface of an HDBSCAN result. Its methods delegate to the sibling modules."""

from __future__ import annotations

from functools import partial
from types import EllipsisType
from typing import Any, overload

from .. import _core
from .._cache import cached_attribute
from .._input.metadata import InputMetadata
from .._input.supervision import convert_known_labels, convert_row_pairs
from .._layout import Layout
from .._trees import CondensedTree, SingleLinkageTree, SpanningTree
from .._types import Array, Floats, Integers, Metric
from .base import ClusterResult
from .branches import Branches
from .centers import build_member_weights, compute_means
from .dbscan import DbscanClusters
from .display import format_summary, get_plot_coordinates
from .insertion import insert_rows
from .layers import Layers
from .matching import LabelMatch, match_clusters
from .queries import Prediction, TopMembership, compute_membership, compute_top_membership, predict_rows


class Clustering(ClusterResult):
    """The result of `rhdb.hdbscan`. Attributes are computed on first use.

    Array attributes belong to the caller: editing one affects no other attribute or method.

    New rows `Y` can have any type that `X` can, and must have the same columns. After a fit on precomputed
    distances, each row of `Y` holds a new row's distances to all fitted rows.
    """

    def __init__(
        self, core: _core.Clustering, labels: Integers, probabilities: Floats, metadata: InputMetadata
    ) -> None:
        self._core: _core.Clustering = core
        self._source = metadata
        self._labels = labels
        self._probabilities = probabilities

    @cached_attribute
    def labels(self) -> Integers:
        """Each row's cluster. Clusters are numbered by descending size, then by their lowest row.

        Noise is -1, a row with an infinity -2, and a row with a NaN -3.
        """
        return self._labels.copy()

    @cached_attribute
    def probabilities(self) -> Floats:
        """Each row's strength of membership in its cluster, from 0 (noise) to 1. NaN for a row with a NaN."""
        return self._probabilities.copy()

    @property
    def algorithm(self) -> str:
        """The engine that the fit used."""
        return self._core.algorithm()

    @property
    def approximate(self) -> bool:
        """Whether the engine was "nn_descent", or the `layout` used approximate neighbors."""
        return self._core.is_approximate()

    @cached_attribute
    def layout(self) -> Layout | None:
        """The layout that `rhdb.cluster_embeddings` clustered. None for any other fit."""
        core = _core.get_layout(self._core, self._core.n_jobs())
        return None if core is None else Layout(core, self._source)

    @property
    def min_cluster_size(self) -> int:
        """The minimum number of rows in a cluster."""
        return self._core.min_cluster_size()

    @property
    def min_samples(self) -> int:
        """The number of rows within a core distance, including the row itself."""
        return self._core.min_samples()

    @cached_attribute
    def outlier_scores(self) -> Floats:
        """Each row's GLOSH score, from 0 (at a density peak) to 1. NaN for a row with a NaN."""
        return self._core.outlier_scores()

    @cached_attribute
    def persistence(self) -> Floats:
        """Each cluster's stability, divided by its size and by the hierarchy's largest lambda: 0 to 1."""
        return self._core.persistence()

    @cached_attribute
    def score(self) -> float:
        """How well separated the clusters are, from 0 to 1.

        It is comparable between parameters on one data set, not between data sets.
        """
        return _core.score(self._core)

    @cached_attribute
    def core_distances(self) -> Floats:
        """Each row's distance to its `min_samples`-th nearest row, including itself."""
        return self._core.spanning_tree().core_distances()

    @cached_attribute
    def linkage(self) -> Floats:
        """The single-linkage hierarchy, as a SciPy linkage matrix."""
        return self._core.spanning_tree().linkage()

    @cached_attribute
    def spanning_tree(self) -> SpanningTree:
        """The minimum spanning tree of mutual reachability."""
        get_coordinates = partial(get_plot_coordinates, self._core, self._source)
        return SpanningTree(self._core.spanning_tree(), self._labels, get_coordinates)

    @cached_attribute
    def single_linkage_tree(self) -> SingleLinkageTree:
        """The hierarchy as binary merges."""
        return SingleLinkageTree(self._core.spanning_tree().linkage(), self._labels)

    @cached_attribute
    def condensed_tree(self) -> CondensedTree:
        """Every cluster of the hierarchy, and the lambda at which each row leaves it."""
        return CondensedTree(*_core.condensed_tree(self._core))

    @cached_attribute
    def exemplars(self) -> list[Integers]:
        """For each cluster, the indices of the rows at its density peaks."""
        return _core.exemplars(self._core)

    def _compute_means(self, rows: Any) -> Floats:
        """Returns each cluster's weighted mean of `rows`, which has one row per fitted row."""
        return compute_means(build_member_weights(self._core, self._labels, self._probabilities), rows)

    def predict(self, Y: Any = None, *, assign_noise: bool = False, progress: bool = False) -> Prediction:
        """Predict labels and probabilities of the new rows `Y`, or by default of the fitted rows.

        A row attaches to the fitted row of minimum mutual reachability, and the hierarchy is not modified.
        Predicting a fitted row returns exactly its fitted label and probability.

        With `assign_noise`, a noise row gets the label of the nearest cluster member, which is also its
        strongest `membership`. Its probability stays 0.

        >>> import rhdb
        >>> result = rhdb.hdbscan([[0], [1], [2], [3], [20], [21], [22]], min_cluster_size=3)
        >>> labels, probabilities = result.predict([[1.5], [90]])
        >>> labels.tolist(), result.predict([[1.5], [90]], assign_noise=True).labels.tolist()
        ([0, -1], [0, 1])
        """
        prediction = predict_rows(self._core, self._source, Y, assign_noise, progress)
        return Prediction(prediction.labels, prediction.probabilities)

    def predict_outlier_scores(self, Y: Any, *, progress: bool = False) -> Floats:
        """Predict GLOSH scores of the new rows `Y`, on the scale of `outlier_scores`."""
        return predict_rows(self._core, self._source, Y, False, progress).outlier_scores

    @overload
    def membership(self, Y: Any = None, *, top: None = None, progress: bool = False) -> Floats: ...
    @overload
    def membership(self, Y: Any = None, *, top: int, progress: bool = False) -> TopMembership: ...
    def membership(self, Y: Any = None, *, top: int | None = None, progress: bool = False) -> Any:
        """Compute soft membership of `Y`, or by default of the fitted rows: shape (n_rows, n_clusters).

        A member's strongest cluster is its own, and its strengths sum to its probability. A noise row's
        strongest cluster is that of the nearest member. No row sums to more than 1.

        With `top`, returns the labels and strengths of each row's `top` strongest clusters.

        >>> import rhdb
        >>> result = rhdb.hdbscan([[0], [1], [2], [3], [20], [21], [22]], min_cluster_size=3)
        >>> result.membership([[1.5], [14]]).round(2).tolist()
        [[1.0, 0.0], [0.01, 0.24]]
        >>> result.membership([[1.5], [14]], top=1).labels.tolist()
        [[0], [1]]
        """
        if top is None:
            return compute_membership(self._core, self._source, Y, len(self._labels), progress)
        return compute_top_membership(self._core, self._source, Y, top, progress)

    def recut(
        self,
        min_cluster_size: int | EllipsisType = ...,
        *,
        cluster_selection_method: str | EllipsisType = ...,
        cluster_selection_epsilon: float | EllipsisType = ...,
        cluster_selection_epsilon_max: float | EllipsisType = ...,
        cluster_selection_persistence: float | EllipsisType = ...,
        max_cluster_size: int | EllipsisType | None = ...,
        allow_single_cluster: bool | EllipsisType = ...,
        n_clusters: int | None = None,
        known_labels: Any = ...,
        cannot_link: Any = ...,
    ) -> Clustering:
        """Select clusters again from the same tree. The result equals a fit with the same `min_samples`.

        Options are those of `rhdb.hdbscan`, and omitted ones keep their values.

        Parameters
        ----------
        n_clusters : int, optional
            Select exactly this many clusters, as large and well separated as possible, instead of using the
            selection method. Other branches become noise. A later recut does not inherit it.
        known_labels : integers or strings of shape (n_rows,), or None
            Select the clusters that agree best with these classes. Negative and missing values are unknown.
            Where the labels do not decide, the selection method does. None removes earlier labels.
        cannot_link : row indices of shape (n_pairs, 2), or None
            Select no cluster that contains both rows of a pair. None removes earlier pairs.

        Examples
        --------
        >>> import rhdb
        >>> result = rhdb.hdbscan([[0], [1], [5], [6], [40], [41], [45], [46]], min_cluster_size=2)
        >>> result.n_clusters, result.recut(min_cluster_size=3).n_clusters
        (4, 2)
        >>> result.recut(n_clusters=2).labels.tolist()
        [0, 0, 0, 0, 1, 1, 1, 1]
        >>> result.recut(known_labels=[7, -1, 7, -1, -1, -1, -1, -1]).labels.tolist()
        [0, 0, 0, 0, 1, 1, 2, 2]
        """
        options = {name: value for name, value in locals().items() if value is not ... and value is not self}
        if options.get("known_labels") is not None:
            options["known_labels"] = convert_known_labels(known_labels)
        if options.get("cannot_link") is not None:
            options["cannot_link"] = convert_row_pairs(cannot_link)
        return Clustering(*_core.recut(self._core, options), self._source)

    def detect_branches(
        self,
        min_branch_size: int | None = None,
        *,
        branch_detection_method: str = "full",
        label_sides_as_branches: bool = False,
        branch_selection_method: str = "eom",
        branch_selection_epsilon: float = 0.0,
        branch_selection_persistence: float = 0.0,
        max_branch_size: int | None = None,
        allow_single_branch: bool = False,
        progress: bool = False,
    ) -> Branches:
        """Divide each cluster into its center and its branches, such as the arms of a Y (FLASC).

        It requires dense feature vectors. `min_branch_size` defaults to `min_cluster_size`.
        `branch_detection_method` is "full", or "core", which separates closer branches and is more sensitive
        to noise. A cluster with only two branches is divided only with `label_sides_as_branches`.

        The other options are the selection options of `rhdb.hdbscan`, for a hierarchy whose lambda is the
        distance from the cluster's centroid: `branch_selection_persistence` is a minimum branch length.

        >>> import rhdb
        >>> cross = [row for x in range(1, 6) for row in ([x, 0], [0, x], [-x, 0], [0, -x])]
        >>> result = rhdb.hdbscan([*cross, [0, 0], [50, 0], [51, 0], [52, 0]], 3, min_samples=2)
        >>> result.labels[16:].tolist(), result.detect_branches().labels[16:].tolist()
        ([0, 0, 0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 0, 5, 5, 5])
        """
        options = {name: value for name, value in locals().items() if name not in ("self", "progress")}
        return Branches(self, options, progress)

    def insert_rows(self, Y: Any, *, sample_weight: Any = None, progress: bool = False) -> Clustering:
        """Return the result of a fit on the fitted rows followed by `Y`, bit for bit. This one is unchanged.

        The spanning tree is updated where that is cheaper than a new fit. `sample_weight` has the weights of
        `Y`, which are 1 by default. Under seuclidean and mahalanobis, the first fit's statistics are kept.
        After a float32 fit under cosine or correlation, `Y` is rounded to float32.

        >>> import rhdb
        >>> result = rhdb.hdbscan([[0], [1], [2], [20]], min_cluster_size=3)
        >>> result.insert_rows([[21], [22]]).labels.tolist()
        [0, 0, 0, 1, 1, 1]
        """
        return Clustering(
            *insert_rows(self._core, self._source, len(self._labels), Y, sample_weight, progress)
        )

    def match_labels(
        self, previous: Clustering | LabelMatch | None = None, *, keys: Any = None, previous_keys: Any = None
    ) -> LabelMatch:
        """Give the clusters persistent ids, from the rows that they share with those of `previous`.

        `previous` is the last match of a chain, or a result whose labels are the first ids. Without it, this
        result starts a chain. An id is never reused.

        By default rows are identified by position, so the previous rows must come first. With `keys`, one
        unique integer, string, UUID, time or tuple per row, rows may also be removed or reordered. A match
        stores its keys; a `Clustering` as `previous` needs `previous_keys`.

        >>> import rhdb
        >>> first = rhdb.hdbscan([[0], [1], [2], [20], [21], [22]], min_cluster_size=3)
        >>> second = first.insert_rows([[23]])
        >>> second.labels.tolist(), second.match_labels(first).labels.tolist()
        ([1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1])
        """
        source = previous._core if isinstance(previous, Clustering) else previous
        return match_clusters(self._core, source, keys, previous_keys)

    def find_layers(
        self,
        *,
        min_cluster_size: int | None = None,
        min_size_ratio: float = 2.0,
        max_layers: int | None = None,
    ) -> Layers[Clustering]:
        """Find the persistent scales of the hierarchy: nested clusterings, the finest first.

        Each layer is the leaves of the condensed tree at one `min_cluster_size`. The selection options of
        this result have no effect.

        Parameters
        ----------
        min_cluster_size : int, optional
            The smallest size to consider. By default, the smaller of `min_cluster_size` and `min_samples`.
        min_size_ratio : float
            The minimum ratio between the `min_cluster_size` of two layers. With 1, every local maximum of
            the persistence is a layer.
        max_layers : int, optional
            Keep only this many layers, the most persistent.

        Examples
        --------
        >>> import rhdb
        >>> X = [[start + offset] for start in (0, 10, 90, 100) for offset in range(4)]
        >>> layers = rhdb.hdbscan(X, min_cluster_size=2).find_layers()
        >>> [layer.n_clusters for layer in layers], layers.parents[0].tolist()
        ([4, 2], [0, 0, 1, 1])
        """
        options = {name: value for name, value in locals().items() if value is not self}
        return Layers(self, *_core.find_scales(self._core, options))

    def cut(self, distance: float, min_cluster_size: int | None = None) -> Integers:
        """Label the rows by a flat cut of the hierarchy: DBSCAN at ``eps=distance``, without border rows.

        Components with fewer than `min_cluster_size` rows, by default the fitted value, are noise.

        >>> import rhdb
        >>> rhdb.hdbscan([[0], [1], [2], [10], [13]], min_cluster_size=2).cut(1.0).tolist()
        [0, 0, 0, -1, -1]
        """
        return _core.cut(self._core, {"distance": distance, "min_cluster_size": min_cluster_size})

    def cut_clusters(self, distance: float, min_cluster_size: int | None = None) -> DbscanClusters:
        """Return the clusters of `cut` as a result with sizes, centers, prediction, plots and saving.

        >>> import rhdb
        >>> clusters = rhdb.hdbscan([[0], [1], [2], [10], [13]], min_cluster_size=2).cut_clusters(3.0)
        >>> clusters.sizes.tolist(), clusters.predict([[11], [50]]).labels.tolist()
        ([3, 2], [1, -1])
        """
        options = {"distance": distance, "min_cluster_size": min_cluster_size}
        return DbscanClusters(*_core.cut_clusters(self._core, options), self._source)

    def _get_row_columns(self) -> dict[str, Array]:
        return {"probability": self._probabilities, "outlier_score": self._core.outlier_scores()}

    def _get_cluster_columns(self) -> dict[str, Array]:
        return super()._get_cluster_columns() | {"persistence": self._core.persistence()}

    def _get_parameters(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("min_cluster_size", "min_samples", "metric", "algorithm")
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, self._get_pickle_arguments()

    def __repr__(self) -> str:
        engine = self.algorithm + " (approximate)" * self.approximate
        return f"<rhdb.Clustering: {format_summary(self._labels, self.n_clusters, engine)}>"


def _unpickle(
    data: bytes, metric: Metric | None, params: dict[str, Any], n_jobs: int | None, index: Any = None
) -> Clustering:
    """Restores a `Clustering` from the arguments that its `__reduce__` stored."""
    (core, labels, probabilities), notes = _core.from_bytes(data, {"n_jobs": n_jobs})
    return Clustering(core, labels, probabilities, InputMetadata.from_notes(notes, metric, params, index))
