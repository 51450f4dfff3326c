//! Candidate edges from the per-row lists of a brute-force index.

use rayon::prelude::*;

use super::interface::CandidateEdges;
use crate::index::BruteForceIndex;
use crate::kernel::{Float, as_flat, with_simd};
use crate::mst::boruvka::Round;
use crate::mst::mutual_reachability::MutualReachability;
use crate::mst::spanning_tree::Edge;
use crate::neighbors::RowCandidates;
use crate::util::control::Control;

/// Fewer rows per task balance the threads and notice cancellation sooner; more reduce scheduling overhead.
const ROWS_PER_TASK: usize = 256;

pub(crate) struct RowCandidateEdges<'a, T> {
    pub index: &'a BruteForceIndex<T>,
    pub candidates: &'a RowCandidates,
    pub core_rdists: &'a [T],
    pub reachability: MutualReachability,
    pub control: &'a Control,
}

impl<T: Float> CandidateEdges for RowCandidateEdges<'_, T> {
    fn seed_edges(&self, edges: &mut [Edge]) {
        let Self { index, candidates, core_rdists, reachability, control } = *self;
        edges.par_chunks_mut(ROWS_PER_TASK).filter(|_| !control.is_cancelled()).for_each(|edges| {
            with_simd!(simd => for edge in edges {
                let query_rank = (core_rdists[edge.a as usize], edge.a);
                // Many duplicates leave their lists empty, but occupy consecutive slots.
                let previous_slot = (0.0, edge.a.saturating_sub(1));
                for (bound, candidate) in candidates.iter_list(edge.a as usize).chain([previous_slot]) {
                    if (core_rdists[candidate as usize], candidate) < query_rank
                        && reachability.rdist_to_weight(index.bound_to_min_rdist(bound)) <= edge.weight
                        && reachability.rdist_to_weight(index.compute_rdist(simd, edge.a, candidate)) <= edge.weight
                    {
                        edge.b = candidate;
                        break;
                    }
                }
            })
        });
    }

    fn update_lower_bounds(&self, seed_edges: &[Edge], lower_bounds: &mut [f64]) {
        let get_row = |slot: u32| as_flat(self.index.row(slot as usize));
        for (lower_bound, edge) in lower_bounds.iter_mut().zip(seed_edges) {
            // A duplicate has the same edges as the row that it is attached to, so only that row searches.
            // No filter could prune the tied pairs between two groups of duplicates.
            let is_duplicate = edge.weight == 0.0 && edge.a != edge.b && get_row(edge.a) == get_row(edge.b);
            let min_unlisted_rdist =
                self.index.bound_to_min_rdist(self.candidates.get_threshold(edge.a as usize));
            *lower_bound = if is_duplicate {
                f64::INFINITY
            } else {
                lower_bound.max_of(self.reachability.rdist_to_weight(min_unlisted_rdist))
            };
        }
    }

    /// Computes the exact weight of every candidate edge whose lower bound is below its component's upper bound.
    fn relax_edges(&self, round: &Round) -> Vec<Vec<Edge>> {
        let Self { index, candidates, core_rdists, reachability, control } = *self;
        let relax_rows = |first_slot: usize| {
            let mut edges = Vec::new();
            with_simd!(simd => for a in first_slot as u32..index.len().min(first_slot + ROWS_PER_TASK) as u32 {
                let (component, query_core_rdist) = (round.component(a), core_rdists[a as usize]);
                // Every edge of a row has weight >= its core distance.
                if reachability.core_to_weight(query_core_rdist) >= round.upper_bound(component) {
                    continue;
                }
                for (bound, b) in candidates.iter_list(a as usize).filter(|&(_, b)| round.component(b) != component) {
                    let core_rdist = query_core_rdist.max_of(core_rdists[b as usize]);
                    if reachability.compute_weight(index.bound_to_min_rdist(bound), core_rdist) < round.upper_bound(component) {
                        let edge = Edge { a, b, weight: reachability.compute_weight(index.compute_rdist(simd, a, b), core_rdist) };
                        round.relax_edge(edge);
                        edges.push(edge);
                    }
                }
            });
            edges
        };
        let first_slots = (0..index.len()).into_par_iter().step_by(ROWS_PER_TASK);
        first_slots.filter(|_| !control.is_cancelled()).map(relax_rows).collect()
    }
}
