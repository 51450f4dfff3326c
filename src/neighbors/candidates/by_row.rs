//! Candidate lists of a brute-force index: each row's nearest rows by lower bound, from one pass over all pairs.
//!
//! A list's *threshold* is a lower bound for every row that the list omits. So a list certifies the core
//! distance whenever that is at most the threshold, and usually most of the row's MST edges too.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::chunk::{BASE_CAPACITY, ChunkCandidates, MAX_CAPACITY};
use super::handler::CandidateHandler;
use crate::index::{BruteForceIndex, CHUNK_ROWS};
use crate::kernel::{Block, Float, LANES, mask_first_lanes, with_simd};
use crate::neighbors::criterion::CoreCriterion;
use crate::util::control::Control;
use crate::util::error::Result;

/// Inputs with fewer values use shorter lists. Maintaining a list costs the same at any input size,
/// whereas searching again for what it omits is cheap only on a small input.
const SMALL_INPUT_VALUES: usize = 2_000_000;
/// The candidates that are refined in one call, so that their cache misses overlap.
const REFINE_BATCH_SIZE: usize = 4;

/// The candidate list of every slot.
pub(crate) struct RowCandidates {
    chunks: Vec<ChunkCandidates>,
}

impl RowCandidates {
    /// Runs the pass over all pairs, with lists that are sized to certify core distances for `min_samples`.
    pub fn new<T: Float>(index: &BruteForceIndex<T>, min_samples: usize, control: &Control) -> Result<Self> {
        let dim = index.kernel.dim;
        let min_retained_count = if index.len() * dim < SMALL_INPUT_VALUES { 16 } else { 32 };
        // The memory budget is two bytes per column. The int8 codes use one, and the PCA filter part of the other.
        let unused_bytes = dim - (dim / 2).min(256);
        let max_capacity = (BASE_CAPACITY + unused_bytes / 8 / LANES * LANES).min(MAX_CAPACITY);
        // The capacity exceeds the retained count by two fifths, which amortizes shrinking.
        let max_retained_count = max_capacity * 5 / 7;
        // Lists that are too short to certify a core distance are no more useful than the shortest ones.
        let target_rank = if min_samples < max_retained_count { min_samples } else { 1 };
        let retained_count = (target_rank * 3 / 2 + 4).clamp(min_retained_count, max_retained_count);
        let headroom = (retained_count * 2 / 5).max(32).min(retained_count);
        let capacity = (retained_count + headroom).next_multiple_of(LANES).min(max_capacity);

        let chunks = (0..index.chunk_count())
            .into_par_iter()
            .map(|chunk| Mutex::new(ChunkCandidates::new(chunk, index.len(), capacity)))
            .collect();
        let min_certain_count = target_rank.min(retained_count / 2 + retained_count / 4);
        let handler = CandidateHandler { index, chunks, retained_count, min_certain_count };
        let initial_rank = target_rank.clamp(min_retained_count / 2, retained_count);
        index.set_chunk_bounds(index.search_all_pairs("core distances", initial_rank, &handler, control)?);
        let chunks = handler
            .chunks
            .into_iter()
            .map(|chunk| chunk.into_inner().unwrap_or_else(PoisonError::into_inner));
        Ok(Self { chunks: chunks.collect() })
    }

    /// Yields the `(lower bound, slot)` entries of the list of `slot`.
    #[inline(always)]
    pub fn iter_list(&self, slot: usize) -> impl Iterator<Item = (f32, u32)> {
        self.chunks[slot / CHUNK_ROWS].iter_list(slot % CHUNK_ROWS)
    }

    /// Returns the lower bound for all rows that the list of `slot` omits.
    #[inline(always)]
    pub fn get_threshold(&self, slot: usize) -> f32 {
        self.chunks[slot / CHUNK_ROWS].get_threshold(slot % CHUNK_ROWS)
    }

    /// Computes exact rdists to each row's candidates, in ascending order of their lower bounds, until
    /// the core rdist is determined. Writes it to `core_rdists[leaf][k index]` if it is at most the list's
    /// threshold. Leaves the lists sorted, with tighter bounds. `min_samples_values` must be descending.
    pub fn refine_core_distances<T: Float>(
        &mut self,
        index: &BruteForceIndex<T>,
        min_samples_values: &[usize],
        weights: Option<&[f64]>,
        core_rdists: &mut [&mut [Block<T>]],
        control: &Control,
    ) -> Result<()> {
        let criterion = CoreCriterion { min_samples: min_samples_values[0], weights };
        let tasks = self.chunks.par_iter_mut().zip(core_rdists.par_chunks_mut(CHUNK_ROWS / LANES));
        tasks.try_for_each(|(chunk, core_rdists)| {
            let (mut packed_entries, mut nearest) = (Vec::new(), Vec::new());
            with_simd!(simd => for row in 0..chunk.lengths.len() {
                let slot = chunk.first_slot + row;
                // Lower bounds are never negative, so the packed entries sort by bound, then by slot.
                packed_entries.clear();
                packed_entries.extend(chunk.iter_list(row).map(|(bound, neighbor)| u64::from(bound.to_bits()) << 32 | u64::from(neighbor)));
                packed_entries.sort_unstable();
                nearest.clear();
                nearest.push((T::ZERO, slot as u32));
                let mut core_rdist = criterion.get_kth_distance(&nearest);
                let is_satisfiable = criterion.is_satisfiable(packed_entries.len() + 1);
                let positions = (row * chunk.capacity..).step_by(REFINE_BATCH_SIZE);
                for (position, batch) in positions.zip(packed_entries.chunks(REFINE_BATCH_SIZE)) {
                    let get_bound = |lane: usize| f32::from_bits((batch[lane] >> 32) as u32);
                    let may_improve = |&lane: &usize| is_satisfiable && index.bound_to_min_rdist(get_bound(lane)) < core_rdist;
                    let refined_count = (0..batch.len()).take_while(may_improve).count();
                    let rdists = index.compute_rdists(simd, slot, mask_first_lanes(refined_count), |lane| batch[lane] as u32 as usize);
                    for (lane, &entry) in batch.iter().enumerate() {
                        (chunk.lower_bounds[position + lane], chunk.neighbors[position + lane]) = (get_bound(lane), entry as u32);
                        if lane < refined_count {
                            let rank = nearest.partition_point(|neighbor| neighbor.0 <= rdists[lane]);
                            nearest.insert(rank, (rdists[lane], entry as u32));
                            core_rdist = criterion.get_kth_distance(&nearest);
                            chunk.lower_bounds[position + lane] = index.rdist_to_bound(rdists[lane]);
                        }
                    }
                }
                if core_rdist <= index.bound_to_min_rdist(chunk.get_threshold(row)) {
                    for (block, &min_samples) in core_rdists[row / LANES].iter_mut().zip(min_samples_values) {
                        block[row % LANES] = CoreCriterion { min_samples, weights }.get_kth_distance(&nearest);
                    }
                }
            });
            control.check_cancelled()
        })
    }
}
