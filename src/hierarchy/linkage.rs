//! The single-linkage hierarchy as binary merges, in the format of SciPy's linkage matrix.

use crate::mst::SpanningTree;
use crate::util::union_find::UnionFind;

/// One row of a linkage matrix. With `n` input rows, nodes `0..n` are the rows and `n + i` is merge `i`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merge {
    /// The smaller id of the two merged nodes.
    pub left: usize,
    /// The larger id.
    pub right: usize,
    /// The mutual reachability distance at which they merge.
    pub level: f64,
    /// The number of rows in both nodes.
    pub size: usize,
}

/// A connected component and its node in the linkage matrix. The derived order is by `min_row`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LinkageNode {
    min_row: usize,
    id: usize,
    size: usize,
}

impl SpanningTree {
    /// The single-linkage hierarchy. Components that merge at the same distance do so in order of their
    /// smallest row id, so the result does not depend on the tree's choice among edges of equal weight.
    pub fn linkage(&self) -> Vec<Merge> {
        let (row_count, edges, weights) = (self.rows(), self.edges(), self.weights());
        let mut components = UnionFind::new(row_count);
        let find_root = |components: &mut UnionFind, row: usize| components.find(row as u32) as usize;
        // Indexed by union-find root.
        let mut nodes: Vec<_> =
            (0..row_count).map(|row| LinkageNode { min_row: row, id: row, size: 1 }).collect();
        let (mut merges, mut tied_nodes) = (Vec::with_capacity(row_count - 1), Vec::new());
        for tied_weights in weights.chunk_by(|a, b| a == b) {
            let tied_edges = &edges[merges.len()..][..tied_weights.len()];
            let endpoints = tied_edges.as_flattened().iter();
            tied_nodes.clear();
            tied_nodes.extend(endpoints.map(|&row| (row, nodes[find_root(&mut components, row)])));
            for &[a, b] in tied_edges {
                let min_rows = [a, b].map(|row| nodes[find_root(&mut components, row)].min_row);
                if let Some(root) = components.union(a as u32, b as u32) {
                    nodes[root as usize].min_row = min_rows[0].min(min_rows[1]);
                }
            }
            // Group the old nodes by the smallest row of the component that now contains them.
            tied_nodes.iter_mut().for_each(|(row, _)| *row = nodes[find_root(&mut components, *row)].min_row);
            tied_nodes.sort_unstable();
            tied_nodes.dedup();
            for group in tied_nodes.chunk_by(|a, b| a.0 == b.0) {
                let (min_row, mut merged) = group[0];
                for (_, node) in &group[1..] {
                    let (left, right) = (merged.id.min(node.id), merged.id.max(node.id));
                    merged =
                        LinkageNode { min_row, id: row_count + merges.len(), size: merged.size + node.size };
                    merges.push(Merge { left, right, level: tied_weights[0], size: merged.size });
                }
                nodes[find_root(&mut components, min_row)] = merged;
            }
        }
        merges
    }
}
