"""The hdbscan package's `validity_index`, implemented on `rhdb.validity`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Floats, Metric
from .._validity import validity


def validity_index(
    X: Any,
    labels: Any,
    metric: Metric = "euclidean",
    d: float | None = None,
    per_cluster_scores: bool = False,
    mst_raw_dist: bool = False,
    verbose: bool = False,
    **kwd_args: Any,
) -> float | tuple[float, Floats]:
    """Compute DBCV with `rhdb.validity`. Extra keywords are passed to the metric.

    As in the hdbscan package, `d` is used only for precomputed distances, and per-cluster scores are
    indexed by label. An unused label has the score NaN.
    """
    if metric == "precomputed" and d is None:
        raise ValueError('d is required with metric="precomputed". Pass the number of feature columns as d')
    dimensions = d if metric == "precomputed" else None
    score, cluster_scores = validity(
        X,
        labels,
        per_cluster=True,
        metric=metric,
        metric_params=kwd_args,
        dimensions=dimensions,
        raw_distances=mst_raw_dist,
    )
    cluster_labels = np.unique(np.asarray(labels, np.int64))
    cluster_labels = cluster_labels[cluster_labels >= 0]
    if verbose:
        for label, cluster_score in zip(cluster_labels, cluster_scores, strict=True):
            print(f"Cluster {label}: validity {cluster_score}")
    if not per_cluster_scores:
        return score
    scores_by_label = np.full(cluster_labels.max(initial=-1) + 1, np.nan)
    scores_by_label[cluster_labels] = cluster_scores
    return score, scores_by_label
