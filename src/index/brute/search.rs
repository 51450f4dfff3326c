//! Searches by up to sixteen queries, one chunk of references at a time, nearest chunks first.

use std::ops::Range;

use super::cascade::FilterCascade;
use super::float_filter::FloatFilter;
use super::storage::BruteForceIndex;
use super::tile::{CHUNK_ROWS, MicroTile, iter_rows};
use crate::index::handler::ResultHandler;
use crate::index::node::Node;
use crate::kernel::int8::MICRO_TILE_ROWS;
use crate::kernel::{
    Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, mask_first_lanes, prefetch, with_simd,
};
use crate::util::control::Control;

/// An approximate search extends each cell to multiples of this many slots, and visits each such range once.
const PROBE_ROWS: usize = 2 * LANES;
/// If a reference is refined for this many queries, the filters are weak and the next one is prefetched.
const MIN_PREFETCH_CANDIDATES: u32 = 5;
/// The chunks between checks for cancellation, each of which reads the clock.
const CANCELLATION_CHUNKS: usize = 16;

/// The queries of a search, with the buffers of their filters. Use it with one index only.
#[derive(Default)]
pub(crate) struct BruteForceQueries<T> {
    cascade: FilterCascade<1>,
    float_filter: FloatFilter<T>,
    /// Padded to whole blocks.
    rows: Vec<Block<T>>,
    /// Empty for external queries.
    slots: Vec<usize>,
    start_chunk: usize,
}

impl<T: Float> BruteForceIndex<T> {
    /// Sets `queries` to the indexed rows in `slots`, one per lane.
    pub fn set_queries(&self, slots: &[u32], queries: &mut BruteForceQueries<T>) {
        queries.slots.clear();
        queries.slots.extend(slots.iter().map(|&slot| slot as usize));
        queries.cascade.set_indexed_queries(self, queries.slots.iter().copied());
        queries.float_filter.clear_queries();
        queries.rows.clear();
        queries.slots.iter().for_each(|&slot| queries.rows.extend_from_slice(self.row(slot)));
        queries.start_chunk = queries.slots[slots.len() / 2] / CHUNK_ROWS;
    }

    /// Sets `queries` to `rows`, which are transformed and row-major.
    pub(crate) fn set_external_queries(&self, rows: &[T], queries: &mut BruteForceQueries<T>) {
        queries.rows = self.pad_rows(rows);
        queries.cascade.set_external_queries(self, &queries.rows);
        queries.float_filter.clear_queries();
        queries.slots.clear();
        let cells = self.coarse_quantizer.find_nearest_cells(queries.cascade.coarse_queries(), 1, 1);
        queries.start_chunk = cells.first().map_or(0, |slots| slots.start / CHUNK_ROWS);
    }

    /// Searches only the `probe_count` nearest cells of each indexed query, and so may miss neighbors.
    pub fn search_nearest_cells(
        &self,
        queries: &mut BruteForceQueries<T>,
        probe_count: usize,
        handler: &mut impl ResultHandler<T>,
    ) {
        let (query_count, mut visited) = (queries.slots.len(), vec![false; self.len().div_ceil(PROBE_ROWS)]);
        for cell in self.coarse_quantizer.find_nearest_cells(
            queries.cascade.coarse_queries(),
            query_count,
            probe_count,
        ) {
            for start in (cell.start / PROBE_ROWS * PROBE_ROWS..cell.end).step_by(PROBE_ROWS) {
                if !std::mem::replace(&mut visited[start / PROBE_ROWS], true) {
                    let (slots, thresholds) =
                        (start..self.len().min(start + PROBE_ROWS), &mut self.convert_thresholds(handler));
                    self.search_slots(queries, slots, (mask_first_lanes(query_count), thresholds), handler);
                }
            }
        }
    }

    /// Passes `handler` every row whose reduced distance to a query is below that query's threshold. Returns
    /// early if `control` is cancelled.
    pub fn search(
        &self,
        queries: &mut BruteForceQueries<T>,
        handler: &mut impl ResultHandler<T>,
        control: &Control,
    ) {
        let (chunk_count, start) = (self.chunk_count(), queries.start_chunk);
        let (chunk_bounds, mut thresholds) =
            (self.gather_chunk_bounds(&queries.slots), self.convert_thresholds(handler));
        let query_mask = mask_first_lanes(queries.rows.len() / self.blocks_per_row());
        let mask_active_queries = |chunk: usize, thresholds: &Block<f32>| {
            let bounds = &chunk_bounds[chunk];
            query_mask & with_simd!(simd => Vector16::load(simd, bounds).lt(Vector16::load(simd, thresholds)))
        };
        // Near chunks lower the thresholds early. The order is by bound, and then outward from `start`.
        let mut pending: Vec<_> = (0..2 * chunk_count)
            .map(|step| if step % 2 == 0 { start + step / 2 } else { start.wrapping_sub(step / 2 + 1) })
            .filter(|&chunk| chunk < chunk_count && mask_active_queries(chunk, &thresholds) != 0)
            .collect();
        pending.sort_by_cached_key(|&chunk| {
            chunk_bounds[chunk].into_iter().fold(f32::INFINITY, f32::min_of).to_bits()
        });
        for (count, chunk) in (1_usize..).zip(pending) {
            if count.is_multiple_of(CANCELLATION_CHUNKS) && control.is_cancelled() {
                return;
            }
            let active_mask = mask_active_queries(chunk, &thresholds);
            self.search_slots(queries, self.chunk_slots(chunk), (active_mask, &mut thresholds), handler);
        }
    }

    /// Returns for each chunk the lower bounds to `query_slots`, one per lane, or zeros if none are known.
    fn gather_chunk_bounds(&self, query_slots: &[usize]) -> Vec<Block<f32>> {
        let mut gathered = vec![Block::splat(0.0); self.chunk_count()];
        if let Some(chunk_bounds) = self.chunk_bounds.get().filter(|_| !query_slots.is_empty()) {
            gathered.fill(Block::splat(f32::INFINITY));
            for (lane, &slot) in query_slots.iter().enumerate() {
                chunk_bounds.write_bounds(slot, gathered.iter_mut().map(|bounds| &mut bounds[lane]));
            }
        }
        gathered
    }

    /// Returns the handler's thresholds in bound units.
    fn convert_thresholds(&self, handler: &impl ResultHandler<T>) -> Block<f32> {
        Block(handler.thresholds().map(|rdist| self.rdist_to_threshold(rdist)))
    }

    /// Searches `slots`, which lie in one chunk, for the queries in `active_mask`, and updates `thresholds`.
    fn search_slots(
        &self,
        queries: &mut BruteForceQueries<T>,
        slots: Range<usize>,
        (active_mask, thresholds): (Mask, &mut Block<f32>),
        handler: &mut impl ResultHandler<T>,
    ) {
        if active_mask != 0 {
            with_simd!(simd => for start in slots.clone().step_by(MICRO_TILE_ROWS) {
                let slots = start..slots.end.min(start + MICRO_TILE_ROWS);
                self.search_micro_tile(simd, queries, slots, (active_mask, thresholds), handler);
            })
        }
    }

    /// Filters one micro-tile, refines its candidates, and passes the results to `handler`.
    #[inline(always)]
    fn search_micro_tile<S: Simd>(
        &self,
        simd: S,
        queries: &mut BruteForceQueries<T>,
        slots: Range<usize>,
        (active_mask, thresholds): (Mask, &mut Block<f32>),
        handler: &mut impl ResultHandler<T>,
    ) {
        let (first_slot, mut leaf_masks, mut has_results) =
            (slots.start, [0; MICRO_TILE_ROWS / LANES], false);
        for (leaf_mask, slot) in leaf_masks.iter_mut().zip(slots.clone().step_by(LANES)) {
            *leaf_mask = active_mask & handler.filter_queries(simd, Node::from_leaf(slot / LANES));
        }
        let active_mask = leaf_masks.iter().fold(0, |union, mask| union | mask);
        if active_mask == 0 {
            return;
        }
        let tile = MicroTile {
            first_query_leaf: 0,
            queries: [(active_mask, thresholds)],
            slots,
            reference_thresholds: &[],
        };
        let row_mask = self.filter_micro_tile(&mut queries.cascade, &tile);
        let get_candidates = |row: usize| queries.cascade.candidates[row][0] & leaf_masks[row / LANES];
        let query_rows = queries.rows.chunks(self.blocks_per_row());
        queries.float_filter.filter_rows(self, (first_slot, row_mask), get_candidates, query_rows);
        for row in iter_rows(row_mask) {
            let (slot, mut refine_mask) = (first_slot + row, 0);
            let (leaf, slot_mask) = (slot / LANES, 1 << (slot % LANES));
            let bounds = match queries.float_filter.get_bounds(row) {
                Some(bounds) => Vector16::load(simd, bounds),
                None => queries.cascade.compute_bounds(simd, self, (first_slot, row), 0)[0],
            };
            for lane in iter_lanes(get_candidates(row) & bounds.lt(Vector16::load(simd, thresholds))) {
                refine_mask |=
                    Mask::from(handler.filter_references(simd, lane, leaf) & slot_mask != 0) << lane;
            }
            if refine_mask == 0 {
                continue;
            }
            let rdists = self.compute_query_rdists(&queries.rows, refine_mask, slot);
            for lane in iter_lanes(refine_mask) {
                if rdists[lane] < handler.thresholds()[lane] {
                    handler.add_results(simd, lane, leaf, slot_mask, Vector16::splat(simd, rdists[lane]));
                    (thresholds[lane], has_results) =
                        (self.rdist_to_threshold(handler.thresholds()[lane]), true);
                }
            }
        }
        // One result may lower the thresholds of several queries.
        if has_results {
            *thresholds = self.convert_thresholds(handler);
        }
    }

    /// Not inlined, so that the cascade is compiled once for all handlers.
    #[inline(never)]
    fn filter_micro_tile(&self, cascade: &mut FilterCascade<1>, tile: &MicroTile<1>) -> u64 {
        with_simd!(simd => cascade.filter_tile(simd, self, tile))
    }

    /// Returns the exact reduced distances from `slot` to the `query_rows` in `lane_mask`.
    #[inline(never)]
    fn compute_query_rdists(&self, query_rows: &[Block<T>], lane_mask: Mask, slot: usize) -> Block<T> {
        let len = self.blocks_per_row();
        if lane_mask.count_ones() >= MIN_PREFETCH_CANDIDATES && slot + 1 < self.len() {
            self.row(slot + 1).iter().for_each(prefetch);
        }
        with_simd!(simd => {
            self.kernel.compute_one_to_many(simd, self.row(slot), lane_mask, #[inline(always)] |lane| &query_rows[lane * len..][..len])
        })
    }
}
