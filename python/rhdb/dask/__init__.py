"""Exact clustering and neighbor search on a Dask cluster, for data that exceeds one machine."""

try:
    import dask.array
    import distributed
except ImportError as error:
    raise ImportError('rhdb.dask requires Dask: pip install "dask[array,distributed]"') from error

from ._embeddings import cluster_embeddings
from ._hdbscan import hdbscan
from ._neighbors import find_neighbors
from ._predict import predict

del dask, distributed

__all__ = ["cluster_embeddings", "find_neighbors", "hdbscan", "predict"]
