"""DBSCAN as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._dbscan import dbscan
from .._input.frames import is_sparse
from .._types import Integers, Metric
from ._base import Clusterer


class DBSCAN(Clusterer):
    """A replacement for `sklearn.cluster.DBSCAN`, with its parameters, attributes and label numbering.

    Parameters are those of `rhdb.dbscan`. `leaf_size` is ignored: the leaf size is fixed by the SIMD
    vector width.

    Attributes
    ----------
    labels_ : int64 array of shape (n_rows,)
        Noise is -1, a row with an infinity -2, and a row with a NaN -3.
    core_sample_indices_ : int64 array of shape (n_core_rows,)
    components_ : array of shape (n_core_rows, n_columns)
        A copy of the core rows.
    result_ : DbscanClusters
        The full result, with sizes, centers, prediction, plots and saving.

    Examples
    --------
    >>> DBSCAN(eps=1, min_samples=3).fit([[0], [1], [2], [10], [20], [21], [22]]).labels_.tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> DBSCAN:
        """Cluster the rows of `X`. `y` is ignored."""
        rows = self._begin_fit(X)
        sample_weight = self._convert_sample_weight(sample_weight, rows.shape[0])
        options = self._get_search_options(rows)
        data = self._select_input(X, rows)
        result = dbscan(data, self.eps, self.min_samples, sample_weight=sample_weight, **options)
        result._source = result._source.with_feature_names(X)
        self.result_, self.labels_ = result, result._take_labels()
        self.core_sample_indices_ = core_rows = np.flatnonzero(result.core_mask)
        if not len(core_rows):
            self.components_ = np.empty((0, rows.shape[1]))
        else:
            self.components_ = (
                rows.tocsr()[core_rows] if is_sparse(rows) else np.take(rows, core_rows, axis=0)
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Integers:
        """Cluster the rows of `X` and return their labels."""
        return self.fit(X, sample_weight=sample_weight).labels_
