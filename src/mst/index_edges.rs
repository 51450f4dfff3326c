//! The exact edge source: candidate lists first, then index searches for what the lists do not certify.

use std::sync::Arc;

use rayon::prelude::*;

use super::boruvka::{EdgeSource, Forest, Round};
use super::candidate_edges::{CandidateEdges, ExactCandidateEdges, LeafCandidateEdges, RowCandidateEdges};
use super::component_neighbors::ComponentNeighborSearch;
use super::min_edge::compute_min_core_rdists;
use super::mutual_reachability::MutualReachability;
use super::spanning_tree::Edge;
use crate::index::Index;
use crate::kernel::{Block, Float, LANES, as_flat, as_flat_mut};
use crate::neighbors::CandidateLists;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// Finds each component's minimum outgoing edge among all rows of an index.
pub(crate) struct IndexEdges<'a, T> {
    index: &'a Index<'a, T>,
    core_rdists: &'a [Block<T>],
    candidates: Arc<CandidateLists>,
    reachability: MutualReachability,
    control: &'a Control,
    /// Indexed by node.
    min_core_rdists: Vec<T>,
    /// For each slot, a lower bound on its edges to other components, except those that its candidate list
    /// supplies in every round. Components only grow, so a lower bound stays valid in later rounds.
    lower_bounds: Vec<Block<f64>>,
}

impl<'a, T: Float> IndexEdges<'a, T> {
    pub fn new(
        index: &'a Index<'a, T>,
        core_rdists: &'a [Block<T>],
        candidates: Arc<CandidateLists>,
        reachability: MutualReachability,
        control: &'a Control,
    ) -> Self {
        let min_core_rdists = compute_min_core_rdists(index, core_rdists);
        let leaves = core_rdists.par_iter().with_min_len(TASK_ROWS / LANES);
        let lower_bounds =
            leaves.map(|rdists| Block(rdists.map(|rdist| reachability.core_to_weight(rdist)))).collect();
        Self { index, core_rdists, candidates, reachability, control, min_core_rdists, lower_bounds }
    }

    /// Returns the unsorted edges of a minimum spanning tree. Edges of infinite weight join disconnected components.
    pub(super) fn find_mst_edges(mut self) -> Result<Vec<Edge>> {
        let (control, mut lower_bounds) = (self.control, std::mem::take(&mut self.lower_bounds));
        let slots = as_flat(&lower_bounds)[..self.index.len()].par_iter().enumerate().with_min_len(TASK_ROWS);
        let mut edges: Vec<Edge> =
            slots.map(|(slot, &weight)| Edge { a: slot as u32, b: slot as u32, weight }).collect();
        if let Some(candidate_edges) = self.get_candidate_edges() {
            candidate_edges.seed_edges(&mut edges);
            control.check_cancelled()?;
            candidate_edges.update_lower_bounds(&edges, as_flat_mut(&mut lower_bounds));
        }
        self.lower_bounds = lower_bounds;
        let mut forest = Forest::new(edges);
        forest.run_rounds(&mut self, control)?;
        Ok(forest.into_spanning_tree())
    }

    fn get_candidate_edges(&self) -> Option<Box<dyn CandidateEdges + '_>> {
        let Self { index, core_rdists, reachability, control, .. } = *self;
        Some(match &*self.candidates {
            CandidateLists::None => return None,
            CandidateLists::ByLeaf(candidates) => {
                let tree = index.as_bounding_tree()?;
                Box::new(LeafCandidateEdges { index, tree, candidates, core_rdists, reachability, control })
            }
            CandidateLists::Exact(candidates) => {
                let (index, core_rdists) = (index.as_inverted()?, as_flat(core_rdists));
                Box::new(ExactCandidateEdges { index, candidates, core_rdists, reachability })
            }
            CandidateLists::ByRow(candidates) => {
                let (index, core_rdists) = (index.as_all_pairs()?, as_flat(core_rdists));
                Box::new(RowCandidateEdges { index, candidates, core_rdists, reachability, control })
            }
        })
    }
}

impl<T: Float> EdgeSource for IndexEdges<'_, T> {
    fn find_edges(&mut self, round: &Round) -> Result<Vec<Vec<Edge>>> {
        let mut batches =
            self.get_candidate_edges().map(|edges| edges.relax_edges(round)).unwrap_or_default();
        // Lists by leaf support no lower bound, and the forest retains their edges, so they can be freed.
        if let CandidateLists::ByLeaf(_) = *self.candidates {
            self.candidates = Arc::default();
        }
        let Self { index, core_rdists, reachability, control, .. } = *self;
        let search = ComponentNeighborSearch::new(
            index,
            round,
            &self.lower_bounds,
            core_rdists,
            &self.min_core_rdists,
            reachability,
        );
        batches.extend(index.par_search(
            Some(&search),
            &mut self.lower_bounds,
            control,
            |searcher, lower_bounds| search.search_leaves(searcher, lower_bounds),
        )?);
        Ok(batches)
    }
}
