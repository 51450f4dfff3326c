"""Centroids, medoids and radii. They are computed here only if the extension received distances alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._input.compressed import SET_METRICS
from .._input.frames import is_sparse
from .._input.metadata import InputMetadata
from .._types import Floats, Integers


def compute_centroids(
    core: _core._AnyResult, metadata: InputMetadata, labels: Integers, probabilities: Floats
) -> Floats:
    """Returns each cluster's weighted mean. Angular metrics normalize both the rows and the mean."""
    metadata.check_local()
    if metadata.rows is None:
        return metadata.restore_column_order(_core.centroids(core))
    member_weights = build_member_weights(core, labels, probabilities)
    if metadata.metric not in ("cosine", "arccos"):
        return compute_means(member_weights, metadata.rows)
    from sklearn.utils.extmath import row_norms

    norms = np.where(labels >= 0, row_norms(metadata.rows), 1)
    means = compute_means(member_weights * (1 / norms), metadata.rows)
    return np.asarray(means / np.maximum(row_norms(means), np.finfo(float).tiny)[:, None])


def compute_medoids(
    core: _core._AnyResult, metadata: InputMetadata, labels: Integers, probabilities: Floats
) -> Integers:
    """Returns the index of each cluster's member with the smallest weighted distance to the others."""
    metadata.check_local()
    if metadata.rows is None:
        return _core.medoids(core)
    member_weights = build_member_weights(core, labels, probabilities)
    offsets = member_weights.indptr[1:-1]
    members, weights = np.split(member_weights.indices, offsets), np.split(member_weights.data, offsets)
    return np.fromiter(map(metadata.find_medoid, members, weights), np.int64, core.n_clusters())


def compute_radii(
    core: _core._AnyResult,
    metadata: InputMetadata,
    labels: Integers,
    probabilities: Floats,
    center: str | None,
) -> tuple[Floats, Floats]:
    """Returns each cluster's `center`, and its distance to the farthest member of positive weight."""
    metadata.check_local()
    metric = metadata.get_fitted_metric(core)
    is_mean_defined = metric not in SET_METRICS and isinstance(metric, str)
    if center == "centroid" and metric in SET_METRICS:
        raise ValueError(
            f'center must be "medoid" with metric={metric!r}, which is undefined for a mean of rows, but is '
            '"centroid"'
        )
    use_medoids = center == "medoid" or (center is None and not is_mean_defined)
    if metadata.rows is None:
        centers, radii = _core.summarize_clusters(core, use_medoids)
        return metadata.restore_column_order(centers), radii
    if use_medoids:
        points: Any = metadata.rows[compute_medoids(core, metadata, labels, probabilities)]
    else:
        points = compute_centroids(core, metadata, labels, probabilities)
    member_weights = build_member_weights(core, labels, probabilities)
    members = np.split(member_weights.indices, member_weights.indptr[1:-1])
    radii = np.array(
        [metadata.compute_radius(points[[label]], members[label]) for label in range(core.n_clusters())]
    )
    return np.asarray(points.toarray() if is_sparse(points) else points, np.float64), radii


def build_member_weights(core: _core._AnyResult, labels: Integers, probabilities: Floats) -> Any:
    """Returns a CSR matrix of clusters by rows: probability times sample weight, summing to 1 per cluster."""
    from scipy.sparse import csr_array

    weights = probabilities * core.weights()
    members = np.flatnonzero(weights > 0)
    member_labels = labels[members]
    fractions = weights[members] / np.bincount(member_labels, weights[members])[member_labels]
    return csr_array((fractions, (member_labels, members)), shape=(core.n_clusters(), len(weights)))


def compute_means(member_weights: Any, rows: Any) -> Floats:
    """Returns each cluster's weighted mean of `rows`. Missing values, as under nan_euclidean, are skipped."""
    if not is_sparse(rows) and (is_missing := ~np.isfinite(rows)).any():
        sums = member_weights @ np.where(is_missing, 0, rows)
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / (member_weights @ ~is_missing), np.float64)
    means = member_weights @ rows
    return np.asarray(means.toarray() if is_sparse(means) else means, np.float64)
