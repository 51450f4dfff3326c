//! The filters over the tiles of one chunk of queries.

use std::ops::Range;

use super::handler::{ChunkThresholds, PairHandler};
use super::refine::{LeafCandidates, TileSide, add_leaf_candidates};
use crate::index::brute::cascade::FilterCascade;
use crate::index::brute::float_filter::FloatFilter;
use crate::index::brute::storage::BruteForceIndex;
use crate::index::brute::tile::{CHUNK_LEAVES, ChunkValues, iter_micro_tiles, iter_rows};
use crate::kernel::margins::INITIAL_THRESHOLD_FACTOR;
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, as_flat_mut, with_simd};

/// Candidates are flushed within a tile once there are more than this. Flushing takes a lock, but lowers the
/// thresholds for the rest of the tile.
const MAX_BUFFERED_CANDIDATES: usize = 2048;

/// A row is refined from the start if its quantization error exceeds this fraction of its initial threshold.
/// Refining costs exact distances, but spares a row with weak bounds a second search.
const MAX_RELATIVE_ERROR: f32 = 0.05;

/// One chunk of queries, prepared for every filter.
pub(super) struct TileFilter<'a, T> {
    index: &'a BruteForceIndex<T>,
    query_slots: Range<usize>,
    cascade: FilterCascade<2>,
    float_filters: [FloatFilter<T>; CHUNK_LEAVES],
}

impl<'a, T: Float> TileFilter<'a, T> {
    pub fn new(index: &'a BruteForceIndex<T>, query_chunk: usize) -> Self {
        let (query_slots, mut cascade) = (index.chunk_slots(query_chunk), FilterCascade::default());
        cascade.set_indexed_queries(index, query_slots.clone());
        Self { index, query_slots, cascade, float_filters: Default::default() }
    }

    /// Returns for each query an upper bound on the distance to its `neighbor_count`-th nearest row in its own
    /// chunk. Starting from that spares the handler most candidates that it would discard later.
    pub fn estimate_thresholds(&mut self, neighbor_count: usize) -> ChunkThresholds {
        let (mut thresholds, mut needs_refinement) = (ChunkValues::default(), [0; CHUNK_LEAVES]);
        let nearest = with_simd!(simd => self.find_smallest_upper_bounds(simd, neighbor_count));
        for ((row, slot), threshold) in self.query_slots.clone().enumerate().zip(as_flat_mut(&mut thresholds))
        {
            let (leaf, lane) = (row / LANES, row % LANES);
            *threshold = nearest[(leaf + 1) * neighbor_count - 1][lane] * INITIAL_THRESHOLD_FACTOR;
            let is_weak = !self.index.has_int8_filter()
                || self.index.quantization_error(slot) > MAX_RELATIVE_ERROR * *threshold;
            needs_refinement[leaf] |= Mask::from(is_weak) << lane;
        }
        ChunkThresholds { thresholds, needs_refinement }
    }

    /// Returns for each leaf of queries its `count` smallest upper bounds within the chunk, in ascending order.
    #[inline(always)]
    fn find_smallest_upper_bounds<S: Simd>(&mut self, simd: S, count: usize) -> Vec<Block<f32>> {
        let infinity = Block::splat(f32::INFINITY);
        let (mut smallest, thresholds) = (vec![infinity; CHUNK_LEAVES * count], [infinity; CHUNK_LEAVES]);
        for position in iter_micro_tiles(self.query_slots.len(), self.query_slots.clone(), false) {
            let (tile, first_leaf) =
                (position.with_thresholds(&thresholds, &thresholds), position.first_query_leaf);
            for row in iter_rows(self.cascade.filter_tile(simd, self.index, &tile)) {
                for (leaf, sorted) in
                    (first_leaf..).zip(smallest[first_leaf * count..][..2 * count].chunks_mut(count))
                {
                    let mut bounds =
                        self.cascade.compute_bounds(simd, self.index, (tile.slots.start, row), leaf)[1];
                    for entry in sorted {
                        let previous = Vector16::load(simd, entry);
                        (*entry, bounds) = (previous.min(bounds).to_block(), previous.max(bounds));
                    }
                }
            }
        }
        smallest
    }

    /// Adds the candidates and minimum bounds of one tile to its `sides`: the references, then these queries.
    pub fn filter_tile(&mut self, sides: &mut [TileSide; 2], handler: &dyn PairHandler) {
        if sides.iter().any(TileSide::accepts_candidates) {
            with_simd!(simd => self.filter_micro_tiles(simd, sides, handler));
        } else {
            // Nothing is known about a skipped tile.
            sides.iter_mut().for_each(|side| side.min_bounds = ChunkValues::default());
        }
    }

    #[inline(always)]
    fn filter_micro_tiles<S: Simd>(&mut self, simd: S, sides: &mut [TileSide; 2], handler: &dyn PairHandler) {
        let (index, query_slots, cascade) = (self.index, self.query_slots.clone(), &mut self.cascade);
        for position in
            iter_micro_tiles(query_slots.len(), sides[0].slots.clone(), sides[0].slots == query_slots)
        {
            let (first_slot, first_leaf) = (position.slots.start, position.first_query_leaf);
            let tile = position.with_thresholds(&sides[1].accepted.thresholds, &sides[0].accepted.thresholds);
            let row_mask = cascade.filter_tile(simd, index, &tile);
            if row_mask == 0 {
                continue;
            }
            for (leaf, float_filter) in
                (first_leaf..first_leaf + 2).zip(&mut self.float_filters[first_leaf..])
            {
                let weak_mask = sides[1].accepted.needs_refinement[leaf];
                let get_candidates = |row: usize| cascade.candidates[row][leaf % 2] & weak_mask;
                let queries = (query_slots.start + leaf * LANES..query_slots.end).map(|slot| index.row(slot));
                let row_mask = if weak_mask == 0 { 0 } else { row_mask };
                float_filter.filter_rows(index, (first_slot, row_mask), get_candidates, queries);
            }
            for row in iter_rows(row_mask) {
                for (leaf, mask) in (first_leaf..).zip(cascade.candidates[row]).filter(|&(_, mask)| mask != 0)
                {
                    let (bounds, is_refined) = match self.float_filters[leaf].get_bounds(row) {
                        Some(bounds) => (*bounds, true),
                        None => (
                            cascade.compute_bounds(simd, index, (first_slot, row), leaf)[0].to_block(),
                            false,
                        ),
                    };
                    let (slot, query_leaf) = (first_slot + row, query_slots.start / LANES + leaf);
                    add_leaf_candidates(
                        simd,
                        index,
                        sides,
                        LeafCandidates { slot, query_leaf, mask, bounds, is_refined },
                    );
                }
            }
            if sides[0].candidates.len() + sides[1].candidates.len() > MAX_BUFFERED_CANDIDATES {
                sides.iter_mut().for_each(|side| side.flush_candidates(handler));
            }
        }
        cascade.finish_tile(simd, sides.each_mut().map(|side| &mut side.min_bounds));
    }
}
