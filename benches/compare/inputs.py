"""Benchmark inputs: seeded generators, and any directory of .npz files."""

from functools import partial
from pathlib import Path

import numpy as np


def make_blobs(row_count, column_count, center_count=50, noise_fraction=0.05, seed=0):
    """Unit Gaussians in a box of side 100, and uniform noise over it."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 100, (center_count, column_count))[rng.integers(center_count, size=row_count)]
    X += rng.standard_normal((row_count, column_count))
    is_noise = rng.random(row_count) < noise_fraction
    X[is_noise] = rng.uniform(0, 100, (is_noise.sum(), column_count))
    return X.astype(np.float32)


def make_gaussian(row_count, column_count, seed=0):
    return np.random.default_rng(seed).standard_normal((row_count, column_count), np.float32)


def make_heavy_tails(row_count, column_count, seed=0):
    return np.random.default_rng(seed).standard_t(1.5, (row_count, column_count))


def make_skewed(row_count, column_count, seed=0):
    """Stretched and rotated clusters whose sizes follow Zipf's law."""
    rng = np.random.default_rng(seed)
    fractions = 1 / np.arange(1, 201)
    clusters = [
        rng.standard_normal((size, column_count))
        * rng.lognormal(0, 1, column_count)
        @ draw_rotation(rng, column_count)
        + rng.uniform(0, 200, column_count)
        for size in rng.multinomial(row_count, fractions / fractions.sum())
    ]
    return rng.permutation(np.concatenate(clusters))


def draw_rotation(rng, column_count):
    return np.linalg.qr(rng.standard_normal((column_count, column_count)))[0]


def make_manifold(row_count, column_count, intrinsic_dim=3, seed=0):
    """A curved manifold of `intrinsic_dim` dimensions, with a little noise."""
    rng = np.random.default_rng(seed)
    X = np.sin(
        rng.standard_normal((row_count, intrinsic_dim)) @ rng.standard_normal((intrinsic_dim, column_count))
        + rng.random(column_count) * 6
    )
    return (X + 0.01 * rng.standard_normal((row_count, column_count))).astype(np.float32)


def make_topics(row_count, column_count, center_count=300, seed=0):
    """Like text embeddings: unit rows in overlapping clusters, each with a few directions of its own."""
    rng = np.random.default_rng(seed)
    X = 0.3 * rng.standard_normal((row_count, column_count), np.float32)
    labels = rng.integers(center_count, size=row_count)
    for center in range(center_count):
        members = np.flatnonzero(labels == center)
        offsets = rng.standard_normal((len(members), 16)) @ rng.standard_normal((16, column_count)) / 5
        X[members] += rng.standard_normal(column_count) + offsets
    return X / np.linalg.norm(X, axis=1, keepdims=True)


GENERATED = {
    "blobs-1kx2": partial(make_blobs, 1_000, 2, center_count=5),
    "blobs-1kx8": partial(make_blobs, 1_000, 8, center_count=5, seed=3),
    "blobs-3kx3": partial(make_blobs, 3_000, 3, center_count=9, seed=2),
    "blobs-1Mx2": partial(make_blobs, 1_000_000, 2),
    "gaussian-200kx5": partial(make_gaussian, 200_000, 5),
    "blobs-200kx10": partial(make_blobs, 200_000, 10),
    "blobs-50kx32": partial(make_blobs, 50_000, 32),
    "heavy-tails-300kx3": partial(make_heavy_tails, 300_000, 3),
    "skewed-100kx8": partial(make_skewed, 100_000, 8),
    "manifold-100kx20": partial(make_manifold, 100_000, 20),
    "topics-20kx384": partial(make_topics, 20_000, 384),
}


def list_inputs(directory=None):
    """Maps each input's name to a function that creates it. A file stores its rows as `X`."""
    files = sorted(Path(directory).glob("*.npz")) if directory else []
    return GENERATED | {path.stem: partial(lambda path: np.load(path)["X"], path) for path in files}
