//! The constraints that the selection parameters and the cannot-link pairs put on each cluster.

use super::options::SelectionOptions;
use crate::hierarchy::tree::{ClusterTree, NONE};

/// What every selection method has to obey in one tree.
pub(super) struct Constraints<'a> {
    pub options: &'a SelectionOptions,
    /// By cluster id: whether it contains a cannot-link pair. It is empty if there are no pairs.
    pub is_forbidden: Vec<bool>,
}

impl Constraints<'_> {
    /// Whether cluster `id` satisfies `max_cluster_size`, `cannot_link` and, for the root, `allow_single_cluster`.
    pub fn is_selectable(&self, tree: &ClusterTree, id: usize) -> bool {
        let cluster = &tree.clusters[id];
        let is_valid_root = (self.options.allow_single_cluster || self.options.n_clusters.is_some())
            && cluster.size >= tree.min_cluster_size as f64
            && cluster.death > 0.0;
        self.options.max_cluster_size.is_none_or(|max_size| cluster.size <= max_size as f64)
            && self.is_forbidden.get(id) != Some(&true)
            && (id > 0 || is_valid_root)
    }

    /// Whether cluster `id` is born at a distance of at most `epsilon_max`. The root counts as born at the
    /// largest distance at which it loses a row or splits.
    pub fn is_within_epsilon_max(&self, tree: &ClusterTree, id: usize) -> bool {
        let Some(max_distance) = self.options.epsilon_max else { return true };
        let min_lambda = tree.lambda_scale / max_distance;
        if id > 0 {
            return tree.clusters[id].birth >= min_lambda;
        }
        let mut exits = tree.row_parents.iter().zip(&tree.row_distances);
        tree.clusters[0].death >= min_lambda
            && exits.all(|(&cluster, &distance)| cluster == NONE || distance <= max_distance)
    }

    /// Whether cluster `id` is born at a distance below `epsilon`, and its parent can replace it.
    pub fn is_replaced_by_parent(&self, tree: &ClusterTree, id: usize) -> bool {
        let cluster = &tree.clusters[id];
        // `n_clusters` makes the root selectable for a count of 1, but epsilon must not force that count.
        id > 0
            && cluster.birth * self.options.epsilon > tree.lambda_scale
            && (cluster.parent > 0 || self.options.allow_single_cluster)
            && self.is_selectable(tree, cluster.parent as usize)
    }
}
