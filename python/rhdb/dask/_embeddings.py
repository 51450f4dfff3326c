"""Clustering of embeddings, with the neighbor search on the workers and the layout on the client."""

from __future__ import annotations

from functools import partial
from operator import index
from typing import Any

import numpy as np

from .. import _core
from .._embeddings import call_layout
from .._embeddings import cluster_embeddings as local_cluster_embeddings
from .._memory import check_available_memory
from .._result import Clustering
from ._arguments import Call, split_row_blocks, validate_call
from ._blocks import RowBlocks
from ._chunk import Options
from ._metric import fit_metric
from ._neighbors import NeighborSearch, check_neighbor_memory
from ._runner import TaskRunner, resolve_client, run_on_cluster

#: The client holds the rows twice: as blocks and concatenated, and then also in the result.
_ROW_COPY_COUNT = 2


def cluster_embeddings(
    X: Any,
    min_cluster_size: int | None = None,
    min_samples: int | None = None,
    *,
    client: Any = None,
    **options: Any,
) -> Clustering:
    """Cluster a Dask array or frame of embeddings, as `rhdb.cluster_embeddings` does with exact neighbors.

    The workers run the quadratic neighbor search. The client then fetches the rows and computes the layout,
    so they must fit in its memory. The result has the bits of the local one, and stores the rows like it.

    Parameters
    ----------
    X : Dask array or frame, of shape (n_rows, n_columns)
    min_cluster_size, min_samples, **options
        As for `rhdb.cluster_embeddings`. `exact_neighbors` must be True. `n_jobs` applies to the client.
    client : distributed.Client, optional
        By default the current client.
    """
    options = {"exact_neighbors": True} | options
    call = validate_call(local_cluster_embeddings, X, min_cluster_size, min_samples, **options)
    if not call.options["exact_neighbors"]:
        raise ValueError(
            "on a cluster, exact_neighbors must be True, but is False. For approximate neighbors, "
            "call rhdb.cluster_embeddings"
        )
    client = resolve_client(client)
    # Both stages must read the same rows, even if computing them again would return others.
    X = client.persist(X)
    call = call._replace(collection=split_row_blocks(X))
    known_neighbors = run_on_cluster(
        client, call.arguments["progress"], partial(_find_layout_neighbors, call)
    )
    arguments = call.arguments | known_neighbors | {"X": X.compute(scheduler=client.get)}
    output, metadata = call_layout(_core.cluster_embeddings, arguments)
    return Clustering(*output, metadata)


def _find_layout_neighbors(call: Call, runner: TaskRunner) -> Options:
    """Return the options that give a layout the neighbors of each distinct row among the distinct rows."""
    blocks, k = RowBlocks(runner, call), index(call.options["n_neighbors"])
    row_count, prototype = len(blocks.excluded_labels), call.collection.prototype
    value_size = prototype.itemsize if isinstance(prototype, np.ndarray) else 4 if blocks.is_f32 else 8
    check_available_memory(
        _ROW_COPY_COUNT * row_count * call.column_count * value_size,
        f"the layout of {row_count:,} rows on the client",
        "Convert X to float16, or use rhdb.dask.hdbscan",
    )
    check_neighbor_memory(row_count, k)
    rows, rdists = np.zeros((row_count, k), np.uint32), np.full((row_count, k), np.inf)
    if len(blocks.included_rows):
        search = NeighborSearch(blocks, fit_metric(blocks, call.options), call.options, skip_duplicates=True)
        del blocks  # The chunks hold the rows, so the workers can free their converted copy.
        query_rows, nearest = search.search_self(k)
        length = nearest[0].shape[1]
        rdists[query_rows, :length], rows[query_rows, :length] = nearest
    return {"known_neighbor_rows": rows.ravel(), "known_neighbor_rdists": rdists.ravel()}
