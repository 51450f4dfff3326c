//! The int8 filters in sequence over one micro-tile: the PCA stages, and then the whole rows.
//!
//! A stage normally multiplies the whole micro-tile. If few candidates remain, as after a PCA stage, it is
//! cheaper to multiply only those.

use super::int8_filter::{CandidateMasks, Int8Filter, RelaxedThresholds, mask_candidate_rows};
use super::quantizer::Codes;
use super::storage::BruteForceIndex;
use super::tile::{ChunkValues, MicroTile, SINGLE_PAIR_COST};
use crate::kernel::int8::{MICRO_TILE_ROWS, MicroTileSums};
use crate::kernel::{Block, Float, LANES, Simd, Vector16};

/// After this many consecutive micro-tiles in which the PCA stages leave too many candidates, they are skipped
/// for [`BACKOFF_TILES`].
const MAX_PCA_FAILURES: u32 = 2;
/// A longer backoff wastes less on nearby rows, and notices distant rows later.
const BACKOFF_TILES: u32 = 14;

/// Queries that are encoded for each stage, and the result of the last micro-tile of `PANELS` leaves.
pub(super) struct FilterCascade<const PANELS: usize> {
    /// The stage for whole rows, and then one for each PCA filter of the index. Empty until queries are set.
    stages: Vec<Int8Filter>,
    /// Whether the PCA stages rejected the whole last micro-tile.
    is_distant: bool,
    /// The micro-tiles since the PCA stages last left few candidates.
    failure_count: u32,
    /// The dot products of one micro-tile. They are on the heap so that an unused cascade is cheap to create.
    sums: Vec<MicroTileSums<PANELS>>,
    pair_ids: Vec<u16>,
    /// The result of the last micro-tile.
    pub candidates: CandidateMasks<PANELS>,
}

impl<const PANELS: usize> Default for FilterCascade<PANELS> {
    fn default() -> Self {
        let (stages, is_distant, failure_count, sums, pair_ids) = Default::default();
        Self { stages, is_distant, failure_count, sums, pair_ids, candidates: [[0; PANELS]; MICRO_TILE_ROWS] }
    }
}

impl<const PANELS: usize> FilterCascade<PANELS> {
    /// Sets the queries to the rows of `index` in `slots`.
    pub fn set_indexed_queries<T: Float>(
        &mut self,
        index: &BruteForceIndex<T>,
        slots: impl ExactSizeIterator<Item = usize> + Clone,
    ) {
        let sources = [&index.codes].into_iter().chain(index.pca_filters.iter().map(|filter| &filter.codes));
        for (stage, source) in sources.enumerate() {
            match self.stages.get_mut(stage) {
                Some(stage) => stage.queries.copy_rows_from(source, slots.clone()),
                None => self.stages.push(Int8Filter::new(source.gather(slots.clone()))),
            }
        }
        self.prepare_stages();
    }

    /// Sets the queries to `rows`, which are transformed and padded like those of `index`.
    pub fn set_external_queries<T: Float>(&mut self, index: &BruteForceIndex<T>, rows: &[Block<T>]) {
        let (quantizer, queries) = (&index.quantizer, rows.chunks(index.blocks_per_row()));
        let codes = quantizer.encode_with(queries.len(), |output| quantizer.encode_rows(queries, output));
        let pca_codes = index.pca_filters.iter().map(|filter| filter.encode_queries(quantizer, rows));
        for (stage, codes) in [codes].into_iter().chain(pca_codes).enumerate() {
            match self.stages.get_mut(stage) {
                Some(stage) => stage.queries = codes,
                None => self.stages.push(Int8Filter::new(codes)),
            }
        }
        self.prepare_stages();
    }

    fn prepare_stages(&mut self) {
        self.sums.resize_with(1, || [[Block::default(); PANELS]; MICRO_TILE_ROWS]);
        // `write_pair_ids` writes 32 entries beyond the last pair.
        self.pair_ids.resize(MICRO_TILE_ROWS * PANELS * LANES + 2 * LANES, 0);
        self.stages.iter_mut().for_each(Int8Filter::prepare_queries::<PANELS>);
    }

    /// The queries in the space of the coarse quantizer: that of the first PCA filter, if there is one.
    pub fn coarse_queries(&self) -> &Codes {
        &self.stages.get(1).unwrap_or(&self.stages[0]).queries
    }

    /// Finds the [`candidates`](Self::candidates) of `tile`, and returns a bit for each reference that has one.
    #[inline(always)]
    pub fn filter_tile<T: Float, S: Simd>(
        &mut self,
        simd: S,
        index: &BruteForceIndex<T>,
        tile: &MicroTile<PANELS>,
    ) -> u64 {
        let (row_count, active_masks) = (tile.slots.len(), tile.queries.map(|queries| queries.0));
        let is_sparse_cheaper = |pair_count: u32, dense_codes: &Codes| {
            pair_count as usize * SINGLE_PAIR_COST * index.codes.word_count
                <= row_count * PANELS * LANES * dense_codes.word_count
        };
        let candidates = &mut self.candidates;
        candidates.fill(active_masks);
        candidates[row_count..].fill([0; PANELS]);
        if !index.has_int8_filter() {
            return mask_candidate_rows(candidates);
        }
        let (thresholds, sums) = (RelaxedThresholds::new(simd, tile), &mut self.sums[0]);
        let (full_stage, pca_stages) = self.stages.split_first_mut().expect("the queries are set");
        // With two panels, inactive queries count too: the minimums must cover every pair.
        let query_count = if PANELS > 1 { (PANELS * LANES) as u32 } else { active_masks[0].count_ones() };
        let mut pair_count = row_count as u32 * query_count;
        if index.pca_filters.first().is_some_and(|filter| !is_sparse_cheaper(pair_count, &filter.codes)) {
            let stage_count =
                if self.failure_count < MAX_PCA_FAILURES { 1 + usize::from(self.is_distant) } else { 0 };
            for (filter, stage) in index.pca_filters.iter().zip(pca_stages).take(stage_count).rev() {
                if pair_count > 0 {
                    stage.filter_dense::<_, _, true>(
                        simd,
                        &filter.codes,
                        (tile, &thresholds),
                        candidates,
                        sums,
                    );
                    pair_count = candidates.as_flattened().iter().map(|mask| mask.count_ones()).sum();
                }
            }
            self.is_distant = pair_count == 0;
            self.failure_count = match self.failure_count {
                _ if is_sparse_cheaper(pair_count, &index.codes) => 0,
                ..=BACKOFF_TILES => self.failure_count + 1,
                _ => MAX_PCA_FAILURES - 1,
            };
        }
        if pair_count == 0 {
            return 0;
        } else if is_sparse_cheaper(pair_count, &index.codes) {
            full_stage.filter_sparse(
                simd,
                &index.codes,
                (tile, &thresholds),
                candidates,
                (sums, &mut self.pair_ids),
            );
        } else {
            full_stage.filter_dense::<_, _, false>(simd, &index.codes, (tile, &thresholds), candidates, sums);
        }
        mask_candidate_rows(candidates)
    }

    /// Returns the lower and upper bounds from the reference `row` of the last micro-tile, which started at
    /// `first_slot`, to the queries of `query_leaf`. Only the lanes of candidates are valid.
    #[inline(always)]
    pub fn compute_bounds<T: Float, S: Simd>(
        &self,
        simd: S,
        index: &BruteForceIndex<T>,
        (first_slot, row): (usize, usize),
        query_leaf: usize,
    ) -> [Vector16<f32, S>; 2] {
        if !index.has_int8_filter() {
            return [Vector16::splat(simd, 0.0), Vector16::splat(simd, f32::INFINITY)];
        }
        let sums = &self.sums[0][row][query_leaf % PANELS];
        self.stages[0].panels.factors[query_leaf].compute_bounds(
            simd,
            &index.codes.factors[first_slot + row],
            sums,
        )
    }
}

impl FilterCascade<2> {
    /// Ends a tile. The arguments bound the distance from each reference to all queries, and from each query to
    /// all references. Both are lowered to the minimum that any stage computed in the tile.
    #[inline(always)]
    pub fn finish_tile<S: Simd>(&mut self, simd: S, [reference_bounds, query_bounds]: [&mut ChunkValues; 2]) {
        for stage in &mut self.stages {
            stage.drain_minimums(simd, [reference_bounds, query_bounds]);
        }
    }
}
