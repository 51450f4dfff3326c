"""What the results of HDBSCAN, DBSCAN and flat cuts have in common."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from .. import _core
from .._cache import cached_attribute
from .._input.metadata import InputMetadata
from .._types import Array, Floats, Integers, Metric
from .centers import compute_centroids, compute_medoids, compute_radii
from .display import count_cluster_sizes, get_plot_coordinates
from .notebook import format_html
from .tables import build_cluster_table, build_row_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ClusterResult:
    """The base class of `Clustering` and `DbscanClusters`.

    Methods read only private state, because the caller may have edited the public arrays.
    """

    _core: _core.Clustering | _core.DbscanClusters
    _source: InputMetadata
    _labels: Integers
    _probabilities: Floats

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return self._core.n_clusters()

    @property
    def metric(self) -> Metric | None:
        """The metric's canonical name, such as "manhattan" for "l1", or its function.

        It is None if a model file did not store it: a function, or the metric of a version 1 fit on Dask.
        """
        return self._source.get_fitted_metric(self._core)

    @cached_attribute
    def sizes(self) -> Integers:
        """The number of rows in each cluster."""
        return count_cluster_sizes(self._labels, self.n_clusters)

    @cached_attribute
    def centroids(self) -> Floats:
        """Each cluster's mean, weighted by probability and sample weight.

        Under haversine and geographic it is a point on the sphere, and under cosine and correlation a unit
        vector.
        """
        return self._centroids.copy()

    @cached_attribute
    def medoids(self) -> Integers:
        """For each cluster, the index of the member with the smallest weighted distance to the others."""
        return self._medoids.copy()

    @cached_attribute
    def _centroids(self) -> Floats:
        return compute_centroids(self._core, self._source, self._labels, self._probabilities)

    @cached_attribute
    def _medoids(self) -> Integers:
        return compute_medoids(self._core, self._source, self._labels, self._probabilities)

    def _get_row_columns(self) -> dict[str, Array]:
        """Returns the columns of `to_pandas` after the labels."""
        raise NotImplementedError

    def _get_cluster_columns(self) -> dict[str, Array]:
        """Returns the columns of `summarize_clusters` that require no coordinates."""
        return {"size": count_cluster_sizes(self._labels, self.n_clusters)}

    def _get_parameters(self) -> dict[str, Any]:
        """Returns the parameters that the HTML summary lists."""
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """Return a DataFrame with one row per fitted row, and the index of `X` if that was a pandas frame.

        The columns are label, probability and outlier_score after HDBSCAN, and label and is_core after
        DBSCAN or a flat cut.

        >>> import pandas as pd, rhdb
        >>> X = pd.DataFrame({"x": [0, 1, 9, 20, 21]}, index=list("abcde"))
        >>> rhdb.dbscan(X, eps=1, min_samples=2).to_pandas()["label"].to_dict()
        {'a': 0, 'b': 0, 'c': -1, 'd': 1, 'e': 1}
        """
        return build_row_table({"label": self._labels, **self._get_row_columns()}, self._source)

    def summarize_clusters(self, center: str | None = None, *, expand_center: bool = False) -> Any:
        """Return a DataFrame indexed by label, with the columns size, persistence, center and radius.

        The radius is the distance from the center to the farthest member, in the metric's units. DBSCAN and
        flat cuts have no persistence. Precomputed distances and fits on Dask have no center or radius.

        Parameters
        ----------
        center : {"centroid", "medoid"}, optional
            By default the centroid, or the medoid under a metric that may be undefined for a mean of rows:
            a function, or a metric such as jaccard.
        expand_center : bool
            Replace the column of coordinate arrays by one column per coordinate, named ``center_<column>``.

        >>> import rhdb
        >>> result = rhdb.dbscan([[0], [1], [2], [20], [21]], eps=1, min_samples=2)
        >>> result.summarize_clusters(expand_center=True).round(6).to_dict("list")
        {'size': [3, 2], 'center_0': [1.0, 20.5], 'radius': [1.0, 0.5]}
        """
        if center not in (None, "centroid", "medoid"):
            raise ValueError(f'center must be "centroid", "medoid" or None, but is {center!r}')
        columns, centers_and_radii = self._get_cluster_columns(), None
        if center is not None or self._source.has_coordinates(self._core):
            centers_and_radii = compute_radii(
                self._core, self._source, self._labels, self._probabilities, center
            )
        return build_cluster_table(columns, centers_and_radii, self._source.columns, expand_center)

    def plot(self, X: Any = None, *, labels: Any = None, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the rows, colored by label. More than two columns are projected onto two principal axes.

        Text is drawn literally: a dollar sign does not start a formula.

        Parameters
        ----------
        X : array or frame with a row per fitted row, optional
            Other coordinates for the same rows, such as a 2-D embedding.
        labels : array of shape (n_rows,), optional
            Other labels to color by: integers, of which negative ones are noise, or categories such as text.
        ax : matplotlib Axes, optional
            The axes to draw on; by default those of a new figure.
        **style
            `names` : the text of each label, as a sequence or a mapping.
            `cmap` : a colormap or its name, a sequence of colors, or a mapping of labels to colors.
            `annotate`, `legend` : whether to write the names on the clusters, and in a legend.
            `noise_color`, `title`, `xlabel`, `ylabel`, `figsize`.
            Any other option, such as `s`, `marker` or `alpha`, is passed to matplotlib.
        """
        from .._plots.points import plot_points

        coordinates = get_plot_coordinates(self._core, self._source) if X is None else X
        return plot_points(coordinates, self._labels, ax, labels, **style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write a model file that `rhdb.load` and the Rust crate can read.

        The file holds the fitted rows and their pandas index. An index of arbitrary objects is omitted,
        with a warning, because restoring it would require pickle.
        """
        _core.save(self._core, self._source.to_notes() | self._source.encode_index(), path)

    def _get_pickle_arguments(self) -> tuple[Any, ...]:
        """Returns the arguments of `_unpickle`."""
        metadata = self._source
        data = _core.to_bytes(self._core, metadata.to_notes())
        return data, metadata.metric, metadata.params, self._core.n_jobs(), metadata.index

    def _repr_html_(self) -> str:
        parameters = self._get_parameters() | {"columns": self._source.columns}
        class_name = next(cls.__name__ for cls in type(self).__mro__ if not cls.__name__.startswith("_"))
        return format_html(class_name, self._labels, self._get_cluster_columns(), parameters)
