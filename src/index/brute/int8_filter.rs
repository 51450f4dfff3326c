//! One stage of the cascade: the int8 filter over one micro-tile, with the codes of whole rows or of their
//! principal components. It also tracks each row's minimum bound in the tile.

use super::quantizer::{Codes, PanelCodes};
use super::tile::{CHUNK_ROWS, ChunkValues, MicroTile, iter_rows};
use crate::kernel::int8::{MICRO_TILE_ROWS, MicroTileSums, PAIR_BATCH, PairOperands, write_pair_ids};
use crate::kernel::margins::RELAXATION_FACTOR_UPPER;
use crate::kernel::{Block, LANES, Mask, Simd, Vector16, as_flat};

/// The rows by which the threshold loop is unrolled. It divides [`LANES`], to which code factors are padded.
const UNROLLED_ROWS: usize = 8;

/// For each reference of a micro-tile and each leaf of queries, the queries that it is a candidate pair with.
pub(super) type CandidateMasks<const PANELS: usize> = [[Mask; PANELS]; MICRO_TILE_ROWS];

/// The queries, encoded for one stage.
pub(super) struct Int8Filter {
    pub queries: Codes,
    pub panels: PanelCodes,
    /// The minimum relaxed bound of each query in the current tile. Only micro-tiles with two leaves of
    /// queries track minimums.
    query_minimums: Vec<Block<f32>>,
    /// The same for each reference, not yet reduced over the lanes.
    reference_minimums: Vec<Block<f32>>,
}

/// The thresholds of a micro-tile, converted for comparison with relaxed bounds.
pub(super) struct RelaxedThresholds<S: Simd, const PANELS: usize> {
    queries: [Vector16<f32, S>; PANELS],
    references: [Block<f32>; MICRO_TILE_ROWS / LANES],
}

impl<S: Simd, const PANELS: usize> RelaxedThresholds<S, PANELS> {
    #[inline(always)]
    pub fn new(simd: S, tile: &MicroTile<PANELS>) -> Self {
        let (zero, factor) = (Vector16::splat(simd, 0.0), Vector16::splat(simd, RELAXATION_FACTOR_UPPER));
        let mut relaxed = Self { queries: [zero; PANELS], references: Default::default() };
        for (relaxed, (active_mask, thresholds)) in relaxed.queries.iter_mut().zip(tile.queries) {
            let thresholds = Vector16::load(simd, thresholds);
            *relaxed = (thresholds * thresholds * factor).blend(active_mask, zero);
        }
        for (relaxed, thresholds) in relaxed.references.iter_mut().zip(tile.reference_thresholds) {
            let thresholds = Vector16::load(simd, thresholds);
            *relaxed = (thresholds * thresholds * factor).to_block();
        }
        relaxed
    }

    /// Returns the larger threshold of each pair of the reference `row` and a query in `panel`.
    #[inline(always)]
    fn get_for_pairs(&self, simd: S, row: usize, panel: usize) -> Vector16<f32, S> {
        self.queries[panel].max(Vector16::splat(simd, as_flat(&self.references)[row % MICRO_TILE_ROWS]))
    }
}

impl Int8Filter {
    /// Call [`prepare_queries`](Self::prepare_queries) before filtering.
    pub fn new(queries: Codes) -> Self {
        Self {
            queries,
            panels: PanelCodes::default(),
            query_minimums: Vec::new(),
            reference_minimums: Vec::new(),
        }
    }

    /// Packs `queries` for micro-tiles with `PANELS` leaves.
    pub fn prepare_queries<const PANELS: usize>(&mut self) {
        self.panels.pack(&self.queries);
        if PANELS > 1 {
            self.query_minimums = vec![Block::splat(f32::INFINITY); self.panels.factors.len()];
            self.reference_minimums = vec![Block::splat(f32::INFINITY); CHUNK_ROWS];
        }
    }

    /// Multiplies the whole micro-tile, and overwrites `candidates`. A PCA stage leaves its candidates out of
    /// the minimums, because the next stage bounds them more tightly.
    #[inline(always)]
    pub fn filter_dense<S: Simd, const PANELS: usize, const IS_PCA: bool>(
        &mut self,
        simd: S,
        references: &Codes,
        (tile, thresholds): (&MicroTile<PANELS>, &RelaxedThresholds<S, PANELS>),
        candidates: &mut CandidateMasks<PANELS>,
        sums: &mut MicroTileSums<PANELS>,
    ) {
        self.panels.multiply(references, tile.slots.clone(), tile.first_query_leaf, sums);
        let infinity = Vector16::splat(simd, f32::INFINITY);
        let mut query_minimums = [infinity; PANELS];
        // A copy can stay in registers.
        let leaves: [_; PANELS] = *self.panels.factors[tile.first_query_leaf..]
            .first_chunk()
            .expect("panels cover whole micro-tiles");
        let batches =
            candidates.as_chunks_mut::<UNROLLED_ROWS>().0.iter_mut().zip(sums.as_chunks::<UNROLLED_ROWS>().0);
        for ((batch, first_slot), (candidates, sums)) in
            tile.slots.clone().step_by(UNROLLED_ROWS).enumerate().zip(batches)
        {
            let reference_minimums = if PANELS > 1 {
                &mut self.reference_minimums[first_slot % CHUNK_ROWS..][..UNROLLED_ROWS]
            } else {
                &mut []
            };
            for (row, factors) in references.factors[first_slot..][..UNROLLED_ROWS].iter().enumerate() {
                let mut row_minimums = infinity;
                for panel in 0..PANELS {
                    let bounds = leaves[panel].compute_relaxed_bounds(simd, factors, &sums[row][panel]);
                    let thresholds = thresholds.get_for_pairs(simd, batch * UNROLLED_ROWS + row, panel);
                    candidates[row][panel] = bounds.lt(thresholds);
                    let bounds = if IS_PCA { bounds.select_lt(thresholds, infinity, bounds) } else { bounds };
                    query_minimums[panel] = query_minimums[panel].min(bounds);
                    row_minimums = if panel == 0 { bounds } else { row_minimums.min(bounds) };
                }
                if PANELS > 1 {
                    update_minimums(simd, &mut reference_minimums[row], row_minimums);
                }
            }
        }
        self.update_query_minimums(simd, tile, query_minimums);
    }

    /// Multiplies only the pairs in `candidates`, of which there must be one, and removes those that fail.
    #[inline(always)]
    pub fn filter_sparse<S: Simd, const PANELS: usize>(
        &mut self,
        simd: S,
        references: &Codes,
        (tile, thresholds): (&MicroTile<PANELS>, &RelaxedThresholds<S, PANELS>),
        candidates: &mut CandidateMasks<PANELS>,
        (sums, pair_ids): (&mut MicroTileSums<PANELS>, &mut [u16]),
    ) {
        let (row_mask, mut pair_count) = (mask_candidate_rows(candidates), 0);
        for row in iter_rows(row_mask) {
            let query_mask = candidates[row].iter().rfold(0, |high, &low| high << LANES | u32::from(low));
            pair_count += write_pair_ids(simd, row, query_mask, &mut pair_ids[pair_count..]);
        }
        // Repeating a pair completes the last batch and changes no result.
        let first_id = pair_ids[0];
        pair_ids[pair_count..pair_count + PAIR_BATCH].fill(first_id);
        let (first_leaf, blocks_per_row) = (tile.first_query_leaf, references.blocks_per_row());
        let query_rows = &self.panels.signed_rows[first_leaf * LANES * blocks_per_row..];
        let operands = PairOperands::new(references.rows_from(tile.slots.start), query_rows, blocks_per_row);
        references.kernel.dot_pairs(
            operands,
            pair_ids[..pair_count.next_multiple_of(PAIR_BATCH)].as_chunks().0,
            sums,
        );

        let biases: [_; PANELS] = std::array::from_fn(|panel| {
            self.panels.view_panels(references, first_leaf).split_panel(panel).1[0]
        });
        let (leaves, factors) =
            (&self.panels.factors[first_leaf..][..PANELS], &references.factors[tile.slots.start..]);
        let infinity = Vector16::splat(simd, f32::INFINITY);
        let mut query_minimums = [infinity; PANELS];
        for row in iter_rows(row_mask) {
            let mut bounds = [infinity; PANELS];
            for (panel, mask) in candidates[row].iter_mut().enumerate() {
                // Lanes outside `mask` hold stale sums, which may wrap.
                for (sum, bias) in sums[row][panel].iter_mut().zip(biases[panel].0) {
                    *sum = sum.wrapping_add(bias as i32);
                }
                bounds[panel] = leaves[panel]
                    .compute_relaxed_bounds(simd, &factors[row], &sums[row][panel])
                    .blend(*mask, infinity);
                *mask = bounds[panel].lt(thresholds.get_for_pairs(simd, row, panel));
                query_minimums[panel] = query_minimums[panel].min(bounds[panel]);
            }
            if PANELS > 1 {
                let minimums = &mut self.reference_minimums[tile.slots.start % CHUNK_ROWS + row];
                update_minimums(simd, minimums, bounds[0].min(bounds[PANELS - 1]));
            }
        }
        self.update_query_minimums(simd, tile, query_minimums);
    }

    #[inline(always)]
    fn update_query_minimums<S: Simd, const PANELS: usize>(
        &mut self,
        simd: S,
        tile: &MicroTile<PANELS>,
        bounds: [Vector16<f32, S>; PANELS],
    ) {
        for (minimums, bounds) in self.query_minimums.iter_mut().skip(tile.first_query_leaf).zip(bounds) {
            update_minimums(simd, minimums, bounds);
        }
    }

    /// Lowers each row's distance bound to the minimum that this stage has tracked, and resets the minimums.
    #[inline(always)]
    pub fn drain_minimums<S: Simd>(
        &mut self,
        simd: S,
        [reference_bounds, query_bounds]: [&mut ChunkValues; 2],
    ) {
        let infinity = Block::splat(f32::INFINITY);
        // Unlike `all`, a fold does not branch and so is vectorized.
        if as_flat(&self.query_minimums)
            .iter()
            .fold(true, |is_unused, &bound| is_unused & (bound == f32::INFINITY))
        {
            return;
        }
        for (bounds, minimums) in query_bounds.iter_mut().zip(&mut self.query_minimums) {
            update_minimums(simd, bounds, relaxed_to_distances(simd, &std::mem::replace(minimums, infinity)));
        }
        for (bounds, rows) in reference_bounds.iter_mut().zip(self.reference_minimums.chunks_exact_mut(LANES))
        {
            let mut minimums = infinity;
            for (minimum, lanes) in minimums.iter_mut().zip(rows) {
                *minimum = Vector16::load(simd, &std::mem::replace(lanes, infinity)).reduce_min();
            }
            update_minimums(simd, bounds, relaxed_to_distances(simd, &minimums));
        }
    }
}

/// Returns a bit for each reference that is in a candidate pair.
#[inline(always)]
pub(super) fn mask_candidate_rows<const PANELS: usize>(candidates: &CandidateMasks<PANELS>) -> u64 {
    let mut row_mask = 0;
    for (row, masks) in candidates.iter().enumerate() {
        row_mask |= u64::from(*masks != [0; PANELS]) << row;
    }
    row_mask
}

#[inline(always)]
pub(super) fn update_minimums<S: Simd>(simd: S, minimums: &mut Block<f32>, values: Vector16<f32, S>) {
    *minimums = values.min(Vector16::load(simd, minimums)).to_block();
}

/// Converts relaxed bounds to lower bounds on distances.
#[inline(always)]
pub(super) fn relaxed_to_distances<S: Simd>(simd: S, relaxed_bounds: &Block<f32>) -> Vector16<f32, S> {
    let non_negative = Vector16::load(simd, relaxed_bounds).max(Vector16::splat(simd, 0.0));
    (non_negative * Vector16::splat(simd, 1.0 / RELAXATION_FACTOR_UPPER)).sqrt()
}
