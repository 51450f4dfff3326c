//! Refinement of the pairs that pass the filters, and their buffering for the handler.

use std::ops::Range;

use super::handler::{Candidate, ChunkThresholds, PairHandler};
use crate::index::brute::int8_filter::update_minimums;
use crate::index::brute::storage::BruteForceIndex;
use crate::index::brute::tile::ChunkValues;
use crate::kernel::{
    Block, Float, LANES, Mask, Simd, Vector16, as_flat, iter_lanes, mask_first_lanes, with_simd,
};

/// The state of one of a tile's two chunks.
#[derive(Default)]
pub(super) struct TileSide {
    pub chunk: usize,
    pub slots: Range<usize>,
    /// The thresholds that the handler last reported.
    pub accepted: ChunkThresholds,
    pub candidates: Vec<Candidate>,
    /// A lower bound from each row to all rows of the other side.
    pub min_bounds: ChunkValues,
}

impl TileSide {
    /// Resets this side to `chunk`, and fetches its thresholds.
    pub fn start_tile(
        &mut self,
        chunk: usize,
        slots: Range<usize>,
        is_diagonal: bool,
        handler: &dyn PairHandler,
    ) {
        (self.chunk, self.slots) = (chunk, slots);
        // A search also finds the query itself, so a row's bound to its own chunk is 0.
        self.min_bounds.fill(Block::splat(if is_diagonal { 0.0 } else { f32::INFINITY }));
        self.flush_candidates(handler);
    }

    pub fn accepts_candidates(&self) -> bool {
        as_flat(&self.accepted.thresholds).iter().any(|&threshold| threshold > 0.0)
    }

    /// Passes the buffered candidates to `handler`, and fetches the current thresholds.
    pub fn flush_candidates(&mut self, handler: &dyn PairHandler) {
        handler.add_candidates(self.chunk, &self.candidates, &mut self.accepted);
        self.candidates.clear();
    }
}

/// The pairs between one reference and one leaf of queries that passed the filters.
pub(super) struct LeafCandidates {
    pub slot: usize,
    /// Counted from the start of the index.
    pub query_leaf: usize,
    pub mask: Mask,
    pub bounds: Block<f32>,
    /// Whether `bounds` come from the float filter.
    pub is_refined: bool,
}

/// Refines the pairs in which either row requires it, and buffers each pair on every side whose threshold it
/// is below.
#[inline(always)]
pub(super) fn add_leaf_candidates<T: Float, S: Simd>(
    simd: S,
    index: &BruteForceIndex<T>,
    [references, queries]: &mut [TileSide; 2],
    LeafCandidates { slot, query_leaf, mut mask, mut bounds, is_refined }: LeafCandidates,
) {
    if references.slots == queries.slots {
        // A diagonal tile counts each pair once, with the query in the higher slot.
        mask &= !mask_first_lanes((slot + 1).saturating_sub(query_leaf * LANES));
    }
    let (row, leaf) = (slot - references.slots.start, query_leaf - queries.slots.start / LANES);
    let reference_threshold = Vector16::splat(simd, as_flat(&references.accepted.thresholds)[row]);
    let query_thresholds = Vector16::load(simd, &queries.accepted.thresholds[leaf]);
    // Duplicates have negative relaxed bounds, so they pass the int8 filter even at threshold 0.
    let below_mask = mask & Vector16::load(simd, &bounds).lt(reference_threshold.max(query_thresholds));
    let is_reference_weak = references.accepted.needs_refinement[row / LANES] >> (row % LANES) & 1 == 1;
    let refined_mask = if is_refined || is_reference_weak {
        below_mask
    } else {
        below_mask & queries.accepted.needs_refinement[leaf]
    };
    if refined_mask != 0 && !is_refined {
        let refined = Vector16::load(simd, &compute_refined_bounds(index, slot, query_leaf, refined_mask));
        bounds = refined.blend(refined_mask, Vector16::load(simd, &bounds)).to_block();
    }
    let get_query_slot = |lane: usize| (query_leaf * LANES + lane) as u32;
    let make_candidate = |slot, neighbor, lane: usize| Candidate {
        slot,
        neighbor,
        lower_bound: bounds[lane],
        is_refined: refined_mask >> lane & 1 == 1,
    };
    let masked_bounds = Vector16::load(simd, &bounds).blend(mask, Vector16::splat(simd, f32::INFINITY));
    for lane in iter_lanes(masked_bounds.lt(reference_threshold)) {
        references.candidates.push(make_candidate(slot as u32, get_query_slot(lane), lane));
    }
    for lane in iter_lanes(masked_bounds.lt(query_thresholds)) {
        queries.candidates.push(make_candidate(get_query_slot(lane), slot as u32, lane));
    }
    // The int8 filter tracks the minimums itself. Without it, every pair arrives here.
    if !index.has_int8_filter() {
        let min_bound = &mut references.min_bounds[row / LANES][row % LANES];
        *min_bound = min_bound.min_of(masked_bounds.reduce_min());
        update_minimums(simd, &mut queries.min_bounds[leaf], masked_bounds);
    }
}

/// Returns the exact distances from `slot` to the rows of `leaf` in `lane_mask`, rounded down to bound units.
#[inline(never)]
fn compute_refined_bounds<T: Float>(
    index: &BruteForceIndex<T>,
    slot: usize,
    leaf: usize,
    lane_mask: Mask,
) -> Block<f32> {
    with_simd!(simd => index.rdists_to_bounds(&index.compute_rdists(simd, slot, lane_mask, |lane| leaf * LANES + lane)))
}
