"""The public interface of the result of DBSCAN or of a flat cut."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._cache import cached_attribute
from .._input.metadata import InputMetadata
from .._types import Array, Floats, Integers, Metric
from .base import ClusterResult
from .queries import Prediction, predict_dbscan_rows


class DbscanClusters(ClusterResult):
    """The result of `rhdb.dbscan` and of `Clustering.cut_clusters`. It owns a copy of the fitted rows.

    Every member of a cluster has probability 1. Array attributes belong to the caller: editing one affects
    no other attribute or method.
    """

    def __init__(
        self, core: _core.DbscanClusters, labels: Integers, core_mask: Array, metadata: InputMetadata
    ) -> None:
        self._core: _core.DbscanClusters = core
        self._source = metadata
        self.labels, self.core_mask = labels, core_mask

    @cached_attribute
    def labels(self) -> Integers:
        """Each row's cluster. Noise is -1, a row with an infinity -2, and a row with a NaN -3.

        DBSCAN numbers clusters in order of their first core rows, and a flat cut by descending size.
        """
        return self._labels.copy()

    @cached_attribute
    def core_mask(self) -> Array:
        """Whether each row is a core row: it has at least `min_samples` rows within `eps`."""
        return self._arrays[1].copy()

    def _take_labels(self) -> Integers:
        """Returns the cached `labels` without a copy. The attribute is computed again on its next use."""
        labels = self.labels
        del self.labels
        return labels

    @cached_attribute
    def _arrays(self) -> tuple[Integers, Array]:
        return self._core.copy_arrays()

    @property
    def _labels(self) -> Integers:  # type: ignore[override]
        return self._arrays[0]

    @property
    def _probabilities(self) -> Floats:  # type: ignore[override]
        return (self._labels >= 0).astype(float)

    @property
    def eps(self) -> float:
        """The radius of a neighborhood, or the distance of the cut."""
        return self._core.eps()

    @property
    def min_samples(self) -> int:
        """The minimum number of rows within `eps` of a core row, including itself."""
        return self._core.min_samples()

    @property
    def min_cluster_size(self) -> int | None:
        """The minimum number of rows in a cluster, or None if there is no minimum."""
        return self._core.min_cluster_size()

    def predict(self, Y: Any = None, *, assign_noise: bool = False, progress: bool = False) -> Prediction:
        """Predict the labels of the new rows `Y`, or by default of the fitted rows.

        After DBSCAN, a row joins its nearest core row if that is within `eps`. After a flat cut, it joins
        the fitted row of minimum mutual reachability if that is at most `eps`. Predicting a fitted row
        returns its fitted label. `Y` and `assign_noise` are as in `Clustering.predict`.

        >>> import rhdb
        >>> result = rhdb.dbscan([[0], [1], [2], [20], [21], [22]], eps=1, min_samples=2)
        >>> result.predict([[2.5], [9], [19]]).labels.tolist()
        [0, -1, 1]
        """
        return predict_dbscan_rows(self._core, self._source, Y, assign_noise, progress)

    def _get_row_columns(self) -> dict[str, Array]:
        return {"is_core": self._arrays[1]}

    def _get_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("eps", "min_samples", "min_cluster_size", "metric")}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, self._get_pickle_arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Only a pickle of version 0.1.0 calls this.
        self.__class__ = _LabelsOnlyClusters
        vars(self).update(vars(_LabelsOnlyClusters(state["labels"], state["core_mask"], state["n_clusters"])))

    def __repr__(self) -> str:
        row_count, noise_fraction = len(self._labels), float((self._labels < 0).mean())
        return (
            f"<rhdb.DbscanClusters: {self.n_clusters} clusters in {row_count:,} rows, "
            f"{noise_fraction:.1%} noise>"
        )


class _LabelsOnlyClusters(DbscanClusters):
    """A result from a pickle of version 0.1.0, which stored neither the rows nor the parameters."""

    def __init__(self, labels: Integers, core_mask: Array, cluster_count: int) -> None:
        self._arrays, self._cluster_count = (labels, core_mask), cluster_count
        self._source = InputMetadata()

    @property
    def _core(self) -> _core.DbscanClusters:  # type: ignore[override]
        raise _MissingModelError(
            "this result was pickled by rhdb 0.1.0, which stored only labels, core_mask and n_clusters. "
            "Call rhdb.dbscan again"
        )

    @property
    def n_clusters(self) -> int:
        return self._cluster_count

    def _get_parameters(self) -> dict[str, Any]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _LabelsOnlyClusters, (*self._arrays, self._cluster_count)


class _MissingModelError(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr` and `inspect.getmembers` work on such a result."""


def _unpickle(
    data: bytes, metric: Metric | None, params: dict[str, Any], n_jobs: int | None, index: Any
) -> DbscanClusters:
    """Restores a `DbscanClusters` from the arguments that its `__reduce__` stored."""
    (core, labels, core_mask), notes = _core.from_bytes(data, {"n_jobs": n_jobs})
    return DbscanClusters(core, labels, core_mask, InputMetadata.from_notes(notes, metric, params, index))
