"""Labels and style options of the plots, and the condensed tree of many clusters."""

from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

import rhdb
from support import make_blobs

X = make_blobs(150)
#: As a formula, each of these is a syntax error.
TEXTS = [r"$\frac$", r"_cost $a_b_c$", r"$^$ & 5%"]


def get_plots():
    result = rhdb.hdbscan(X, 20, 5)
    return {
        "points": result.plot,
        "dbscan": rhdb.dbscan(X, 2).plot,
        "spanning_tree": result.spanning_tree.plot,
        "single_linkage": result.single_linkage_tree.plot,
        "icicle": result.condensed_tree.plot,
        "dendrogram": lambda **options: result.condensed_tree.plot(kind="dendrogram", **options),
        "reachability": rhdb.optics(X, 20).plot,
    }


parametrize_plots = pytest.mark.parametrize("name", list(get_plots()))


def draw_plot(plot, size=(6, 4), **options):
    figure = Figure(size)
    ax = plot(ax=figure.subplots(), **options)
    figure.draw_without_rendering()
    return ax


def list_texts(ax):
    return {text.get_text() for text in ax.findobj(Text) if text.get_visible()}


@parametrize_plots
def test_options_apply_and_text_is_literal(name):
    titles = {key: f"{key} {TEXTS[0]}" for key in ("title", "xlabel", "ylabel")}
    colors = ["#ff0000", "#00ff00", "#0000ff"]
    options = {"labels": np.arange(150) // 50, "names": TEXTS, "cmap": colors, "annotate": True, **titles}
    ax = draw_plot(get_plots()[name], legend=True, gid="clusters", **options)
    assert {*TEXTS, *titles.values()} <= list_texts(ax)
    (artist,) = (artist for artist in ax.collections if artist.get_gid() == "clusters")
    drawn = artist.get_edgecolor() if name == "single_linkage" else artist.get_facecolor()
    assert set(map(tuple, to_rgba_array(colors))) <= set(map(tuple, drawn))


@parametrize_plots
def test_categories_get_a_legend_and_wrong_lengths_an_error(name):
    ax = draw_plot(get_plots()[name], labels=np.repeat(TEXTS, 50))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == sorted(TEXTS)
    with pytest.raises(ValueError, match=r"each of the 150 rows, but has shape \(3,\).*pass names"):
        draw_plot(get_plots()[name], labels=TEXTS)


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, pd.Categorical, pl.Series, lambda values: pd.Series(values, dtype="string")],
)
def test_missing_categories_are_noise(convert):
    labels = convert(["b", None, "a"] * 50)
    options = {"cmap": {"a": "red", "b": "blue"}, "noise_color": "black"}
    ax = draw_plot(rhdb.hdbscan(X).plot, labels=labels, **options)
    (points,) = ax.collections
    colors = dict(zip(points.get_offsets()[:, 0], map(tuple, points.get_facecolor()), strict=True))
    assert [colors[x] for x in X[:, 0]] == [to_rgba(color) for color in ["blue", "black", "red"] * 50]


def test_sweep_and_layers_accept_options():
    for plot in rhdb.sweep(X).plot, rhdb.hdbscan(X).find_layers().plot:
        ax = draw_plot(plot, title=TEXTS[0], annotate=False, alpha=0.25)
        assert (ax.get_title(), len(ax.texts), (ax.images or ax.lines)[0].get_alpha()) == (TEXTS[0], 0, 0.25)


def test_marker_sizes_follow_their_rows():
    sizes = np.arange(150) + 1.0
    ax = draw_plot(rhdb.hdbscan(X, 5).plot, s=sizes, marker="x", cmap="viridis")
    (points,) = ax.collections
    assert_allclose(points.get_offsets()[np.argsort(points.get_sizes())], X)


def test_column_names_label_the_axes_literally():
    result = rhdb.hdbscan(pd.DataFrame(X, columns=TEXTS[:2]), 20)
    for plot in result.plot, result.spanning_tree.plot, result.cut_clusters(2).plot:
        ax = draw_plot(plot)
        assert [ax.get_xlabel(), ax.get_ylabel()] == TEXTS[:2]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": X[:, 0]}, ValueError, "labels must be integers or categories"),
        ({"names": "abc"}, TypeError, "names must be a sequence or a mapping"),
        ({"cmap": []}, ValueError, "cmap must have at least one color"),
        ({"kind": "radial"}, ValueError, "kind must be"),
    ],
)
def test_invalid_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        draw_plot(get_plots()["icicle"], **options)


def test_400_clusters_get_separate_columns_and_names():
    rng = np.random.default_rng(0)
    centers = np.stack(np.divmod(np.arange(400), 20), axis=1) + rng.uniform(0, 0.6, (400, 2))
    result = rhdb.hdbscan(np.repeat(centers, 12, axis=0) + rng.normal(0, 0.01, (4800, 2)), 10, 3)
    assert result.n_clusters == 400
    ax = draw_plot(result.condensed_tree.plot, (20, 5), names=[f"$_{label}_$" for label in range(400)])
    extents = [ax.transData.transform(path.vertices)[:, 0] for path in ax.collections[0].get_paths()]
    columns = np.array(sorted((xs.min(), xs.max()) for xs in extents))
    assert len(columns) == 400
    assert np.diff(columns).min() > 2
    assert (columns[1:, 0] > columns[:-1, 1]).all()
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert len(boxes) > 50
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))
    # After a zoom, every column in view has its name.
    left, right = ax.transData.inverted().transform([(columns[100, 0], 0), (columns[139, 1], 0)])[:, 0]
    ax.set_xlim(left, right)
    ax.figure.draw_without_rendering()
    assert len(ax.get_xticklabels()) == 40


@pytest.mark.parametrize("options", [{"allow_single_cluster": True}, {"max_cluster_size": 2}])
@pytest.mark.parametrize("rows", [[[1, 2]], np.ones((20, 3)), [[np.nan, 0]] * 3, X[:50], X.round()])
def test_dendrogram_draws_degenerate_trees(rows, options):
    tree = rhdb.hdbscan(rows, **options).condensed_tree
    for max_clusters in 1, 5000:
        ax = draw_plot(tree.plot, (2, 2), kind="dendrogram", max_clusters=max_clusters)
        assert_array_equal(np.isfinite(ax.collections[0].get_paths()[0].vertices), True)
