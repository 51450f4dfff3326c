"""Prediction and soft membership. `Y` holds the query rows, and None stands for the fitted rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._call import run_with_progress
from .._input.frames import is_sparse
from .._input.metadata import InputMetadata
from .._memory import check_available_memory
from .._types import Array, Floats, Integers

_NAN_LABEL = -3


class Prediction(NamedTuple):
    """The result of `Clustering.predict` and of `DbscanClusters.predict`."""

    labels: Integers
    probabilities: Floats


class TopMembership(NamedTuple):
    """Each row's strongest clusters, in descending order of strength. A strength of 0 has the label -1."""

    labels: Integers
    strengths: Floats


class FullPrediction(NamedTuple):
    """Everything that one prediction pass computes."""

    labels: Integers
    probabilities: Floats
    outlier_scores: Floats
    #: The fitted row that each query row attaches to.
    neighbors: Integers


def predict_rows(
    core: _core.Clustering, metadata: InputMetadata, Y: Any, assign_noise: bool, progress: bool
) -> FullPrediction:
    """Attaches each row of `Y` to the fitted hierarchy."""
    if _count_query_rows(core, Y) == 0:
        return FullPrediction(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0, np.int64))
    arrays, excluded = _run_query(_core.predict, core, metadata, Y, {"assign_noise": assign_noise}, progress)
    prediction = FullPrediction(*arrays)
    if excluded is not None:
        prediction.labels[excluded < 0] = excluded[excluded < 0]
        has_nan = excluded == _NAN_LABEL
        prediction.probabilities[has_nan] = prediction.outlier_scores[has_nan] = np.nan
    return prediction


def predict_dbscan_rows(
    core: _core.DbscanClusters, metadata: InputMetadata, Y: Any, assign_noise: bool, progress: bool
) -> Prediction:
    """Labels each row of `Y` by the clusters of DBSCAN or of a flat cut."""
    if _count_query_rows(core, Y) == 0:
        return Prediction(np.empty(0, np.int64), np.empty(0))
    options = {"assign_noise": assign_noise}
    (labels, is_member), excluded = _run_query(_core.predict_dbscan, core, metadata, Y, options, progress)
    if excluded is not None:
        labels[excluded < 0] = excluded[excluded < 0]
    return Prediction(labels, np.where(labels == _NAN_LABEL, np.nan, is_member))


def compute_membership(
    core: _core.Clustering, metadata: InputMetadata, Y: Any, fitted_row_count: int, progress: bool
) -> Floats:
    """Returns the membership strength of each row of `Y` in each cluster."""
    row_count = fitted_row_count if Y is None else _count_query_rows(core, Y)
    cluster_count = core.n_clusters()
    if row_count == 0:
        return np.empty((0, cluster_count))
    if row_count is not None:
        check_available_memory(
            8 * row_count * cluster_count,
            f"the membership of {row_count:,} rows in {cluster_count:,} clusters",
            "Pass top= to compute only each row's strongest clusters",
        )
    (strengths,), _ = _run_query(_core.membership, core, metadata, Y, {}, progress)
    return strengths


def compute_top_membership(
    core: _core.Clustering, metadata: InputMetadata, Y: Any, top: int, progress: bool
) -> TopMembership:
    """Returns the `top` strongest clusters of each row of `Y`."""
    if _count_query_rows(core, Y) == 0:
        if top < 1:
            raise ValueError(f"top must be at least 1, but is {top}")
        shape = 0, min(top, core.n_clusters())
        return TopMembership(np.empty(shape, np.int64), np.empty(shape))
    arrays, _ = _run_query(_core.top_membership, core, metadata, Y, {"top": top}, progress)
    return TopMembership(*arrays)


def _count_query_rows(core: _core._AnyResult, Y: Any) -> int | None:
    """Returns the length of `Y`, or None if it has none.

    An empty batch never reaches the extension, so an empty array's column count is checked here.
    """
    try:
        row_count: int = Y.shape[0] if is_sparse(Y) else len(Y)
    except TypeError:
        return None
    if row_count == 0 and isinstance(Y, np.ndarray) and Y.ndim == 2:
        column_count = core.columns()
        if column_count is not None and Y.shape[1] != column_count:
            raise ValueError(
                f"Y must have the {column_count} columns of the fitted rows, but has {Y.shape[1]}"
            )
    return row_count


def _run_query(
    query: Callable[..., Any],
    core: _core._AnyResult,
    metadata: InputMetadata,
    Y: Any,
    options: dict[str, Any],
    progress: bool,
) -> tuple[tuple[Array, ...], Array | None]:
    """Runs `query` on each batch of `Y`, and returns its concatenated outputs.

    If Python computed the distances, also returns the negative label of each row that it excluded, and 0
    for the other rows. The extension sees only infinite distances for such rows.
    """
    outputs, excluded_labels = [], []
    for batch, batch_labels in metadata.iter_batches(core, Y):
        outputs.append(run_with_progress(partial(query, core, batch), options, progress))
        if batch_labels is not None:
            excluded_labels.append(batch_labels)
    arrays = outputs[0] if len(outputs) == 1 else tuple(map(np.concatenate, zip(*outputs, strict=True)))
    return arrays, np.concatenate(excluded_labels) if excluded_labels else None
