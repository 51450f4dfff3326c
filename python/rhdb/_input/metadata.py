"""The properties of the fitted input that are required to convert new rows in the same way."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _core
from .._types import Array, Integers, Metric
from .arrays import convert_to_rows, is_float_matrix
from .compressed import convert_features
from .coordinates import ColumnOrder, find_column_order, is_longitude_first, reorder_columns
from .distances import compute_distances_to, to_feature_matrix
from .frames import get_column_names, is_sparse
from .graphs import add_zero_diagonal, compute_checksum, convert_graph, round_integer_distances
from .metrics import is_pairwise, resolve_metric
from .row_index import RowIndex, concatenate_indexes

#: Values per batch when sparse queries are densified for a model of dense rows. It bounds temporary memory.
_DENSE_BATCH_VALUE_COUNT = 1 << 24
_CANONICAL_NAMES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_CANONICAL_NAMES |= {"infinity": "chebyshev", "p": "minkowski"}


@dataclass(eq=False, slots=True)
class InputMetadata:
    """What a result stores about its input, in addition to the extension's model."""

    #: The column names, if the input had any.
    columns: list[str] | None = None
    #: The fitted rows, if scikit-learn computed the distances and the extension received only a matrix.
    rows: Any = None
    #: The metric of `rows` or of a fit on Dask. A function is not saved, so it is None after loading.
    metric: Metric | None = None
    params: dict[str, Any] = field(default_factory=dict)
    #: The checksum of the fitted sparse graph, which identifies that graph in prediction.
    graph_checksum: bytes | None = None
    #: Whether the rows remained on a Dask cluster.
    remote: bool = False
    #: The order of the coordinates under a spherical metric. If None, columns are taken by position.
    column_order: ColumnOrder | None = None
    #: The row index, if the input was a pandas frame with another than the default.
    index: RowIndex | None = None
    #: The serialized `_core.FittedMetric` of a fit on Dask.
    remote_metric: bytes | None = None

    @classmethod
    def from_input(
        cls,
        X: Any,
        metric: Metric,
        p: float | None,
        metric_params: dict[str, Any] | None,
        *,
        hash_graph: bool = True,
    ) -> InputMetadata:
        """Describe the input `X` of a fit. `hash_graph` is false if the extension hashes a graph."""
        metric, params = resolve_metric(metric, p, metric_params)
        if not is_pairwise(metric, params):
            if is_float_matrix(X):
                return cls(column_order=find_column_order(X, metric))
            is_hashed = hash_graph and metric == "precomputed" and is_sparse(X)
            return cls(
                _get_feature_names(X),
                graph_checksum=compute_checksum(X) if is_hashed else None,
                column_order=find_column_order(X, metric),
                index=RowIndex.from_input(X),
            )
        copied_params = {
            name: copy(value) if isinstance(value, np.ndarray | list) else value
            for name, value in params.items()
        }
        return cls(
            _get_feature_names(X),
            to_feature_matrix(X).copy(),
            metric,
            copied_params,
            index=RowIndex.from_input(X),
        )

    def with_feature_names(self, X: Any) -> InputMetadata:
        """Return a copy that has the column names and the row index of `X`."""
        return replace(self, columns=_get_feature_names(X), index=RowIndex.from_input(X))

    def append_index(self, Y: Any, fitted_count: int, total_count: int) -> InputMetadata:
        """Return a copy whose index covers the `fitted_count` fitted rows and then the rows of `Y`."""
        return replace(self, index=concatenate_indexes(self.index, fitted_count, Y, total_count))

    def get_fitted_metric(self, core: _core._AnyResult) -> Metric | None:
        """Return the metric of the fit, or None if it is unknown."""
        if self.rows is None and not self.remote:
            return _core.get_metric_name(core)
        return _CANONICAL_NAMES.get(self.metric, self.metric) if isinstance(self.metric, str) else self.metric

    def has_coordinates(self, core: _core._AnyResult) -> bool:
        """Return whether the fitted rows are feature vectors that are available in this process."""
        return self.rows is not None or core.columns() is not None

    def restore_column_order(self, rows: Array) -> Array:
        """Convert coordinates from the extension to the column order of the fitted input."""
        return reorder_columns(rows, self.column_order)

    def has_named_coordinates(self, Y: Any) -> bool:
        """Return whether the latitude and longitude of `Y` are identified by name, in either order."""
        return self.column_order is not None and is_longitude_first(Y) is not None

    def iter_batches(self, core: _core._AnyResult, Y: Any) -> Iterator[tuple[Any, Array | None]]:
        """Yield batches of `Y` for the extension, each with the labels of rows that were excluded here."""
        sparse_metric = _core.get_metric_name(core) if _core.has_sparse_rows(core) else None
        return self.convert_queries(Y, core.columns() is None, "Y", sparse_metric)

    def convert_queries(
        self, Y: Any, is_precomputed: bool, name: str, sparse_metric: str | None = None
    ) -> Iterator[tuple[Any, Array | None]]:
        """Like `iter_batches`, without a model. Errors call `Y` by `name`.

        `sparse_metric` is the metric if the extension stores sparse or bit-packed rows.
        """
        if self.remote and not is_sparse(Y):
            raise ValueError(
                "the fitted rows stayed on the Dask cluster. Use rhdb.dask.predict(result, Y, X=X), or "
                "pass a sparse matrix of distances from the new rows to their nearest fitted rows"
            )
        column_order = self.column_order
        if self.has_named_coordinates(Y):
            column_order = find_column_order(Y, "geographic")
        elif self.columns:
            _check_feature_names(self.columns, _get_feature_names(Y), name)
        if self.rows is not None:
            queries = self.rows if Y is None else to_feature_matrix(Y, name)
            yield from compute_distances_to(queries, self.rows, self._get_metric(), self.params)
        elif Y is None:
            yield None, None
        elif is_precomputed and is_sparse(Y):
            if self.graph_checksum and self.graph_checksum == compute_checksum(Y):
                Y = add_zero_diagonal(Y)
            yield (*convert_graph(Y), Y.shape[1]), None
        elif is_precomputed:
            yield convert_to_rows(round_integer_distances(Y), name), None
        elif sparse_metric:
            yield convert_features(Y, sparse_metric, name), None
        else:
            for batch in _iter_dense_batches(Y, name):
                yield reorder_columns(batch, column_order), None

    def stack_rows(self, Y: Any) -> tuple[Any, Metric, None, dict[str, Any]]:
        """Return the `X`, `metric`, `p` and `metric_params` of a fit on `rows` followed by `Y`."""
        if self.columns:
            _check_feature_names(self.columns, _get_feature_names(Y), "Y")
        new_rows = self.rows[:0] if isinstance(Y, list | tuple) and not Y else to_feature_matrix(Y, "Y")
        if new_rows.shape[1] != self.rows.shape[1]:
            raise ValueError(
                f"Y must have the {self.rows.shape[1]} columns of the fitted rows, but has "
                f"{new_rows.shape[1]}"
            )
        if is_sparse(self.rows):
            from scipy.sparse import vstack

            rows = vstack([self.rows, type(self.rows)(new_rows)], format="csr")
        else:
            rows = np.concatenate([self.rows, new_rows.toarray() if is_sparse(new_rows) else new_rows])
        return rows, self._get_metric(), None, self.params

    def _get_metric(self) -> Metric:
        if self.metric is None:
            raise ValueError(
                "the metric was a function, which a model file cannot store. Use rhdb.load(path, metric=...)"
            )
        return self.metric

    def check_local(self) -> None:
        """Raise if the fitted rows are not available in this process."""
        if self.remote:
            raise ValueError(
                "the fitted rows stayed on the Dask cluster. Take the rows that you need from the array, "
                "such as X[result.exemplars[label]]; a plot takes coordinates as its argument"
            )

    def get_fitted_rows(self, core: _core._AnyResult) -> Any:
        """Return the fitted rows. Under a spherical metric, latitude is the first column."""
        self.check_local()
        if self.rows is not None:
            return self.rows
        if (arrays := _core.export_sparse_rows(core)) is None:
            return _core.fitted_rows(core)
        from scipy.sparse import csr_matrix

        offsets, columns, values = arrays
        return csr_matrix((values, columns, offsets), (len(offsets) - 1, core.columns()))

    def find_medoid(self, members: Integers, member_weights: Array) -> int:
        """Return the index of the member of `rows` with the minimum weighted distance to the others."""
        rows = self.rows[members]
        blocks = compute_distances_to(rows, rows, self._get_metric(), self.params)
        return int(members[np.argmin(np.concatenate([block @ member_weights for block, _ in blocks]))])

    def compute_radius(self, center: Any, members: Integers) -> float:
        """Return the maximum distance from `center`, a matrix of one row, to the `members` of `rows`."""
        ((distances, _),) = compute_distances_to(center, self.rows[members], self._get_metric(), self.params)
        return float(distances.max())

    def encode_index(self) -> dict[str, bytes]:
        """Serialize the row index to the user metadata of a model file, or warn that it cannot be stored."""
        if self.index is None:
            return {}
        if (encoded := self.index.to_bytes()) is not None:
            return {"index": encoded}
        warnings.warn(
            "the row index of X is not saved, because only pickle can restore its values or names. "
            "Convert them to strings before the fit, or pickle the result",
            stacklevel=3,
        )
        return {}

    def to_notes(self) -> dict[str, bytes]:
        """Serialize all fields but `index` to the user metadata of a model file."""
        import json

        notes = {} if self.columns is None else {"columns": json.dumps(self.columns).encode()}
        if self.remote:
            notes["remote"] = self.metric.encode() if isinstance(self.metric, str) else b""
        if self.remote_metric is not None:
            notes["remote_metric"] = self.remote_metric
        if self.graph_checksum is not None:
            notes["graph"] = self.graph_checksum
        if self.column_order is not None:
            notes["column_order"] = json.dumps(self.column_order).encode()
        if self.rows is not None:
            is_named = isinstance(self.metric, str)
            params = {name: np.asarray(value).tolist() for name, value in self.params.items() if is_named}
            notes["metric"] = json.dumps(
                {"name": self.metric if is_named else None, "params": params}
            ).encode()
            buffer = io.BytesIO()
            if is_sparse(self.rows):
                from scipy.sparse import save_npz

                save_npz(buffer, self.rows, compressed=False)
            else:
                np.save(buffer, self.rows, allow_pickle=False)
            notes["sparse_rows" if is_sparse(self.rows) else "rows"] = buffer.getvalue()
        return notes

    @classmethod
    def from_notes(
        cls,
        notes: dict[str, bytes],
        metric: Metric | None,
        params: dict[str, Any],
        index: RowIndex | None = None,
    ) -> InputMetadata:
        """Deserialize from a model file. `metric` and `params` are used if the metric was a function."""
        import json

        metadata = cls(
            json.loads(notes.get("columns", b"null")),
            graph_checksum=notes.get("graph"),
            metric=notes.get("remote", b"").decode() or None,
            remote="remote" in notes,
            remote_metric=notes.get("remote_metric"),
            column_order=json.loads(notes.get("column_order", b"null")),
            index=RowIndex(encoded=notes["index"]) if "index" in notes else index,
        )
        if "metric" not in notes:
            return metadata
        if "sparse_rows" in notes:
            from scipy.sparse import load_npz

            rows = load_npz(io.BytesIO(notes["sparse_rows"]))
            rows.check_format()
        else:
            rows = np.load(io.BytesIO(notes["rows"]), allow_pickle=False)
        saved_metric = json.loads(notes["metric"])
        if saved_metric["name"] is not None:
            metric, params = saved_metric["name"], saved_metric["params"]
        elif metric is not None:
            metric, params = resolve_metric(metric, None, params)
        return replace(metadata, rows=rows, metric=metric, params=params)


def _iter_dense_batches(Y: Any, name: str) -> Iterator[Array]:
    """Yield `Y` as dense rows: at once if it is dense, and in batches if it is sparse."""
    if not is_sparse(Y):
        yield convert_to_rows(Y, name)
        return
    Y = to_feature_matrix(Y, name)
    batch_size = max(1, _DENSE_BATCH_VALUE_COUNT // max(1, Y.shape[1]))
    for start in range(0, max(1, Y.shape[0]), batch_size):
        yield convert_to_rows(Y[start : start + batch_size].toarray(), name)


def _get_feature_names(X: Any) -> list[str] | None:
    column_names = get_column_names(X)
    return None if column_names is None else [str(name) for name in column_names]


def _check_feature_names(fitted_names: list[str], query_names: list[str] | None, name: str) -> None:
    """Raise if named query columns differ from the fitted ones."""
    if query_names is None or query_names == fitted_names:
        return
    # A frame that was created from an array has its column indices as names, and matches any names.
    index_names = [str(index) for index in range(len(fitted_names))]
    if index_names in (query_names, fitted_names) and sorted(query_names) != sorted(fitted_names):
        return
    difference = f"has {len(query_names)} columns for their {len(fitted_names)}"
    for index, (query_name, fitted_name) in enumerate(zip(query_names, fitted_names, strict=False)):
        if query_name != fitted_name:
            difference = f"its column {index} is {query_name!r} and theirs is {fitted_name!r}"
            break
    raise ValueError(f"{name} must have the columns of the fitted rows, in the same order, but {difference}")
