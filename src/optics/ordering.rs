//! The main loop of OPTICS, which always processes the unprocessed row of minimum reachability.

use super::candidate_graph::CandidateGraph;
use super::context::OpticsContext;
use super::heap::IndexedHeap;
use crate::index::{RangeQuery, RangeSearch, Ranks};
use crate::kernel::Float;
use crate::util::error::Result;

/// The number of rows between progress reports, which are also the cancellation checks.
const PROGRESS_INTERVAL: usize = 256;

/// A row, with its minimum reachability from the rows processed before it.
#[derive(Clone, Copy)]
pub(super) struct Seed {
    /// Infinite if no processed row reaches this one.
    pub reachability: f64,
    pub row: u32,
    /// The input row that attains `reachability`.
    pub predecessor: u32,
}

/// The priority queue of OPTICS.
struct SeedList {
    /// Indexed by slot. A processed seed's reachability is negated, so that no relaxation lowers it.
    seeds: Vec<Seed>,
    heap: IndexedHeap,
}

impl SeedList {
    /// Lowers the reachability of `slot`. The comparison is strict, so ties keep the earliest predecessor.
    #[inline]
    fn relax_edge(&mut self, predecessor: u32, slot: u32, reachability: f64) {
        let seed = &mut self.seeds[slot as usize];
        if reachability < seed.reachability {
            (seed.reachability, seed.predecessor) = (reachability, predecessor);
            self.heap.decrease_key(slot, seed.row, reachability);
        }
    }

    /// Returns the next slot and its seed, and marks it as processed. If no unprocessed slot is
    /// reachable, that is the first unprocessed one of `start_slots`.
    #[inline]
    fn pop_seed(&mut self, start_slots: &mut impl Iterator<Item = u32>) -> Option<(u32, Seed)> {
        let is_unprocessed = |&slot: &u32| self.seeds[slot as usize].reachability.is_sign_positive();
        let slot = self.heap.pop_min().or_else(|| start_slots.find(is_unprocessed))?;
        let seed = self.seeds[slot as usize];
        self.seeds[slot as usize].reachability = -seed.reachability;
        Some((slot, seed))
    }
}

/// Returns the slots in ascending order of their input rows, given the row in each slot.
fn sort_slots_by_row(permutation: &[u32]) -> impl Iterator<Item = u32> {
    let mut slots = vec![None; permutation.iter().max().map_or(0, |&row| row as usize + 1)];
    (0..).zip(permutation).for_each(|(slot, &row)| slots[row as usize] = Some(slot));
    slots.into_iter().flatten()
}

/// Returns the rows in processing order. Without a `graph`, each row runs a range search within `max_eps`.
pub(super) fn compute_ordering<T: Float>(
    context: OpticsContext<T>,
    graph: Option<&CandidateGraph>,
) -> Result<Vec<Seed>> {
    let OpticsContext { index, conversion, core_distances, max_eps, control } = context;
    control.begin_stage("ordering", index.len().div_ceil(PROGRESS_INTERVAL))?;
    let seeds =
        index.permutation.iter().map(|&row| Seed { reachability: f64::INFINITY, row, predecessor: row });
    let mut seed_list = SeedList { seeds: seeds.collect(), heap: IndexedHeap::new(index.len()) };
    let mut start_slots = sort_slots_by_row(&index.permutation);
    let needs_search = graph.is_none_or(|graph| graph.search_radii.iter().any(|&radius| radius > 0.0));
    let mut unprocessed = needs_search.then(|| Ranks::new(index, |_| Some(0)));
    let (mut searcher, mut range_search) = (index.create_searcher(control), RangeSearch::new(usize::MAX));

    let mut ordering = Vec::with_capacity(index.len());
    while let Some((slot, seed)) = seed_list.pop_seed(&mut start_slots) {
        if ordering.len() % PROGRESS_INTERVAL == 0 {
            control.advance(1)?;
        }
        ordering.push(seed);
        unprocessed.iter_mut().for_each(|ranks| ranks.remove(slot));
        let core_distance = core_distances[slot as usize];
        if core_distance > max_eps || core_distance == f64::INFINITY {
            continue;
        }
        if let Some(graph) = graph {
            for &other in &graph.neighbors[slot as usize] {
                seed_list.relax_edge(seed.row, other, core_distance);
            }
            for &(other, distance) in &graph.long_edges[slot as usize] {
                // An edge of length 0 leads to a duplicate. If this row was reached at 0, so was that one.
                let is_tie = distance == 0.0 && seed.reachability == 0.0;
                seed_list.relax_edge(if is_tie { seed.predecessor } else { seed.row }, other, distance);
            }
        }
        if let Some(ranks) = &unprocessed
            && let Some(radius) = graph.map_or(Some(max_eps), |graph| graph.get_search_radius(slot))
        {
            let query =
                RangeQuery { slot, threshold: conversion.radius_to_threshold(radius), window: Ranks::ALL };
            for &(other, rdist) in &range_search.run_queries(&mut searcher, ranks, &[query])[0] {
                // The core distance is a lower bound on the reachability, and needs no conversion.
                if core_distance < seed_list.seeds[other as usize].reachability {
                    seed_list.relax_edge(
                        seed.row,
                        other,
                        conversion.rdist_to_dist(rdist).max_of(core_distance),
                    );
                }
            }
        }
    }
    control.check_cancelled().map(|()| ordering)
}
