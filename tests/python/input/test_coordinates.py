"""Under a spherical metric, latitude and longitude are identified by column name."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import rhdb
from support import assert_identical, make_blobs

DEGREES = make_blobs() / 100 + [60, 10]
LONGITUDE_FIRST = pd.DataFrame({"longitude": DEGREES[:, 1], "latitude": DEGREES[:, 0]})


def fit_geographic(X):
    return rhdb.hdbscan(X, 10, metric="geographic")


@pytest.mark.parametrize(
    ("longitude", "latitude"),
    [
        ("longitude", "latitude"),
        ("LON", "LAT"),
        ("Lng", "Lat"),
        ("long", "lat"),
        ("pickup_longitude", "pickup_latitude"),
        ("decimalLongitude", "decimalLatitude"),
        ("LonStart", "LatStart"),
        ("\ufeffLongitude (deg) ", " Latitude (deg)"),
        ("INTPTLON", "INTPTLAT"),
        ("east", "lat_dd"),
    ],
)
def test_columns_are_identified_by_name(longitude, latitude):
    columns, expected = {longitude: DEGREES[:, 1], latitude: DEGREES[:, 0]}, fit_geographic(DEGREES)
    for frame in pd.DataFrame(columns), pl.DataFrame(columns), pd.DataFrame(columns)[[latitude, longitude]]:
        assert_identical(fit_geographic(frame), expected)
        assert_array_equal(expected.predict(frame).labels, expected.labels)


def test_prediction_and_centroids_follow_fitted_column_order():
    fitted, expected = fit_geographic(LONGITUDE_FIRST), fit_geographic(DEGREES)
    for result in fitted, pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(result.centroids, expected.centroids[:, ::-1])
        for queries in LONGITUDE_FIRST, LONGITUDE_FIRST.iloc[:, ::-1], LONGITUDE_FIRST.to_numpy():
            assert_array_equal(result.predict(queries), [expected.labels, expected.probabilities])


def test_model_without_column_order_predicts_by_position():
    """Version 0.1.0 saved the column names, but fitted the columns by position."""
    result = fit_geographic(LONGITUDE_FIRST.to_numpy())
    result._source = replace(result._source, columns=list(LONGITUDE_FIRST), column_order=None)
    loaded = pickle.loads(pickle.dumps(result))
    assert_array_equal(loaded.predict(LONGITUDE_FIRST), [result.labels, result.probabilities])


def test_estimators_and_validity_identify_columns_by_name():
    model = rhdb.HDBSCAN(10, metric="haversine").fit(np.radians(LONGITUDE_FIRST))
    assert_identical(model.result_, rhdb.hdbscan(np.radians(DEGREES), 10, metric="haversine"))
    assert_array_equal(model.predict(np.radians(LONGITUDE_FIRST).iloc[:, ::-1]), model.labels_)
    for compute_output in (
        lambda X: rhdb.DBSCAN(400, metric="geographic").fit(X).labels_,
        lambda X: rhdb.OPTICS(metric="geographic").fit(X).reachability_,
        lambda X: rhdb.validity(X, model.labels_, metric="geographic"),
    ):
        assert_array_equal(compute_output(LONGITUDE_FIRST), compute_output(DEGREES))
