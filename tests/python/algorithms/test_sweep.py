"""Every cell of a sweep equals a separate fit, and its score matches the documented formula."""

import pickle
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    assert_identical,
    draw_options,
    make_blobs,
    make_gaussian_mixture,
    reference,
    run_python,
)


def assert_cells_match_fits(X, grid, **options):
    for min_samples, size, n_clusters, noise, score in grid.table:
        expected = rhdb.hdbscan(X, size, min_samples, **options)
        assert_identical(grid[min_samples, size], expected)
        assert (n_clusters, score) == (expected.n_clusters, expected.score)
        assert_allclose(noise, np.average(expected.labels < 0, weights=options.get("sample_weight")))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("make_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_every_cell_matches_a_separate_fit(seed, make_data, engine):
    rng = np.random.default_rng(seed)
    X = make_data(rng, rng.integers(20, 400), rng.choice([2, 5, 80])).astype(
        rng.choice([np.float32, np.float64])
    )
    options = draw_options(rng) | {"sample_weight": rng.integers(0, 4, len(X)) if seed % 3 == 0 else None}
    del options["min_samples"], options["min_cluster_size"]
    min_samples_values = [1, *rng.integers(2, [8, 30, 30 if seed % 2 else 150]), 5000]
    grid = rhdb.sweep(
        X, min_samples=min_samples_values, min_cluster_size=[12, 3], algorithm=engine, **options
    )
    assert len(grid.table) == 2 * len(set(min_samples_values))
    assert_cells_match_fits(X, grid, **options)


@pytest.mark.parametrize("min_samples_values", [[2, 5, 9], [2, 9, 40]])
@pytest.mark.parametrize("sparse", [False, True])
def test_precomputed_cells_match_separate_fits(sparse, min_samples_values):
    D = reference.euclidean(make_blobs())
    D = csr_array(D * (D < 1)) if sparse else D
    grid = rhdb.sweep(D, min_samples=min_samples_values, min_cluster_size=10, metric="precomputed")
    assert_cells_match_fits(D, grid, metric="precomputed")


def test_default_grid_finds_the_clusters():
    X = make_blobs(3000)
    grid = rhdb.sweep(X)
    assert grid.to_pandas().shape == (50, 5)
    assert grid.table[["min_samples", "min_cluster_size"]][[0, -1]].tolist() == [(3, 5), (30, 300)]
    assert_array_equal(grid.best.labels, np.arange(3000) // 1000)
    assert_identical(grid.best, rhdb.hdbscan(X, **grid.best_params))
    assert_array_equal(grid.best.predict(X[:50]).labels, grid.best.labels[:50])


def test_hot_spots_in_background_noise_are_not_fragmented():
    rng = np.random.default_rng(0)
    centers = 2000.0 * np.array(list(np.ndindex(6, 5)))
    X = np.vstack([rng.normal(centers.repeat(400, axis=0), 40), rng.uniform(-1000, (11000, 9000), (4000, 2))])
    best = rhdb.sweep(X).best
    assert sorted(best.predict(centers).labels) == list(range(best.n_clusters)) == list(range(30))


def compute_contrast(result):
    edges, labels = result.condensed_tree.to_numpy(), result.labels
    lambdas, masses = dict(zip(edges["child"], edges["lambda_val"], strict=True)), []
    for label, cluster in enumerate(result.condensed_tree.selected):
        death, rows = edges["lambda_val"][edges["parent"] == cluster].max(), np.flatnonzero(labels == label)
        masses.append(sum(1 - (lambdas[cluster] / min(lambdas[row], death)) ** 4 for row in rows))
    diversity = 1 - np.sum((result.sizes / max(result.sizes.sum(), 1)) ** 2)
    return sum(mass**2 / (mass + 10) for mass in masses) / len(labels) * diversity**0.75


def compute_mean_jaccard_index(result, other):
    if not (result.n_clusters and other.n_clusters):
        return 0
    a, b = (np.equal.outer(np.arange(side.n_clusters), side.labels) for side in (result, other))
    return ((a[:, None] & b).sum(axis=2) / (a[:, None] | b).sum(axis=2)).max(axis=1).mean()


@pytest.mark.parametrize("make_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(4))
def test_quality_is_contrast_times_stability(seed, make_data):
    X, samples, sizes = make_data(np.random.default_rng(seed), 300, 2), [2, 4, 9], [4, 10, 25, 200]
    axes, qualities = {"min_samples": samples, "min_cluster_size": sizes}, {}
    for method in "eom", "leaf":
        cells = {
            (y, x): rhdb.hdbscan(X, sizes[x], samples[y], cluster_selection_method=method)
            for y, x in np.ndindex(3, 4)
        }
        qualities[method] = []
        for index, cell in cells.items():
            adjacent = [other for key, other in cells.items() if np.abs(np.subtract(index, key)).sum() == 1]
            stability = np.mean([compute_mean_jaccard_index(cell, other) for other in adjacent])
            qualities[method].append(compute_contrast(cell) * stability)
        grid = rhdb.sweep(X, cluster_selection_method=method, **axes)
        assert_allclose(grid.quality, qualities[method], rtol=1e-9, atol=1e-15)
        assert list(grid.best_params) == list(axes)
    grid = rhdb.sweep(X, **axes)
    assert_allclose(grid.quality, np.maximum(*qualities.values()), rtol=1e-9, atol=1e-15)
    params = grid.best_params
    best_index = samples.index(params["min_samples"]) * 4 + sizes.index(params["min_cluster_size"])
    assert_allclose(qualities[params.get("cluster_selection_method", "eom")][best_index], grid.quality.max())
    assert_identical(grid.best, rhdb.hdbscan(X, **params))


def test_leaves_are_chosen_where_excess_of_mass_merges_clusters():
    centers = np.repeat([(x, y) for x in (0, 6, 12, 900, 906, 912) for y in (0, 6)], 150, axis=0)
    X = np.random.default_rng(0).normal(centers)
    grid = pickle.loads(pickle.dumps(rhdb.sweep(X, min_samples=[24, 30], min_cluster_size=[60, 80])))
    assert grid.best_params["cluster_selection_method"] == "leaf"
    assert (grid.table["n_clusters"].max(), grid.best.n_clusters) == (2, 12)


@pytest.mark.parametrize("make_data", DATA_GENERATORS)
def test_quality_of_weights_equals_that_of_shuffled_repeated_rows(make_data):
    rng = np.random.default_rng(0)
    X, weights = make_data(rng, 300, 2), rng.integers(0, 4, 300)
    weighted = rhdb.sweep(X, sample_weight=weights)
    repeated = rhdb.sweep(rng.permutation(X.repeat(weights, axis=0)), n_jobs=1)
    assert_array_equal(weighted.quality, repeated.quality)
    assert weighted.best_params == repeated.best_params


def test_dominant_cluster_is_not_split():
    X = np.vstack([np.random.default_rng(0).standard_normal((4000, 2)), make_blobs(450)[150:]])
    assert rhdb.sweep(X).best.sizes.tolist() == [4000, 150, 150]


@pytest.mark.parametrize("X", [[[0.0]], [[np.nan]], np.zeros((40, 2))])
def test_data_without_clusters_scores_zero(X):
    grid = rhdb.sweep(X)
    assert (grid.best.n_clusters, grid.best.score) == (0, 0)
    assert not grid.agreement.any()


@pytest.mark.parametrize("make_data", DATA_GENERATORS)
@pytest.mark.parametrize("seed", range(5))
def test_score_is_mean_depth_times_sqrt_diversity(seed, make_data):
    rng = np.random.default_rng(seed)
    X = make_data(rng, 300, 2)
    model = rhdb.HDBSCAN(8).fit(X)
    edges, labels, depth = model.condensed_tree_.to_numpy(), model.labels_, 0
    lambdas = dict(zip(edges["child"], edges["lambda_val"], strict=True))
    for label, cluster in enumerate(model.condensed_tree_.selected):
        death, rows = edges["lambda_val"][edges["parent"] == cluster].max(), np.flatnonzero(labels == label)
        depth += sum(1 - (lambdas[cluster] / min(lambdas[row], death)) ** 2 for row in rows)
    members = labels[labels >= 0]
    expected = depth / len(X) * np.sqrt(np.not_equal.outer(members, members).mean()) if len(members) else 0
    assert_allclose([model.score(), model.score(X)], expected, rtol=1e-12)
    assert rhdb.compat.HDBSCAN(8, 7).fit(X).relative_validity_ == model.score()
    weights = rng.integers(0, 4, 300)
    assert rhdb.hdbscan(X, 8, sample_weight=weights).score == rhdb.hdbscan(X.repeat(weights, 0), 8).score


def test_score_works_in_grid_search_cv():
    X = np.random.default_rng(0).permutation(make_blobs())
    search = GridSearchCV(rhdb.HDBSCAN(min_samples=5), {"min_cluster_size": [150, 20]}, cv=3).fit(X)
    assert search.best_params_ == {"min_cluster_size": 20}


def test_agreement_is_mean_rand_index_with_adjacent_cells():
    min_samples_values, sizes = [2, 4, 9], [3, 6, 12, 25]
    grid = rhdb.sweep(
        make_gaussian_mixture(np.random.default_rng(1), 500, 2),
        min_samples=min_samples_values,
        min_cluster_size=sizes,
    )
    labels = {(y, x): grid[min_samples_values[y], sizes[x]].labels for y, x in np.ndindex(3, 4)}
    adjacent_cells = [[b for b in labels if np.abs(np.subtract(a, b)).sum() == 1] for a in labels]
    expected = [
        np.mean([adjusted_rand_score(labels[a], labels[b]) for b in others])
        for a, others in zip(labels, adjacent_cells, strict=True)
    ]
    assert_allclose(grid.agreement, expected)
    ax = grid.plot(ax=Figure().subplots())
    assert_allclose(ax.images[0].get_array().ravel(), expected)
    assert [int(text.get_text()) for text in ax.texts] == grid.table["n_clusters"].tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_cell_count():
    code = """
import rhdb, support
X = support.make_blobs(50_000)
for cell_count in 4, 150:
    rhdb.sweep(X, min_samples=[3, 5], min_cluster_size=range(10, 10 + cell_count), n_jobs=2)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    small_grid_peak_kb, large_grid_peak_kb = map(int, run_python(code).split())
    assert large_grid_peak_kb - small_grid_peak_kb < 10_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_samples", []),
        ("min_samples", [0, 3]),
        ("min_samples", [2.5]),
        ("min_samples", [None]),
        ("min_cluster_size", [5, 1]),
        ("algorithm", "nn_descent"),
        ("cluster_selection_method", "leaves"),
    ],
)
def test_invalid_options_raise(name, value):
    with pytest.raises((ValueError, TypeError), match=f"{name} must be"):
        rhdb.sweep(make_blobs(), **{name: value})


def test_min_samples_outside_the_grid_raises():
    with pytest.raises(ValueError, match=r"one of the sweep's values, \[2, 4\], but is 3"):
        rhdb.sweep(make_blobs(), min_samples=[4, 2])[3, 5]
