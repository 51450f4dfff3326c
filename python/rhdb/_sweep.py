"""HDBSCAN over a grid of parameters, at the cost of a few fits."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._cache import cached_attribute
from ._call import call_core
from ._input.metadata import InputMetadata
from ._result import Clustering
from ._types import Array, Floats, Integers, Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLE_DTYPE = [
    ("min_samples", np.int64),
    ("min_cluster_size", np.int64),
    ("n_clusters", np.int64),
    ("noise", np.float64),
    ("score", np.float64),
]


class _PicklableGrid:
    """Replaces `_core.Grid`, which cannot be pickled, by one clustering per value of `min_samples`."""

    def __init__(self, grid: _core.Grid) -> None:
        self._cells, self._best, self._agreement = grid.cells(), grid.best(), grid.agreement()
        self._quality = grid.quality()
        self._clusterings = {}
        for min_samples, min_cluster_size in dict(cell[:2] for cell in self._cells).items():
            outputs = grid.clustering({"min_samples": min_samples, "min_cluster_size": min_cluster_size})
            # The sweep stores the input metadata once, so the clusterings omit it.
            self._clusterings[min_samples] = Clustering(*outputs, InputMetadata())

    def cells(self) -> list[tuple[int, int, int, float, float]]:
        return self._cells

    def best(self) -> tuple[int, int, bool]:
        return self._best

    def agreement(self) -> Floats:
        return self._agreement.copy()

    def quality(self) -> Floats:
        return self._quality.copy()

    def clustering(self, options: dict[str, Any]) -> tuple[_core.Clustering, Integers, Floats]:
        if (min_samples := options["min_samples"]) not in self._clusterings:
            values = list(self._clusterings)
            raise ValueError(f"min_samples must be one of the sweep's values, {values}, but is {min_samples}")
        core = self._clusterings[min_samples]._core
        return _core.recut(core, {"min_cluster_size": options["min_cluster_size"]})


class Sweep:
    """The result of `rhdb.sweep`. ``sweep[min_samples, min_cluster_size]`` returns a cell's `Clustering`."""

    def __init__(self, grid: _core.Grid | _PicklableGrid, metadata: InputMetadata) -> None:
        # Methods read only private state, because the caller may have edited the public arrays.
        self._grid, self._metadata = grid, metadata

    def __getitem__(self, cell: tuple[int, int]) -> Clustering:
        """Return exactly the result of a fit. `min_samples` must be in the grid; the size need not be."""
        if not isinstance(cell, tuple) or len(cell) != 2:
            raise TypeError(
                f"the index must be a pair, sweep[min_samples, min_cluster_size], but is {cell!r}"
            )
        outputs = self._grid.clustering({"min_samples": cell[0], "min_cluster_size": cell[1]})
        return Clustering(*outputs, self._metadata)

    @cached_attribute
    def table(self) -> Array:
        """One record per cell: `min_samples`, `min_cluster_size`, `n_clusters`, `noise` and `score`.

        Records are in ascending order of the first two fields. `noise` is a fraction of the rows.
        """
        return self._build_table()

    def _build_table(self) -> Array:
        return np.array(self._grid.cells(), _TABLE_DTYPE)

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of the cell with the highest `quality`, as keywords for `rhdb.hdbscan`.

        They are `min_samples` and `min_cluster_size`, and `cluster_selection_method` if "auto" chose "leaf".
        """
        min_samples, min_cluster_size, selects_leaves = self._grid.best()
        method = {"cluster_selection_method": "leaf"} if selects_leaves else {}
        return {"min_samples": min_samples, "min_cluster_size": min_cluster_size, **method}

    @cached_attribute
    def best(self) -> Clustering:
        """The result of the cell with the highest `quality`, under the method that attains it."""
        min_samples, min_cluster_size, selects_leaves = self._grid.best()
        result = self[min_samples, min_cluster_size]
        return result.recut(cluster_selection_method="leaf") if selects_leaves else result

    @cached_attribute
    def quality(self) -> Floats:
        """For each cell, 0 to 1: how far its clusters persist, times how well they recur in adjacent cells.

        With ``cluster_selection_method="auto"``, it is the larger value of the two methods. The first use of
        `quality`, `agreement` or `best` repeats the cluster selection of every cell.
        """
        return self._grid.quality()

    @cached_attribute
    def agreement(self) -> Floats:
        """For each cell, the mean adjusted Rand index between its labels and those of the adjacent cells.

        It is 1 where a step in either parameter changes no label. Noise counts as one class, and a cell
        without clusters has agreement 0.
        """
        return self._grid.agreement()

    def to_pandas(self) -> Any:
        """Return `table` as a DataFrame."""
        from pandas import DataFrame

        return DataFrame(self._build_table())

    def plot(self, color: str = "agreement", *, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the grid as a heat map, with each cell's number of clusters and an outline around the best.

        Parameters
        ----------
        color : {"agreement", "quality", "score", "noise"}
            The value that the color encodes. By default, cells with stable labels are dark.
        ax : matplotlib Axes, optional
            The axes to draw on; by default those of a new figure.
        **style
            `cmap`, `annotate`, `title`, `xlabel`, `ylabel` and `figsize`, or options of `Axes.imshow`.
        """
        from ._plots.sweep import plot_sweep

        if color not in ("agreement", "quality", "score", "noise"):
            raise ValueError(f'color must be "agreement", "quality", "score" or "noise", but is {color!r}')
        table = self._build_table()
        values = table[color] if color in ("score", "noise") else getattr(self._grid, color)()
        return plot_sweep(table, values, color, self._grid.best(), ax, style)

    def __copy__(self) -> Sweep:
        return Sweep(self._grid, self._metadata)

    def __deepcopy__(self, memo: dict[int, Any]) -> Sweep:
        # The private state is immutable, so a deep copy can share it.
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        grid = self._grid if isinstance(self._grid, _PicklableGrid) else _PicklableGrid(self._grid)
        metadata = self._metadata
        return _unpickle, (grid, metadata.to_notes(), metadata.metric, metadata.params, metadata.index)

    def __repr__(self) -> str:
        best_params = ", ".join(f"{name}={value}" for name, value in self.best_params.items())
        return f"<rhdb.Sweep: {len(self._grid.cells())} cells, best at {best_params}>"


def _unpickle(
    grid: _PicklableGrid, entries: dict[str, bytes], metric: Metric | None, params: dict[str, Any], index: Any
) -> Sweep:
    """Restores a `Sweep` from the arguments that its `__reduce__` stored."""
    return Sweep(grid, InputMetadata.from_notes(entries, metric, params, index))


def sweep(
    X: Any,
    *,
    min_samples: int | Iterable[int] | None = None,
    min_cluster_size: int | Iterable[int] | None = None,
    metric: Metric = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    alpha: float = 1.0,
    cluster_selection_method: str = "auto",
    cluster_selection_epsilon: float = 0.0,
    cluster_selection_epsilon_max: float = float("inf"),
    cluster_selection_persistence: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: bool = False,
) -> Sweep:
    """Cluster and score `X` for every pair of a `min_samples` and a `min_cluster_size`.

    It runs one neighbor search, and builds one spanning tree per `min_samples`. Labels are not stored.

    Parameters
    ----------
    X : array, frame, tensor or sparse matrix, of shape (n_rows, n_columns)
        The rows, or with ``metric="precomputed"`` their distances.
    min_samples : integers, optional
        By default 3, 5, 10, 18 and 30, up to a tenth of the row count.
    min_cluster_size : integers, optional
        By default ten geometrically spaced values, from 5 to a tenth of the row count.
    cluster_selection_method : {"auto", "eom", "leaf"}
        With "auto", the cells use excess of mass, and `Sweep.best` also considers the leaves of each.

    The other parameters are those of `hdbscan`, and apply to every cell. The engine must be exact.

    Examples
    --------
    >>> X = [[100 * (row // 20) + row % 20] for row in range(60)]
    >>> grid = sweep(X, min_samples=[2, 4], min_cluster_size=[5, 30])
    >>> grid.table["n_clusters"].tolist(), grid.best.n_clusters
    ([3, 0, 3, 0], 3)
    """
    options = dict(locals())
    for name in "min_samples", "min_cluster_size":
        values = options.pop(name)
        if values is not None:
            options[f"{name}_values"] = list(values) if np.iterable(values) else [values]
    if cluster_selection_method == "auto":
        options |= {"cluster_selection_method": "eom", "consider_leaves": True}
    elif isinstance(cluster_selection_method, str) and cluster_selection_method not in ("eom", "leaf"):
        raise ValueError(
            f'cluster_selection_method must be "auto", "eom" or "leaf", but is {cluster_selection_method!r}'
        )
    return Sweep(call_core(_core.sweep, options), InputMetadata.from_input(X, metric, p, metric_params))
