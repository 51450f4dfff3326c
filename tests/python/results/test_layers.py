"""The layers and their persistence curve equal those from a separate fit at every `min_cluster_size`."""

import pickle
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import rhdb
from support import DATA_GENERATORS, assert_identical, assert_same_partition, make_blobs, make_nested_blobs


def list_clusters(labels):
    return [frozenset(np.flatnonzero(labels == label)) for label in range(labels.max() + 1)]


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(6))
def test_layers_match_a_fit_at_every_size(seed, make_rows):
    rng = np.random.default_rng(seed)
    X, weights = make_rows(rng, 150, 2), [None, rng.integers(1, 4, 150), rng.uniform(0.3, 2, 150)][seed % 3]
    options = {"min_samples": 3, "sample_weight": weights}
    fits = {size: rhdb.hdbscan(X, size, cluster_selection_method="leaf", **options) for size in range(3, 180)}
    leaves = {size: list_clusters(fit.labels) for size, fit in fits.items()}
    lifetimes = Counter(leaf for clusters in leaves.values() for leaf in clusters)
    expected_curve = [
        (size, sum(map(lifetimes.get, clusters)), len(clusters))
        for size, clusters in leaves.items()
        if set(clusters) != set(leaves.get(size - 1, []))
    ]
    layers = rhdb.hdbscan(X, 20, **options).find_layers(min_size_ratio=1)
    assert layers.curve.tolist() == expected_curve

    persistence = {size: value for size, value, _ in expected_curve}
    sizes, values = [layer.min_cluster_size for layer in layers], [0, *persistence.values(), 0]
    peaks = [
        size
        for index, size in enumerate(persistence)
        if values[index + 1] > max(values[index : index + 3 : 2])
    ]
    assert sizes == sorted({*sizes, *peaks})
    assert layers.persistence.tolist() == [persistence[size] for size in sizes]
    for index, (size, parents) in enumerate(zip(sizes, layers.parents, strict=True)):
        assert_identical(layers[index], fits[size])
        coarser_labels = layers[index + 1].labels if index + 1 < len(layers) else np.full(150, -1)
        assert [{parent} for parent in parents] == [set(coarser_labels[list(rows)]) for rows in leaves[size]]


@pytest.mark.parametrize("make_rows", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(4))
def test_weights_equal_shuffled_repeated_rows(seed, make_rows):
    rng = np.random.default_rng(seed)
    X, weights = make_rows(rng, 400, 2), rng.integers(0, 4, 400)
    rows = rng.permutation(np.arange(400).repeat(weights))
    weighted, repeated = (
        rhdb.hdbscan(X, sample_weight=weights).find_layers(),
        rhdb.hdbscan(X[rows]).find_layers(),
    )
    assert_array_equal(weighted.curve, repeated.curve)
    assert all(
        coarser.min_cluster_size >= 2 * finer.min_cluster_size for finer, coarser in pairwise(weighted)
    )
    for layer, other in zip(weighted, repeated, strict=True):
        assert_same_partition(layer.labels[rows], other.labels)


def test_nested_blobs_have_two_layers_whatever_the_selection():
    X = make_nested_blobs()
    options = {"max_cluster_size": 20, "cluster_selection_persistence": 5.0, "cluster_selection_epsilon": 3.0}
    source = rhdb.hdbscan(X, 100, 10, **options).recut(known_labels=np.zeros(240), cannot_link=[(0, 1)])
    layers = pickle.loads(pickle.dumps(source.find_layers()))
    assert repr(layers) == "<rhdb.Layers: 8, 2 clusters>"
    assert_array_equal(layers[0].predict(X).labels, np.arange(240) // 30)
    assert [parents.tolist() for parents in layers.parents] == [[0, 0, 0, 0, 1, 1, 1, 1], [-1, -1]]
    assert layers.best is layers[layers.persistence.argmax()]
    assert [layer.n_clusters for layer in source.find_layers(max_layers=1)] == [layers.best.n_clusters]
    assert [layer.n_clusters for layer in source.find_layers(min_cluster_size=50)] == [2]
    ax = layers.plot(ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["layer 0\n8 clusters", "layer 1\n2 clusters"]


@pytest.mark.parametrize("X", [[[0.0]], [[np.nan]], np.zeros((40, 2))])
def test_hierarchy_without_a_split_has_no_layers(X):
    layers = rhdb.hdbscan(X).find_layers()
    assert (len(layers), layers.parents, len(layers.curve)) == (0, [], 0)
    assert "no split" in layers.plot(ax=Figure().subplots()).get_title()
    with pytest.raises(ValueError, match="best requires a layer"):
        _ = layers.best


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_cluster_size", 1), ("min_size_ratio", 0.5), ("min_size_ratio", np.nan), ("max_layers", 0)],
)
def test_invalid_parameter_is_named_in_error(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        rhdb.hdbscan(make_blobs()).find_layers(**{name: value})
