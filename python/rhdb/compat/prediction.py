"""The hdbscan package's prediction functions. None requires ``prediction_data=True``."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._estimators.hdbscan import FittedHDBSCAN
from .._result.queries import predict_rows
from .._types import Array, Floats


def approximate_predict(
    clusterer: FittedHDBSCAN, points_to_predict: Any, return_connecting_points: bool = False
) -> tuple[Array, ...]:
    """Predict labels and probabilities of new rows, and optionally the fitted row that each attaches to."""
    result = clusterer._result
    prediction = predict_rows(
        result._core, result._source, points_to_predict, assign_noise=False, progress=False
    )
    outputs = np.maximum(prediction.labels, -1), np.fmax(prediction.probabilities, 0)
    return (*outputs, prediction.neighbors) if return_connecting_points else outputs


def approximate_predict_scores(clusterer: FittedHDBSCAN, points_to_predict: Any) -> Floats:
    """Predict GLOSH outlier scores of new rows, from 0 to 1."""
    return np.fmin(clusterer._result.predict_outlier_scores(points_to_predict), 1)


def membership_vector(clusterer: FittedHDBSCAN, points_to_predict: Any) -> Floats:
    """Compute soft membership of new rows, with one column per cluster."""
    return clusterer._result.membership(points_to_predict)


def all_points_membership_vectors(clusterer: FittedHDBSCAN) -> Floats:
    """Compute soft membership of the fitted rows, with one column per cluster.

    As in the hdbscan package, a model without clusters returns a vector of zeros.
    """
    strengths = clusterer._result.membership()
    return strengths if strengths.shape[1] else np.zeros(len(strengths))
