//! The edges between two new rows.

use super::rows::ExtendedRows;
use crate::engine::{Algorithm, build_transformed_index};
use crate::kernel::{Float, as_flat, as_flat_mut};
use crate::metric::FittedMetric;
use crate::mst::build_mst::finalize_edges;
use crate::mst::index_edges::IndexEdges;
use crate::mst::spanning_tree::Edge;
use crate::neighbors::CoreDistances;
use crate::util::error::Result;

impl<T: Float> ExtendedRows<'_, T> {
    /// Returns a minimum spanning tree of the new rows alone, which have `core_rdists` among all rows. Every
    /// other edge between them is the maximum of a cycle.
    pub fn connect_new_rows(&self, metric: &FittedMetric, core_rdists: &[T]) -> Result<Vec<Edge>> {
        let Self { reachability, control, ref new_slots, .. } = *self;
        if new_slots.len() < 2 {
            return Ok(Vec::new());
        }
        let mut values = Vec::with_capacity(new_slots.len() * metric.kernel.dim);
        for &slot in new_slots {
            values.extend_from_slice(&as_flat(self.index.row(slot as usize))[..metric.kernel.dim]);
        }
        let index = build_transformed_index(&values, metric, Algorithm::Auto, control)?;
        // Only the candidate lists of this search are used. They are valid under any core distances.
        let CoreDistances { mut rdists, candidates } = CoreDistances::compute(&index, 1, None, control)?;
        for (rdist, &position) in as_flat_mut(&mut rdists).iter_mut().zip(&index.permutation) {
            *rdist = core_rdists[position as usize];
        }
        let edges = IndexEdges::new(&index, &rdists, candidates, reachability, control).find_mst_edges()?;
        let get_slot = |slot: u32| new_slots[index.permutation[slot as usize] as usize];
        let convert_edge = |edge: Edge| Edge { a: get_slot(edge.a), b: get_slot(edge.b), ..edge };
        finalize_edges(edges.into_iter().map(convert_edge).collect(), reachability, control)
    }
}
