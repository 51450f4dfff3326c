//! One symmetric search over the pairs between the index and external rows.

use super::cascade::FilterCascade;
use super::storage::BruteForceIndex;
use super::tile::{CHUNK_LEAVES, CHUNK_ROWS, ChunkValues, iter_micro_tiles, iter_rows};
use crate::kernel::{Block, Float, LANES, Vector16, as_flat, as_flat_mut, iter_lanes, with_simd};

impl<T: Float> BruteForceIndex<T> {
    /// Calls `add_result(query, slot, rdist)` for every pair that may be below the threshold of either row. It
    /// returns the new thresholds of both, as reduced distances. `queries` are transformed and row-major.
    /// Returns for each query, and then for each slot, a lower bound on its reduced distances to the other side.
    pub fn search_cross_pairs(
        &self,
        queries: &[T],
        (query_rdists, slot_rdists): (&[T], &[T]),
        add_result: &mut dyn FnMut(usize, usize, T) -> [T; 2],
    ) -> [Vec<T>; 2] {
        let mut slot_thresholds = vec![Block::splat(0.0); self.len().div_ceil(LANES)];
        self.write_thresholds(slot_rdists, &mut slot_thresholds);
        // The int8 filter bounds every pair in `min_bounds`. Without it, every pair counts in `min_rdists`.
        let mut min_rdists = [query_rdists.len(), self.len()].map(|len| vec![T::INFINITY; len]);
        let mut min_bounds = [query_rdists.len(), self.len()]
            .map(|len| vec![[Block::splat(f32::INFINITY); CHUNK_LEAVES]; len.div_ceil(CHUNK_ROWS)]);
        let [query_bounds, slot_bounds] = &mut min_bounds;
        let (mut cascade, blocks_per_row) = (FilterCascade::default(), self.blocks_per_row());
        let query_chunks = queries.chunks(CHUNK_ROWS * self.kernel.dim).zip(query_rdists.chunks(CHUNK_ROWS));
        for (query_chunk, (queries, rdists)) in query_chunks.enumerate() {
            let (queries, mut query_thresholds) = (self.pad_rows(queries), ChunkValues::default());
            self.write_thresholds(rdists, &mut query_thresholds);
            cascade.set_external_queries(self, &queries);
            with_simd!(simd => for (chunk, slot_thresholds) in slot_thresholds.chunks_mut(CHUNK_LEAVES).enumerate() {
                for position in iter_micro_tiles(rdists.len(), self.chunk_slots(chunk), false) {
                    let tile = position.with_thresholds(&query_thresholds, slot_thresholds);
                    for row in iter_rows(cascade.filter_tile(simd, self, &tile)) {
                        let slot = position.slots.start + row;
                        let threshold = &mut as_flat_mut(slot_thresholds)[slot % CHUNK_ROWS];
                        let leaves = (position.first_query_leaf..).zip(cascade.candidates[row]);
                        for (leaf, mask) in leaves.filter(|&(_, mask)| mask != 0) {
                            let thresholds = Vector16::load(simd, &query_thresholds[leaf]);
                            let bounds = cascade.compute_bounds(simd, self, (position.slots.start, row), leaf)[0];
                            let below_mask = bounds.lt(thresholds.max(Vector16::splat(simd, *threshold)));
                            for lane in iter_lanes(if self.has_int8_filter() { mask & below_mask } else { mask }) {
                                let query = leaf * LANES + lane;
                                let values = &queries[query * blocks_per_row..][..blocks_per_row];
                                let rdist = self.kernel.compute_pair(simd, values, self.row(slot));
                                let query = query_chunk * CHUNK_ROWS + query;
                                for (min_rdists, row) in min_rdists.iter_mut().zip([query, slot]) {
                                    min_rdists[row] = min_rdists[row].min_of(rdist);
                                }
                                [query_thresholds[leaf][lane], *threshold] =
                                    add_result(query, slot, rdist).map(|rdist| self.rdist_to_threshold(rdist));
                            }
                        }
                    }
                }
                cascade.finish_tile(simd, [&mut slot_bounds[chunk], &mut query_bounds[query_chunk]]);
            });
        }
        for (rdists, bounds) in min_rdists.iter_mut().zip(&min_bounds) {
            for (rdist, &bound) in rdists.iter_mut().zip(as_flat(bounds.as_flattened())) {
                *rdist = rdist.min_of(self.bound_to_min_rdist(bound));
            }
        }
        min_rdists
    }

    fn write_thresholds(&self, rdists: &[T], thresholds: &mut [Block<f32>]) {
        for (threshold, &rdist) in as_flat_mut(thresholds).iter_mut().zip(rdists) {
            *threshold = self.rdist_to_threshold(rdist);
        }
    }
}
