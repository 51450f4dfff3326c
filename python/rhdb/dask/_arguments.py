"""Validation of a collection and of the options of a call, before any block is read."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from dask.array import Array

from .._input.arrays import convert_to_rows
from .._input.compressed import has_sparse_storage
from .._input.coordinates import find_column_order
from .._input.distances import prepare_input
from .._input.metadata import InputMetadata
from .._input.metrics import is_pairwise, resolve_metric
from ._chunk import Options

#: These metrics depend on the moments of all rows.
WHITENING_METRICS = ("seuclidean", "mahalanobis")


class Collection(NamedTuple):
    """A Dask array or frame as delayed blocks of whole rows."""

    blocks: list[Any]
    #: The rows of each block, or NaN if they are not known.
    row_counts: list[Any]
    #: An in-memory object that has the collection's columns.
    prototype: Any


class Call(NamedTuple):
    """The validated arguments of a public function."""

    collection: Collection
    #: The arguments of the local function, except `X`.
    arguments: Options
    #: The same with the metric's parameters converted, as the extension reads them.
    options: Options
    #: Converts blocks and queries.
    metadata: InputMetadata
    column_count: int


def split_row_blocks(X: Any, name: str = "X") -> Collection:
    """A frame's partitions remain frames, so that the workers apply the same column rules as a local fit."""
    dataframe = sys.modules.get("dask.dataframe")
    if dataframe and isinstance(X, dataframe.DataFrame):
        return Collection(X.to_delayed(), [np.nan] * X.npartitions, X._meta)
    if dataframe and isinstance(X, dataframe.Series):
        raise ValueError(f"{name} must be 2-D, rows by columns, but is a Dask series. Pass {name}.to_frame()")
    if not isinstance(X, Array):
        raise TypeError(
            f"{name} must be a Dask array or frame, but is a {type(X).__name__}. Use the function of the "
            "same name in rhdb"
        )
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"{name} must be 2-D with a known number of columns, but has shape {X.shape}")
    X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return Collection(X.to_delayed().ravel().tolist(), list(X.chunks[0]), np.empty((0, X.shape[1]), X.dtype))


def split_query_blocks(Y: Any, name: str, metadata: InputMetadata | None) -> Collection:
    """Like `split_row_blocks`. Rows that are in memory are one block, converted under any `metadata`."""
    if type(Y).__module__.partition(".")[0] in ("dask", "dask_expr"):
        return split_row_blocks(Y, name)
    if metadata is None:
        return Collection([delayed(Y, traverse=False)], [np.shape(Y)[0]], None)
    batches = [batch for batch, _ in metadata.convert_queries(Y, False, name)]
    # Converting the block again must not swap the coordinates a second time.
    rows = metadata.restore_column_order(np.concatenate(batches))
    return Collection([delayed(rows, traverse=False)], [len(rows)], rows[:0])


def validate_call(local_function: Callable[..., Any], X: Any, *positional: Any, **keywords: Any) -> Call:
    """Check the arguments of the distributed version of `local_function`."""
    bound_arguments = inspect.signature(local_function).bind(None, *positional, **keywords)
    bound_arguments.apply_defaults()
    arguments = {name: value for name, value in bound_arguments.arguments.items() if name != "X"}
    collection = split_row_blocks(X)
    # The prototype has no rows, so this checks the column types without reading any block.
    sample = np.zeros((1, convert_to_rows(collection.prototype).shape[1]))
    metric_arguments = arguments["metric"], arguments["p"], arguments["metric_params"]
    metric, params = resolve_metric(*metric_arguments)
    if metric == "precomputed" or has_sparse_storage(sample, metric) or is_pairwise(metric, params):
        raise ValueError(f"on a cluster, metric must be a native metric over rows, but is {metric!r}")
    if arguments.get("algorithm") == "nn_descent":
        raise ValueError(
            "on a cluster, algorithm must be an exact engine such as 'auto', but is 'nn_descent'"
        )
    # A local call on one row checks the remaining options, except those that depend on all rows.
    ignored_names = ["sample_weight", "progress"]
    ignored_names += ["metric", "metric_params"] if metric in WHITENING_METRICS else []
    local_function(sample, **{name: value for name, value in arguments.items() if name not in ignored_names})

    metadata = InputMetadata(metric=metric, column_order=find_column_order(collection.prototype, metric))
    # The prototype's index has no rows.
    metadata = replace(metadata.with_feature_names(collection.prototype), index=None)
    options = arguments | prepare_input(sample, *metric_arguments)[1] | {"progress": None}
    return Call(collection, arguments, options, metadata, sample.shape[1])
