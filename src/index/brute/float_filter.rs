//! The last filter, in the rows' own float type, for a reference that is a candidate for many queries of a leaf.
//!
//! That happens when clusters are small relative to the distances between them, and under norms with no int8
//! filter. With one query per lane, sixteen bounds cost about as much as four exact distances, and differ from
//! those only by rounding.

use super::storage::BruteForceIndex;
use super::tile::iter_rows;
use crate::kernel::int8::MICRO_TILE_ROWS;
use crate::kernel::{Block, Float, LANES, Mask, as_flat, with_simd};

/// The candidate count from which filtering a reference is cheaper than refining each of its pairs.
const MIN_CANDIDATES: u32 = 5;
/// The references that share each load of the queries. Fewer than half a batch are not filtered.
const BATCH_ROWS: usize = 8;

/// The filter for one leaf of queries.
#[derive(Default)]
pub(super) struct FloatFilter<T> {
    /// The transposed queries, one block per column. Empty until first needed.
    query_columns: Vec<Block<T>>,
    /// The references of the last micro-tile that have `bounds`.
    filtered_rows: u64,
    bounds: Vec<Block<f32>>,
}

impl<T: Float> FloatFilter<T> {
    pub fn clear_queries(&mut self) {
        self.query_columns.clear();
    }

    /// Returns the lower bounds from a reference of the last micro-tile to the queries, if it was filtered.
    #[inline(always)]
    pub fn get_bounds(&self, row: usize) -> Option<&Block<f32>> {
        self.bounds.get(row).filter(|_| self.filtered_rows >> row & 1 == 1)
    }

    /// Computes bounds for the references in `row_mask`, of the micro-tile at `first_slot`, that have at least
    /// [`MIN_CANDIDATES`] in `get_candidates(row)`. `queries` must be the same until they are cleared.
    #[inline(always)]
    pub fn filter_rows<'a>(
        &mut self,
        index: &BruteForceIndex<T>,
        (first_slot, row_mask): (usize, u64),
        get_candidates: impl Fn(usize) -> Mask,
        queries: impl Iterator<Item = &'a [Block<T>]>,
    ) {
        self.filtered_rows = 0;
        for row in iter_rows(row_mask) {
            self.filtered_rows |= u64::from(get_candidates(row).count_ones() >= MIN_CANDIDATES) << row;
        }
        if (self.filtered_rows.count_ones() as usize) < BATCH_ROWS / 2 {
            self.filtered_rows = 0;
            return;
        }
        if self.query_columns.is_empty() {
            self.transpose_queries(index.kernel.dim, queries);
        }
        self.compute_bounds(index, first_slot);
    }

    #[inline(never)]
    fn transpose_queries<'a>(&mut self, dim: usize, queries: impl Iterator<Item = &'a [Block<T>]>) {
        self.bounds.resize(MICRO_TILE_ROWS, Block::default());
        self.query_columns.resize(dim, Block::default());
        for (lane, query) in (0..LANES).zip(queries) {
            self.query_columns
                .iter_mut()
                .zip(as_flat(query))
                .for_each(|(column, &value)| column[lane] = value);
        }
    }

    #[inline(never)]
    fn compute_bounds(&mut self, index: &BruteForceIndex<T>, first_slot: usize) {
        let mut pending = iter_rows(self.filtered_rows);
        with_simd!(simd => while let Some(first_row) = pending.next() {
            // A partial batch repeats its first row.
            let mut rows = [first_row; BATCH_ROWS];
            rows[1..].iter_mut().zip(&mut pending).for_each(|(row, next_row)| *row = next_row);
            let references = rows.map(|row| as_flat(index.row(first_slot + row)));
            let min_rdists = index.kernel.compute_lower_bounds(simd, &self.query_columns, references);
            for (row, min_rdists) in rows.into_iter().zip(&min_rdists) {
                self.bounds[row] = index.rdists_to_bounds(min_rdists);
            }
        })
    }
}
