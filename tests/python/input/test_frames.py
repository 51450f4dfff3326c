"""Frames are recognized by type, and no conversion changes a value silently."""

import dask.array as da
import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import rhdb
from support import assert_identical, make_blobs, run_python

CONTAINERS = {
    "xarray": lambda X: xr.DataArray(X, dims=["rows", "columns"]),
    "column_names": lambda X: pd.DataFrame(X, columns=["column_names", "shape"]),
    "arrow table": lambda X: pa.table({"a": X[:, 0], "b": X[:, 1]}),
    "arrow batch": lambda X: pa.record_batch({"a": X[:, 0], "b": X[:, 1]}),
    "polars lazy": lambda X: pl.LazyFrame(X),
    "dask frame": lambda X: dd.from_pandas(pd.DataFrame(X, columns=["a", "b"]), npartitions=3),
    "dask array": da.from_array,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_container_matches_plain_array(container):
    X, expected = CONTAINERS[container](make_blobs()), rhdb.hdbscan(make_blobs())
    assert_identical(rhdb.hdbscan(X), expected)
    assert_array_equal(expected.predict(X).labels, expected.labels)
    assert_array_equal(rhdb.HDBSCAN().fit(X).predict(X), expected.labels)


def test_array_input_does_not_import_narwhals():
    code = "import rhdb; rhdb.hdbscan([[0], [1]], 2).predict([[2]]); print('narwhals' in sys.modules)"
    assert run_python(code).strip() == "False"


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_extension_floats_are_computed_in_float32(dtype):
    X = make_blobs().astype(dtype)
    assert_identical(rhdb.hdbscan(X), rhdb.hdbscan(X.astype(np.float32)))


def test_arrow_dictionary_column_raises():
    column = pa.array([1.0, None, 2.0]).dictionary_encode()
    with pytest.raises(TypeError, match=r"'kind'.*categories"):
        rhdb.hdbscan(pa.table({"kind": column}))
    with pytest.raises(TypeError, match=r"sample_weight.*categories"):
        rhdb.hdbscan(np.eye(3), sample_weight=column)


def test_masks_and_nulls_become_nan():
    masked = np.ma.array([[0, 1], [2, 3], [4, 5]], mask=[[0, 0], [1, 0], [0, 0]])
    for X in (
        [[0, 1], masked[1], [4, 5]],
        da.from_array(masked),
        pa.table({"a": [0, None, 4], "b": [True, None, False]}),
        pd.DataFrame({"a": pd.array([True, None, False]), "b": pd.array([0, None, 4], "int8[pyarrow]")}),
    ):
        assert rhdb.hdbscan(X).labels.tolist() == [-1, -3, -1]


TIMESTAMPS = [1_700_000_000_000_000_000 + offset for offset in range(3)]


@pytest.mark.parametrize(
    ("X", "expected_name"),
    [
        (np.c_[[0, 1, 2], TIMESTAMPS], "column 1 of"),
        (-np.c_[TIMESTAMPS], "column 0 of"),
        (np.full((3, 1), 2**64 - 1, np.uint64), "column 0 of"),
        (np.ma.array(np.c_[TIMESTAMPS]), "column 0 of"),
        ([[0.5, value] for value in TIMESTAMPS], ""),
        (pd.DataFrame({"time": TIMESTAMPS}), "'time'"),
        (pd.DataFrame({"x": 0.5, "time": TIMESTAMPS}), "'time'"),
        (pd.DataFrame({"time": pd.array([*TIMESTAMPS, None], "Int64")}), "'time'"),
        (pl.DataFrame({"time": [*TIMESTAMPS, None]}), "'time'"),
        (pa.table({"time": [*TIMESTAMPS, None]}), "'time'"),
    ],
)
def test_integer_that_float64_rounds_raises(X, expected_name):
    for run in rhdb.hdbscan, rhdb.hdbscan(make_blobs()).predict:
        with pytest.raises(ValueError, match=rf"{expected_name}.*2\*\*53"):
            run(X)


def test_large_integers_that_float64_represents_are_accepted():
    X = (10 * make_blobs()).astype(np.int64) * 1024
    assert_identical(rhdb.hdbscan(X + 2**60), rhdb.hdbscan(X))


@pytest.mark.parametrize("empty", [np.empty((0, 2)), []])
def test_estimator_predicts_empty_batch(empty):
    assert rhdb.HDBSCAN().fit(make_blobs()).predict(empty).shape == (0,)
