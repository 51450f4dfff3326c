"""The hdbscan package's estimator, implemented on `rhdb.hdbscan`."""

from __future__ import annotations

from copy import copy
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._cache import cached_attribute
from .._estimators.hdbscan import FittedHDBSCAN
from .._input.distances import to_feature_matrix
from .._result import Clustering
from .._types import Floats, Integers, Metric
from ._prediction_data import PredictionData
from ._trees import CondensedTree, MinimumSpanningTree, SingleLinkageTree

#: These differ only in speed, so all of them select the fastest exact engine.
_ALGORITHMS = "best", "generic", "prims_kdtree", "prims_balltree", "boruvka_kdtree", "boruvka_balltree"


class _InvalidDataError(ValueError, TypeError):
    """`X` is not numeric. The hdbscan package raises either base class for that, depending on the input."""


class HDBSCAN(FittedHDBSCAN):
    """Exact HDBSCAN, with the parameters and attributes of ``hdbscan.HDBSCAN``.

    As in that package, `min_samples` does **not** count the row itself, non-finite rows are labeled -1, and
    extra keywords are passed to the metric. `algorithm`, `leaf_size`, `memory`, `approx_min_span_tree`,
    `gen_min_span_tree`, `prediction_data` and `branch_detection_data` have no effect: the result is always
    exact, and all attributes are always available. `core_dist_n_jobs` is the `n_jobs` of the whole fit.
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        cluster_selection_persistence: float = 0.0,
        max_cluster_size: int | None = 0,
        metric: Metric = "euclidean",
        alpha: float = 1.0,
        p: float | None = None,
        algorithm: str = "best",
        leaf_size: int = 40,
        memory: Any = None,
        approx_min_span_tree: bool = True,
        gen_min_span_tree: bool = False,
        core_dist_n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        prediction_data: bool = False,
        branch_detection_data: bool = False,
        match_reference_implementation: bool = False,
        cluster_selection_epsilon_max: float = np.inf,
        **kwargs: Any,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.cluster_selection_persistence = cluster_selection_persistence
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.alpha = alpha
        self.p = p
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.approx_min_span_tree = approx_min_span_tree
        self.gen_min_span_tree = gen_min_span_tree
        self.core_dist_n_jobs = core_dist_n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.prediction_data = prediction_data
        self.branch_detection_data = branch_detection_data
        self.match_reference_implementation = match_reference_implementation
        self.cluster_selection_epsilon_max = cluster_selection_epsilon_max
        self._metric_kwargs = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, including the metric's keywords so that `clone` preserves them."""
        return {**super().get_params(deep), **self._metric_kwargs}

    def set_params(self, **params: Any) -> HDBSCAN:
        """Set parameters, including the metric keywords that were passed to the constructor."""
        self._metric_kwargs = {name: params.pop(name, value) for name, value in self._metric_kwargs.items()}
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any = None) -> HDBSCAN:
        """Cluster the rows of `X`. `y` is ignored."""
        try:
            rows = self._begin_fit(X)
        except TypeError as error:
            raise _InvalidDataError(str(error)) from error
        self._check_parameters()
        self._fit(
            X,
            rows,
            **self._convert_sizes(rows.shape[0]),
            **self._get_metric_options(rows, self.metric, self._metric_kwargs),
            max_cluster_size=self.max_cluster_size or None,
            n_jobs=-1 if self.core_dist_n_jobs == 0 else self.core_dist_n_jobs,
        )
        # The result stores rows only after the metric's transform, and the caller may edit `X` later.
        self._raw_data = None if self.metric == "precomputed" else to_feature_matrix(rows).copy()
        self._set_result(self.result_)
        return self

    def _set_result(self, result: Clustering) -> None:
        """Sets the attributes that depend on the selected clusters, and deletes their cached values."""
        for name in "prediction_data_", "exemplars_", "outlier_scores_":
            self.__dict__.pop(name, None)
        self.result_ = result
        self.probabilities_ = np.fmax(result._probabilities, 0)
        self.labels_ = np.maximum(result._labels, -1)

    def _check_parameters(self) -> None:
        """Raises ValueError where the hdbscan package does and `rhdb.hdbscan` does not."""
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(_ALGORITHMS)}, but is {self.algorithm!r}")
        if not isinstance(self.metric, str) and not callable(self.metric):
            raise ValueError(f"metric must be a string or a callable, but is {self.metric!r}")
        for name in "alpha", "cluster_selection_epsilon", "cluster_selection_persistence", "leaf_size":
            if not isinstance(value := getattr(self, name), Real):
                raise ValueError(f"{name} must be a number, but is {value!r}")
        if self.leaf_size < 1:
            raise ValueError(f"leaf_size must be at least 1, but is {self.leaf_size}")

    def _convert_sizes(self, row_count: int) -> dict[str, int]:
        """Returns `min_cluster_size` and `min_samples` for `rhdb.hdbscan`, which counts the row itself."""
        size = self.min_cluster_size
        neighbor_count = size if self.min_samples is None else self.min_samples
        for name, value, minimum in ("min_cluster_size", size, 2), ("min_samples", neighbor_count, 1):
            if not isinstance(value, Integral) or value < minimum:
                raise ValueError(f"{name} must be an integer of at least {minimum}, but is {value!r}")
        if self.match_reference_implementation:
            size, neighbor_count = size + 1, neighbor_count - 1
        return {"min_cluster_size": size, "min_samples": max(1, min(neighbor_count, row_count - 1)) + 1}

    def generate_prediction_data(self) -> None:
        """Do nothing, because every fitted model can predict."""

    def generate_branch_detection_data(self) -> None:
        """Do nothing, because branch detection needs no additional data."""

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Integers:
        """Label the rows by a flat cut of the hierarchy at `cut_distance`. Non-finite rows are -1."""
        return np.maximum(super().dbscan_clustering(cut_distance, min_cluster_size), -1)

    def weighted_cluster_centroid(self, cluster_id: int) -> Floats:
        """Return the mean of a cluster's members, weighted by probability."""
        self._check_has_center(cluster_id)
        return np.array(self._compute_centroids(self._raw_data)[cluster_id])

    def weighted_cluster_medoid(self, cluster_id: int) -> Floats:
        """Return the member with the smallest probability-weighted distance to the other members."""
        self._check_has_center(cluster_id)
        return self._take_rows(self._raw_data, self._result._medoids[[cluster_id]]).ravel()

    def _check_has_center(self, cluster_id: int) -> None:
        cluster_count = self._result.n_clusters
        if not 0 <= cluster_id < cluster_count:
            raise ValueError(
                f"cluster_id must be the label of one of the {cluster_count} clusters, but is {cluster_id}"
            )
        if self._raw_data is None:
            raise ValueError(
                'cluster centers require feature vectors, but the fit used metric="precomputed". '
                "Use result_.exemplars instead"
            )

    @cached_attribute
    def prediction_data_(self) -> PredictionData:
        """The fitted rows, their core distances and the exemplars."""
        return PredictionData(self._result, self._raw_data)

    @cached_attribute
    def exemplars_(self) -> list[Floats]:
        """For each cluster, the coordinates of the rows at its density peaks."""
        return PredictionData(self._result, self._raw_data).exemplars

    @cached_attribute
    def outlier_scores_(self) -> Floats:
        """Each row's GLOSH score, from 0 (at a density peak) to 1."""
        return np.fmin(self._result._core.outlier_scores(), 1)

    @property
    def relative_validity_(self) -> float:
        """`rhdb.Clustering.score`. It has the same purpose as the hdbscan package's, but another formula."""
        return self._result.score

    @property
    def condensed_tree_(self) -> CondensedTree:
        """Every cluster of the hierarchy, and the lambda at which each row leaves it."""
        return CondensedTree(self._result.condensed_tree)

    @property
    def single_linkage_tree_(self) -> SingleLinkageTree:
        """The hierarchy as binary merges."""
        # The shallow copy keeps the tree bound to this fit if the estimator is refitted.
        return SingleLinkageTree(self._result.single_linkage_tree, copy(self).dbscan_clustering)

    @property
    def minimum_spanning_tree_(self) -> MinimumSpanningTree:
        """The minimum spanning tree of mutual reachability."""
        return MinimumSpanningTree(self._result.spanning_tree, self._raw_data)
