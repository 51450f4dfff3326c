//! The condensed tree as a table, with cluster ids that depend only on the data.

use rayon::prelude::*;

use super::tree::{ClusterTree, NONE};

/// A cluster or a row that leaves its parent in a [`CondensedTree`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CondensedEdge {
    /// The id of a cluster.
    pub parent: usize,
    /// The id of a row or a cluster.
    pub child: usize,
    /// The reciprocal of the distance at which the child leaves.
    pub lambda: f64,
    /// The number of rows in the child, or their total weight.
    pub size: f64,
}

/// Every cluster of the hierarchy, and where each row leaves it.
///
/// With `n` input rows, ids `0..n` are the rows and `n` is the root. The other clusters follow in order of
/// birth, with ties in the order of labels. A row that was excluded from the fit leaves the root at lambda 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CondensedTree {
    /// One edge per row and per cluster other than the root, sorted by parent, lambda and child.
    pub edges: Vec<CondensedEdge>,
    /// The cluster id of each label.
    pub selected: Vec<usize>,
}

impl CondensedTree {
    /// Exports `tree`. `selected` has the internal cluster id of each label.
    pub(crate) fn new(
        tree: &ClusterTree,
        selected: &[u32],
        get_row_weight: impl Fn(usize) -> f64 + Sync,
    ) -> Self {
        let (row_count, clusters) = (tree.row_parents.len(), &tree.clusters);
        let mut sorted_ids: Vec<usize> = (1..clusters.len()).collect();
        sorted_ids.sort_unstable_by_key(|&id| {
            (clusters[id].birth.to_bits(), !clusters[id].size.to_bits(), clusters[id].min_row)
        });
        // The table has a root even if every row was excluded.
        let mut exported_ids = vec![row_count; clusters.len().max(1)];
        (row_count + 1..).zip(sorted_ids).for_each(|(exported_id, id)| exported_ids[id] = exported_id);
        let make_edge = |parent: u32, child, lambda: f64, size| CondensedEdge {
            parent: exported_ids[parent as usize],
            child,
            lambda: lambda / tree.lambda_scale,
            size,
        };
        let row_edges = (0..row_count).into_par_iter().map(|row| match tree.row_parents[row] {
            NONE => make_edge(0, row, 0.0, get_row_weight(row)),
            parent => {
                // A zero-weight row near duplicates leaves no later than they do.
                let lambda = tree.get_exit(row).lambda.min(clusters[parent as usize].death);
                make_edge(parent, row, lambda, get_row_weight(row))
            }
        });
        let cluster_edges = (1..clusters.len()).into_par_iter().map(|id| {
            make_edge(clusters[id].parent, exported_ids[id], clusters[id].birth, clusters[id].size)
        });
        let mut edges: Vec<CondensedEdge> = row_edges.chain(cluster_edges).collect();
        edges.par_sort_unstable_by_key(|edge| (edge.parent, edge.lambda.to_bits(), edge.child));
        Self { edges, selected: selected.iter().map(|&id| exported_ids[id as usize]).collect() }
    }
}
