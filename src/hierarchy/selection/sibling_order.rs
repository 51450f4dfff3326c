//! An order of each cluster's children that does not depend on the order of the rows.

use std::cmp::Ordering;

use crate::hierarchy::tree::{ClusterTree, NONE};
use crate::util::csr::Csr;

/// A total order of the vertices by their coordinates.
#[derive(Clone, Copy)]
pub(super) struct VertexOrder<'a> {
    /// The input row of each vertex.
    pub vertex_rows: &'a [u32],
    pub compare: &'a dyn Fn(u32, u32) -> Ordering,
}

/// Lists each cluster's children in ascending order of `keys`, which are non-negative and by cluster id.
/// Children with equal keys are in the order of their first vertices, or without one of their lowest rows.
pub(super) fn list_sorted_children(
    tree: &ClusterTree,
    keys: &[f64],
    vertex_order: Option<VertexOrder>,
) -> Csr<usize> {
    let (mut children, mut first_vertices) = (tree.list_children(), None);
    for ids in children.split_lists_mut() {
        ids.sort_unstable_by_key(|&id| (keys[id].to_bits(), tree.clusters[id].min_row));
        let Some(order) = vertex_order else { continue };
        for tied_ids in ids.chunk_by_mut(|&a, &b| keys[a] == keys[b]).filter(|ids| ids.len() > 1) {
            // Ties are rare, so the pass over the rows is lazy.
            let vertices = first_vertices.get_or_insert_with(|| order.find_first_vertices(tree));
            tied_ids.sort_unstable_by(|&a, &b| (order.compare)(vertices[a], vertices[b]));
        }
    }
    children
}

impl VertexOrder<'_> {
    /// Returns, by cluster id, the first of the cluster's vertices.
    fn find_first_vertices(&self, tree: &ClusterTree) -> Vec<u32> {
        let mut first_vertices = vec![NONE; tree.clusters.len()];
        let keep_first = |first: &mut u32, vertex: u32| {
            if *first == NONE || (self.compare)(vertex, *first).is_lt() {
                *first = vertex;
            }
        };
        for (vertex, &row) in (0..).zip(self.vertex_rows) {
            keep_first(&mut first_vertices[tree.row_parents[row as usize] as usize], vertex);
        }
        for (id, cluster) in tree.clusters.iter().enumerate().skip(1).rev() {
            let vertex = first_vertices[id];
            keep_first(&mut first_vertices[cluster.parent as usize], vertex);
        }
        first_vertices
    }
}
