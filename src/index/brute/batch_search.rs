//! Top-k search by a batch of external queries, with deferred refinement.
//!
//! A threshold starts loose, so a search that refines each candidate at once computes many exact distances to
//! rows that it later discards. Here candidates are buffered, and refined in ascending order of their bounds.

use super::cascade::FilterCascade;
use super::storage::BruteForceIndex;
use super::tile::{CHUNK_ROWS, ChunkValues, MicroTilePosition, iter_micro_tiles, iter_rows};
use crate::kernel::{
    Block, Float, LANES, Vector16, as_flat, as_flat_mut, iter_lanes, mask_first_lanes, with_simd,
};
use crate::util::control::Control;

/// A buffer is refined when it holds this many candidates per requested neighbor, plus [`MIN_BUFFER_LENGTH`].
/// Longer buffers spare exact distances, and leave the thresholds loose for longer.
const BUFFER_LENGTH_FACTOR: usize = 4;
const MIN_BUFFER_LENGTH: usize = 32;
/// Replaces that minimum until a query has seen its nearest cell, before which refinement is mostly wasted.
const FIRST_PASS_BUFFER_LENGTH: usize = 4 * CHUNK_ROWS;
/// The candidates that are refined in one call, so that their cache misses overlap.
const REFINE_BATCH_SIZE: usize = 4;
/// The queries of one micro-tile.
const GROUP_QUERIES: usize = 2 * LANES;

/// Receives a query, a slot and their exact reduced distance. Returns the query's new threshold.
type AddResult<'a, T> = &'a mut dyn FnMut(usize, u32, T) -> T;

impl<T: Float> BruteForceIndex<T> {
    /// Whether the index supports [`search_batch`](Self::search_batch).
    pub fn has_batch_search(&self) -> bool {
        self.has_int8_filter() && self.len() > 0
    }

    /// Returns for each of the transformed, row-major `queries` the first leaf of its nearest cell.
    pub fn find_start_leaves(&self, queries: &[T]) -> Vec<u32> {
        let (mut cascade, dim) = (FilterCascade::<1>::default(), self.kernel.dim);
        let find_cells = |rows: &[T]| {
            cascade.set_external_queries(self, &self.pad_rows(rows));
            self.coarse_quantizer
                .find_nearest_cells(cascade.coarse_queries(), rows.len() / dim, 1)
                .into_iter()
                .take(rows.len() / dim)
        };
        let cells = queries.chunks(LANES * dim).flat_map(find_cells);
        cells.map(|slots| (slots.start.min(self.len() - 1) / LANES) as u32).collect()
    }

    /// Passes `add_result` every row that may be below the threshold of one of up to [`CHUNK_ROWS`] `queries`.
    /// Thresholds start at infinity, and are expected to be the `k`-th smallest result. `start_leaves` come from
    /// [`find_start_leaves`](Self::find_start_leaves), and should be ascending. Returns early if cancelled.
    pub fn search_batch(
        &self,
        queries: &[T],
        start_leaves: &[u32],
        k: usize,
        control: &Control,
        add_result: AddResult<T>,
    ) {
        let (query_count, chunk_count) = (start_leaves.len(), self.chunk_count());
        let mut batch = BatchSearch::new(self, queries, k, add_result);
        let get_chunk = |leaf: u32| leaf as usize * LANES / CHUNK_ROWS;
        let is_start_chunk = |position: &MicroTilePosition, chunk: usize| {
            let leaves = start_leaves[position.first_query_leaf * LANES..].iter().take(GROUP_QUERIES);
            leaves.map(|&leaf| get_chunk(leaf)).any(|start_chunk| start_chunk == chunk)
        };
        // Each group of queries first searches its own chunks, which makes its thresholds nearly final. Then
        // all groups share each remaining chunk while it is cached, outward from the middle.
        let middle = get_chunk(start_leaves[query_count / 2]);
        let mut chunks = Vec::from_iter(0..chunk_count);
        chunks.sort_by_key(|chunk| chunk.abs_diff(middle));
        for is_first_pass in [true, false] {
            for &chunk in chunks.iter().take_while(|_| !control.is_cancelled()) {
                let positions = iter_micro_tiles(query_count, self.chunk_slots(chunk), false);
                for position in positions.filter(|position| is_start_chunk(position, chunk) == is_first_pass)
                {
                    batch.filter_micro_tile(&position);
                }
                batch.refine_buffers(
                    BUFFER_LENGTH_FACTOR * k
                        + if is_first_pass { FIRST_PASS_BUFFER_LENGTH } else { MIN_BUFFER_LENGTH },
                );
            }
            batch.refine_buffers(1);
        }
    }
}

struct BatchSearch<'a, 'b, T> {
    index: &'a BruteForceIndex<T>,
    /// Padded to whole blocks.
    queries: Vec<Block<T>>,
    k: usize,
    cascade: FilterCascade<2>,
    /// In bound units.
    thresholds: ChunkValues,
    /// The candidates of each query. The high half of an entry is the lower bound, and the low half the slot.
    buffers: Vec<Vec<u64>>,
    add_result: AddResult<'b, T>,
}

impl<'a, 'b, T: Float> BatchSearch<'a, 'b, T> {
    fn new(index: &'a BruteForceIndex<T>, queries: &[T], k: usize, add_result: AddResult<'b, T>) -> Self {
        let (query_count, queries) = (queries.len() / index.kernel.dim, index.pad_rows(queries));
        let (mut cascade, mut thresholds) = (FilterCascade::default(), ChunkValues::default());
        cascade.set_external_queries(index, &queries);
        as_flat_mut(&mut thresholds)[..query_count].fill(f32::INFINITY);
        Self { index, queries, k, cascade, thresholds, buffers: vec![Vec::new(); query_count], add_result }
    }

    /// Appends the candidates of one micro-tile to the buffers.
    fn filter_micro_tile(&mut self, position: &MicroTilePosition) {
        const NO_THRESHOLDS: &ChunkValues = &[Block([0.0; LANES]); CHUNK_ROWS / LANES];
        let (tile, first_slot) =
            (position.with_thresholds(&self.thresholds, NO_THRESHOLDS), position.slots.start);
        with_simd!(simd => for row in iter_rows(self.cascade.filter_tile(simd, self.index, &tile)) {
            for (leaf, mask) in (position.first_query_leaf..).zip(self.cascade.candidates[row]).filter(|entry| entry.1 != 0) {
                let bounds = self.cascade.compute_bounds(simd, self.index, (first_slot, row), leaf)[0];
                let (mask, bounds) = (mask & bounds.lt(Vector16::load(simd, &self.thresholds[leaf])), bounds.to_block());
                for lane in iter_lanes(mask) {
                    // Bounds are never negative, so the entries sort by bound.
                    self.buffers[leaf * LANES + lane].push(u64::from(bounds[lane].to_bits()) << 32 | (first_slot + row) as u64);
                }
            }
        })
    }

    /// Empties the buffers that have at least `min_length` candidates, and lowers their thresholds.
    fn refine_buffers(&mut self, min_length: usize) {
        for query in 0..self.buffers.len() {
            if self.buffers[query].len() >= min_length {
                let mut buffer = std::mem::take(&mut self.buffers[query]);
                // The first `k` make the threshold exclude most others, which then need no sorting.
                let nearest_count = self.k.next_multiple_of(REFINE_BATCH_SIZE).min(buffer.len());
                buffer.select_nth_unstable(nearest_count - 1);
                self.refine_sorted(query, &mut buffer[..nearest_count]);
                let max_entry = u64::from(as_flat(&self.thresholds)[query].to_bits()) << 32;
                buffer[..nearest_count].fill(max_entry);
                buffer.retain(|&entry| entry < max_entry);
                self.refine_sorted(query, &mut buffer);
                buffer.clear();
                self.buffers[query] = buffer;
            }
        }
    }

    /// Sorts `candidates`, and refines them until their bounds reach the threshold of `query`.
    fn refine_sorted(&mut self, query: usize, candidates: &mut [u64]) {
        let (index, threshold) = (self.index, &mut as_flat_mut(&mut self.thresholds)[query]);
        let row = &self.queries[query * index.blocks_per_row()..][..index.blocks_per_row()];
        candidates.sort_unstable();
        with_simd!(simd => for batch in candidates.chunks(REFINE_BATCH_SIZE) {
            let count = batch.iter().take_while(|&&entry| f32::from_bits((entry >> 32) as u32) < *threshold).count();
            if count == 0 {
                break;
            }
            let rdists = index.kernel.compute_one_to_many(simd, row, mask_first_lanes(count), #[inline(always)] |lane| index.row(batch[lane] as u32 as usize));
            let results = batch[..count].iter().zip(rdists.0);
            let max_rdist = results.fold(T::INFINITY, |_, (&entry, rdist)| (self.add_result)(query, entry as u32, rdist));
            *threshold = index.rdist_to_threshold(max_rdist);
        })
    }
}
