"""The hdbscan package's functional interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Array, Metric
from ._estimator import HDBSCAN


def hdbscan(
    X: Any,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    alpha: float = 1.0,
    cluster_selection_epsilon: float = 0.0,
    cluster_selection_persistence: float = 0.0,
    max_cluster_size: int | None = 0,
    metric: Metric = "minkowski",
    p: float | None = 2,
    leaf_size: int = 40,
    algorithm: str = "best",
    memory: Any = None,
    approx_min_span_tree: bool = True,
    gen_min_span_tree: bool = False,
    core_dist_n_jobs: int | None = None,
    cluster_selection_method: str = "eom",
    allow_single_cluster: bool = False,
    match_reference_implementation: bool = False,
    cluster_selection_epsilon_max: float = np.inf,
    **kwargs: Any,
) -> tuple[Array, ...]:
    """Return labels, probabilities, persistence, and the condensed, single-linkage and spanning trees.

    Parameters are those of `HDBSCAN`, but the default metric is minkowski, so that `p` takes effect.
    """
    params = {name: value for name, value in locals().items() if name not in ("X", "kwargs")}
    if metric == "minkowski" and p is None:
        raise TypeError('p must be a number with metric="minkowski", but is None')
    model = HDBSCAN(**params, **kwargs).fit(X)
    trees = model.condensed_tree_, model.single_linkage_tree_, model.minimum_spanning_tree_
    return (
        model.labels_,
        model.probabilities_,
        model.cluster_persistence_,
        *(tree.to_numpy() for tree in trees),
    )
