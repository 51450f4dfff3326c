//! Storage for the candidate lists of one chunk of a brute-force index.

use crate::index::{CHUNK_ROWS, ChunkThresholds};
use crate::kernel::as_flat;

/// The capacity that a list may always have, at 8 bytes per entry. Longer lists certify more edges,
/// and cost more to maintain.
pub(super) const BASE_CAPACITY: usize = 112;
pub(super) const MAX_CAPACITY: usize = 512;

/// Set in a neighbor's slot if its lower bound comes from the exact rdist. Slots need only 31 bits.
pub(super) const REFINED_FLAG: u32 = 1 << 31;

/// One list of fixed capacity for each row of a chunk.
pub(super) struct ChunkCandidates {
    pub first_slot: usize,
    pub capacity: usize,
    pub lengths: Vec<u32>,
    /// The list of row `i` starts at `i * capacity` in both arrays.
    pub lower_bounds: Vec<f32>,
    pub neighbors: Vec<u32>,
    pub thresholds: ChunkThresholds,
}

impl ChunkCandidates {
    /// Creates empty lists for chunk number `chunk` of an index of `index_row_count` rows.
    pub fn new(chunk: usize, index_row_count: usize, capacity: usize) -> Self {
        let first_slot = chunk * CHUNK_ROWS;
        let row_count = CHUNK_ROWS.min(index_row_count - first_slot);
        Self {
            first_slot,
            capacity,
            lengths: vec![0; row_count],
            lower_bounds: vec![0.0; row_count * capacity],
            neighbors: vec![0; row_count * capacity],
            thresholds: ChunkThresholds::default(),
        }
    }

    /// Yields the `(lower bound, slot)` entries of the chunk's row number `row`.
    #[inline(always)]
    pub fn iter_list(&self, row: usize) -> impl Iterator<Item = (f32, u32)> {
        let range = row * self.capacity..row * self.capacity + self.lengths[row] as usize;
        let entries = self.lower_bounds[range.clone()].iter().zip(&self.neighbors[range]);
        entries.map(|(&lower_bound, &neighbor)| (lower_bound, neighbor & !REFINED_FLAG))
    }

    #[inline(always)]
    pub fn get_threshold(&self, row: usize) -> f32 {
        as_flat(&self.thresholds.thresholds)[row]
    }
}
