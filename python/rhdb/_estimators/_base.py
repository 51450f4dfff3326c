"""The base class of the estimators, with scikit-learn's conventions for input and search parameters."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_array, validate_data

from .._input.arrays import convert_to_rows, convert_to_vector, is_boolean
from .._input.compressed import has_sparse_storage, is_packable
from .._input.coordinates import SPHERICAL_METRICS
from .._input.frames import collect_lazy_input, get_column_names, is_sparse
from .._input.graphs import round_integer_distances
from .._input.metrics import collect_metric_parameters, is_pairwise
from .._types import Floats, Metric


class Clusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    metric: Metric
    metric_params: dict[str, Any] | None
    p: float | None = None
    algorithm: str
    leaf_size: int
    n_jobs: int | None

    def _begin_fit(self, X: Any) -> Any:
        """Delete the attributes of the previous fit, record the features of `X`, and return its rows."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        X = collect_lazy_input(X)
        # scikit-learn's estimator checks expect its own errors for complex and for empty input.
        if getattr(getattr(X, "dtype", None), "kind", None) == "c":
            check_array(X)
        if self.metric == "precomputed":
            X = round_integer_distances(X)
        rows = X if is_sparse(X) or is_packable(X, self.metric) else convert_to_rows(X)
        if 0 in rows.shape:
            check_array(rows, accept_sparse=True)
        is_frame = not isinstance(X, np.ndarray) and get_column_names(X) is not None
        validate_data(self, X if is_frame else rows, skip_check_array=True)
        self.n_features_in_ = rows.shape[-1]
        return X if is_boolean(X) else rows

    def _select_input(self, X: Any, rows: Any) -> Any:
        """Return the converted `rows`, unless the metric requires the column names of `X`."""
        return X if self.metric in SPHERICAL_METRICS else rows

    @staticmethod
    def _convert_sample_weight(sample_weight: Any, row_count: int) -> Floats | None:
        """Convert `sample_weight` to an array. As in scikit-learn, a scalar applies to every row."""
        if sample_weight is None:
            return None
        values = [sample_weight] * row_count if np.isscalar(sample_weight) else sample_weight
        weights = convert_to_vector(values, "sample_weight")
        if not weights.any():
            raise ValueError("sample_weight must contain a positive weight, but every weight is zero")
        return weights

    def _get_metric_options(self, rows: Any, metric: Metric, params: dict[str, Any] | None) -> dict[str, Any]:
        """Return the metric's keyword arguments. As in scikit-learn, `p` applies only to minkowski."""
        p = self.p if metric in ("minkowski", "p") else None
        if p is not None and isinstance(params, dict) and "p" in params:
            if p != params["p"]:
                # The text is scikit-learn's, so that existing warning filters match it.
                message = "Parameter p is found in metric_params. The corresponding parameter from __init__"
                warnings.warn(f"{message} is ignored.", SyntaxWarning, stacklevel=4)
            p = None
        if metric == "mahalanobis" and isinstance(params, dict) and params.keys() == {"V"}:
            params = {"VI": np.linalg.inv(params["V"])}  # scikit-learn's trees also accept the covariance.
        if is_sparse(rows) and metric == "minkowski" and not params and p in (None, 1, 2):
            metric, p = "manhattan" if p == 1 else "euclidean", None
        return {"metric": metric, "p": p, "metric_params": params}

    def _get_search_options(self, rows: Any) -> dict[str, Any]:
        """Return the neighbor search's keyword arguments. A tree that does not apply becomes "auto"."""
        if not isinstance(self.leaf_size, Integral) or self.leaf_size < 1:
            raise ValueError(f"leaf_size must be an integer of at least 1, but is {self.leaf_size!r}")
        options, algorithm = self._get_metric_options(rows, self.metric, self.metric_params), self.algorithm
        metric, params = options["metric"], collect_metric_parameters(None, self.metric_params)
        if algorithm in ("kd_tree", "ball_tree") and (
            metric == "precomputed" or has_sparse_storage(rows, metric) or is_pairwise(metric, params)
        ):
            algorithm = "auto"
        return options | {"algorithm": algorithm, "n_jobs": self.n_jobs}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric != "precomputed"
        tags.input_tags.sparse = True
        return tags
