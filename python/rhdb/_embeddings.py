"""Dimension reduction and clustering of embeddings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._call import call_core
from ._input.compressed import SET_METRICS
from ._input.metadata import InputMetadata
from ._input.metrics import is_pairwise, resolve_metric
from ._layout import Layout
from ._result import Clustering

Result = TypeVar("Result")

#: The extension reads these dtypes directly, which saves a float32 copy of the rows.
_NARROW_DTYPES = (np.dtype(np.float16), np.dtype(np.int8), np.dtype(np.uint8))


def reduce_dimensions(
    X: Any,
    n_components: int = 8,
    *,
    metric: str = "cosine",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    n_neighbors: int = 30,
    n_epochs: int = 100,
    exact_neighbors: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Layout:
    """Lay out the nearest-neighbor graph of `X` so that its clusters are dense and far apart, as UMAP does.

    The coordinates have the same bits for any row order, thread count and instruction set.

    Parameters
    ----------
    X : array or frame of shape (n_rows, n_columns)
    n_components : int
        The number of output dimensions, up to 128. 8 suits clustering, and 2 a plot.
    metric, p, metric_params
        A native metric, as for `rhdb.hdbscan`.
    n_neighbors : int
        The neighbors of each row in the graph, not counting the row itself. At most 512.
    n_epochs : int
        The number of optimization steps.
    exact_neighbors : bool
        Requires exact neighbors. By default they are approximate for large, high-dimensional input.
    seed : int
        Selects the negative samples.
    n_jobs, progress
        As for `rhdb.hdbscan`.

    Examples
    --------
    >>> import numpy as np, rhdb
    >>> X = np.random.default_rng(0).standard_normal((200, 50))
    >>> layout = rhdb.reduce_dimensions(X, n_components=2)
    >>> layout.coordinates.shape, bool((layout.transform(X[:5]) == layout.coordinates[:5]).all())
    ((200, 2), True)
    """
    return Layout(*call_layout(_core.reduce_dimensions, locals()))


def cluster_embeddings(
    X: Any,
    min_cluster_size: int | None = None,
    min_samples: int | None = None,
    *,
    metric: str = "cosine",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    cluster_selection_method: str = "eom",
    n_components: int = 8,
    n_neighbors: int = 30,
    n_epochs: int = 100,
    exact_neighbors: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Clustering:
    """Cluster text or image embeddings: `rhdb.reduce_dimensions`, then HDBSCAN on the coordinates.

    The result's new rows, centroids and medoids are in the space of `X`. Its trees and distances are in that
    of its `layout`. Rows without any structure are all noise.

    Parameters
    ----------
    X : array or frame of shape (n_rows, n_columns)
        float16 and 8-bit integer arrays are read without a conversion.
    min_cluster_size : int, optional
        By default, the most persistent scale of the hierarchy. `Clustering.find_layers` lists the others.
    min_samples : int, optional
        As for `rhdb.hdbscan`, in the layout. By default 10, or a smaller `min_cluster_size`.
    cluster_selection_method : {"eom", "leaf"}
        As for `rhdb.hdbscan`. `Clustering.recut` has the other selection options.

    The other parameters are those of `rhdb.reduce_dimensions`.

    Examples
    --------
    >>> import numpy as np, rhdb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(np.repeat(rng.standard_normal((4, 64)), 100, axis=0))
    >>> rhdb.cluster_embeddings(X).sizes.tolist()
    [100, 100, 100, 100]
    """
    output, metadata = call_layout(_core.cluster_embeddings, locals())
    return Clustering(*output, metadata)


def call_layout(
    function: Callable[[Any, dict[str, Any]], Result], arguments: dict[str, Any]
) -> tuple[Result, InputMetadata]:
    """Call the extension's `function` with the `arguments` of a public function, and describe the input."""
    X, metric_arguments = arguments["X"], (arguments["metric"], arguments["p"], arguments["metric_params"])
    metric, params = resolve_metric(*metric_arguments)
    if metric == "precomputed" or is_pairwise(metric, params):
        raise ValueError(
            f"a layout requires feature vectors and a native metric for them, but metric is {metric!r}"
        )
    metadata = InputMetadata.from_input(X, *metric_arguments)
    if (
        type(X) in (np.ndarray, np.memmap)
        and X.dtype in _NARROW_DTYPES
        and X.ndim == 2
        and metric not in SET_METRICS
    ):
        _core.check_rows(len(X))
        rows = np.require(X, requirements=["C", "A"])
        return call_core(lambda _, options: function(rows, options), arguments | {"X": X[:1]}), metadata
    return call_core(function, arguments), metadata
