"""The branches within the clusters of an HDBSCAN result."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from .._cache import cached_attribute
from .._call import run_with_progress
from .._trees import CondensedTree
from .._types import Array, Floats, Integers
from .display import get_plot_coordinates
from .queries import predict_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class BranchPrediction(NamedTuple):
    """The result of `Branches.predict`. Each field is defined like the attribute of `Branches`."""

    labels: Integers
    probabilities: Floats
    cluster_labels: Integers
    cluster_probabilities: Floats
    branch_labels: Integers
    branch_probabilities: Floats


def _flatten_pairs(pairs: list[tuple[Array, Array]]) -> BranchPrediction:
    """Converts the extension's three pairs of labels and probabilities."""
    return BranchPrediction(*(array for pair in pairs for array in pair))


class BranchTree(CondensedTree):
    """The condensed tree of one cluster's branches. Its edge weights are centralities."""

    def plot(self, **options: Any) -> Axes:
        """Draw the tree as `CondensedTree.plot` does, with centrality on the y axis."""
        ax = super().plot(**options)
        if ax.get_ylabel() == "distance":
            ax.set_ylabel("centrality")
        return ax


class Branches:
    """The result of `Clustering.detect_branches`. Attributes are computed on first use.

    Array attributes belong to the caller: editing one affects no other attribute or method.
    """

    def __init__(self, clustering: Any, options: dict[str, Any], progress: bool = False) -> None:
        # `Clustering` imports this module, so its type cannot be named here.
        self._clustering, self._options = clustering, options
        self._core = run_with_progress(partial(_core.detect_branches, clustering._core), options, progress)

    def _copy_outputs(self) -> BranchPrediction:
        return _flatten_pairs(self._core.fitted())

    @property
    def clustering(self) -> Any:
        """The `Clustering` whose clusters were divided."""
        return self._clustering

    @cached_attribute
    def labels(self) -> Integers:
        """Each row's cluster and branch as one label. Negative labels are those of the clustering.

        Labels are consecutive, in the order of the clusters. An undivided cluster has one. A divided cluster
        has one for its center, if that has rows, and then one per branch.
        """
        return self._copy_outputs().labels

    @cached_attribute
    def probabilities(self) -> Floats:
        """The mean of each row's cluster and branch probabilities, or the former in an undivided cluster."""
        return self._copy_outputs().probabilities

    @cached_attribute
    def cluster_labels(self) -> Integers:
        """The clustering's `labels`."""
        return self._copy_outputs().cluster_labels

    @cached_attribute
    def cluster_probabilities(self) -> Floats:
        """The clustering's `probabilities`."""
        return self._copy_outputs().cluster_probabilities

    @cached_attribute
    def branch_labels(self) -> Integers:
        """Each row's branch within its cluster, numbered by descending size, or -1 outside every branch."""
        return self._copy_outputs().branch_labels

    @cached_attribute
    def branch_probabilities(self) -> Floats:
        """Each row's strength of membership in its branch, from 0 (outside every branch) to 1 (its tip)."""
        return self._copy_outputs().branch_probabilities

    @cached_attribute
    def branch_counts(self) -> Integers:
        """The number of labeled branches of each cluster, which is 0 if it is undivided."""
        return self._core.branch_counts()

    @cached_attribute
    def centralities(self) -> Floats:
        """Each row's reciprocal distance to its cluster's centroid. 0 for noise and zero-weight rows."""
        return self._core.centralities()

    @cached_attribute
    def persistence(self) -> list[Floats]:
        """For each cluster, the persistence of its selected branches, even if too few to divide it."""
        return self._core.persistence()

    @cached_attribute
    def members(self) -> list[Integers]:
        """For each cluster, the indices of its rows of positive weight."""
        return self._core.members()

    @cached_attribute
    def condensed_trees(self) -> list[CondensedTree]:
        """Each cluster's branch hierarchy. Row ids are positions in `members`, and lambdas are distances."""
        return [BranchTree(*arrays) for arrays in self._core.condensed_trees()]

    def predict(self, Y: Any, *, progress: bool = False) -> BranchPrediction:
        """Predict the cluster and the branch of the new rows `Y`.

        A row gets its cluster from `Clustering.predict`, and the branch of the fitted row that it attaches
        to. Predicting a fitted row returns exactly its fitted outputs.
        """
        prediction = predict_rows(self._clustering._core, self._clustering._source, Y, False, progress)
        return _flatten_pairs(self._core.assign_branches(prediction._asdict()))

    def plot(self, X: Any = None, *, labels: Any = None, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the rows, colored by branch. The parameters are as in `Clustering.plot`."""
        from .._plots.points import plot_points

        coordinates = (
            get_plot_coordinates(self._clustering._core, self._clustering._source) if X is None else X
        )
        return plot_points(coordinates, self._copy_outputs().labels, ax, labels, **style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write the clustering's model file, with the parameters that reproduce the branches."""
        _core.save_branches(self._core, self._clustering._source.to_notes(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Branches, (self._clustering, self._options)

    def __repr__(self) -> str:
        counts = self._core.branch_counts()
        clusters = f"{(counts > 0).sum():,} of {len(counts):,} clusters"
        return f"<rhdb.Branches: {counts.sum():,} branches in {clusters}>"
