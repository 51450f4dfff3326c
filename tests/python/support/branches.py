"""Star-shaped data, and the graphs of branch detection written from their definitions."""

import numpy as np

from . import reference


def make_stars(row_count, star_count=1, column_count=2, seed=0):
    """Returns stars 30 apart, each with three arms of length 5, and the id of each row's arm."""
    rng = np.random.default_rng(seed)
    arms = rng.integers(3 * star_count, size=row_count)
    angles, radii = 2 * np.pi / 3 * arms, rng.uniform(0, 5, row_count)
    X = rng.uniform(-0.4, 0.4, (row_count, column_count)) / np.sqrt(column_count)
    X[:, :2] += np.column_stack([radii * np.cos(angles) + 30 * (arms // 3), radii * np.sin(angles)])
    return X, arms


def build_branch_graph(D, rows, min_samples, method, alpha=1.0):
    """Returns the adjacency matrix of the cluster `rows`, from the distances `D` between all rows."""
    block, core = np.ix_(rows, rows), reference.core_distances(D, min_samples)[rows]
    weights = reference.compute_mutual_reachability(D, min_samples, alpha)
    is_in_some_tree = (weights == reference.compute_minimax_distances(weights))[block]
    if method == "core":
        return is_in_some_tree | (weights[block] == np.maximum.outer(core, core))
    return weights[block] <= weights[block][is_in_some_tree].max(initial=core.max())
