//! What Borůvka's algorithm takes from candidate lists.

use crate::mst::boruvka::Round;
use crate::mst::spanning_tree::Edge;

/// Candidate lists as a source of edges.
pub(crate) trait CandidateEdges {
    /// `edges` holds a self-loop for each slot, whose weight is the slot's core distance. Redirects each
    /// to a candidate at that same weight, if there is one. No edge of the slot weighs less, so it is an
    /// MST edge. Only candidates with a smaller `(core distance, slot)` qualify, which prevents cycles.
    fn seed_edges(&self, edges: &mut [Edge]);

    /// Raises each slot's lower bound on the edges that only a search can find.
    fn update_lower_bounds(&self, _seed_edges: &[Edge], _lower_bounds: &mut [f64]) {}

    /// Relaxes candidate edges between components in `round`, and returns them in batches.
    fn relax_edges(&self, round: &Round) -> Vec<Vec<Edge>>;
}
