"""HDBSCAN on rows that remain on the workers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._hdbscan import hdbscan as local_hdbscan
from .._input.arrays import convert_to_vector
from .._result import Clustering
from ._arguments import Call, validate_call
from ._blocks import RowBlocks
from ._boruvka import EdgeSearch
from ._lists import ChunkSearch
from ._metric import fit_metric
from ._runner import TaskRunner, run_on_cluster


def hdbscan(
    X: Any, min_cluster_size: int = 5, min_samples: int | None = None, *, client: Any = None, **options: Any
) -> Clustering:
    """Cluster the rows of a Dask array or frame. The result equals that of `rhdb.hdbscan`.

    The rows remain on the workers, so the result does not store them. It supports everything that is
    derived from the tree, and `rhdb.dask.predict` labels new rows.

    Parameters
    ----------
    X : Dask array or frame, of shape (n_rows, n_columns)
        Chunks may be uneven, empty or of unknown size.
    min_cluster_size, min_samples, **options
        As for `rhdb.hdbscan`. The metric must be native, and the engine exact. Weights must be above 0.
        `n_jobs` applies only to the client.
    client : distributed.Client, optional
        By default the current client.
    """
    call = validate_call(local_hdbscan, X, min_cluster_size, min_samples, **options)
    if (weights := call.options["sample_weight"]) is not None:
        call.options["sample_weight"] = convert_to_vector(weights, "sample_weight")
    return run_on_cluster(client, call.arguments["progress"], partial(_run_stages, call))


def _run_stages(call: Call, runner: TaskRunner) -> Clustering:
    """Scan and index the blocks, find the core distances, then build the MST and the hierarchy."""
    blocks = RowBlocks(runner, call)
    labels, rows = blocks.excluded_labels, blocks.included_rows
    coordinator = _core.Coordinator(len(labels), call.options | {"excluded_labels": labels})
    weights = coordinator.get_weights()
    metric = fit_metric(blocks, call.options, weights)
    if (required_count := coordinator.count_required_neighbors()) is None:
        core_rdists = np.full(len(rows), np.inf)
        layout = rows, np.zeros(1, np.uint32), np.zeros(0), core_rdists, core_rdists
        outputs = coordinator.build_clustering(layout, metric, "brute", None)
    else:
        search = ChunkSearch(blocks, rows, metric, call.options)
        del blocks  # The chunks hold the rows, so the workers can free the input.
        search.build_lists(required_count)
        edge_search = EdgeSearch(search, float(call.options["alpha"]))
        arrays = edge_search.compute_layout(coordinator.get_min_samples(), weights)
        outputs = coordinator.build_clustering(arrays, metric, search.engine, edge_search)
    return Clustering(*outputs, replace(call.metadata, remote=True, remote_metric=metric.to_bytes()))
