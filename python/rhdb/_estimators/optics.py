"""OPTICS as a scikit-learn estimator."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS
from sklearn.utils.validation import check_memory

from .._input.frames import is_sparse
from .._optics import Reachability, optics
from .._types import Metric
from ._base import Clusterer


class OPTICS(Clusterer):
    """A replacement for `sklearn.cluster.OPTICS`, with its parameters, attributes and label numbering.

    Parameters
    ----------
    cluster_method : {"xi", "dbscan"}
        Whether to extract clusters from steep areas of the reachability plot, or by a distance threshold.
    eps : float, optional
        That threshold; by default `max_eps`.
    memory : str or joblib.Memory, optional
        The cache for the ordering.
    leaf_size : int
        Ignored: the leaf size is fixed by the SIMD vector width.

    The other parameters are those of `rhdb.optics`.

    Attributes
    ----------
    labels_, ordering_, reachability_, core_distances_, predecessor_ : arrays of shape (n_rows,)
    cluster_hierarchy_ : int64 array of shape (n_clusters, 2)
        With xi, the first and last position in the ordering of every cluster.
    result_ : rhdb.Reachability
        For plots, and for extracting other clusters without a refit.

    Examples
    --------
    >>> OPTICS(min_samples=2, xi=0.5).fit([[0], [1], [2], [20], [21], [22]]).labels_.tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> OPTICS:
        """Order and cluster the rows of `X`. `y` is ignored."""
        rows = self._begin_fit(X)
        self._check_parameters(rows.shape[0])
        if (
            self.metric in PAIRWISE_BOOLEAN_FUNCTIONS
            and rows.dtype != bool
            and not is_sparse(rows)
            and np.isfinite(rows).all()
        ):
            message = f"Data will be converted to boolean for metric {self.metric}"
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            rows = rows.astype(bool)
        cached_optics = check_memory(self.memory).cache(optics)
        result: Reachability = cached_optics(
            self._select_input(X, rows),
            self.min_samples,
            max_eps=self.max_eps,
            **self._get_search_options(rows),
        )
        if not np.isfinite(result.reachability).any():
            message = "All reachability values are inf. Set a larger max_eps, or every row stays noise."
            warnings.warn(message, UserWarning, stacklevel=2)
        if self.cluster_method == "xi":
            self.labels_, self.cluster_hierarchy_ = result.xi(
                self.xi, self.min_cluster_size, predecessor_correction=self.predecessor_correction
            )
        else:
            self.labels_ = result.cut(self.max_eps if self.eps is None else self.eps)
        # `result_.plot()` must show the clusters of this estimator's `cluster_method`.
        result._set_clusters(self.labels_, getattr(self, "cluster_hierarchy_", np.empty((0, 2), int)))
        self.result_ = result
        self.ordering_, self.predecessor_ = result.ordering, result.predecessor
        self.reachability_, self.core_distances_ = result.reachability, result.core_distances
        return self

    def _check_parameters(self, row_count: int) -> None:
        """Raise the errors that scikit-learn raises, with its messages, which callers may match."""
        if self.cluster_method not in ("xi", "dbscan"):
            raise ValueError(f'cluster_method must be "xi" or "dbscan", but is {self.cluster_method!r}')
        for name in ("min_samples", "min_cluster_size")[: 2 if self.cluster_method == "xi" else 1]:
            if isinstance(size := getattr(self, name), Real) and row_count < float(size):
                raise ValueError(
                    f"{name} must be no greater than the number of rows, n_samples={row_count}, but is {size}"
                )
        if self.cluster_method == "dbscan" and self.eps is not None and self.eps > self.max_eps:
            raise ValueError(f"Specify an epsilon smaller than {self.max_eps}. Got {self.eps}.")
