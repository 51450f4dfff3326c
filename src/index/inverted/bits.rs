//! Binary rows, packed by row and again by column. A scan computes exact rdists.

use rayon::prelude::*;

use super::order::SlotOrder;
use super::storage::{BoundHandler, LeafBounds, RowStorage, SparseQuery};
use crate::input::{Entries, OwnedRows, RowFormat};
use crate::kernel::popcount::{
    ADDER_INPUTS, BITMAP_ROWS, Bitmap, count_bits, count_planes, extract_counts, get_leaf_bits, select_counts,
};
use crate::kernel::{LANES, Simd, Vector16, as_flat, iter_lanes, prefetch, with_simd};
use crate::metric::{OverlapFormula, SparseMetric};
use crate::util::control::Control;

pub(super) struct BitStorage {
    formula: OverlapFormula,
    rows: OwnedRows,
    order: SlotOrder,
    /// For each tile of [`BITMAP_ROWS`] slots, the bitmap of each column, and then an empty one.
    tiles: Vec<Vec<Bitmap>>,
}

impl BitStorage {
    /// Stores the rows that `read_entries` writes for `0..row_count`. Returns the storage, and the position and
    /// the coordinate rank of each slot.
    pub fn new(
        metric: &SparseMetric,
        row_count: usize,
        read_entries: &dyn Fn(usize, &mut Entries),
    ) -> (Self, Vec<u32>, Vec<u32>) {
        let mut rows =
            OwnedRows::collect_rows(RowFormat::Bits, metric.column_count, 0..row_count, read_entries);
        rows.bytes.shrink_to_fit();
        let packed_rows: Vec<&[u8]> = rows.bytes.chunks(metric.column_count.div_ceil(8)).collect();
        let count_ones = |row: &&[u8]| f64::from(row.iter().map(|byte| byte.count_ones()).sum::<u32>());
        let norms: Vec<f64> = packed_rows.iter().map(count_ones).collect();
        let (order, ranks) = SlotOrder::new(&norms, &|a, b| packed_rows[a].cmp(packed_rows[b]));
        let transpose_tile = |positions: &[u32]| {
            let (mut tile, mut entries) = (vec![Bitmap::default(); metric.column_count + 1], Entries::new());
            for (row, &position) in positions.iter().enumerate() {
                rows.as_points().read_entries(position as usize, &mut entries);
                entries.iter().for_each(|&(column, _)| tile[column as usize][row / 32] |= 1 << (row % 32));
            }
            tile
        };
        let tiles = order.positions.par_chunks(BITMAP_ROWS).map(transpose_tile).collect();
        let positions = order.positions.clone();
        (Self { formula: metric.formula, rows, order, tiles }, positions, ranks)
    }

    /// Reports the rows of `tile` whose count in `planes` is at least `min_count`.
    #[inline(always)]
    fn report_rows<S: Simd>(
        &self,
        simd: S,
        (lane, query): (usize, &SparseQuery),
        (tile, planes): (usize, &[Bitmap]),
        min_count: u32,
        handler: &mut dyn BoundHandler,
    ) {
        let (selected, word_mask) = select_counts(simd, planes, min_count);
        let mut leaf_mask = 0_u32;
        for word in iter_lanes(word_mask) {
            leaf_mask |= (u32::from(selected[word] as u16 != 0)
                | u32::from(selected[word] >> LANES != 0) << 1)
                << (2 * word);
        }
        while leaf_mask != 0 {
            let tile_leaf = leaf_mask.trailing_zeros() as usize;
            leaf_mask &= leaf_mask - 1;
            let leaf = tile * (BITMAP_ROWS / LANES) + tile_leaf;
            let mut hit_mask = get_leaf_bits(&selected, tile_leaf) & self.order.get_valid_mask(leaf);
            if hit_mask != 0 {
                hit_mask &= handler.filter_references(lane, leaf);
            }
            if hit_mask == 0 {
                continue;
            }
            let counts = Vector16::load(simd, &extract_counts(simd, planes, tile_leaf));
            let overlaps = (counts * Vector16::splat(simd, query.overlap_per_bit.into())).to_block();
            let (norms, column_count) = (&self.order.norms[leaf], self.rows.column_count as f64);
            let bounds = self.formula.compute_rdists(query.norm, norms, &overlaps, column_count);
            hit_mask &= Vector16::load(simd, &bounds).lt(Vector16::splat(simd, handler.get_threshold(lane)));
            if hit_mask != 0 {
                handler.add_bounds(lane, &LeafBounds { leaf, hit_mask, exact_mask: !0, bounds });
            }
        }
    }
}

impl RowStorage for BitStorage {
    fn read_entries(&self, slot: usize, entries: &mut Entries) {
        self.rows.as_points().read_entries(self.order.positions[slot] as usize, entries);
    }

    fn prepare_query(&self, query: &mut SparseQuery) {
        let is_hamming = self.formula == OverlapFormula::Hamming;
        // Under hamming a new row can have other values, which add 1 to the overlap. A 1 is then counted twice.
        let has_codes = query.entries.iter().any(|entry| entry.1 != 1.0);
        let repeated_entries = query.entries.iter().filter(|entry| has_codes && entry.1 == 1.0);
        query.norm = query.entries.len() as f64;
        query.overlap_per_bit = if is_hamming && !has_codes { 2 } else { 1 };
        query.column_groups.clear();
        for (position, entry) in query.entries.iter().chain(repeated_entries).enumerate() {
            if position % ADDER_INPUTS == 0 {
                query.column_groups.push([self.rows.column_count as u32; ADDER_INPUTS]);
            }
            query.column_groups[position / ADDER_INPUTS][position % ADDER_INPUTS] = entry.0 as u32;
        }
    }

    fn scan(&self, queries: &[SparseQuery], handler: &mut dyn BoundHandler, control: &Control) {
        // Near rows have similar norms, so the scan moves outward from there, which lowers thresholds early.
        let (norms, column_count) = (&as_flat(&self.order.norms)[..self.order.len()], self.rows.column_count);
        let query_norm = queries.first().map_or(0.0, |query| query.norm);
        let first_tile = norms.partition_point(|&norm| norm < query_norm) / BITMAP_ROWS;
        let (mut planes, mut min_overlaps) =
            ([Bitmap::default(); u32::BITS as usize], vec![0; queries.len()]);
        let bitmap_count: usize = queries.iter().map(|query| query.entries.len()).sum();
        let tiles = (first_tile..self.tiles.len()).chain((0..first_tile).rev());
        with_simd!(simd => for tile in tiles {
            let (min_norm, max_norm) = (norms[tile * BITMAP_ROWS], norms[norms.len().min((tile + 1) * BITMAP_ROWS) - 1]);
            let mut is_done = true;
            // Many queries read most of a tile, which is faster to load in order than on demand.
            if bitmap_count >= column_count {
                self.tiles[tile].iter().for_each(prefetch);
            }
            for (lane, query) in queries.iter().enumerate() {
                let threshold = handler.get_threshold(lane);
                is_done &= threshold == 0.0;
                let max_count = query.column_groups.len() * ADDER_INPUTS;
                let Some(min_overlap) = self.formula.find_min_overlap([query.norm, min_norm], threshold, column_count as f64, min_overlaps[lane]) else {
                    continue;
                };
                min_overlaps[lane] = min_overlap;
                let min_count = min_overlap.div_ceil(query.overlap_per_bit);
                // A row has each of its bits counted at most once, or twice under hamming.
                let max_overlap = if self.formula == OverlapFormula::Hamming { 2.0 * max_norm } else { max_norm };
                if f64::from(min_overlap) <= max_overlap && min_count as usize <= max_count {
                    for &column in queries.get(lane + 1).map_or(&[][..], |next| next.column_groups.as_flattened()) {
                        prefetch(&self.tiles[tile][column as usize]);
                    }
                    let planes = &mut planes[..count_planes(max_count)];
                    count_bits(simd, &self.tiles[tile], &query.column_groups, planes);
                    self.report_rows(simd, (lane, query), (tile, planes), min_count, handler);
                }
            }
            if is_done || control.is_cancelled() {
                return;
            }
        })
    }

    fn compute_rdist(&self, query: &SparseQuery, slot: usize) -> f64 {
        let (tile, row) = (&self.tiles[slot / BITMAP_ROWS], slot % BITMAP_ROWS);
        let get_bit = |&column: &u32| tile[column as usize][row / 32] >> (row % 32) & 1;
        let overlap =
            query.overlap_per_bit * query.column_groups.as_flattened().iter().map(get_bit).sum::<u32>();
        let column_count = self.rows.column_count as f64;
        self.formula.compute_rdist(query.norm, self.order.get_norm(slot), overlap.into(), column_count)
    }
}
