"""Lazy prediction for the chunks of a Dask collection."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from .. import _core
from .._result import Clustering, Prediction
from .._types import Array
from ._arguments import Collection, split_query_blocks, split_row_blocks
from ._blocks import NAN_LABEL, transform_block
from ._chunk import Chunk, align_arrays
from ._nearest import Nearest, merge_nearest, reduce_tasks, search_queries


def predict(result: Clustering, Y: Any, *, X: Any = None, assign_noise: bool = False) -> Prediction:
    """Predict labels and probabilities as lazy Dask arrays, with one chunk for each chunk of `Y`.

    They have the bits of `Clustering.predict` after a local fit. Nothing runs until they are computed, which
    any Dask scheduler can do.

    Parameters
    ----------
    result : Clustering
        The result of a local or a distributed fit.
    Y : Dask collection or in-memory rows, of shape (n_queries, n_columns)
    X : Dask array or frame, optional
        The fitted rows in the fitted order, with any chunks. A result of `rhdb.dask.hdbscan` requires them.
        Other results store their rows, and ignore `X`.
    assign_noise : bool
        As for `Clustering.predict`.
    """
    if not isinstance(result, Clustering):
        raise TypeError(f"result must be an rhdb.Clustering, but is a {type(result).__name__}")
    if not isinstance(assign_noise, bool | np.bool_):
        raise TypeError(f"assign_noise must be True or False, but is {assign_noise!r}")
    if result._source.remote:
        predictor = RemotePredictor(result, X)
        queries = split_query_blocks(Y, "Y", predictor.metadata)
        outputs = [predictor.predict_block(*entry, assign_noise) for entry in enumerate(queries.blocks)]
    else:
        queries, model = split_query_blocks(Y, "Y", None), delayed(result, traverse=False)
        outputs = [delayed(predict_stored)(model, block, assign_noise) for block in queries.blocks]
    return Prediction(
        *(_collect_field(outputs, queries, *field) for field in enumerate([np.int64, np.float64]))
    )


def _collect_field(outputs: list[Any], queries: Collection, field: int, dtype: Any) -> Any:
    """Return one field of the delayed `outputs` as a Dask array."""
    pairs = zip(outputs, queries.row_counts, strict=True)
    return da.concatenate(
        [da.from_delayed(output[field], (row_count,), dtype) for output, row_count in pairs]
    )


def predict_stored(result: Clustering, block: Any, assign_noise: bool) -> tuple[Array, ...]:
    return tuple(result.predict(block, assign_noise=assign_noise))


class RemotePredictor:
    """Builds the graph that searches each block of `X` for each block of queries. Row ids are input rows."""

    def __init__(self, result: Clustering, X: Any) -> None:
        if result._source.remote_metric is None:
            raise ValueError(
                "result is from a version of rhdb that did not store the fitted metric. Fit it again, or "
                "pass a sparse matrix of distances to result.predict"
            )
        if X is None:
            raise ValueError("the fitted rows stayed on the Dask cluster, so X is required. Pass them as X=")
        metric = _core.FittedMetric(result._source.remote_metric)
        self.metadata = replace(result._source, remote=False, remote_metric=None)
        self.model, self.metric = delayed(result, traverse=False), delayed(metric, traverse=False)
        self.transform_arguments = delayed(self.metadata, traverse=False), metric.count_columns(), self.metric
        weights, self.required_count, self.alpha = _core.get_query_settings(result._core)
        self.weights, self.min_samples = delayed(weights, traverse=False), result.min_samples
        self.core_distances = delayed(result._core.spanning_tree().core_distances(), traverse=False)
        # With core distances of 0, the nearest edge is to the nearest row. Infinity excludes a row.
        self.member_distances = delayed(np.where(result._labels >= 0, 0, np.inf), traverse=False)

        blocks, row_counts, _ = split_row_blocks(X)
        if np.isnan(row_counts).any():
            offsets = delayed(compute_offsets)([block.shape[0] for block in blocks], len(result._labels))
        else:
            offsets = compute_offsets(row_counts, len(result._labels))
        self.chunks = [
            delayed(index_block)(
                self._transform_block(block, f"X in chunk {index}"), offsets[index], self.metric
            )
            for index, block in enumerate(blocks)
        ]

    def _transform_block(self, block: Any, name: str) -> Any:
        return delayed(transform_block, nout=2)(block, name, *self.transform_arguments)

    def predict_block(self, block_index: int, block: Any, assign_noise: bool) -> Any:
        """Return the delayed labels and probabilities of `block`."""
        values, excluded_labels = self._transform_block(block, f"Y in chunk {block_index}")
        # If the fitted rows weigh less than min_samples, every core distance is infinite for any count.
        parts = [delayed(search_queries)(chunk, values, self.required_count or 1) for chunk in self.chunks]
        nearest = reduce_tasks(lambda parts: delayed(merge_nearest)(parts, self.metric), parts)
        core_rdists = delayed(compute_core_rdists)(nearest, self.min_samples, self.weights)
        keys = self._find_nearest_edges(values, core_rdists, self.core_distances, self.alpha)
        prediction = delayed(label_edges)(self.model, keys)
        if assign_noise:
            noise_rdists = delayed(select_noise)(prediction)
            keys = self._find_nearest_edges(values, noise_rdists, self.member_distances, 1.0)
            prediction = delayed(label_noise)(self.model, prediction, keys)
        return delayed(restore_excluded_rows)(prediction, excluded_labels)

    def _find_nearest_edges(self, *arguments: Any) -> Any:
        parts = [delayed(find_nearest_edges)(chunk, *arguments) for chunk in self.chunks]
        return reduce_tasks(delayed(merge_edge_keys), parts)


def compute_offsets(row_counts: list[int], fitted_count: int) -> list[int]:
    """Return the first row of each block of `X`."""
    if sum(row_counts) != fitted_count:
        raise ValueError(f"X must be the {fitted_count:,} fitted rows, but has {sum(row_counts):,} rows")
    return [int(offset) for offset in np.cumsum([0, *row_counts])]


def index_block(transformed: tuple[Array, Array], first_row: int, metric: _core.FittedMetric) -> Chunk:
    values, excluded_labels = transformed
    return Chunk(values, (first_row + np.flatnonzero(excluded_labels == 0)).astype(np.uint32), metric, {})


def compute_core_rdists(nearest: Nearest, min_samples: int, weights: Array | None) -> Array:
    rdists, row_ids = align_arrays(nearest)
    query_count, k = rdists.shape
    offsets = np.arange(0, rdists.size + 1, k, dtype=np.uintp)
    lists = np.full(query_count, np.inf), offsets, rdists.ravel(), row_ids.ravel(), k
    return _core.compute_core_rdists(lists, min_samples, align_arrays(weights))


def find_nearest_edges(
    chunk: Chunk, values: Array, core_rdists: Array, core_distances: Array, alpha: float
) -> Array:
    """Return the key of each query's best edge into `chunk`, with the weight first and the row last."""
    values, core_rdists, core_distances = align_arrays((values, core_rdists, core_distances))
    return chunk.get_shard().find_nearest_edges(values, core_rdists, core_distances, alpha)


def merge_edge_keys(parts: list[Array]) -> Array:
    """Return the lexicographically smallest key of each query."""
    keys, queries = parts[0], np.arange(len(parts[0]))
    for other_keys in parts[1:]:
        columns = (keys != other_keys).argmax(axis=1)
        keys = np.where((other_keys[queries, columns] < keys[queries, columns])[:, None], other_keys, keys)
    return keys


def _get_edge_rows(keys: Array) -> Array:
    """Return the fitted row of each key, or 0 if it has no edge."""
    return np.where(np.isfinite(keys[:, 0]), keys[:, -1], 0).astype(np.uint32)


def label_edges(result: Clustering, keys: Array) -> tuple[Array, Array]:
    return _core.predict_from_edges(result._core, _get_edge_rows(keys), keys[:, 0].copy())


def select_noise(prediction: tuple[Array, Array]) -> Array:
    """Return core rdists under which only the noise rows search, by plain distance."""
    return np.where(prediction[0] < 0, 0, np.inf)


def label_noise(result: Clustering, prediction: tuple[Array, Array], keys: Array) -> tuple[Array, Array]:
    labels, probabilities = prediction
    return np.where(np.isfinite(keys[:, 0]), result._labels[_get_edge_rows(keys)], labels), probabilities


def restore_excluded_rows(prediction: tuple[Array, Array], excluded_labels: Array) -> tuple[Array, Array]:
    """Expand the prediction of the included queries to all of them."""
    labels = excluded_labels.astype(np.int64)
    probabilities = np.where(excluded_labels == NAN_LABEL, np.nan, 0)
    labels[excluded_labels == 0], probabilities[excluded_labels == 0] = prediction
    return labels, probabilities
