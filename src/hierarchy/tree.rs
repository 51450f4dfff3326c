//! The condensed tree: every cluster of at least `min_cluster_size`, and where each row leaves it.
//!
//! A lambda is the reciprocal of a distance. Duplicate rows separate at distance 0, so they are assigned
//! two finite lambdas instead: their cluster's `death` for stability, persistence and the exported tree,
//! and its `peak_lambda` for probabilities, outlier scores and membership of a selected root.

use crate::util::csr::Csr;

/// The sentinel for a missing cluster, row or slot, such as the root's parent.
pub(crate) const NONE: u32 = u32::MAX;

/// A node of the condensed tree.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cluster {
    pub parent: u32,
    /// The smallest row id in the cluster, which breaks ties between clusters.
    pub min_row: u32,
    /// The lambda at which it separates from its siblings.
    pub birth: f64,
    /// The lambda at which it splits or loses its last rows.
    pub death: f64,
    /// The lambda from which a row has probability 1. It equals `death` unless the cluster ends in
    /// duplicates: then it is multiplied by `size` over the weight of the other rows, if there are any.
    pub peak_lambda: f64,
    /// The maximum `peak_lambda` of the cluster and its descendants.
    pub subtree_peak_lambda: f64,
    /// The total weight of its rows at birth.
    pub size: f64,
    /// The sum over its rows of weight times the lambda range that the row spends in it.
    pub stability: f64,
}

/// The point at which a fitted or new row leaves the condensed tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowExit {
    /// The deepest cluster that contains the row, or [`NONE`].
    pub cluster: u32,
    pub distance: f64,
    /// The lambda for stability and the exported tree.
    pub lambda: f64,
    /// The lambda for probabilities and outlier scores. It exceeds `lambda` only at or near duplicates.
    pub score_lambda: f64,
}

impl RowExit {
    /// The exit of a row that is not in the tree.
    pub const EXCLUDED: Self =
        Self { cluster: NONE, distance: f64::INFINITY, lambda: 0.0, score_lambda: 0.0 };
}

/// The condensed tree in its working form. [`CondensedTree`](super::CondensedTree) is the exported table.
#[derive(Clone, Debug)]
pub(crate) struct ClusterTree {
    /// Indexed by cluster id. The root is first and parents precede children; the order is otherwise
    /// unspecified. It is empty if no row is a vertex.
    pub clusters: Vec<Cluster>,
    /// The deepest cluster that contains each input row, or [`NONE`].
    pub row_parents: Vec<u32>,
    /// The distance at which each input row leaves that cluster.
    pub row_distances: Vec<f64>,
    /// Each row's `(lambda, score_lambda)` if simplification has moved duplicates out of the cluster that
    /// defined their lambdas. Otherwise it is empty.
    pub(super) row_lambdas: Vec<(f64, f64)>,
    /// A lambda is `lambda_scale / distance`: 1, or a power of two if the reciprocal could overflow.
    pub lambda_scale: f64,
    pub min_cluster_size: usize,
}

impl ClusterTree {
    /// Returns where input row `row` leaves the tree.
    #[inline(always)]
    pub fn get_exit(&self, row: usize) -> RowExit {
        let (cluster, distance) = (self.row_parents[row], self.row_distances[row]);
        let (lambda, score_lambda) = match self.row_lambdas.get(row) {
            Some(&lambdas) => lambdas,
            None if distance > 0.0 => (self.lambda_scale / distance, self.lambda_scale / distance),
            None => (self.clusters[cluster as usize].death, self.clusters[cluster as usize].peak_lambda),
        };
        RowExit { cluster, distance, lambda, score_lambda }
    }

    /// Sets the exit of a row that has no weight, and therefore no effect on the clusters.
    pub fn set_exit(&mut self, row: usize, exit: RowExit) {
        (self.row_parents[row], self.row_distances[row]) = (exit.cluster, exit.distance);
        if let Some(lambdas) = self.row_lambdas.get_mut(row) {
            *lambdas = (exit.lambda, exit.score_lambda);
        }
    }

    /// Computes GLOSH: one minus the row's lambda over the maximum lambda in its cluster's subtree.
    #[inline]
    pub fn compute_outlier_score(&self, exit: RowExit) -> f64 {
        if exit.distance == f64::INFINITY {
            return 1.0;
        }
        // A zero-weight row near duplicates can exceed the finite lambda that they were assigned.
        (1.0 - exit.score_lambda / self.clusters[exit.cluster as usize].subtree_peak_lambda).max(0.0)
    }

    /// Lists the child ids of each cluster.
    pub fn list_children(&self) -> Csr<usize> {
        let ids = 1..self.clusters.len();
        Csr::group_by_index(ids.end, || ids.clone().map(|id| (self.clusters[id].parent as usize, id)))
    }

    /// Computes every `subtree_peak_lambda`, and extends every `min_row` to the cluster's descendants.
    pub(super) fn aggregate_subtrees(&mut self) {
        self.clusters.iter_mut().for_each(|cluster| cluster.subtree_peak_lambda = cluster.peak_lambda);
        for id in (1..self.clusters.len()).rev() {
            let Cluster { parent, subtree_peak_lambda, min_row, .. } = self.clusters[id];
            let parent = &mut self.clusters[parent as usize];
            parent.subtree_peak_lambda = parent.subtree_peak_lambda.max(subtree_peak_lambda);
            parent.min_row = parent.min_row.min(min_row);
        }
    }
}
