"""Every input format returns the result of a plain array, or raises an error that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import rhdb
from support import ENGINES, assert_identical, make_blobs


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


class Tensor:
    """The part of torch's interface that conversion uses, which rejects tensors that require gradients."""

    def __init__(self, values, requires_grad=True):
        self.values, self.requires_grad = values, requires_grad

    def detach(self):
        return Tensor(self.values, False)

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.values.itemsize

    def __array__(self, dtype=None, copy=None):
        assert not self.requires_grad
        return self.values


INPUT_FORMATS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": make_read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "longdouble": lambda X: X.astype(np.longdouble),
    "lists": np.ndarray.tolist,
    "objects": lambda X: np.vectorize(Decimal)(X),
    "records": lambda X: np.rec.fromarrays(X.T),
    "pandas": pd.DataFrame,
    "repeated names": lambda X: pd.DataFrame(X, columns=["a", "a"]),
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": pl.DataFrame,
    "polars array column": lambda X: pl.DataFrame({"embedding": X}),
    "masked": np.ma.array,
    "tensor": Tensor,
}


@pytest.mark.parametrize("input_format", INPUT_FORMATS)
def test_input_format_matches_plain_array(input_format):
    assert_identical(rhdb.hdbscan(INPUT_FORMATS[input_format](make_blobs())), rhdb.hdbscan(make_blobs()))


def test_memmap_matches_plain_array(tmp_path):
    np.save(tmp_path / "X.npy", make_blobs())
    assert_identical(rhdb.hdbscan(np.load(tmp_path / "X.npy", mmap_mode="r")), rhdb.hdbscan(make_blobs()))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "f2", "i4", "u4", "i8", "u8"])
def test_dtype_selects_precision(dtype):
    X = np.abs(5 * make_blobs(column_count=5)).astype(int).astype(dtype)
    expected = X.astype(np.float32 if X.itemsize <= 2 else np.float64)
    for input_format in np.asarray, pd.DataFrame:
        assert_identical(rhdb.hdbscan(input_format(X)), rhdb.hdbscan(expected))


def test_mixed_columns_and_one_column():
    frame = pd.DataFrame({"x": make_blobs()[:, 0], "n": np.arange(300) % 3, "flag": np.arange(300) < 150})
    assert_identical(rhdb.hdbscan(frame), rhdb.hdbscan(frame.to_numpy(float)))
    assert_identical(rhdb.hdbscan(frame[["x"]]), rhdb.hdbscan(make_blobs()[:, :1]))


def test_missing_values_count_as_nan():
    integers = (10 * make_blobs()).astype(int)
    missing = np.zeros(integers.shape, bool)
    missing[[3, 250], [0, 1]] = True
    expected, lists = (
        rhdb.hdbscan(np.where(missing, np.nan, integers)),
        np.where(missing, None, integers).tolist(),
    )
    masked, nullable = (
        np.ma.array(integers, mask=missing),
        pd.DataFrame(integers).astype("Int64").mask(missing),
    )
    for X in masked, list(masked), lists, nullable, pl.DataFrame(lists, orient="row"):
        assert_identical(rhdb.hdbscan(X), expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_non_finite_rows_do_not_affect_other_rows(engine):
    X, expected = (
        np.vstack([[[np.nan, 0], [0, -np.inf]], make_blobs(), [[np.inf, np.nan]]]),
        rhdb.hdbscan(make_blobs()),
    )
    result = rhdb.hdbscan(X, algorithm=engine)
    assert_array_equal(result.labels, [-3, -2, *expected.labels, -3])
    assert_array_equal(result.probabilities, [np.nan, 0, *expected.probabilities, np.nan])
    assert_array_equal(result.outlier_scores, [np.nan, 1, *expected.outlier_scores, np.nan])
    assert_array_equal(result.persistence, expected.persistence)
    assert_array_equal(result.spanning_tree.weights, [*expected.spanning_tree.weights, *[np.inf] * 3])
    assert result.linkage[-1, 3] == len(X)
    assert rhdb.hdbscan(np.full((3, 2), np.nan), algorithm=engine).labels.tolist() == [-3] * 3


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("dtype", "exponent"), [("f4", -100), ("f4", 100), ("f8", -900), ("f8", 700)])
def test_extreme_scales_preserve_results(dtype, exponent, engine):
    X = make_blobs(column_count=4).astype(dtype)
    result, expected = rhdb.hdbscan(np.ldexp(X, exponent), algorithm=engine), rhdb.hdbscan(X)
    assert_array_equal(result.core_distances, np.ldexp(expected.core_distances, exponent))
    for name in "labels", "probabilities", "outlier_scores", "persistence":
        assert_array_equal(getattr(result, name), getattr(expected, name))


@pytest.mark.parametrize("engine", ENGINES)
def test_huge_value_preserves_small_distances(engine):
    X = (make_blobs() / 1000).astype(np.float32)
    result = rhdb.hdbscan(np.vstack([X, np.full((1, 2), np.finfo(np.float32).min)]), algorithm=engine)
    assert_allclose(result.core_distances[:-1], rhdb.core_distances(X), rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("columns", [2, 20, 100])
def test_large_offset_causes_no_cancellation(columns, engine):
    X = make_blobs(column_count=columns) + 1.7e9
    assert_identical(rhdb.hdbscan(X, algorithm=engine), rhdb.hdbscan(X - 1.7e9))


def test_input_is_neither_modified_nor_referenced():
    X = make_blobs()
    result = rhdb.hdbscan(X)
    assert_array_equal(X, make_blobs())
    X[:] = 0
    assert_identical(result, rhdb.hdbscan(make_blobs()))


def test_numpy_scalars_as_parameters():
    options = {"alpha": np.float32(1), "allow_single_cluster": np.False_, "n_jobs": np.int8(1)}
    assert_identical(
        rhdb.hdbscan(make_blobs(), np.int64(10), np.uint8(4), **options), rhdb.hdbscan(make_blobs(), 10, 4)
    )


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.arange(9), ValueError, r"shape \(9,\).*reshape"),
        (pd.Series(range(9)), ValueError, "reshape"),
        (np.zeros((2, 2, 2)), ValueError, r"2-D.*\(2, 2, 2\)"),
        (np.zeros((0, 2)), ValueError, "at least 1 row"),
        (np.zeros((3, 0)), ValueError, "at least 1 column"),
        (np.zeros((2, 70_000)), ValueError, "limit of 65536"),
        ([[1, 2], [3]], ValueError, "equal length"),
        ([[1.0, 2.0], [1.7e308, 0]], ValueError, "1.7e308"),
        ([["1", "2"]], TypeError, "text"),
        (np.ones((3, 2), complex), TypeError, "complex"),
        (pd.DataFrame({"x": [1.0], "town": ["Oslo"]}), TypeError, "'town'.*text"),
        (pl.DataFrame({"x": [1.0], "town": ["Oslo"]}), TypeError, "'town'.*text"),
        (pd.DataFrame({"kind": pd.Categorical([1, 2])}), TypeError, "'kind'.*categories"),
        (pd.DataFrame({"when": pd.to_datetime(["2020-01-01"])}), TypeError, "'when'"),
        (pd.DataFrame({"vector": list(np.eye(2))}), TypeError, "'vector'.*np.stack"),
        (np.array([[np.complex128(1j), None]]), TypeError, "real numbers"),
        ({"x": [1]}, TypeError, "real numbers"),
    ],
)
def test_invalid_data_raises(X, error, message):
    with pytest.raises(error, match=message):
        rhdb.hdbscan(X)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *[("min_cluster_size", value, ValueError) for value in (1, 0, -4)],
        *[("min_cluster_size", value, TypeError) for value in (2.5, "5", True)],
        ("min_samples", 0, ValueError),
        *[("alpha", value, ValueError) for value in (0, -1, np.inf)],
        ("cluster_selection_epsilon", -0.5, ValueError),
        ("cluster_selection_method", "best", ValueError),
        ("max_cluster_size", 0, ValueError),
        ("allow_single_cluster", "no", TypeError),
        ("algorithm", "magic", ValueError),
        ("metric", 3, TypeError),
        ("n_jobs", 0, ValueError),
    ],
)
def test_invalid_parameter_raises(name, value, error):
    with pytest.raises(error, match=f"{name} must be .*, but is .?{value}"):
        rhdb.hdbscan(make_blobs(), **{name: value})


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(
    X=arrays.arrays(
        st.sampled_from(["f2", "f4", "f8", "i8"]),
        st.tuples(st.integers(0, 70), st.sampled_from([1, 2, 2, 3, 9, 66])),
    ),
    metric=st.sampled_from(
        [
            "l2",
            "l2",
            "l1",
            "sqeuclidean",
            "chebyshev",
            "cosine",
            "correlation",
            "seuclidean",
            "mahalanobis",
            "haversine",
        ]
    ),
    options=st.fixed_dictionaries(
        {
            "min_cluster_size": st.integers(2, 9) | st.just(2**62),
            "min_samples": st.integers(1, 40) | st.just(2**62),
        },
        optional={
            "alpha": st.floats(0, exclude_min=True),
            "cluster_selection_epsilon": st.floats(0),
            "allow_single_cluster": st.booleans(),
        },
    ),
)
def test_extreme_input_is_deterministic_or_raises(X, metric, options):
    try:
        result = rhdb.hdbscan(X, metric=metric, algorithm="prim", **options)
    except ValueError:
        return
    assert_array_equal(result.predict(X).labels, result.labels)
    assert sorted(rhdb.optics(X, 2, metric=metric).ordering) == list(range(len(X)))
    assert_array_equal(rhdb.dbscan(X, 1, 2, metric=metric).labels < -1, result.labels < -1)
    for engine in ENGINES[1:]:
        assert_identical(rhdb.hdbscan(X, metric=metric, algorithm=engine, **options), result)
    for scores in result.probabilities, result.outlier_scores:
        assert_array_equal((scores >= 0) & (scores <= 1), result.labels != -3)
    assert ((result.persistence >= 0) & (result.persistence <= 1)).all()


@pytest.mark.parametrize(
    "input_format", sorted(INPUT_FORMATS.keys() - {"repeated names"})
)  # scikit-learn rejects those
def test_every_entry_point_accepts_every_format(input_format):
    def compute_outputs(X):
        result = rhdb.hdbscan(make_blobs())
        return [
            rhdb.optics(X).reachability,
            rhdb.dbscan(X, 0.6).labels,
            result.predict(X).probabilities,
            result.membership(X),
            rhdb.sweep(X, min_samples=[3, 5]).table,
            rhdb.validity(X, result.labels),
            rhdb.HDBSCAN().fit(X).predict(X),
        ]

    for actual, expected in zip(
        compute_outputs(INPUT_FORMATS[input_format](make_blobs())), compute_outputs(make_blobs()), strict=True
    ):
        assert_array_equal(actual, expected)
