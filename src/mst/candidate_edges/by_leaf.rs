//! Candidate edges from the per-leaf lists of a tree index.

use std::hint::select_unpredictable;

use rayon::prelude::*;

use super::interface::CandidateEdges;
use crate::index::{Index, Tree};
use crate::kernel::distance::{DistanceKernel, with_kernel};
use crate::kernel::{
    Block, Float, LANES, Mask, Simd, Vector16, as_flat, iter_lanes, mask_equal_ids, mask_first_lanes,
    with_simd,
};
use crate::mst::boruvka::Round;
use crate::mst::mutual_reachability::MutualReachability;
use crate::mst::spanning_tree::Edge;
use crate::neighbors::LeafCandidates;
use crate::util::control::Control;

/// The number of nearest candidate leaves that supply the first upper bounds. More leaves cost more
/// time than their tighter bounds save in the searches.
const BOUND_LEAF_COUNT: usize = 4;

pub(crate) struct LeafCandidateEdges<'a, T> {
    pub index: &'a Index<'a, T>,
    pub tree: &'a Tree<T>,
    pub candidates: &'a [LeafCandidates],
    pub core_rdists: &'a [Block<T>],
    pub reachability: MutualReachability,
    pub control: &'a Control,
}

impl<T: Float> CandidateEdges for LeafCandidateEdges<'_, T> {
    fn seed_edges(&self, mut edges: &mut [Edge]) {
        let split_edges = |candidates: &LeafCandidates| {
            edges.split_off_mut(..edges.len().min(candidates.leaves.len() * LANES))
        };
        let edge_groups: Vec<_> = self.candidates.iter().filter_map(split_edges).collect();
        let tasks = self.candidates.par_iter().zip(edge_groups).filter(|_| !self.control.is_cancelled());
        tasks.for_each(|(candidates, edges)| {
            with_kernel!(self.tree.kernel, kernel => with_simd!(simd => {
                for (leaf, edges) in candidates.leaves.clone().zip(edges.chunks_mut(LANES)) {
                    self.seed_leaf_edges(simd, kernel, leaf, candidates, edges);
                }
            }))
        });
    }

    /// Relaxes each row's minimum candidate edge to another component, as a first upper bound.
    fn relax_edges(&self, round: &Round) -> Vec<Vec<Edge>> {
        let relax_leaves = |candidates: &LeafCandidates| {
            let mut edges = Vec::with_capacity(candidates.leaves.len() * LANES);
            with_kernel!(self.tree.kernel, kernel => with_simd!(simd => for leaf in candidates.leaves.clone() {
                let (slots, rdists) = self.find_min_candidates(simd, kernel, leaf, candidates, round);
                let found_mask = Vector16::load(simd, &rdists).lt(Vector16::splat(simd, T::INFINITY));
                for lane in iter_lanes(found_mask & self.index.valid_mask(leaf)) {
                    let (a, b) = ((leaf * LANES + lane) as u32, slots[lane].to_id());
                    let core_rdist = self.core_rdists[leaf][lane].max_of(as_flat(self.core_rdists)[b as usize]);
                    let edge = Edge { a, b, weight: self.reachability.compute_weight(rdists[lane], core_rdist) };
                    round.relax_edge(edge);
                    edges.push(edge);
                }
            }));
            edges
        };
        self.candidates.par_iter().filter(|_| !self.control.is_cancelled()).map(relax_leaves).collect()
    }
}

impl<T: Float> LeafCandidateEdges<'_, T> {
    /// [`CandidateEdges::seed_edges`] for the rows of `leaf`.
    #[inline(always)]
    fn seed_leaf_edges<S: Simd>(
        &self,
        simd: S,
        kernel: impl DistanceKernel,
        leaf: usize,
        candidates: &LeafCandidates,
        edges: &mut [Edge],
    ) {
        let (query_cores, mut pending_mask) = (&self.core_rdists[leaf], self.index.valid_mask(leaf));
        let mut max_rdists = *query_cores;
        if !self.reachability.has_rdist_weights() {
            for (max_rdist, edge) in max_rdists.iter_mut().zip(&*edges) {
                *max_rdist = self.reachability.weight_to_max_rdist(edge.weight);
            }
        }
        // The previous leaf links long runs of duplicates, whose searches never leave their own leaf.
        let candidate_leaves = candidates.get_list(leaf).iter().map(|&(leaf, _)| leaf as usize);
        for reference_leaf in candidate_leaves.chain(leaf.checked_sub(1)) {
            let pair = self.tree.make_leaf_pair(kernel, self.tree.leaf_columns(kernel, leaf), reference_leaf);
            let reference_cores = Vector16::load(simd, &self.core_rdists[reference_leaf]);
            for lane in iter_lanes(pending_mask) {
                let query_core = Vector16::splat(simd, query_cores[lane]);
                let lower_slot_mask =
                    mask_first_lanes((leaf * LANES + lane).saturating_sub(reference_leaf * LANES));
                let in_range_mask =
                    pair.compute_query_rdists(simd, lane).le(Vector16::splat(simd, max_rdists[lane]));
                let hits = in_range_mask
                    & (reference_cores.lt(query_core) | reference_cores.eq(query_core) & lower_slot_mask);
                let first_hit = (reference_leaf * LANES) as u32 + hits.trailing_zeros();
                edges[lane].b = select_unpredictable(hits == 0, edges[lane].a, first_hit);
                pending_mask &= !(Mask::from(hits != 0) << lane);
            }
            if pending_mask == 0 {
                break;
            }
        }
    }

    /// For each row of `leaf`, returns the slot and rdist of the candidate in another component that
    /// minimizes `max(rdist, its core rdist)`. The rdist is infinite if there is no such candidate.
    #[inline(always)]
    fn find_min_candidates<S: Simd>(
        &self,
        simd: S,
        kernel: impl DistanceKernel,
        leaf: usize,
        candidates: &LeafCandidates,
        round: &Round,
    ) -> (Block<T>, Block<T>) {
        let infinity = Vector16::splat(simd, T::INFINITY);
        let (mut min_weights, mut best_slots, mut best_rdists) = (infinity, infinity, infinity);
        for &(reference_leaf, candidate_mask) in candidates.get_list(leaf).iter().take(BOUND_LEAF_COUNT) {
            let pair = self.tree.make_leaf_pair(
                kernel,
                self.tree.leaf_columns(kernel, leaf),
                reference_leaf as usize,
            );
            let (core_rdists, components) =
                (&self.core_rdists[reference_leaf as usize], &round.components[reference_leaf as usize]);
            for lane in iter_lanes(candidate_mask) {
                let rdists = pair.compute_reference_rdists(simd, lane);
                let same_component_mask = mask_equal_ids(simd, &round.components[leaf], components[lane]);
                let weights =
                    infinity.blend(same_component_mask, rdists.max(Vector16::splat(simd, core_rdists[lane])));
                let slot = Vector16::splat(simd, T::from_id(reference_leaf * LANES as u32 + lane as u32));
                best_slots = weights.select_lt(min_weights, slot, best_slots);
                best_rdists = weights.select_lt(min_weights, rdists, best_rdists);
                min_weights = min_weights.min(weights);
            }
        }
        (best_slots.to_block(), best_rdists.to_block())
    }
}
