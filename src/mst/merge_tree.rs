//! The single-linkage hierarchy as a union-by-size tree without path compression, so its depth is
//! logarithmic and the components at every edge weight can be read from it.

use std::ops::Range;

use super::spanning_tree::Edge;
use crate::kernel::prefetch;

/// The number of edges between prefetching an edge's nodes and merging them. It has to cover the
/// latency of a cache miss.
const PREFETCH_DISTANCE: usize = 16;

/// A slot, and the merge that attached its subtree to its parent.
#[derive(Clone, Copy)]
pub(crate) struct MergeNode {
    /// The root is its own parent.
    pub parent: u32,
    /// The slot's preorder position. Every component of the hierarchy is a contiguous range of ranks.
    pub rank: u32,
    /// Never decreases toward the root.
    pub edge_weight: f64,
}

pub(crate) struct MergeTree {
    /// Indexed by slot.
    pub nodes: Vec<MergeNode>,
}

impl MergeTree {
    /// Builds the tree from the edges of a spanning tree, in ascending order of weight.
    pub fn new(edges: &[Edge]) -> Self {
        let make_singleton = |parent| MergeNode { parent, rank: 1, edge_weight: f64::INFINITY };
        let mut tree = Self { nodes: (0..=edges.len() as u32).map(make_singleton).collect() };
        // Until the last loop, `rank` is the size of a root, and the offset of any other node from its parent.
        let mut children = Vec::with_capacity(edges.len());
        for (edge_index, edge) in edges.iter().enumerate() {
            if let Some(later_edge) = edges.get(edge_index + PREFETCH_DISTANCE) {
                prefetch(&tree.nodes[later_edge.a as usize]);
                prefetch(&tree.nodes[later_edge.b as usize]);
            }
            let [a, b] = [edge.a, edge.b].map(|slot| tree.find_root(slot, f64::INFINITY) as usize);
            let (parent, child) = if tree.nodes[a].rank >= tree.nodes[b].rank { (a, b) } else { (b, a) };
            let offset = tree.nodes[parent].rank;
            tree.nodes[parent].rank += tree.nodes[child].rank;
            tree.nodes[child] = MergeNode { parent: parent as u32, rank: offset, edge_weight: edge.weight };
            children.push(child as u32);
        }
        let root = tree.find_root(0, f64::INFINITY);
        tree.nodes[root as usize].rank = 0;
        // A parent is attached after its children, so in reverse order its rank is final before they read it.
        for &child in children.iter().rev() {
            tree.nodes[child as usize].rank += tree.nodes[tree.nodes[child as usize].parent as usize].rank;
        }
        tree
    }

    /// Returns the root of `slot`'s component in the graph of edges with weight at most `max_weight`.
    #[inline]
    pub fn find_root(&self, mut slot: u32, max_weight: f64) -> u32 {
        loop {
            let node = self.nodes[slot as usize];
            if node.parent == slot || node.edge_weight > max_weight {
                return slot;
            }
            slot = node.parent;
        }
    }

    /// Returns the maximum edge weight on the path from `a` to `b`, or 0 if they are equal.
    #[inline]
    pub fn find_path_weight(&self, mut a: u32, mut b: u32) -> f64 {
        let mut weight = 0.0;
        while a != b {
            let [node_a, node_b] = [a, b].map(|slot| self.nodes[slot as usize]);
            // An ancestor has no smaller weight and a smaller rank, so the slot that moves up is not one.
            if (node_a.edge_weight, node_b.rank) < (node_b.edge_weight, node_a.rank) {
                (a, weight) = (node_a.parent, node_a.edge_weight);
            } else {
                (b, weight) = (node_b.parent, node_b.edge_weight);
            }
        }
        weight
    }

    /// Returns the ranks of the larger component that `slot`'s subtree merged into; empty for the root.
    pub fn get_sibling_ranks(&self, slot: u32) -> Range<u32> {
        let node = self.nodes[slot as usize];
        self.nodes[node.parent as usize].rank..node.rank
    }
}
