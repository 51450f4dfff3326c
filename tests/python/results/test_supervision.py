"""Selection by known labels and cannot-link pairs equals an exhaustive search."""

import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rhdb
from support import DATA_GENERATORS, assert_identical, assert_same_partition, make_nested_blobs
from support.selections import ExportedTree

#: The rows of `make_nested_blobs` when its first group is one cluster and its second group is four.
MERGED_LABELS = np.repeat(np.arange(5), [120, 30, 30, 30, 30])


def make_known_labels():
    """Labels one row of each blob with its class in `MERGED_LABELS`."""
    return np.where(np.arange(240) % 30 == 0, MERGED_LABELS, -1)


def draw_supervision(rng, X):
    classes = np.digitize(X[:, 0] + rng.normal(0, 0.2, len(X)), np.quantile(X[:, 0], [0.3, 0.5, 0.8]))
    pairs = rng.choice(len(X), (rng.integers(4), 2), replace=False)
    return np.where(rng.random(len(X)) < rng.choice([0.05, 0.3, 1]), classes, -1), pairs


def compute_f_measure(rows, y):
    """The exact total B-cubed F-measure of the labeled `rows`, as one cluster."""
    classes, totals = [y[row] for row in rows if y[row] >= 0], Counter(y)
    precisions = [Fraction(classes.count(value), len(classes)) for value in classes]
    recalls = [Fraction(classes.count(value), totals[value]) for value in classes]
    return sum(2 * p * r / (p + r) for p, r in zip(precisions, recalls, strict=True))


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(15))
def test_selection_maximizes_f_measure_and_then_stability(seed, make_rows):
    rng = np.random.default_rng(seed)
    X = make_rows(rng, 80, 2)
    (y, pairs), max_size = draw_supervision(rng, X), rng.choice([30, 80])
    result = rhdb.hdbscan(X, 6, 3, max_cluster_size=max_size)
    tree = ExportedTree(result)
    allowed_nodes = {
        node
        for node, rows in tree.rows.items()
        if len(rows) <= max_size and not np.isin(pairs, rows).all(axis=1).any()
    }
    selections = [nodes for nodes in tree.list_selections() if allowed_nodes.issuperset(nodes)]
    for known_labels in y, None:
        f_measures = {
            node: 0 if known_labels is None else compute_f_measure(rows, y)
            for node, rows in tree.rows.items()
        }
        selected = result.recut(known_labels=known_labels, cannot_link=pairs).condensed_tree.selected
        actual, *candidates = (
            (sum(map(f_measures.get, nodes)), sum(map(tree.stabilities.get, nodes)))
            for nodes in [selected, *selections]
        )
        assert allowed_nodes.issuperset(selected)
        assert actual[0] == max(candidates)[0]
        assert_allclose(actual[1], max(candidates)[1], rtol=1e-9)


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_weights_equal_shuffled_repeated_rows(seed, make_rows):
    rng = np.random.default_rng(seed)
    X, weights = make_rows(rng, 300, 2), rng.integers(1, 4, 300)
    (y, pairs), rows = draw_supervision(rng, X), rng.permutation(np.arange(300).repeat(weights))
    options = {
        "cluster_selection_method": rng.choice(["eom", "leaf"]),
        "cluster_selection_epsilon": rng.choice([0, 1.5]),
        "allow_single_cluster": seed % 3 == 0,
    }
    weighted = rhdb.hdbscan(X, 6, 4, sample_weight=weights, **options)
    supervised = weighted.recut(known_labels=y, cannot_link=pairs)
    first_copies = np.unique(rows, return_index=True)[1]
    repeated = rhdb.hdbscan(X[rows], 6, 4, **options).recut(
        known_labels=y[rows], cannot_link=first_copies[pairs]
    )
    assert_same_partition(repeated.labels, supervised.labels[rows])
    assert all(a != b or a < 0 for a, b in supervised.labels[pairs])
    assert_array_equal(supervised.predict(X).labels, supervised.labels)
    assert_identical(pickle.loads(pickle.dumps(supervised)), supervised)
    assert_identical(weighted.recut(known_labels=np.full(300, -1), cannot_link=[]), weighted)


def test_supervision_is_inherited_saved_and_removable(tmp_path):
    X = make_nested_blobs()
    result = rhdb.hdbscan(X, 10)
    result.recut(known_labels=make_known_labels(), cannot_link=[(120, 121)]).save(tmp_path / "model.rhdb")
    loaded, expected = rhdb.load(tmp_path / "model.rhdb"), np.repeat([0, -1, 1, 2, 3], [120, 30, 30, 30, 30])
    assert_array_equal(loaded.recut(12).labels, expected)
    inserted = loaded.insert_rows(X[:1] + 0.001)
    assert_array_equal(pickle.loads(pickle.dumps(inserted)).labels, [*expected, 0])
    assert_array_equal(loaded.recut(cannot_link=None).labels, MERGED_LABELS)
    assert_identical(loaded.recut(known_labels=None, cannot_link=None), result)


def test_excluded_and_zero_weight_rows_have_no_effect():
    X, weights = make_nested_blobs(), np.ones(240)
    X[1], weights[2], y = np.nan, 0, np.full(240, -1)
    y[[1, 2, 30]] = 0
    result = rhdb.hdbscan(X, 10, sample_weight=weights)
    assert_identical(result.recut(known_labels=y, cannot_link=[(0, 1), (0, 2)]), result)


def test_cannot_link_in_a_deep_hierarchy():
    X = (np.cumsum(10 * 1.0005 ** np.arange(3000))[:, None] + [0, 1, 2]).reshape(-1, 1)
    result = rhdb.hdbscan(X, 3, 2).recut(known_labels=np.zeros(9000, int), cannot_link=[(0, 4500)])
    assert result.sizes.tolist() == [4500] + [3] * 1500


def name_classes(y, missing):
    return [missing if value < 0 else f"class {value}" for value in y]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda y: y[:, None].astype(np.int8),
        lambda y: y * 10**15,
        lambda y: np.where(y < 0, np.nan, y),
        lambda y: np.ma.array(np.abs(y), mask=y < 0),
        lambda y: pd.Series(y, dtype="Int64").mask(y < 0),
        lambda y: name_classes(y, -1),
        lambda y: name_classes(y, None),
        lambda y: pd.Series(name_classes(y, None), dtype="category"),
        lambda y: pd.DataFrame({"y": name_classes(y, None)}, dtype="string"),
    ],
)
def test_label_types(convert):
    result = rhdb.hdbscan(make_nested_blobs(), 10)
    assert_array_equal(result.recut(known_labels=convert(make_known_labels())).labels, MERGED_LABELS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known_labels": [0, 1]}, "known_labels must be as long as the data, which has 240 rows"),
        ({"known_labels": []}, "known_labels must be as long as"),
        ({"known_labels": np.zeros((240, 2))}, "known_labels must be 1-D"),
        ({"known_labels": np.full(240, 0.5)}, "known_labels must hold integers or strings, but holds 0.5"),
        ({"known_labels": np.zeros(240, complex)}, "known_labels must hold integers or strings"),
        ({"known_labels": np.zeros(240), "n_clusters": 2}, "n_clusters must be omitted while known_labels"),
        ({"cannot_link": [0, 1]}, r"cannot_link must have shape \(n_pairs, 2\)"),
        ({"cannot_link": [(0, 1), (2,)]}, r"cannot_link must have shape \(n_pairs, 2\)"),
        ({"cannot_link": [(0.0, 1.5)]}, "cannot_link must hold integer row indices"),
        (
            {"cannot_link": [(0, 1), (0, 240)]},
            r"cannot_link must be .* below 240, but is \[0, 240\] in pair 1",
        ),
        ({"cannot_link": [(-1, 0)]}, "cannot_link must be"),
        ({"cannot_link": [(3, 3)]}, "cannot_link must be pairs of two different"),
    ],
)
def test_invalid_supervision_raises(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rhdb.hdbscan(make_nested_blobs(), 10).recut(**options)


def test_estimator_uses_y_only_if_semi_supervised():
    X, y = make_nested_blobs(), make_known_labels()
    model = rhdb.HDBSCAN(10, semi_supervised=True, store_centers="centroid")
    assert_array_equal(make_pipeline(FunctionTransformer(), clone(model)).fit_predict(X, y), MERGED_LABELS)
    assert_array_equal(model.fit(X, y).predict(X), MERGED_LABELS)
    assert len(model.centroids_) == 5
    assert model.set_params(semi_supervised=False).fit_predict(X, y).max() == 7
    with pytest.raises(ValueError, match="semi_supervised=True requires y"):
        rhdb.HDBSCAN(semi_supervised=True).fit(X)
    with pytest.raises(ValueError, match="y must have one label for each of 240 rows, but has 5"):
        rhdb.HDBSCAN(semi_supervised=True).fit(X, y[:5])


def test_partial_fit_accumulates_labels():
    X, y = make_nested_blobs(), name_classes(make_known_labels(), None)
    model = rhdb.HDBSCAN(10, semi_supervised=True).partial_fit(X[:50], y[:50]).partial_fit(X[50:60])
    assert_array_equal(model.partial_fit(X[60:], y[60:]).labels_, MERGED_LABELS)


def test_estimator_pickled_without_the_parameter_can_refit():
    model = rhdb.HDBSCAN(10)
    del model.semi_supervised
    assert clone(pickle.loads(pickle.dumps(model))).fit(make_nested_blobs()).labels_.max() == 7
