"""HDBSCAN and its stages, as functions."""

from __future__ import annotations

from typing import Any

from . import _core
from ._call import call_core
from ._input.metadata import InputMetadata
from ._result import Clustering
from ._trees import SpanningTree
from ._types import Floats, Metric


def hdbscan(
    X: Any,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    *,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    alpha: float = 1.0,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    cluster_selection_epsilon_max: float = float("inf"),
    cluster_selection_persistence: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_neighbors: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Clustering:
    """Cluster the rows of `X` by HDBSCAN, exactly.

    Parameters
    ----------
    X : array, frame, tensor or sparse matrix, of shape (n_rows, n_columns)
        Feature vectors, or pairwise distances if ``metric="precomputed"``. It is not modified.
    min_cluster_size : int
        The minimum number of rows in a cluster; at least 2.
    min_samples : int, optional
        A row's core distance is the distance to its `min_samples`-th nearest row, **including itself**.
        Larger values label more rows as noise. Defaults to `min_cluster_size`.
    metric : str or callable
        One of euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine, correlation,
        seuclidean, mahalanobis, haversine (radians), geographic (degrees in, meters out) and
        precomputed. Any other scikit-learn metric is supported through a full distance matrix.
    p : float, optional
        The power of the minkowski metric; 2 by default.
    metric_params : dict, optional
        Additional parameters of the metric, such as ``V`` for seuclidean and ``VI`` for mahalanobis.
    alpha : float
        Distances are divided by this in mutual reachability; core distances are not.
    cluster_selection_method : {"eom", "leaf"}
        Excess of mass selects the clusters of maximum total stability; "leaf" selects the leaves.
    cluster_selection_epsilon : float
        Clusters that split below this distance are merged.
    cluster_selection_epsilon_max : float
        Excess of mass selects no cluster whose birth distance exceeds this.
    cluster_selection_persistence : float
        A split is kept only if two of its children persist for this range of lambda (1 / distance).
    max_cluster_size : int, optional
        The maximum number of rows in a selected cluster.
    allow_single_cluster : bool
        Allow selecting the root. Otherwise, data that never splits into two clusters is all noise.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row. An integer weight is equivalent to repeating the row. A row of weight 0
        is labeled by prediction.
    algorithm : {"auto", "prim", "kd_tree", "ball_tree", "brute", "nn_descent"}
        The search algorithm. All return the same result except "nn_descent", which is approximate and
        which "auto" never selects.
    n_neighbors : int, optional
        For "nn_descent": the number of neighbors per row. By default it starts slightly above
        `min_samples`, and increases while the neighbor graph has many small components.
    seed : int
        For "nn_descent": the random seed. The result does not depend on the number of threads.
    n_jobs : int, optional
        The number of threads; -1 means all cores. By default all cores, capped by ``OMP_NUM_THREADS``,
        ``RAYON_NUM_THREADS`` and threadpoolctl.
    progress : bool
        Show a progress bar, which requires tqdm.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9], [40, -5]]
    >>> hdbscan(X, min_cluster_size=3).labels.tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    """
    return Clustering(
        *call_core(_core.hdbscan, locals()), InputMetadata.from_input(X, metric, p, metric_params)
    )


def spanning_tree(
    X: Any,
    min_samples: int = 5,
    *,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    alpha: float = 1.0,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_neighbors: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> SpanningTree:
    """Compute the minimum spanning tree of mutual reachability. See `hdbscan` for the parameters.

    >>> tree = spanning_tree([[0], [1], [5]], min_samples=1)
    >>> tree.edges.tolist(), tree.weights.tolist()
    ([[0, 1], [1, 2]], [1.0, 4.0])
    """
    return SpanningTree(call_core(_core.spanning_tree, locals()))


def core_distances(
    X: Any,
    min_samples: int = 5,
    *,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_neighbors: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Floats:
    """Compute each row's distance to its `min_samples`-th nearest row, including itself.

    See `hdbscan` for the parameters.

    >>> core_distances([[0], [1], [5]], min_samples=2).tolist()
    [1.0, 1.0, 4.0]
    """
    return call_core(_core.core_distances, locals())
