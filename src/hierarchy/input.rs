//! The sorted edges and vertex weights that a hierarchy is built from.

use crate::mst::Edge;

/// A spanning tree whose vertices are some of the input rows.
#[derive(Clone, Copy)]
pub(crate) struct HierarchyInput<'a> {
    /// Edges between vertices, in ascending order of weight.
    pub edges: &'a [Edge],
    /// The input row of each vertex.
    pub vertex_rows: &'a [u32],
    /// The distance below which each vertex is noise. No edge at the vertex has a smaller weight.
    pub core_distances: &'a [f64],
    /// The sample weight of each vertex. `None` means that every weight is 1.
    pub weights: Option<&'a [f64]>,
    /// The number of input rows, including those that are not vertices.
    pub row_count: usize,
}

impl HierarchyInput<'_> {
    pub(super) fn vertex_count(&self) -> usize {
        self.vertex_rows.len()
    }

    #[inline]
    pub(super) fn get_weight(&self, vertex: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[vertex])
    }
}
