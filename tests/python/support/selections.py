"""Exhaustive search over the selections of a small condensed tree, from its exported table."""

import itertools

import numpy as np


class ExportedTree:
    """The nodes of a result's condensed tree, each with its rows, children, birth and stability."""

    def __init__(self, result):
        edges, self.root = result.condensed_tree.to_numpy(), len(result.labels)
        self.nodes = [self.root, *edges["child"][edges["child"] > self.root]]
        self.lambdas = {self.root: 0.0} | dict(zip(edges["child"], edges["lambda_val"], strict=True))
        self.children, self.rows, self.stabilities = {}, {}, {}
        for node in sorted(self.nodes, reverse=True):
            own_edges = edges[edges["parent"] == node]
            self.children[node] = [child for child in own_edges["child"] if child > self.root]
            own_rows = [child for child in own_edges["child"] if child < self.root]
            self.rows[node] = own_rows + [row for child in self.children[node] for row in self.rows[child]]
            self.stabilities[node] = (own_edges["lambda_val"] - self.lambdas[node]) @ own_edges["child_size"]

    def list_selections(self, node=None):
        """Lists every set of disjoint nodes under `node`, including the empty set, without the root."""
        parts = itertools.product(*map(self.list_selections, self.children[node or self.root]))
        return [sum(part, ()) for part in parts] + [(node,)] * (node is not None)

    def compute_gain(self, node):
        mean_lambda = np.mean([self.lambdas[row] for row in self.rows[node]])
        return (1 - (self.lambdas[node] / mean_lambda) ** 2) * len(self.rows[node]) ** (1 / 3)
