//! Fills the candidate lists during the pass over all pairs.

use std::sync::Mutex;

use super::chunk::{ChunkCandidates, MAX_CAPACITY, REFINED_FLAG};
use crate::index::{BruteForceIndex, Candidate, ChunkThresholds, PairHandler};
use crate::kernel::select::select_nth;
use crate::kernel::{Float, LANES, Simd, Vector16, with_simd};
use crate::util::lazy::lock;

/// The fraction of a row's quantization error by which its nearest entries must be below the threshold.
/// A larger value refines more rows in this pass; a smaller one leaves more to search again. It does
/// not affect exactness.
const ERROR_FRACTION: f32 = 0.75;

/// Appends candidates to the lists, and lowers a row's threshold whenever its list is full.
pub(super) struct CandidateHandler<'a, T> {
    pub index: &'a BruteForceIndex<T>,
    pub chunks: Vec<Mutex<ChunkCandidates>>,
    /// The number of entries that a full list shrinks to.
    pub retained_count: usize,
    /// The number of entries that should be below the threshold by more than the quantization error.
    pub min_certain_count: usize,
}

impl<T: Float> CandidateHandler<'_, T> {
    /// Lowers the threshold of `row`, whose list is full, and drops the entries that are not below it.
    #[inline(always)]
    fn shrink_list<S: Simd>(&self, simd: S, chunk: &mut ChunkCandidates, row: usize) {
        let (slot, leaf, lane) = (chunk.first_slot + row, row / LANES, row % LANES);
        let lower_bounds = &mut chunk.lower_bounds[row * chunk.capacity..][..chunk.capacity];
        let neighbors = &mut chunk.neighbors[row * chunk.capacity..][..chunk.capacity];
        let (thresholds, refinement_mask) =
            (&mut chunk.thresholds.thresholds[leaf], &mut chunk.thresholds.needs_refinement[leaf]);
        let mut scratch = [0.0; MAX_CAPACITY + LANES];
        let mut threshold = select_nth(simd, lower_bounds, self.retained_count, &mut scratch);
        // If the quantization error could put the core distance above the threshold, the row switches
        // to exact rdists for the rest of the pass.
        let certain_bound = threshold - ERROR_FRACTION * self.index.quantization_error(slot);
        if *refinement_mask >> lane & 1 == 1
            || lower_bounds.iter().filter(|&&bound| bound < certain_bound).count() < self.min_certain_count
        {
            *refinement_mask |= 1 << lane;
            for (bound, neighbor) in
                lower_bounds.iter_mut().zip(&mut *neighbors).filter(|entry| *entry.1 & REFINED_FLAG == 0)
            {
                *bound = self.index.rdist_to_bound(self.index.compute_rdist(simd, slot as u32, *neighbor));
                *neighbor |= REFINED_FLAG;
            }
            threshold =
                select_nth(simd, lower_bounds, self.retained_count, &mut scratch).min_of(thresholds[lane]);
        }
        // The compress-store only moves bits, so it can treat the slots as floats.
        let (neighbors, mut length): (&mut [f32], _) = (bytemuck::cast_slice_mut(neighbors), 0);
        for offset in (0..lower_bounds.len()).step_by(LANES) {
            let bounds = Vector16::load_slice(simd, &lower_bounds[offset..]);
            let retained_mask = bounds.lt(Vector16::splat(simd, threshold));
            Vector16::load_slice(simd, &neighbors[offset..])
                .compress_store(retained_mask, &mut neighbors[length..]);
            length += bounds.compress_store(retained_mask, &mut lower_bounds[length..]);
        }
        (chunk.lengths[row], thresholds[lane]) = (length as u32, threshold);
    }
}

impl<T: Float> PairHandler for CandidateHandler<'_, T> {
    fn initialize_chunk(&self, chunk: usize, thresholds: ChunkThresholds) {
        lock(&self.chunks[chunk]).thresholds = thresholds;
    }

    fn add_candidates(&self, chunk: usize, candidates: &[Candidate], thresholds: &mut ChunkThresholds) {
        let chunk = &mut *lock(&self.chunks[chunk]);
        with_simd!(simd => for candidate in candidates {
            let row = candidate.slot as usize - chunk.first_slot;
            // Branch-free append: the entry is always written, and counted only if it is below the threshold.
            let position = row * chunk.capacity + chunk.lengths[row] as usize;
            chunk.lower_bounds[position] = candidate.lower_bound;
            chunk.neighbors[position] = candidate.neighbor | if candidate.is_refined { REFINED_FLAG } else { 0 };
            chunk.lengths[row] += u32::from(candidate.lower_bound < chunk.get_threshold(row));
            if chunk.lengths[row] as usize == chunk.capacity {
                self.shrink_list(simd, chunk, row);
            }
        });
        thresholds.clone_from(&chunk.thresholds);
    }
}
