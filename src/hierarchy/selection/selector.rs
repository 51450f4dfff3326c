//! The interface of a selection method, and the two standard methods.

use super::constraints::Constraints;
use crate::hierarchy::tree::ClusterTree;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::sum::sum_unordered;

/// A method that selects flat clusters. `cluster_selection_epsilon` is applied to its result afterwards.
pub(super) trait ClusterSelector {
    /// Returns the ids of the selected clusters, none of which is an ancestor of another.
    fn select_clusters(&self, tree: &ClusterTree, control: &Control) -> Result<Vec<u32>>;
}

/// Selects the clusters with the maximum total stability.
pub(super) struct ExcessOfMassSelector<'a>(pub &'a Constraints<'a>);

impl ClusterSelector for ExcessOfMassSelector<'_> {
    fn select_clusters(&self, tree: &ClusterTree, _: &Control) -> Result<Vec<u32>> {
        let (children, cluster_count) = (tree.list_children(), tree.clusters.len());
        let (mut subtree_stabilities, mut terms) = (vec![0.0; cluster_count], Vec::new());
        // Bottom-up: whether each cluster is preferred to the best selection among its descendants.
        let mut is_preferred = vec![false; cluster_count];
        for (id, cluster) in tree.clusters.iter().enumerate().rev() {
            terms.clear();
            terms.extend(children[id].iter().map(|&child| subtree_stabilities[child]));
            let descendant_stability = sum_unordered(&mut terms);
            is_preferred[id] = cluster.stability >= descendant_stability
                && self.0.is_selectable(tree, id)
                && self.0.is_within_epsilon_max(tree, id);
            subtree_stabilities[id] = if is_preferred[id] { cluster.stability } else { descendant_stability };
        }
        Ok(select_topmost(tree, &is_preferred))
    }
}

/// Returns the first preferred cluster on each path from the root.
pub(super) fn select_topmost(tree: &ClusterTree, is_preferred: &[bool]) -> Vec<u32> {
    let (mut selected, mut is_covered) = (Vec::new(), vec![false; tree.clusters.len()]);
    for (id, cluster) in tree.clusters.iter().enumerate() {
        let has_selected_ancestor = id > 0 && is_covered[cluster.parent as usize];
        is_covered[id] = has_selected_ancestor || is_preferred[id];
        selected.extend((is_preferred[id] && !has_selected_ancestor).then_some(id as u32));
    }
    selected
}

/// Selects the clusters that have no children.
pub(super) struct LeafSelector<'a>(pub &'a Constraints<'a>);

impl ClusterSelector for LeafSelector<'_> {
    fn select_clusters(&self, tree: &ClusterTree, _: &Control) -> Result<Vec<u32>> {
        let children = tree.list_children();
        let leaves = (0..tree.clusters.len()).filter(|&id| children[id].is_empty());
        Ok(leaves.filter(|&id| self.0.is_selectable(tree, id)).map(|id| id as u32).collect())
    }
}
