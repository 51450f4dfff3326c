//! The two steps of selection: the chosen method, then `cluster_selection_epsilon`.

use super::constraints::Constraints;
use super::known_labels::KnownLabelsSelector;
use super::n_clusters::ClusterCountSelector;
use super::options::{SelectionMethod, SelectionOptions};
use super::selector::{ClusterSelector, ExcessOfMassSelector, LeafSelector};
use super::sibling_order::VertexOrder;
use super::supervision::Supervision;
use crate::hierarchy::input::HierarchyInput;
use crate::hierarchy::tree::ClusterTree;
use crate::util::control::Control;
use crate::util::error::Result;

/// What a selection can use besides the tree.
#[derive(Clone, Copy)]
pub(crate) struct RowAttributes<'a> {
    /// The input that the tree was built from.
    pub input: HierarchyInput<'a>,
    pub supervision: &'a Supervision,
    /// Orders two vertices by their coordinates.
    pub compare_vertices: &'a dyn Fn(u32, u32) -> std::cmp::Ordering,
}

/// Returns the ids of the clusters that `options` selects, none of which is an ancestor of another.
pub(crate) fn select_clusters(
    tree: &ClusterTree,
    options: &SelectionOptions,
    control: &Control,
) -> Result<Vec<u32>> {
    select_clusters_with_rows(tree, options, None, control)
}

/// [`select_clusters`] with supervision. Without `rows`, `n_clusters` breaks ties by row id.
pub(crate) fn select_clusters_with_rows(
    tree: &ClusterTree,
    options: &SelectionOptions,
    rows: Option<RowAttributes>,
    control: &Control,
) -> Result<Vec<u32>> {
    let is_forbidden = rows.map_or_else(Vec::new, |rows| rows.supervision.find_forbidden_clusters(tree));
    let constraints = &Constraints { options, is_forbidden };
    let known_labels = rows.and_then(|rows| Some((rows.input, rows.supervision.classes.as_deref()?)));
    let vertex_order =
        rows.map(|rows| VertexOrder { vertex_rows: rows.input.vertex_rows, compare: rows.compare_vertices });
    let selector: &dyn ClusterSelector = match (options.n_clusters, known_labels, options.method) {
        (Some(cluster_count), ..) => &ClusterCountSelector { constraints, cluster_count, vertex_order },
        (None, Some((input, classes)), _) => &KnownLabelsSelector { constraints, input, classes },
        (None, None, SelectionMethod::ExcessOfMass) => &ExcessOfMassSelector(constraints),
        (None, None, SelectionMethod::Leaf) => &LeafSelector(constraints),
    };
    Ok(apply_epsilon(tree, constraints, selector.select_clusters(tree, control)?))
}

/// Replaces each selected cluster that is born below epsilon by its nearest ancestor that is not, or by
/// its highest selectable ancestor. Births increase with depth, so every selected descendant of that
/// ancestor is replaced by it too.
fn apply_epsilon(tree: &ClusterTree, constraints: &Constraints, mut selected: Vec<u32>) -> Vec<u32> {
    let mut replacements: Vec<u32> = (0..tree.clusters.len() as u32).collect();
    for id in (0..tree.clusters.len()).filter(|&id| constraints.is_replaced_by_parent(tree, id)) {
        replacements[id] = replacements[tree.clusters[id].parent as usize];
    }
    selected.iter_mut().for_each(|id| *id = replacements[*id as usize]);
    selected.sort_unstable();
    selected.dedup();
    selected
}
