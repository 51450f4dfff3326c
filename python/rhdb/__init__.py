"""Exact, reproducible and fast density-based clustering.

>>> import rhdb
>>> X = [[0], [1], [2], [3], [4], [10], [16], [17], [18], [19], [20]]
>>> rhdb.hdbscan(X, min_cluster_size=4, min_samples=3).labels.tolist()
[0, 0, 0, 0, 0, -1, 1, 1, 1, 1, 1]
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import VERSION as __version__
from ._core import simd_level
from ._dbscan import DbscanClusters, dbscan
from ._embeddings import cluster_embeddings, reduce_dimensions
from ._hdbscan import core_distances, hdbscan, spanning_tree
from ._input.compressed import PackedBits
from ._layout import Layout
from ._neighbors import Neighbors, find_neighbors
from ._optics import Reachability, XiClusters, optics
from ._result import (
    Branches,
    BranchPrediction,
    Clustering,
    LabelMatch,
    Layers,
    Prediction,
    TopMembership,
    load,
)
from ._sweep import Sweep, sweep
from ._trees import CondensedTree, SingleLinkageTree, SpanningTree
from ._validity import validity

if TYPE_CHECKING:
    from ._estimators.dbscan import DBSCAN
    from ._estimators.graphlayout import GraphLayout
    from ._estimators.hdbscan import HDBSCAN
    from ._estimators.optics import OPTICS

#: The estimators need scikit-learn, which is slow to import.
_ESTIMATORS = ("DBSCAN", "HDBSCAN", "OPTICS", "GraphLayout")
_INTEGRATIONS = ("bertopic", "compat", "dask")

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "BranchPrediction",
    "Branches",
    "Clustering",
    "CondensedTree",
    "DbscanClusters",
    "GraphLayout",
    "LabelMatch",
    "Layers",
    "Layout",
    "Neighbors",
    "PackedBits",
    "Prediction",
    "Reachability",
    "SingleLinkageTree",
    "SpanningTree",
    "Sweep",
    "TopMembership",
    "XiClusters",
    "__version__",
    "cluster_embeddings",
    "core_distances",
    "dbscan",
    "find_neighbors",
    "hdbscan",
    "load",
    "optics",
    "reduce_dimensions",
    "simd_level",
    "spanning_tree",
    "sweep",
    "validity",
]


if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _INTEGRATIONS:
            return import_module(f".{name}", __name__)
        if name not in _ESTIMATORS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"._estimators.{name.lower()}", __name__), name)

    def __dir__():
        return [*globals(), *_ESTIMATORS]
