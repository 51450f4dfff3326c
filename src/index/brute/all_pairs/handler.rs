//! The interface between an all-pairs search and the consumer of its candidates.

use crate::index::brute::tile::{CHUNK_LEAVES, ChunkValues};
use crate::kernel::Mask;

/// Receives the candidates of an all-pairs search, chunk by chunk, from several threads.
pub(crate) trait PairHandler: Sync {
    /// Receives the initial `thresholds` of `chunk`, before any of its candidates.
    fn initialize_chunk(&self, chunk: usize, thresholds: ChunkThresholds);

    /// Receives `candidates` of the rows of `chunk`, which were below the thresholds that it last reported,
    /// and writes the current `thresholds`.
    fn add_candidates(&self, chunk: usize, candidates: &[Candidate], thresholds: &mut ChunkThresholds);
}

/// Which pairs the rows of a chunk accept, by leaf.
#[derive(Clone, Default)]
pub(crate) struct ChunkThresholds {
    /// A pair is a candidate if its lower bound is below this. 0 in an empty slot.
    pub thresholds: ChunkValues,
    /// The rows whose int8 bounds are too weak, and whose candidates are therefore refined.
    pub needs_refinement: [Mask; CHUNK_LEAVES],
}

/// A row that may be within the threshold of the row in `slot`.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub slot: u32,
    pub neighbor: u32,
    /// In bound units.
    pub lower_bound: f32,
    /// Whether the bound differs from the exact distance only by rounding, or by an approximated power.
    pub is_refined: bool,
}
