"""Validation of a metric's name and parameters, and the choice between native and pairwise computation."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._types import Metric

#: The native metrics without their aliases, for error messages.
_NATIVE_METRICS = (
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "arccos", "correlation"),
    *("seuclidean", "mahalanobis", "haversine", "geographic", "hamming", "jaccard", "tanimoto", "dice"),
    *("rogerstanimoto", "russellrao", "sokalsneath", "yule", "precomputed"),
)
#: The other names that `sklearn.metrics.pairwise_distances` accepts.
_PAIRWISE_METRICS = ("braycurtis", "canberra", "nan_euclidean")
#: The parameter of each native metric that has one.
_NATIVE_PARAMETERS = {"minkowski": "p", "p": "p", "seuclidean": "V", "mahalanobis": "VI"}


def collect_metric_parameters(p: float | None, metric_params: dict[str, Any] | None) -> dict[str, Any]:
    """Merge `p` into a copy of `metric_params`. ``w=None`` means no weights, and is dropped."""
    if metric_params is not None and not isinstance(metric_params, dict):
        raise TypeError(f"metric_params must be a dict, but is {metric_params!r}")
    params = {
        name: value for name, value in (metric_params or {}).items() if name != "w" or value is not None
    }
    if p is not None and params.setdefault("p", p) != p:
        raise ValueError(f"p must be given once, but is {p!r} and also {params['p']!r} in metric_params")
    return params


def resolve_metric(
    metric: Metric, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Metric, dict[str, Any]]:
    """Validate `metric`, and return it with its parameters. ``"pyfunc"`` is replaced by its function."""
    if p is None and metric_params is None and isinstance(metric, str) and metric in _NATIVE_METRICS:
        return metric, {}
    params = collect_metric_parameters(p, metric_params)
    if callable(metric):
        return metric, params
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name or a function, but is {metric!r}")
    if metric == "pyfunc":
        if not callable(function := params.pop("func", None)):
            raise ValueError(
                f'metric="pyfunc" requires a function in metric_params["func"], not {function!r}'
            )
        return function, params
    if not is_pairwise(metric, params):
        if unknown_names := params.keys() - {_NATIVE_PARAMETERS.get(metric)}:
            raise ValueError(f"metric {metric!r} has no parameter {unknown_names.pop()!r}")
    elif not _core.is_native_metric(metric) and metric not in _PAIRWISE_METRICS:
        from difflib import get_close_matches

        names = _NATIVE_METRICS + _PAIRWISE_METRICS
        remedy = "".join(f". Did you mean {name!r}?" for name in get_close_matches(metric.lower(), names, 1))
        raise ValueError(f"metric must be a function or one of {', '.join(names)}, but is {metric!r}{remedy}")
    return metric, params


def is_pairwise(metric: Metric, params: dict[str, Any]) -> bool:
    """Return whether scikit-learn computes the distances, so that the extension receives only a matrix."""
    return not (isinstance(metric, str) and _core.is_native_metric(metric) and params.get("w") is None)
