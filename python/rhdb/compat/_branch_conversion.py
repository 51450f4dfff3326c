"""The hdbscan package's conventions for branch detection, on top of `rhdb.Branches`."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from .._input.arrays import convert_to_vector
from .._result import Branches, BranchPrediction
from .._types import Floats, Integers
from ._estimator import HDBSCAN

#: The native name of each parameter that defaults to the clusterer's.
_INHERITED_PARAMETERS = {
    "min_cluster_size": "min_branch_size",
    "max_cluster_size": "max_branch_size",
    "allow_single_cluster": "allow_single_branch",
    "cluster_selection_method": "branch_selection_method",
}


def detect_branches(clusterer: HDBSCAN, labels: Any, probabilities: Any, params: dict[str, Any]) -> Branches:
    """Detects branches with the `params` of a `BranchDetector`, within `labels` or the fitted clusters."""
    result = clusterer._result
    options = {
        native_name: getattr(clusterer, name) if params[name] is None else params[name]
        for name, native_name in _INHERITED_PARAMETERS.items()
    }
    if not isinstance(size := options["min_branch_size"], Integral) or size < 2:
        raise ValueError(f"min_cluster_size must be an integer of at least 2, but is {size!r}")
    options |= {
        "max_branch_size": options["max_branch_size"] or None,
        "branch_detection_method": params["branch_detection_method"],
        "label_sides_as_branches": params["label_sides_as_branches"],
        "branch_selection_epsilon": params["cluster_selection_epsilon"],
        "branch_selection_persistence": params["cluster_selection_persistence"],
    }
    if labels is None and clusterer.allow_single_cluster and result.n_clusters == 1:
        # The root's rule keeps only the densest rows, which would leave no branches.
        labels = result._labels if clusterer.cluster_selection_epsilon else np.zeros_like(result._labels)
    if labels is not None or probabilities is not None:
        options |= _convert_clusters(clusterer, result._labels if labels is None else labels, probabilities)
    return Branches(result, options)


def _convert_clusters(clusterer: HDBSCAN, labels: Any, probabilities: Any) -> dict[str, Any]:
    """Returns the options for caller-defined clusters. Rows that the fit excluded become noise."""
    is_fitted = clusterer._result._core.weights() > 0
    labels = convert_to_vector(labels, "cluster_labels")
    weights = (
        np.ones(len(labels))
        if probabilities is None
        else convert_to_vector(probabilities, "cluster_probabilities")
    )
    for name, values in ("cluster_labels", labels), ("cluster_probabilities", weights):
        if len(values) != len(is_fitted):
            raise ValueError(
                f"{name} must have one value per fitted row, {len(is_fitted)}, but has {len(values)}"
            )
    if len(invalid := labels[~(np.abs(labels) < len(labels)) | (labels != labels.round())]):
        raise ValueError(
            f"cluster_labels must be integers below the number of rows, but contains {invalid[0]}"
        )
    is_member = is_fitted & (labels >= 0)
    return {
        "cluster_labels": np.where(is_member, labels, -1).astype(np.int64),
        "cluster_probabilities": np.where(is_member, weights, 0.0),
    }


def convert_outputs(outputs: BranchPrediction, branch_counts: Integers) -> BranchPrediction:
    """Applies the package's conventions: outside a divided cluster, the branch is 0 with probability 1."""
    cluster_labels = np.maximum(outputs.cluster_labels, -1)
    # The appended entry is that of noise, whose label is -1.
    is_divided = np.append(branch_counts > 0, False)[cluster_labels]
    return BranchPrediction(
        np.maximum(outputs.labels, -1),
        np.fmax(outputs.probabilities, 0),
        cluster_labels,
        np.fmax(outputs.cluster_probabilities, 0),
        np.where(is_divided, outputs.branch_labels, 0),
        np.where(is_divided, outputs.branch_probabilities, 1.0),
    )


def list_graph_edges(branches: Branches) -> list[Floats]:
    """Returns, for each cluster, the two rows, the centrality and the mutual reachability of each edge."""
    centralities = branches._core.centralities()
    return [
        np.insert(edges, 2, centralities[edges[:, :2].astype(np.intp)].max(axis=1), axis=1)
        for edges in branches._core.graph_edges()
    ]
