//! How the matrix of pairs is divided for the caches.
//!
//! A *chunk* is a range of consecutive slots, and a *tile* is the pairs between a chunk of queries and a chunk
//! of references. A *micro-tile* is the part of a tile that the filters process in one step.

use std::ops::Range;

use crate::kernel::int8::MICRO_TILE_ROWS;
use crate::kernel::{Block, LANES, Mask, mask_first_lanes};

/// The rows of a chunk. The codes of two chunks stay in the L2 cache.
pub(crate) const CHUNK_ROWS: usize = 256;
pub(super) const CHUNK_LEAVES: usize = CHUNK_ROWS / LANES;

/// The cost of multiplying one listed pair, relative to a pair in a dense micro-tile. `benches/kernels.rs`
/// measures both.
pub(super) const SINGLE_PAIR_COST: usize = 3;

/// A bound or threshold for each row of a chunk.
pub(super) type ChunkValues = [Block<f32>; CHUNK_LEAVES];

/// The pairs between `PANELS` leaves of queries and up to [`MICRO_TILE_ROWS`] references. A pair is a
/// candidate if its lower bound is below the threshold of either row.
pub(super) struct MicroTile<'a, const PANELS: usize> {
    pub first_query_leaf: usize,
    /// For each leaf of queries, its active lanes and their thresholds.
    pub queries: [(Mask, &'a Block<f32>); PANELS],
    /// The slots of the references. They start at a leaf boundary and lie in one chunk.
    pub slots: Range<usize>,
    /// The references' thresholds, from `slots.start` on. Missing thresholds are 0.
    pub reference_thresholds: &'a [Block<f32>],
}

/// The position of a micro-tile with two leaves of queries. It borrows no thresholds, so they can be lowered
/// between micro-tiles.
pub(super) struct MicroTilePosition {
    pub first_query_leaf: usize,
    pub slots: Range<usize>,
    query_count: usize,
}

/// Iterates over the micro-tiles between `query_count` queries and the chunk `slots`. With `is_triangular`,
/// the queries are that chunk, and references after a micro-tile's last query are omitted.
#[inline(always)]
pub(super) fn iter_micro_tiles(
    query_count: usize,
    slots: Range<usize>,
    is_triangular: bool,
) -> impl Iterator<Item = MicroTilePosition> {
    let (mut first_query_leaf, mut start) = (0, slots.start);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let query_end = slots.start + (first_query_leaf + 2) * LANES;
            let end = if is_triangular { slots.end.min(query_end) } else { slots.end };
            let position = (first_query_leaf * LANES < query_count).then_some(MicroTilePosition {
                first_query_leaf,
                slots: start..end.min(start + MICRO_TILE_ROWS),
                query_count,
            });
            start += MICRO_TILE_ROWS;
            if start >= end {
                (first_query_leaf, start) = (first_query_leaf + 2, slots.start);
            }
            position
        },
    )
}

impl MicroTilePosition {
    /// Returns the micro-tile at this position, given the thresholds of both whole chunks.
    #[inline(always)]
    pub fn with_thresholds<'a>(
        &self,
        query_thresholds: &'a ChunkValues,
        reference_thresholds: &'a [Block<f32>],
    ) -> MicroTile<'a, 2> {
        let get_leaf = |leaf: usize| {
            (mask_first_lanes(self.query_count.saturating_sub(leaf * LANES)), &query_thresholds[leaf])
        };
        MicroTile {
            first_query_leaf: self.first_query_leaf,
            queries: [get_leaf(self.first_query_leaf), get_leaf(self.first_query_leaf + 1)],
            slots: self.slots.clone(),
            reference_thresholds: &reference_thresholds[self.slots.start % CHUNK_ROWS / LANES..],
        }
    }
}

/// Iterates in ascending order over the rows of a micro-tile whose bit is set in `row_mask`.
#[inline(always)]
pub(super) fn iter_rows(mut row_mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let row = (row_mask != 0).then_some(row_mask.trailing_zeros() as usize % MICRO_TILE_ROWS);
            row_mask &= row_mask.wrapping_sub(1);
            row
        },
    )
}
