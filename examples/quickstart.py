"""Clusters two moons and a blob among noise, and draws them in the terminal."""

import time

import numpy as np

import rhdb

rng = np.random.default_rng(0)
angle = rng.uniform(0, np.pi, 80_000)
moon = np.column_stack([np.cos(angle), np.sin(angle)])
shapes = np.vstack([moon, [1, 0.4] - moon, rng.normal([3, 0.6], 0.12, (30_000, 2))])
X = np.vstack([rng.normal(shapes, 0.04), rng.uniform([-1.4, -0.9], [3.8, 1.3], (600, 2))])

start = time.perf_counter()
result = rhdb.hdbscan(X, min_cluster_size=500, min_samples=10)
seconds = time.perf_counter() - start

cells = ((X - X.min(axis=0)) / np.ptp(X, axis=0) * [75, 19]).astype(int)
picture = np.full((20, 76), " ")
for row in np.argsort(result.labels):
    picture[19 - cells[row, 1], cells[row, 0]] = "." if result.labels[row] < 0 else result.labels[row]
print(*map("".join, picture), result, f"in {seconds * 1000:.0f} ms", sep="\n")
