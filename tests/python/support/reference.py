"""Reference implementations of HDBSCAN, OPTICS and DBSCAN, written from their definitions.

HDBSCAN uses no spanning tree here, so it has no ties to break: a component splits at the smallest distance
that still connects it, into the components that edges of smaller weight connect.
"""

from dataclasses import dataclass, field
from math import fsum
from types import SimpleNamespace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def euclidean(X):
    """Returns the library's exact distances for up to 64 columns: summed left to right in `X`'s dtype."""
    X = np.asarray(X)
    squared_distances = np.zeros((len(X), len(X)), X.dtype)
    for column in X.T:
        squared_distances += np.subtract.outer(column, column) ** 2
    return np.sqrt(squared_distances.astype(np.float64))


def distances(X, metric="euclidean", **params):
    """Returns SciPy's distance matrix, with a diagonal of exactly 0."""
    D = cdist(X, X, metric, **params)
    np.fill_diagonal(D, 0)
    return D


def core_distances(D, min_samples):
    return np.sort(D, axis=1)[:, min_samples - 1] if min_samples <= len(D) else np.full(len(D), np.inf)


def compute_mutual_reachability(D, min_samples, alpha=1.0):
    core = core_distances(D, min_samples)
    return np.maximum(D / alpha, np.maximum.outer(core, core))


def compute_minimax_distances(edge_weights):
    """Returns the smallest edge weight threshold that connects each pair, by Floyd-Warshall."""
    minimax = edge_weights.copy()
    for via in range(len(minimax)):
        np.minimum(minimax, np.maximum.outer(minimax[via], minimax[via]), out=minimax)
    np.fill_diagonal(minimax, 0)
    return minimax


def split_component(minimax_distances, rows):
    """Returns the distance at which `rows` split, and the resulting components."""
    block = minimax_distances[np.ix_(rows, rows)]
    distance = block.max()
    representatives = ((block < distance) | np.eye(len(rows), dtype=bool)).argmax(axis=1)
    return distance, [rows[representatives == row] for row in np.unique(representatives)]


@dataclass(eq=False)
class Cluster:
    rows: np.ndarray
    birth: float
    parent: "Cluster | None"
    death: float = 0.0
    peak_lambda: float = 0.0  # The lambda of probability 1. Duplicates raise it above `death`.
    stability: float = 0.0
    children: list = field(default_factory=list)

    def list_subtree(self):
        return [self, *(cluster for child in self.children for cluster in child.list_subtree())]

    def compute_outlier_score(self, score_lambda):
        max_lambda = max(cluster.peak_lambda for cluster in self.list_subtree())
        return 1 - score_lambda / max_lambda if score_lambda else 1.0


@dataclass
class RowExit:
    """Where a row leaves the condensed tree."""

    cluster: Cluster
    distance: float
    tree_lambda: float  # For stability and the exported tree.
    score_lambda: float  # For probabilities and outlier scores.


def condense_cluster(cluster, minimax_distances, min_cluster_size, exits):
    """Fills in `cluster` and its descendants, and records their rows in `exits`."""
    rows = cluster.rows
    while len(rows):
        distance, components = split_component(minimax_distances, rows)
        cluster.death = 1 / distance if distance else cluster.death or 2 * cluster.birth or 1.0
        cluster.peak_lambda = cluster.death
        if distance == 0 and len(rows) < len(cluster.rows):
            cluster.peak_lambda *= len(cluster.rows) / (len(cluster.rows) - len(rows))
        large_components = [component for component in components if len(component) >= min_cluster_size]
        for component in components:
            if len(component) < min_cluster_size:
                exits |= dict.fromkeys(
                    component, RowExit(cluster, distance, cluster.death, cluster.peak_lambda)
                )
        remaining_rows = large_components[0] if len(large_components) == 1 else []
        cluster.stability += (len(rows) - len(remaining_rows)) * (cluster.death - cluster.birth)
        if len(large_components) > 1:
            cluster.children = [Cluster(component, cluster.death, cluster) for component in large_components]
        rows = remaining_rows
    for child in cluster.children:
        condense_cluster(child, minimax_distances, min_cluster_size, exits)


def passes_root_rule(root, distance, score_lambda, epsilon):
    """Returns whether a row is a member of the selected root."""
    return distance <= epsilon if epsilon else score_lambda >= root.peak_lambda


def hdbscan(
    D,
    min_cluster_size=5,
    min_samples=None,
    *,
    alpha=1.0,
    cluster_selection_method="eom",
    cluster_selection_epsilon=0.0,
    max_cluster_size=None,
    allow_single_cluster=False,
):
    """Clusters the full distance matrix `D`."""
    row_count, exits_by_row, epsilon = len(D), {}, cluster_selection_epsilon
    minimax_distances = compute_minimax_distances(
        compute_mutual_reachability(D, min_samples or min_cluster_size, alpha)
    )
    root = Cluster(np.arange(row_count), 0.0, None)
    condense_cluster(root, minimax_distances, min_cluster_size, exits_by_row)
    exits = [exits_by_row[row] for row in range(row_count)]

    def is_selectable(cluster):
        allow_root = allow_single_cluster and row_count >= min_cluster_size and root.death > 0
        return len(cluster.rows) <= (max_cluster_size or row_count) and (cluster is not root or allow_root)

    def select_clusters(cluster):
        """Returns the total stability of the selection in the subtree, and its clusters."""
        selections = [select_clusters(child) for child in cluster.children]
        stability = fsum(selection[0] for selection in selections)
        is_preferred = cluster.stability >= stability if cluster_selection_method == "eom" else not selections
        if is_preferred and is_selectable(cluster):
            return cluster.stability, [cluster]
        return stability, [descendant for selection in selections for descendant in selection[1]]

    members = {}
    for cluster in select_clusters(root)[1]:
        while cluster.birth * epsilon > 1 and is_selectable(cluster.parent):
            cluster = cluster.parent
        members[cluster] = list(cluster.rows)
    if root in members:
        is_member = [passes_root_rule(root, exit.distance, exit.score_lambda, epsilon) for exit in exits]
        members[root] = list(np.flatnonzero(is_member))
    selected = sorted(
        filter(members.get, members), key=lambda cluster: (-len(members[cluster]), members[cluster][0])
    )

    labels, probabilities = np.full(row_count, -1), np.zeros(row_count)
    for label, cluster in enumerate(selected):
        for row in members[cluster]:
            labels[row], probabilities[row] = label, min(1, exits[row].score_lambda / cluster.peak_lambda)
    max_death = max(cluster.death for cluster in root.list_subtree())
    return SimpleNamespace(
        labels=labels,
        probabilities=probabilities,
        outlier_scores=np.array([exit.cluster.compute_outlier_score(exit.score_lambda) for exit in exits]),
        persistence=np.array([cluster.stability / (len(cluster.rows) * max_death) for cluster in selected]),
        minimax_distances=minimax_distances,
        root=root,
        exits=exits,
        selected=selected,
    )


def optics(D, min_samples, max_eps=np.inf):
    """Computes the OPTICS ordering in quadratic time."""
    core = core_distances(D, min_samples)
    core[core > max_eps] = np.inf
    reachability, predecessor = np.full(len(D), np.inf), np.full(len(D), -1)
    is_pending, ordering = np.ones(len(D), bool), []
    while is_pending.any():
        row = np.flatnonzero(is_pending)[reachability[is_pending].argmin()]
        ordering.append(row)
        is_pending[row] = False
        candidates = np.maximum(D[row], core[row])
        is_improved = is_pending & (candidates < reachability) & (D[row] <= max_eps)
        reachability[is_improved], predecessor[is_improved] = candidates[is_improved], row
    return SimpleNamespace(
        ordering=ordering, reachability=reachability, core_distances=core, predecessor=predecessor
    )


def dbscan(D, eps, min_samples, X=None):
    """Assigns a border row to its nearest core row, with ties by the coordinates `X` or else by row index."""
    is_neighbor = np.less_equal(D, eps)
    core_mask = is_neighbor.sum(axis=1) >= min_samples
    core_rows, labels = np.flatnonzero(core_mask), np.full(len(D), -1)
    labels[core_rows] = connected_components(is_neighbor[np.ix_(core_rows, core_rows)])[1]
    for row in np.flatnonzero(~core_mask & is_neighbor[:, core_rows].any(axis=1)):
        labels[row] = labels[
            min(core_rows, key=lambda other: (D[row, other], *(() if X is None else X[other])))
        ]
    return SimpleNamespace(labels=labels, core_mask=core_mask)
