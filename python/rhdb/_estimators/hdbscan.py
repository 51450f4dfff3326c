"""HDBSCAN as a scikit-learn estimator."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .. import _core
from .._hdbscan import hdbscan
from .._input.arrays import convert_to_rows
from .._input.distances import to_feature_matrix
from .._input.frames import collect_lazy_input, is_sparse
from .._input.supervision import append_labels, convert_known_labels
from .._result import Clustering, Prediction
from .._trees import CondensedTree, SingleLinkageTree, SpanningTree
from .._types import Array, Floats, Integers, Metric
from ._base import Clusterer


class FittedHDBSCAN(Clusterer):
    """The fit and the attributes that `rhdb.HDBSCAN` and `rhdb.compat.HDBSCAN` share."""

    alpha: float
    allow_single_cluster: bool
    cluster_selection_epsilon: float
    cluster_selection_epsilon_max: float
    cluster_selection_method: str
    cluster_selection_persistence: float
    result_: Clustering

    def _fit(self, X: Any, rows: Any, **options: Any) -> None:
        """Set `result_`. `rows` is the result of ``_begin_fit(X)``."""
        self.result_ = hdbscan(
            self._select_input(X, rows),
            alpha=self.alpha,
            allow_single_cluster=self.allow_single_cluster,
            cluster_selection_epsilon=self.cluster_selection_epsilon,
            cluster_selection_method=self.cluster_selection_method,
            cluster_selection_epsilon_max=self.cluster_selection_epsilon_max,
            cluster_selection_persistence=self.cluster_selection_persistence,
            **options,
        )
        self.result_._source = self.result_._source.with_feature_names(X)

    def __sklearn_is_fitted__(self) -> bool:
        return "labels_" in vars(self)

    @property
    def _result(self) -> Clustering:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.result_

    @property
    def cluster_persistence_(self) -> Floats:
        """For each label, the fraction of the hierarchy's lambda range over which the cluster persists."""
        return self._result.persistence

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Integers:
        """Label the components that the edges of weight strictly below `cut_distance` connect."""
        max_weight = np.nextafter(float(cut_distance), 0) if cut_distance > 0 else cut_distance
        labels = self._result.cut(max_weight, min_cluster_size)
        if min_cluster_size == 1:
            # `cut` labels a non-core row as noise, but it is a component of size 1.
            is_isolated = labels == -1
            labels[is_isolated] = labels.max(initial=-1) + 1 + np.arange(is_isolated.sum())
        return labels

    def _compute_centroids(self, X: Any) -> Floats:
        # Whitening can drop a column, and then the model's rows cannot be transformed back.
        return (
            self._result._compute_means(to_feature_matrix(X))
            if self.metric == "mahalanobis"
            else self._result._centroids.copy()
        )

    @staticmethod
    def _take_rows(X: Any, row_indices: Integers) -> Floats:
        rows = X[row_indices]
        return np.asarray(rows.toarray() if is_sparse(rows) else rows, np.float64)


class HDBSCAN(FittedHDBSCAN):
    """Exact HDBSCAN, with the parameters and attributes of ``sklearn.cluster.HDBSCAN``, and `predict`.

    Parameters are those of `rhdb.hdbscan`, and these.

    Parameters
    ----------
    store_centers : {"centroid", "medoid", "both"}, optional
        Which of `centroids_` and `medoids_` to compute.
    semi_supervised : bool
        Select the clusters by `y`, as `Clustering.recut` does by `known_labels`. -1 is an unknown label.
    leaf_size, copy
        Ignored: the leaf size is fixed by the SIMD vector width, and `X` is never modified.

    Attributes
    ----------
    labels_, probabilities_ : arrays of shape (n_rows,)
    centroids_, medoids_ : arrays of shape (n_clusters, n_columns)
    n_features_in_ : int
    feature_names_in_ : array of str, if `X` had named columns
    result_ : rhdb.Clustering
        The full result, with soft membership, exemplars, plots and `save`.

    Examples
    --------
    >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [3], [20], [21], [22]])
    >>> model.labels_.tolist(), model.predict([[21.5], [90]]).tolist()
    ([0, 0, 0, 0, 1, 1, 1], [1, -1])
    """

    # The values for an estimator that was pickled before these attributes existed.
    semi_supervised: bool = False
    #: The `y` of all fitted rows, if the fit was semi-supervised.
    _known_labels: Array | None = None

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Metric = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = True,
        *,
        cluster_selection_epsilon_max: float = np.inf,
        cluster_selection_persistence: float = 0.0,
        semi_supervised: bool = False,
        progress: bool = False,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.cluster_selection_epsilon_max = cluster_selection_epsilon_max
        self.cluster_selection_persistence = cluster_selection_persistence
        self.semi_supervised = semi_supervised
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> HDBSCAN:
        """Cluster the rows of `X`. `y` is ignored unless `semi_supervised` is set."""
        centers = self.store_centers
        if centers not in (None, "centroid", "medoid", "both"):
            raise ValueError(
                f'store_centers must be "centroid", "medoid", "both" or None, but is {centers!r}'
            )
        if centers and self.metric == "precomputed":
            raise ValueError('store_centers requires feature vectors, but metric="precomputed"')
        rows = self._begin_fit(X)
        self._known_labels = self._read_known_labels(y, rows.shape[0])
        classes = None if self._known_labels is None else convert_known_labels(self._known_labels, "y")
        self._fit(
            X,
            rows,
            min_cluster_size=self.min_cluster_size,
            min_samples=self.min_samples,
            max_cluster_size=self.max_cluster_size,
            sample_weight=self._convert_sample_weight(sample_weight, rows.shape[0]),
            progress=self.progress,
            **self._get_search_options(rows),
        )
        if classes is not None:
            self.result_ = self.result_.recut(known_labels=classes)
        self._set_attributes(rows)
        return self

    def fit_predict(self, X: Any, y: Any = None, **kwargs: Any) -> Integers:
        """Call `fit`, and return `labels_`."""
        # scikit-learn's method does not pass `y`.
        return self.fit(X, y, **kwargs).labels_

    def _read_known_labels(self, y: Any, row_count: int) -> Array | None:
        if not isinstance(self.semi_supervised, bool | np.bool_):
            raise TypeError(f"semi_supervised must be True or False, but is {self.semi_supervised!r}")
        if not self.semi_supervised:
            return None
        if y is None:
            raise ValueError("semi_supervised=True requires y, but y is None. Use -1 for an unknown label")
        return append_labels(np.empty(0), y, row_count, "y")

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> HDBSCAN:
        """Add the rows of `X` by `Clustering.insert_rows`, or fit them if this is the first call.

        The attributes then cover all rows, in order. A call that fails or is interrupted changes nothing.
        The parameters are those of the first call. With `semi_supervised`, `y` labels the new rows.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        X = self._validate_new_rows(X)
        if np.isscalar(sample_weight):
            sample_weight = np.full(X.shape[0] if hasattr(X, "shape") else len(X), sample_weight)
        # A copy does the work, so that one assignment commits it.
        updated = copy(self)
        updated.result_ = result = self.result_.insert_rows(
            X, sample_weight=sample_weight, progress=self.progress
        )
        if self._known_labels is not None:
            new_row_count = len(result._labels) - len(self._known_labels)
            updated._known_labels = append_labels(self._known_labels, y, new_row_count, "y")
            updated.result_ = result.recut(known_labels=convert_known_labels(updated._known_labels, "y"))
        updated._set_attributes(self._get_stored_rows(result) if self.store_centers else None)
        self.__dict__.update(updated.__dict__)
        return self

    @staticmethod
    def _get_stored_rows(result: Clustering) -> Any:
        return result._source.restore_column_order(result._source.get_fitted_rows(result._core))

    def _set_attributes(self, rows: Any) -> None:
        """Set the attributes that follow from `result_`. `rows` are required only for `store_centers`."""
        self.labels_, self.probabilities_ = self.result_._labels.copy(), self.result_._probabilities.copy()
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = self._compute_centroids(rows)
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = self._take_rows(to_feature_matrix(rows), self.result_._medoids)

    def predict(self, X: Any) -> Integers:
        """Predict the labels of new rows. For the fitted rows, this returns `labels_`."""
        return self._predict(X).labels

    def score(self, X: Any = None, y: Any = None) -> float:
        """Return `Clustering.score` of the fit, or of the prediction for `X`. `y` is ignored."""
        return self._result.score if X is None else _core.score_rows(self._result._core, *self._predict(X))

    def _predict(self, X: Any) -> Prediction:
        return self._result.predict(self._validate_new_rows(X), progress=self.progress)

    def _validate_new_rows(self, X: Any) -> Any:
        """Apply scikit-learn's checks of the input to a fitted estimator, and return `X` in memory."""
        is_plain_array = type(X) is np.ndarray and not X.dtype.names
        if is_plain_array and ((X.ndim != 2 and X.size) or X.dtype.kind == "c"):
            check_array(X)  # scikit-learn's estimator checks expect its own errors.
        # validate_data takes longer than predicting one row, so it is skipped when it cannot fail.
        if not is_plain_array or X.shape[1:] != (self.n_features_in_,) or hasattr(self, "feature_names_in_"):
            X = collect_lazy_input(X)
            self._check_features(X)
        return X

    def _check_features(self, X: Any) -> None:
        """Apply scikit-learn's check of the feature names and count, where its rules hold."""
        shape = getattr(X, "shape", None) or (len(X) if isinstance(X, list | tuple) else None,)
        if shape in ((0,), (0, 0)) or self._result._source.has_named_coordinates(X):
            return
        X = X if len(shape) == 2 else convert_to_rows(X)
        # A polars column of arrays counts as several features, which scikit-learn does not know.
        if X.shape[1] == self.n_features_in_ or to_feature_matrix(X).shape[1] != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=True)

    @property
    def outlier_scores_(self) -> Floats:
        """Each row's GLOSH score, from 0 (at a peak of density) to 1."""
        return self._result.outlier_scores

    @property
    def condensed_tree_(self) -> CondensedTree:
        """The cluster hierarchy, with the lambda at which each row leaves its cluster."""
        return self._result.condensed_tree

    @property
    def single_linkage_tree_(self) -> SingleLinkageTree:
        """The hierarchy as binary merges."""
        return self._result.single_linkage_tree

    @property
    def minimum_spanning_tree_(self) -> SpanningTree:
        """The minimum spanning tree of mutual reachability."""
        return self._result.spanning_tree
