"""The hdbscan package's flat clusterings: an epsilon is searched that yields a given number of clusters.

`rhdb.Clustering.recut` with `n_clusters` is not limited to the cuts that one epsilon can express.
"""

from __future__ import annotations

import warnings
from bisect import bisect_left
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np

from .._result import Clustering
from .._types import Floats
from ._estimator import HDBSCAN
from ._prediction_data import PredictionData
from .prediction import all_points_membership_vectors, approximate_predict, membership_vector

__all__ = [
    "HDBSCAN_flat",
    "all_points_membership_vectors_flat",
    "approximate_predict_flat",
    "membership_vector_flat",
]

#: The frames from `_select_options` to the caller of a public function.
_WARNING_STACK_LEVEL = 4
#: The largest epsilon exceeds the first split by this fraction, which covers the rounding of a lambda.
_SPLIT_MARGIN = 1e-9


def HDBSCAN_flat(
    X: Any,
    n_clusters: int | None = None,
    cluster_selection_epsilon: float = 0.0,
    clusterer: HDBSCAN | None = None,
    inplace: bool = False,
    **kwargs: Any,
) -> HDBSCAN:
    """Fit `clusterer`, or ``HDBSCAN(**kwargs)``, and select `n_clusters` clusters.

    The returned model's `cluster_selection_epsilon` and `cluster_selection_method` reproduce its labels.
    `clusterer` is copied unless `inplace` is true.

    >>> X = [[0], [1], [5], [6], [40], [41], [45], [46]]
    >>> model = HDBSCAN_flat(X, n_clusters=2, min_cluster_size=2, min_samples=1)
    >>> model.labels_.tolist(), round(model.cluster_selection_epsilon)
    ([0, 0, 0, 0, 1, 1, 1, 1], 19)
    """
    if n_clusters is not None and cluster_selection_epsilon:
        message = (
            f"cluster_selection_epsilon={cluster_selection_epsilon} is ignored, because n_clusters is set"
        )
        warnings.warn(message, stacklevel=2)
    model = HDBSCAN(**kwargs) if clusterer is None else clusterer if inplace else copy(clusterer)
    flat_model = _recut_model(model.fit(X), n_clusters, cluster_selection_epsilon or None, None)
    model.__dict__.update(vars(flat_model))
    return model


def approximate_predict_flat(
    clusterer: HDBSCAN,
    points_to_predict: Any,
    n_clusters: int | None = None,
    cluster_selection_epsilon: float | None = None,
    prediction_data: PredictionData | None = None,
    return_prediction_data: bool = False,
) -> tuple[Any, ...]:
    """Predict labels and probabilities of new rows under another selection, without changing `clusterer`.

    With `return_prediction_data`, also returns that selection, which later calls accept as `prediction_data`.
    """
    model = _recut_model(clusterer, n_clusters, cluster_selection_epsilon, prediction_data)
    outputs = approximate_predict(model, points_to_predict)
    return (*outputs, model.prediction_data_) if return_prediction_data else outputs


def membership_vector_flat(
    clusterer: HDBSCAN,
    points_to_predict: Any,
    prediction_data: PredictionData | None = None,
    n_clusters: int | None = None,
    cluster_selection_epsilon: float = 0.0,
) -> Floats:
    """Compute soft membership of new rows under another selection, with one column per cluster."""
    model = _recut_model(clusterer, n_clusters, cluster_selection_epsilon or None, prediction_data)
    return membership_vector(model, points_to_predict)


def all_points_membership_vectors_flat(
    clusterer: HDBSCAN,
    prediction_data: PredictionData | None = None,
    n_clusters: int | None = None,
    cluster_selection_epsilon: float | None = None,
) -> Floats:
    """Compute soft membership of the fitted rows under another selection, with one column per cluster."""
    model = _recut_model(clusterer, n_clusters, cluster_selection_epsilon, prediction_data)
    return all_points_membership_vectors(model)


def _recut_model(
    model: HDBSCAN, n_clusters: int | None, epsilon: float | None, prediction_data: PredictionData | None
) -> HDBSCAN:
    """Returns a copy of `model` with the selection of `prediction_data`, else `n_clusters`, else `epsilon`.

    Returns `model` itself if all three are None.
    """
    result = model._result
    options: dict[str, Any] = {}
    if prediction_data is not None:
        result = prediction_data._result
    elif n_clusters is not None:
        options = _select_options(result, model.cluster_selection_method, n_clusters)
    elif epsilon is not None:
        options = {"cluster_selection_epsilon": epsilon}
    else:
        return model
    recut_model = copy(model).set_params(**options)
    recut_model._set_result(result.recut(**options) if options else result)
    return recut_model


def _select_options(result: Clustering, method: str, n_clusters: int) -> dict[str, Any]:
    """Returns the selection method and the epsilon that yield `n_clusters`, or warns if there are none."""
    if not isinstance(n_clusters, Integral) or n_clusters < 1:
        raise ValueError(f"n_clusters must be an integer of at least 1, but is {n_clusters!r}")

    def count_clusters(epsilon: float) -> int:
        return result.recut(cluster_selection_method=method, cluster_selection_epsilon=epsilon).n_clusters

    if method == "eom" and (max_count := count_clusters(0.0)) < n_clusters:
        message = f'Cannot predict more than {max_count} clusters with "eom", so the method is "leaf" instead'
        warnings.warn(message, stacklevel=_WARNING_STACK_LEVEL)
        method = "leaf"
    epsilons = _list_epsilons(result)
    if n_clusters > 1 and len(epsilons) > 1:
        del epsilons[0]  # It is above the first split, so it can only add the count 1.
    # The count never decreases along the descending candidates.
    epsilon = epsilons[bisect_left(epsilons, n_clusters, hi=len(epsilons) - 1, key=count_clusters)]
    if (count := count_clusters(epsilon)) != n_clusters:
        message = (
            f"no cluster_selection_epsilon yields n_clusters={n_clusters}, so there are {count} clusters"
        )
        warnings.warn(message, stacklevel=_WARNING_STACK_LEVEL)
    return {"cluster_selection_method": method, "cluster_selection_epsilon": epsilon}


def _list_epsilons(result: Clustering) -> list[float]:
    """Returns one epsilon above, between and below the distances at which clusters split, descending."""
    table = result.condensed_tree.to_numpy()
    births = np.unique(table["lambda_val"][table["child"] >= len(result._labels)])
    distances = 1 / births[births > 0]
    # A midpoint is on the same side of both splits however their distances are rounded.
    midpoints = (distances[:-1] + distances[1:]) / 2
    return [*(distances[:1] * (1 + _SPLIT_MARGIN)).tolist(), *midpoints.tolist(), 0.0]
