"""The persistent scales of a hierarchy, as a sequence of nested clusterings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

import numpy as np

from .. import _core
from .._cache import cached_attribute
from .._types import Array, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_DTYPE = [("min_cluster_size", np.int64), ("persistence", np.int64), ("n_clusters", np.int64)]
#: The options of `recut` that select the leaves, whatever the options of the source are.
_LEAF_OPTIONS = {
    "cluster_selection_method": "leaf",
    "cluster_selection_epsilon": 0.0,
    "cluster_selection_epsilon_max": np.inf,
    "cluster_selection_persistence": 0.0,
    "max_cluster_size": None,
    "allow_single_cluster": False,
    "known_labels": None,
    "cannot_link": None,
}


class _Source(Protocol):
    """The part of `Clustering` that this module uses."""

    _core: _core.Clustering

    @property
    def recut(self) -> Any: ...


Layer = TypeVar("Layer", bound=_Source)
#: The `min_cluster_size`, persistence and cluster count of each scale.
_Scales = list[tuple[int, int, int]]


class Layers(Sequence[Layer]):
    """The result of `Clustering.find_layers`: a sequence of `Clustering`, the finest first.

    It is empty if the hierarchy has no split.
    """

    def __init__(self, source: Layer, scales: _Scales, curve: _Scales) -> None:
        # Methods read only private state, because the caller may have edited the public arrays.
        self._source, self._scales, self._curve = source, scales, curve
        self._layers: list[Layer] = [source.recut(size, **_LEAF_OPTIONS) for size, _, _ in scales]

    def __len__(self) -> int:
        return len(self._layers)

    @overload
    def __getitem__(self, index: int) -> Layer: ...
    @overload
    def __getitem__(self, index: slice) -> list[Layer]: ...
    def __getitem__(self, index: int | slice) -> Layer | list[Layer]:
        return self._layers[index]

    @cached_attribute
    def persistence(self) -> Integers:
        """For each layer, the number of values of `min_cluster_size` at which a cluster is a leaf, summed."""
        return np.array([persistence for _, persistence, _ in self._scales], np.int64)

    @property
    def best(self) -> Layer:
        """The most persistent layer. Among equals, it is the coarsest."""
        if not self._layers:
            raise ValueError("best requires a layer, but the hierarchy has no split. Lower min_cluster_size")
        return self._layers[max(reversed(range(len(self))), key=lambda index: self._scales[index][1])]

    @cached_attribute
    def parents(self) -> list[Integers]:
        """``parents[i][label]`` is the cluster of layer ``i + 1`` that contains cluster `label` of layer `i`.

        It is -1 if the cluster is noise there, and throughout the coarsest layer.
        """
        return self._find_parents()

    def _find_parents(self) -> list[Integers]:
        cores = [layer._core for layer in self._layers]
        parents = [_core.find_parent_labels(finer, coarser) for finer, coarser in pairwise(cores)]
        return parents + [np.full(core.n_clusters(), -1, np.int64) for core in cores[-1:]]

    @cached_attribute
    def curve(self) -> Array:
        """One record for each distinct set of leaves: `min_cluster_size`, `persistence` and `n_clusters`.

        A record applies from its `min_cluster_size` up to that of the next.
        """
        return np.array(self._curve, _CURVE_DTYPE)

    def plot(self, *, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the persistence against `min_cluster_size`, and mark each layer with its cluster count.

        `style` takes `annotate`, `title`, `xlabel`, `ylabel` and `figsize`, or properties of the line.
        """
        from .._plots.layers import plot_layers

        return plot_layers(
            np.array(self._curve, _CURVE_DTYPE), np.array(self._scales, _CURVE_DTYPE), ax, style
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The layers share the source's model, so one copy of it is stored.
        return Layers, (self._source, self._scales, self._curve)

    def __repr__(self) -> str:
        counts = ", ".join(f"{cluster_count:,}" for _, _, cluster_count in self._scales)
        return f"<rhdb.Layers: {counts or 'no'} clusters>"
