//! Candidate edges from the lists of an inverted index, which hold exact rdists.

use rayon::prelude::*;

use super::interface::CandidateEdges;
use crate::index::InvertedIndex;
use crate::kernel::{Float, LANES};
use crate::mst::boruvka::Round;
use crate::mst::mutual_reachability::MutualReachability;
use crate::mst::spanning_tree::Edge;
use crate::neighbors::ExactCandidates;

/// Fewer rows per task balance the threads; more reduce scheduling overhead.
const ROWS_PER_TASK: usize = 1024;

pub(crate) struct ExactCandidateEdges<'a, T> {
    pub index: &'a InvertedIndex,
    /// By leaf.
    pub candidates: &'a [ExactCandidates],
    pub core_rdists: &'a [T],
    pub reachability: MutualReachability,
}

impl<T: Float> ExactCandidateEdges<'_, T> {
    /// Yields the edges from `a` to its candidates, and to its duplicate in the previous slot if it has one.
    fn iter_edges(&self, a: u32) -> impl Iterator<Item = Edge> {
        let duplicate = self.index.is_duplicate(a as usize).then(|| (0.0, a - 1));
        let candidates = self.candidates[a as usize / LANES].iter_list(a as usize % LANES);
        duplicate.into_iter().chain(candidates).map(move |(rdist, b)| {
            let core_rdist = self.core_rdists[a as usize].max_of(self.core_rdists[b as usize]);
            Edge { a, b, weight: self.reachability.compute_weight(rdist, core_rdist.to_f64()) }
        })
    }
}

impl<T: Float> CandidateEdges for ExactCandidateEdges<'_, T> {
    fn seed_edges(&self, edges: &mut [Edge]) {
        let get_rank = |slot: u32| (self.core_rdists[slot as usize], slot);
        edges.par_iter_mut().with_min_len(ROWS_PER_TASK).for_each(|edge| {
            let is_seed = |other: &Edge| other.weight <= edge.weight && get_rank(other.b) < get_rank(other.a);
            edge.b = self.iter_edges(edge.a).find(is_seed).map_or(edge.a, |seed| seed.b);
        });
    }

    fn update_lower_bounds(&self, _: &[Edge], lower_bounds: &mut [f64]) {
        for (slot, lower_bound) in lower_bounds[..self.index.len()].iter_mut().enumerate() {
            // A duplicate is attached to the previous slot and has the same edges, so only the first row searches.
            let min_unlisted_rdist = match self.index.is_duplicate(slot) {
                true => f64::INFINITY,
                false => self.candidates[slot / LANES].thresholds[slot % LANES],
            };
            *lower_bound = match min_unlisted_rdist {
                f64::INFINITY => f64::INFINITY,
                rdist => lower_bound.max_of(self.reachability.rdist_to_weight(rdist)),
            };
        }
    }

    fn relax_edges(&self, round: &Round) -> Vec<Vec<Edge>> {
        let relax_rows = |first_slot: usize| {
            let mut edges = Vec::new();
            for a in first_slot as u32..self.index.len().min(first_slot + ROWS_PER_TASK) as u32 {
                let component = round.component(a);
                // Every edge of a row has weight >= its core distance.
                if self.reachability.core_to_weight(self.core_rdists[a as usize])
                    < round.upper_bound(component)
                {
                    let outgoing_edges =
                        self.iter_edges(a).filter(|edge| round.component(edge.b) != component);
                    let min_edge = outgoing_edges.min_by_key(|edge| edge.weight.to_bits());
                    edges.extend(min_edge.filter(|&edge| {
                        edge.weight < round.upper_bound(component) && round.relax_edge(edge)
                    }));
                }
            }
            edges
        };
        (0..self.index.len()).into_par_iter().step_by(ROWS_PER_TASK).map(relax_rows).collect()
    }
}
