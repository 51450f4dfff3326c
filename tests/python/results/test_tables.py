"""Results as frames and as HTML, the row index, and the name of the metric."""

import datetime
import pickle
import uuid
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from scipy.spatial.distance import cdist

import rhdb
from support import METRICS, make_blobs, make_metric_case, run_python

ROWS = make_blobs(30)
NUMBERS = np.arange(30)
TEXTS = [f"<b>é\0{number}" for number in NUMBERS]
TIMES = pd.date_range("2024-03-30 20:00", periods=30, freq="h", name="time")
INDEXES = {
    "default": pd.RangeIndex(30),
    "range": pd.RangeIndex(90, 0, -3, name="row"),
    "duplicates": pd.Index(NUMBERS // 2, np.uint8, name=7),
    "floats": pd.Index([np.nan, *NUMBERS[1:]]),
    "nullable": pd.Index([None, *(2**60 + NUMBERS[1:])], "Int64"),
    "text": pd.Index([None, *TEXTS[1:]]),
    "arrow": pd.Index(TEXTS, pd.ArrowDtype(pytest.importorskip("pyarrow").string())),
    "mixed": pd.Index([1, "1", 1.5, None, np.int32(4)] * 6, object),
    "times": TIMES,
    "timezone": TIMES.tz_localize("UTC").tz_convert("Europe/Paris"),
    "durations": TIMES - TIMES[0],
    "periods": TIMES.to_period("D"),
    "dates": pd.Index([datetime.date(2024, 1, 1 + number) for number in NUMBERS]),
    "intervals": pd.interval_range(0, 30),
    "categories": pd.CategoricalIndex(["b", "a", None] * 10, ["c", "b", "a"], ordered=True),
    "multi": pd.MultiIndex.from_arrays([TEXTS, TIMES, NUMBERS % 4], names=["text", None, "number"]),
}
FITS = {
    "hdbscan": lambda X, **options: rhdb.hdbscan(X, 5, **options),
    "dbscan": lambda X, **options: rhdb.dbscan(X, 3, 3, **options),
    "cut": lambda X, **options: rhdb.hdbscan(X, 5, **options).cut_clusters(3),
}
parametrize_fits = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def reload_result(result, tmp_path, **options):
    result.save(tmp_path / "model.rhdb")
    return rhdb.load(tmp_path / "model.rhdb", **options)


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_row_tables_hold_the_attributes():
    result = FITS["hdbscan"](ROWS)
    columns = {"label": result.labels, "probability": result.probabilities}
    assert_frame_equal(result.to_pandas(), pd.DataFrame(columns | {"outlier_score": result.outlier_scores}))
    result = FITS["dbscan"](pl.DataFrame(ROWS))
    assert_frame_equal(
        result.to_pandas(), pd.DataFrame({"label": result.labels, "is_core": result.core_mask})
    )


@parametrize_fits
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_index_survives_pickle_and_save(fit, index, tmp_path):
    result = fit(pd.DataFrame(ROWS, index))
    loaded = reload_result(result, tmp_path)
    for restored in result, round_trip(result), loaded, round_trip(loaded), reload_result(loaded, tmp_path):
        assert_index_equal(restored.to_pandas().index, index, exact=True)


@pytest.mark.parametrize("make_value", [lambda number: uuid.UUID(int=number), lambda number: (number, "a")])
def test_index_of_objects_is_pickled_but_not_saved(make_value, tmp_path):
    index = pd.Index(list(map(make_value, range(30))), tupleize_cols=False)
    frame = pd.DataFrame(ROWS, index)
    result = FITS["hdbscan"](frame)
    assert_index_equal(round_trip(result).to_pandas().index, index)
    assert_index_equal(round_trip(rhdb.sweep(frame)).best.to_pandas().index, index)
    with pytest.warns(UserWarning, match="row index of X is not saved"):
        assert_index_equal(reload_result(result, tmp_path).to_pandas().index, pd.RangeIndex(30))


def test_index_with_a_custom_frequency_keeps_its_values(tmp_path):
    index = pd.bdate_range("2024", periods=30, freq="C", holidays=["2024-01-03"])
    loaded = reload_result(FITS["dbscan"](pd.DataFrame(ROWS, index)), tmp_path)
    assert_array_equal(loaded.to_pandas().index, index)


def test_derived_results_keep_the_index():
    frame = pd.DataFrame(ROWS + 5, INDEXES["text"])
    for result in (
        rhdb.hdbscan(frame).recut(6),
        rhdb.hdbscan(frame, metric="canberra"),
        rhdb.hdbscan(pd.DataFrame(cdist(ROWS, ROWS), frame.index), metric="precomputed"),
        rhdb.HDBSCAN().fit(frame).result_,
        round_trip(rhdb.sweep(frame)).best,
    ):
        assert_index_equal(result.to_pandas().index, frame.index)


def test_index_is_independent_of_the_input_and_the_output():
    values = NUMBERS * 2
    frame = pd.DataFrame(ROWS, pd.Index(values, name="id", copy=False))
    result = FITS["hdbscan"](frame)
    values[:], frame.index.name, result.to_pandas().index.name = 0, "other", "other"
    assert_index_equal(result.to_pandas().index, pd.Index(NUMBERS * 2, name="id"))


def test_model_with_an_index_loads_without_pandas(tmp_path):
    result = FITS["hdbscan"](pd.DataFrame(ROWS, TIMES))
    result.save(tmp_path / "model.rhdb")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(result))
    code = f"""
import os, pickle, rhdb
os.chdir({str(tmp_path)!r})
models = rhdb.load("model.rhdb"), pickle.load(open("model.pickle", "rb"))
print([model.n_clusters for model in models], "pandas" in sys.modules)
"""
    assert run_python(code) == "[3, 3] False\n"


@pytest.mark.parametrize("metric", [*METRICS, "canberra"])
@pytest.mark.parametrize("center", ["centroid", "medoid"])
def test_summary_matches_its_definition(metric, center):
    X, options, compute_distances = make_metric_case(metric)
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    clustering = rhdb.hdbscan(X, 10, sample_weight=weights, **options)
    for result in clustering, clustering.cut_clusters(np.quantile(clustering.core_distances, 0.4)):
        summary = result.summarize_clusters(center)
        centers = np.stack(summary["center"])
        assert_array_equal(summary["size"], np.bincount(result.labels + 1)[1:])
        if center == "centroid":
            assert_allclose(centers, result.centroids)
        else:
            assert_allclose(np.diag(compute_distances(centers, X[result.medoids])), 0, atol=1e-7)
        is_member = (result.labels == summary.index.to_numpy()[:, None]) & (weights > 0)
        assert_allclose(summary["radius"], (compute_distances(centers, X) * is_member).max(axis=1), rtol=1e-7)
    assert_array_equal(clustering.summarize_clusters()["persistence"], clustering.persistence)


def test_summary_columns_depend_on_the_input():
    def list_columns(result, **options):
        return list(result.summarize_clusters(**options))

    frame = pd.DataFrame(ROWS, columns=["size", "y"])
    assert list_columns(FITS["hdbscan"](frame)) == ["size", "persistence", "center", "radius"]
    expanded = ["size", "center_size", "center_y", "radius"]
    assert list_columns(FITS["dbscan"](frame), expand_center=True) == expanded
    precomputed = FITS["hdbscan"](cdist(ROWS, ROWS), metric="precomputed")
    assert list_columns(precomputed) == ["size", "persistence"]
    with pytest.raises(ValueError, match="requires feature vectors"):
        precomputed.summarize_clusters("medoid")
    with pytest.raises(ValueError, match=r"center must be .*, but is 'mean'"):
        precomputed.summarize_clusters("mean")


@pytest.mark.parametrize("metric", ["jaccard", "hamming", "dice"])
def test_summary_of_sets_uses_medoids(metric):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.random((3, 80)) < 0.4, 20, axis=0) ^ (rng.random((60, 80)) < 0.03)
    result = rhdb.hdbscan(X, 10, metric=metric)
    summary = result.summarize_clusters()
    assert_array_equal(np.stack(summary["center"]), X[result.medoids])
    distances = cdist(X[result.medoids], X, metric) * (result.labels == np.arange(3)[:, None])
    assert_allclose(summary["radius"], distances.max(axis=1), rtol=1e-6)
    with pytest.raises(ValueError, match='center must be "medoid"'):
        result.summarize_clusters("centroid")


@parametrize_fits
@pytest.mark.parametrize("metric", [*METRICS, "arccos", "geographic", "l2", "canberra", "precomputed"])
def test_metric_has_its_canonical_name(fit, metric, tmp_path):
    X = cdist(ROWS, ROWS) if metric == "precomputed" else ROWS / 100
    result = fit(X, metric=metric, p=3 if metric == "minkowski" else None)
    expected = {"cityblock": "manhattan", "l2": "euclidean"}.get(metric, metric)
    assert result.metric == reload_result(result, tmp_path).metric == expected


def test_metric_of_a_function_and_of_a_version_1_file(tmp_path):
    def compute_distance(a, b):
        return np.abs(a - b).sum()

    result = FITS["dbscan"](ROWS, metric=compute_distance)
    assert (
        result.metric is reload_result(result, tmp_path, metric=compute_distance).metric is compute_distance
    )
    assert reload_result(result, tmp_path).metric is None
    assert rhdb.load(Path(__file__).parents[2] / "fixtures/version-1.rhdb").metric == "euclidean"


class ContentParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@parametrize_fits
def test_html_keeps_user_text_literal(fit):
    def compute_distance(a, b):
        return np.abs(a - b).sum()

    names = ["</code><i>a</i> &amp;", "$b$ <!--"]
    plain = ContentParser(fit(pd.DataFrame(ROWS), metric=compute_distance)._repr_html_())
    compute_distance.__name__ = "<u>distance"
    parsed = ContentParser(fit(pd.DataFrame(ROWS, columns=names), metric=compute_distance)._repr_html_())
    assert parsed.tags == plain.tags
    assert {*names, "<u>distance"} <= set(parsed.texts)


def test_html_lists_the_largest_clusters():
    X = np.repeat(np.arange(40) * 10, np.arange(40) + 2)[:, None] + np.zeros(500)
    html = rhdb.dbscan(pd.DataFrame(X), 1, 2)._repr_html_()
    assert "40 clusters in 860 rows" in html
    assert "and 30 more" in html
    assert "and 492 more" in html
    assert "<tbody><tr><td>39</td><td>41</td><td>4.8%</td></tr>" in html
    assert "0 clusters in 1 row, 100.0% noise" in rhdb.hdbscan([[0]])._repr_html_()
