"""A result does not depend on arrays that the caller can edit, or on another thread's state at a fork."""

import os
import pickle

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_equal
from scipy import sparse

import rhdb
from rhdb import compat
from support import make_blobs, run_python

QUERIES = make_blobs(30, seed=1)


def render_plot(plot):
    figure = Figure(dpi=30)
    plot(ax=figure.subplots())
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def overwrite_arrays(value):
    if isinstance(value, np.ndarray):
        value[...] = 0
    elif isinstance(value, list | tuple):
        for item in value:
            overwrite_arrays(item)


def assert_independent(make_result, expressions):
    """Asserts that overwriting the value of one expression changes no other, in both evaluation orders."""

    def evaluate_expression(expression, result):
        return eval(expression, globals(), {"result": result})

    expected_result = make_result()
    expected = {expression: evaluate_expression(expression, expected_result) for expression in expressions}
    for order in expressions, expressions[::-1]:
        result = make_result()
        for expression in order:
            value = evaluate_expression(expression, result)
            assert_equal(value, expected[expression], err_msg=expression)
            overwrite_arrays(value)


def prefix_all(names):
    return [f"result.{name}" for name in names.split()]


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_clustering_arrays_are_independent(metric):
    expressions = prefix_all("""
        labels probabilities sizes outlier_scores persistence core_distances linkage exemplars centroids
        medoids spanning_tree.edges spanning_tree.weights spanning_tree.core_distances spanning_tree.linkage
        condensed_tree.selected spanning_tree.to_numpy() single_linkage_tree.to_numpy()
        condensed_tree.to_numpy() predict() membership(QUERIES) recut(20).labels cut(1) __repr__()
    """)
    for name in "", ".spanning_tree", ".single_linkage_tree", ".condensed_tree":
        expressions.append(f"render_plot(result{name}.plot)")
    expressions.append("pickle.loads(pickle.dumps(result.spanning_tree)).weights")
    assert_independent(lambda: rhdb.hdbscan(make_blobs(90) + 5, 10, metric=metric), expressions)


@pytest.mark.parametrize("is_unpickled", [False, True])
def test_reachability_arrays_are_independent(is_unpickled):
    def make_result():
        result = rhdb.optics(make_blobs(90), 10)
        return pickle.loads(pickle.dumps(result)) if is_unpickled else result

    names = "ordering reachability core_distances predecessor labels hierarchy xi(0.1) cut(2) __repr__()"
    assert_independent(make_result, [*prefix_all(names), "render_plot(result.plot)"])


def test_sweep_arrays_are_independent():
    names = "table agreement quality best.labels best.sizes best_params to_pandas().to_numpy(copy=True)"
    expressions = [*prefix_all(names), "render_plot(result.plot)"]
    assert_independent(lambda: rhdb.sweep(make_blobs(90)), expressions)


@pytest.mark.parametrize(
    ("estimator", "names"),
    [
        (
            lambda: rhdb.HDBSCAN(10, store_centers="both"),
            "labels_ probabilities_ centroids_ medoids_ result_.labels result_.probabilities result_.sizes "
            "result_.centroids result_.medoids predict(QUERIES) dbscan_clustering(1)",
        ),
        (
            lambda: rhdb.OPTICS(min_samples=10),
            "labels_ cluster_hierarchy_ ordering_ reachability_ result_.labels "
            "result_.hierarchy result_.cut(2)",
        ),
        (
            lambda: compat.HDBSCAN(10),
            "labels_ probabilities_ outlier_scores_ exemplars_ prediction_data_.raw_data result_.labels "
            "prediction_data_.exemplars prediction_data_.core_distances result_.centroids result_.medoids "
            "result_.exemplars minimum_spanning_tree_._data minimum_spanning_tree_._mst "
            "single_linkage_tree_._linkage weighted_cluster_centroid(1) weighted_cluster_medoid(1)",
        ),
    ],
)
def test_estimator_arrays_are_independent(estimator, names):
    assert_independent(lambda: estimator().fit(make_blobs(90)), prefix_all(names))


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_compat_model_is_independent_of_x(convert, metric):
    X = convert(make_blobs(90) + 5)
    model, expected = (compat.HDBSCAN(10, metric=metric).fit(rows) for rows in (X, X.copy()))
    (X.data if sparse.issparse(X) else X)[...] = 0
    assert_equal(model.weighted_cluster_medoid(1), expected.weighted_cluster_medoid(1))
    assert_equal(model.weighted_cluster_centroid(1), expected.weighted_cluster_centroid(1))
    assert_equal(model.exemplars_, expected.exemplars_)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_fork_while_another_thread_computes_an_attribute():
    output = run_python("""
import os, signal, threading, rhdb

entered, released = threading.Event(), threading.Event()

def compute_distance(a, b):
    if threading.current_thread().name == "blocked":
        entered.set()
        released.wait()
    return abs(a[0] - b[0])

result = rhdb.hdbscan([[0], [1], [2], [20], [21], [22]], 3, metric=compute_distance)
threading.Thread(target=lambda: result.medoids, name="blocked", daemon=True).start()
assert entered.wait(60)
if os.fork() == 0:
    signal.alarm(60)
    print(result.medoids.tolist(), flush=True)
    os._exit(0)
os.wait()
released.set()
""")
    assert output.strip() == "[1, 4]"
