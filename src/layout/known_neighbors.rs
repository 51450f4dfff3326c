//! Exact neighbors that the caller has already found, such as on a cluster.

use super::graph::NeighborLists;
use super::neighbors::NeighborGraph;

/// Row-major matrices with a list for each input row. The first row of each group of duplicates lists its nearest
/// among those first rows, in the order of an exact search. An infinite rdist is padding.
#[derive(Debug)]
pub(crate) struct KnownNeighbors {
    pub rows: Vec<u32>,
    pub rdists: Vec<f64>,
}

impl KnownNeighbors {
    /// Returns the graph of the distinct `rows`, among `row_count` input rows, as an exact search would.
    pub(super) fn build_graph(&self, rows: &[u32], row_count: usize, neighbor_count: usize) -> NeighborGraph {
        let (mut vertices, length) = (vec![0; row_count], self.rows.len() / row_count);
        (0..).zip(rows).for_each(|(vertex, &row)| vertices[row as usize] = vertex);
        let lists = NeighborLists::new(rows.len(), neighbor_count, |vertex| {
            let positions = (rows[vertex] as usize * length..).take(length);
            let neighbors =
                positions.map(|position| (vertices[self.rows[position] as usize], self.rdists[position]));
            neighbors.take_while(|neighbor| neighbor.1.is_finite())
        });
        (lists, rows.to_vec())
    }
}
