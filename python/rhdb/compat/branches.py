"""The hdbscan package's branch detection. It does not require ``branch_detection_data=True``."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from .. import _trees
from .._input.distances import to_feature_matrix
from .._input.metadata import InputMetadata
from .._input.metrics import resolve_metric
from .._result import Branches
from .._result.branches import BranchTree
from .._types import Array, Floats, Integers
from ._approximation_graph import ApproximationGraph
from ._branch_conversion import convert_outputs, detect_branches, list_graph_edges
from ._estimator import HDBSCAN
from ._trees import CondensedTree, SingleLinkageTree

__all__ = ["BranchDetector", "approximate_predict_branch", "detect_branches_in_clusters"]


class BranchDetector(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """`rhdb.Clustering.detect_branches`, with the parameters and attributes of ``hdbscan.BranchDetector``.

    The size and selection parameters apply to branches, and those that are None take the clusterer's
    values. `result_` is the `rhdb.Branches`.
    """

    def __init__(
        self,
        branch_detection_method: str = "full",
        label_sides_as_branches: bool = False,
        min_cluster_size: int | None = None,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool | None = None,
        cluster_selection_method: str | None = None,
        cluster_selection_epsilon: float = 0.0,
        cluster_selection_persistence: float = 0.0,
    ) -> None:
        self.branch_detection_method = branch_detection_method
        self.label_sides_as_branches = label_sides_as_branches
        self.min_cluster_size = min_cluster_size
        self.max_cluster_size = max_cluster_size
        self.allow_single_cluster = allow_single_cluster
        self.cluster_selection_method = cluster_selection_method
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.cluster_selection_persistence = cluster_selection_persistence

    def fit(self, clusterer: HDBSCAN, labels: Any = None, probabilities: Any = None) -> BranchDetector:
        """Detect branches in the clusters of the fitted `clusterer`, or in those that `labels` defines."""
        self.result_ = branches = detect_branches(clusterer, labels, probabilities, self.get_params())
        # The shallow copy keeps the detector bound to this fit if the clusterer is refitted.
        self._clusterer = copy(clusterer)
        (
            self.labels_,
            self.probabilities_,
            self.cluster_labels_,
            self.cluster_probabilities_,
            self.branch_labels_,
            self.branch_probabilities_,
        ) = convert_outputs(branches._copy_outputs(), branches._core.branch_counts())
        self.branch_persistences_ = tuple(branches._core.persistence())
        self.centralities_ = branches._core.centralities()
        self.cluster_points_ = tuple(branches._core.members())
        return self

    def fit_predict(self, clusterer: HDBSCAN, labels: Any = None, probabilities: Any = None) -> Integers:
        """Call `fit` and return `labels_`."""
        return self.fit(clusterer, labels, probabilities).labels_

    @property
    def _result(self) -> Branches:
        check_is_fitted(self)
        return self.result_

    def weighted_centroid(self, label_id: int, data: Any = None) -> Floats:
        """Return the probability-weighted mean of the rows with a label. `data` replaces the fitted rows."""
        rows, weights = self._gather_members(label_id, data)
        return np.asarray(np.average(rows, axis=0, weights=weights))

    def weighted_medoid(self, label_id: int, data: Any = None) -> Floats:
        """Return the row of a label with the smallest probability-weighted distance to its other rows."""
        rows, weights = self._gather_members(label_id, data)
        options = self._clusterer._get_metric_options(
            rows, self._clusterer.metric, self._clusterer._metric_kwargs
        )
        metric, params = resolve_metric(options["metric"], options["p"], options["metric_params"])
        metadata = InputMetadata(rows=rows, metric=metric, params=params)
        return np.array(rows[metadata.find_medoid(np.arange(len(rows)), weights)])

    def _gather_members(self, label_id: int, data: Any) -> tuple[Array, Floats]:
        """Returns the coordinates and the probabilities of the rows with the label `label_id`."""
        labels, probabilities, *_ = self._result._copy_outputs()
        if label_id < 0 or label_id not in labels:
            raise ValueError(f"label_id must be a label from 0 to {labels.max()}, but is {label_id}")
        rows: Any = self._clusterer._raw_data if data is None else to_feature_matrix(data, "data")
        if rows.shape[0] != len(labels):
            raise ValueError(f"data must have one row per fitted row, {len(labels)}, but has {rows.shape[0]}")
        members = np.flatnonzero(labels == label_id)
        return self._clusterer._take_rows(rows, members), probabilities[members]

    @property
    def approximation_graph_(self) -> ApproximationGraph:
        """The graph of each cluster. The full graph can have a quadratic number of edges."""
        core = self._result._core
        outputs = convert_outputs(self._result._copy_outputs(), core.branch_counts())
        graphs = list_graph_edges(self._result)
        return ApproximationGraph(graphs, outputs, core.centralities(), self._clusterer._raw_data)

    @property
    def condensed_trees_(self) -> list[CondensedTree]:
        """Each cluster's branch hierarchy. Row ids are positions in `cluster_points_`."""
        return [CondensedTree(BranchTree(*arrays)) for arrays in self._result._core.condensed_trees()]

    @property
    def linkage_trees_(self) -> list[SingleLinkageTree]:
        """Each cluster's branch hierarchy as binary merges. Row ids are positions in `cluster_points_`."""
        core, branch_labels = self._result._core, self._result._copy_outputs().branch_labels
        return [
            SingleLinkageTree(
                _trees.SingleLinkageTree(linkage, branch_labels[rows]), partial(_cut_linkage, linkage)
            )
            for linkage, rows in zip(core.linkages(), core.members(), strict=True)
        ]

    @property
    def exemplars_(self) -> list[list[Floats] | None]:
        """For each divided cluster, the coordinates of each branch's tips. None for the others."""
        core, branch_labels = self._result._core, self._result._copy_outputs().branch_labels
        fitted_rows: Any = self._clusterer._raw_data
        exemplars = []
        for tree, rows, count in zip(
            self.condensed_trees_, core.members(), core.branch_counts(), strict=True
        ):
            tips = rows[_find_tips(tree.to_numpy(), len(rows))]
            exemplars.append(
                [fitted_rows[tips[branch_labels[tips] == label]] for label in range(count)] or None
            )
        return exemplars


def detect_branches_in_clusters(
    clusterer: HDBSCAN,
    cluster_labels: Any = None,
    cluster_probabilities: Any = None,
    branch_detection_method: str = "full",
    label_sides_as_branches: bool = False,
    min_cluster_size: int | None = None,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool | None = None,
    cluster_selection_method: str | None = None,
    cluster_selection_epsilon: float = 0.0,
    cluster_selection_persistence: float = 0.0,
) -> tuple[Any, ...]:
    """Return the attributes of a fitted `BranchDetector`, with its graphs and trees as arrays.

    It lists every edge of the graphs, which `BranchDetector.fit` does not, so it can take much longer.
    """
    params = {name: value for name, value in locals().items() if name in BranchDetector().get_params()}
    detector = BranchDetector(**params).fit(clusterer, cluster_labels, cluster_probabilities)
    return (
        detector.labels_,
        detector.probabilities_,
        detector.cluster_labels_,
        detector.cluster_probabilities_,
        detector.branch_labels_,
        detector.branch_probabilities_,
        detector.branch_persistences_,
        tuple(list_graph_edges(detector.result_)),
        tuple(tree.to_numpy() for tree in detector.condensed_trees_),
        tuple(tree.to_numpy() for tree in detector.linkage_trees_),
        detector.centralities_,
        detector.cluster_points_,
    )


def approximate_predict_branch(branch_detector: BranchDetector, points_to_predict: Any) -> tuple[Array, ...]:
    """Predict labels and probabilities of new rows: the final ones, the clusters' and the branches'."""
    branches = branch_detector._result
    return tuple(convert_outputs(branches.predict(points_to_predict), branches._core.branch_counts()))


def _find_tips(table: Array, row_count: int) -> Integers:
    """Returns the rows of the condensed tree `table` that leave a leaf cluster at its maximum lambda."""
    parents, lambdas = table["parent"], table["lambda_val"]
    # The table is sorted by parent and lambda, so a parent's last record has its maximum.
    max_lambdas = lambdas[np.searchsorted(parents, parents, side="right") - 1]
    is_in_leaf = ~np.isin(parents, parents[table["child"] >= row_count])
    return np.asarray(table["child"][is_in_leaf & (lambdas == max_lambdas)])


def _cut_linkage(linkage: Floats, cut_distance: float, min_cluster_size: int) -> Integers:
    """Labels the components of at least `min_cluster_size` rows that the merges below `cut_distance` form."""
    from scipy.cluster.hierarchy import fcluster

    components = (
        fcluster(linkage, np.nextafter(cut_distance, 0), "distance") if len(linkage) else np.zeros(1, int)
    )
    is_large = np.bincount(components) >= min_cluster_size
    return np.asarray(np.where(is_large, np.cumsum(is_large) - 1, -1)[components])
