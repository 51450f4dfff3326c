"""The hdbscan package's robust single linkage: a flat cut of the HDBSCAN hierarchy."""

from __future__ import annotations

from math import sqrt
from numbers import Integral, Real
from typing import Any

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from .._types import Floats, Integers, Metric
from ._estimator import HDBSCAN
from ._trees import SingleLinkageTree

__all__ = ["RobustSingleLinkage", "robust_single_linkage"]

_DEFAULT_ALPHA = sqrt(2)


class RobustSingleLinkage(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """The components of at least `gamma` rows that mutual reachability below `cut` connects.

    `k` is the `min_samples` of `HDBSCAN`, which also describes the other parameters.

    >>> RobustSingleLinkage(cut=2, k=1, gamma=2).fit_predict([[0], [1], [2], [10], [11], [30]]).tolist()
    [0, 0, 0, 1, 1, -1]
    """

    def __init__(
        self,
        cut: float = 0.4,
        k: int = 5,
        alpha: float = _DEFAULT_ALPHA,
        gamma: int = 5,
        metric: Metric = "euclidean",
        algorithm: str = "best",
        core_dist_n_jobs: int | None = None,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.cut = cut
        self.k = k
        self.alpha = alpha
        self.gamma = gamma
        self.metric = metric
        self.algorithm = algorithm
        self.core_dist_n_jobs = core_dist_n_jobs
        self.metric_params = metric_params

    def fit(self, X: Any, y: Any = None) -> RobustSingleLinkage:
        """Cluster the rows of `X`. `y` is ignored."""
        params = self.get_params(deep=False)
        metric_params = params.pop("metric_params") or {}
        self.labels_, self._model = _fit_and_cut(X, **params, **metric_params)
        return self

    @property
    def cluster_hierarchy_(self) -> SingleLinkageTree:
        """The hierarchy as binary merges."""
        check_is_fitted(self)
        return self._model.single_linkage_tree_


def robust_single_linkage(
    X: Any,
    cut: float,
    k: int = 5,
    alpha: float = _DEFAULT_ALPHA,
    gamma: int = 5,
    metric: Metric = "euclidean",
    algorithm: str = "best",
    memory: Any = None,
    leaf_size: int = 40,
    core_dist_n_jobs: int | None = None,
    **kwargs: Any,
) -> tuple[Integers, Floats]:
    """Return the labels and the linkage matrix of `RobustSingleLinkage`. Extra keywords go to the metric."""
    params = {name: value for name, value in locals().items() if name != "kwargs"}
    labels, model = _fit_and_cut(**params, **kwargs)
    return labels, model.single_linkage_tree_.to_numpy()


def _fit_and_cut(
    X: Any, cut: float, k: int, alpha: float, gamma: int, **options: Any
) -> tuple[Integers, HDBSCAN]:
    """Returns the labels and the fitted model. `options` are parameters of `HDBSCAN`."""
    for name, value, kind in ("k", k, Integral), ("gamma", gamma, Integral), ("alpha", alpha, Real):
        if not isinstance(value, kind) or not value >= 1:
            rule = "an integer" if kind is Integral else "a number"
            raise ValueError(f"{name} must be {rule} of at least 1, but is {value!r}")
    if not isinstance(cut, Real) or not cut >= 0:
        raise ValueError(f"cut must be a number of at least 0, but is {cut!r}")
    if options["metric"] == "minkowski" and options.get("p") is None:
        raise TypeError('p must be a number with metric="minkowski", but is None')
    model = HDBSCAN(min_samples=k, alpha=alpha, **options).fit(X)
    return model.dbscan_clustering(cut, gamma), model
