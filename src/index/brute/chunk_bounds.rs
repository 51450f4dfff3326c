//! Lower bounds on the distance from each row to each group of chunks, a by-product of an all-pairs search.
//!
//! Neighbor lists hold no edge between well-separated clusters. With these bounds, the searches for such edges
//! skip nearly every tile.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::tile::{CHUNK_ROWS, ChunkValues};
use crate::kernel::{as_flat, with_simd};
use crate::util::lazy::lock;

/// More groups prune more precisely, and each costs two bytes per row.
const MAX_GROUPS: usize = 128;
/// A bound is truncated to 16 bits, ten of mantissa and six of exponent. Truncation only lowers it.
const TRUNCATED_BITS: u32 = 13;

/// For one chunk: the truncated bound from each of its rows to each group.
type TruncatedBounds = Vec<[u16; CHUNK_ROWS]>;

#[must_use = "pass the bounds to `set_chunk_bounds`"]
pub(crate) struct ChunkLowerBounds<C = TruncatedBounds> {
    chunks: Vec<C>,
    chunks_per_group: usize,
    /// Subtracted from the leading bits of a bound. Bounds at or below it are stored as 0.
    bias: u32,
}

/// The bounds while several threads lower them.
pub(super) type ChunkBoundsBuilder = ChunkLowerBounds<Mutex<TruncatedBounds>>;

impl ChunkBoundsBuilder {
    /// Starts every bound at `max_bound`, the largest value that can be stored.
    pub fn new(chunk_count: usize, max_bound: f32) -> Self {
        let chunks_per_group = chunk_count.div_ceil(MAX_GROUPS).max(1);
        let group_count = chunk_count.div_ceil(chunks_per_group);
        let chunks =
            (0..chunk_count).into_par_iter().map(|_| Mutex::new(vec![[u16::MAX; CHUNK_ROWS]; group_count]));
        // A stored bound is its leading bits minus `bias`, which maps `max_bound` to `u16::MAX`.
        let bias = (max_bound.to_bits() >> TRUNCATED_BITS) - u32::from(u16::MAX);
        Self { chunks: chunks.collect(), chunks_per_group, bias }
    }

    /// Records the lower `bounds` from each row of `chunk` to all rows of `other_chunk`.
    pub fn add_tile(&self, chunk: usize, other_chunk: usize, bounds: &ChunkValues) {
        let minimums = &mut lock(&self.chunks[chunk])[other_chunk / self.chunks_per_group];
        with_simd!(_ => for (minimum, bound) in minimums.iter_mut().zip(as_flat(bounds)) {
            *minimum = (bound.to_bits() >> TRUNCATED_BITS).saturating_sub(self.bias).min((*minimum).into()) as u16;
        })
    }

    pub fn finish(self) -> ChunkLowerBounds {
        let chunks =
            self.chunks.into_iter().map(|chunk| chunk.into_inner().unwrap_or_else(PoisonError::into_inner));
        ChunkLowerBounds {
            chunks: chunks.collect(),
            chunks_per_group: self.chunks_per_group,
            bias: self.bias,
        }
    }
}

impl ChunkLowerBounds {
    /// Writes the lower bound from `slot` to each chunk, in order, to `outputs`.
    #[inline]
    pub(super) fn write_bounds<'a>(&self, slot: usize, outputs: impl Iterator<Item = &'a mut f32>) {
        let decode_bound = |group: &[u16; CHUNK_ROWS]| match group[slot % CHUNK_ROWS] {
            0 => 0.0,
            truncated => f32::from_bits((u32::from(truncated) + self.bias) << TRUNCATED_BITS),
        };
        let groups = self.chunks[slot / CHUNK_ROWS].iter();
        let bounds = groups.flat_map(|group| std::iter::repeat_n(decode_bound(group), self.chunks_per_group));
        outputs.zip(bounds).for_each(|(output, bound)| *output = bound);
    }
}
