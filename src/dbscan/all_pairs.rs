//! The range count for a brute-force index, in one pass over all pairs. The pass also computes the chunk
//! lower bounds with which later searches skip distant rows.

use std::sync::{Mutex, PoisonError};

use crate::index::{BruteForceIndex, CHUNK_ROWS, Candidate, ChunkThresholds, PairHandler};
use crate::kernel::{Float, as_flat_mut, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

struct PairCounter<'a, T> {
    index: &'a BruteForceIndex<T>,
    threshold: T,
    weights: Option<&'a [f64]>,
    /// For each chunk, its rows' remaining weights and filter thresholds.
    chunks: Vec<Mutex<(Vec<f64>, ChunkThresholds)>>,
}

/// Returns, for each slot, `min_samples` minus the weight at an rdist below `threshold`. A row's count
/// stops once that is 0 or less.
pub(super) fn count_remaining_weight<T: Float>(
    index: &BruteForceIndex<T>,
    threshold: T,
    min_samples: usize,
    weights: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<f64>> {
    let mut counter = PairCounter { index, threshold, weights, chunks: Vec::new() };
    // The pass does not pair a row with itself.
    let remaining_weights: Vec<f64> =
        (0..index.len()).map(|slot| min_samples as f64 - counter.get_weight(slot)).collect();
    let chunks = remaining_weights.chunks(CHUNK_ROWS);
    counter.chunks = chunks.map(|chunk| Mutex::new((chunk.to_vec(), ChunkThresholds::default()))).collect();
    index.set_chunk_bounds(index.search_all_pairs("core rows", 1, &counter, control)?);
    let chunks = counter.chunks.into_iter();
    Ok(chunks.flat_map(|chunk| chunk.into_inner().unwrap_or_else(PoisonError::into_inner).0).collect())
}

impl<T> PairCounter<'_, T> {
    fn get_weight(&self, slot: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[slot])
    }
}

impl<T: Float> PairHandler for PairCounter<'_, T> {
    fn initialize_chunk(&self, chunk: usize, initial: ChunkThresholds) {
        let (remaining_weights, thresholds) =
            &mut *self.chunks[chunk].lock().unwrap_or_else(PoisonError::into_inner);
        thresholds.needs_refinement = initial.needs_refinement;
        for (radius, &weight) in as_flat_mut(&mut thresholds.thresholds).iter_mut().zip(&*remaining_weights) {
            *radius = if weight > 0.0 { self.index.rdist_to_threshold(self.threshold) } else { 0.0 };
        }
    }

    /// Refines and counts each candidate. A row that reaches `min_samples` stops requesting candidates.
    fn add_candidates(
        &self,
        chunk: usize,
        candidates: &[Candidate],
        updated_thresholds: &mut ChunkThresholds,
    ) {
        let (remaining_weights, thresholds) =
            &mut *self.chunks[chunk].lock().unwrap_or_else(PoisonError::into_inner);
        with_simd!(simd => for &Candidate { slot, neighbor: other, .. } in candidates {
            let offset = slot as usize % CHUNK_ROWS;
            if remaining_weights[offset] > 0.0 && self.index.compute_rdist(simd, slot, other) < self.threshold {
                remaining_weights[offset] -= self.get_weight(other as usize);
                if remaining_weights[offset] <= 0.0 {
                    as_flat_mut(&mut thresholds.thresholds)[offset] = 0.0;
                }
            }
        });
        updated_thresholds.clone_from(thresholds);
    }
}
