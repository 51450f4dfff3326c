//! The search of every group: scores for a part, the exact distance to its best row, and then to the rows
//! whose scores do not exclude them.

use super::storage::{MAX_PART_ROWS, Part, RowGroups, ScoreFactors};
use crate::index::brute::quantizer::{Codes, PanelCodes};
use crate::index::brute::storage::BruteForceIndex;
use crate::kernel::int8::{MICRO_TILE_ROWS, MicroTileSums};
use crate::kernel::margins::{MIN_THRESHOLD_RDIST, THRESHOLD_ERROR_FACTOR};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, mask_first_lanes, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// The leaves of queries in one matrix product.
const PANELS: usize = 2;

impl<T: Float> RowGroups<T> {
    /// Returns the smallest exact rdist from each of the transformed, row-major `queries` to each group, as
    /// one block per leaf of queries and group, in that order. The rdist is infinite for an empty group, and
    /// for the group that a query's entry of `skipped_groups` names.
    pub fn find_min_rdists(
        &self,
        index: &BruteForceIndex<T>,
        queries: &[T],
        skipped_groups: &[Option<usize>],
        control: &Control,
    ) -> Result<Vec<Block<T>>> {
        let (rows, quantizer) = (index.pad_rows(queries), &index.quantizer);
        let iter_rows = rows.chunks(index.blocks_per_row());
        let codes = quantizer.encode_with(iter_rows.len(), |output| quantizer.encode_rows(iter_rows, output));
        let panels = PanelCodes::new(&codes);
        let mut leaves: Vec<_> =
            (0..panels.factors.len()).map(|leaf| QueryLeaf::new(index, &rows, &codes, leaf)).collect();
        let mut min_rdists = vec![Block::splat(T::INFINITY); leaves.len() * self.groups.len()];
        let mut sums = vec![[[Block::default(); PANELS]; MICRO_TILE_ROWS]; MAX_PART_ROWS / MICRO_TILE_ROWS];
        let mut scores = vec![Block::default(); MAX_PART_ROWS];
        for (group, parts) in self.groups.iter().enumerate() {
            for (leaf, skipped_groups) in leaves.iter_mut().zip(skipped_groups.chunks(LANES)) {
                let lanes = skipped_groups.iter().enumerate().filter(|entry| *entry.1 == Some(group));
                leaf.start_group(
                    lanes.fold(mask_first_lanes(skipped_groups.len()), |mask, (lane, _)| mask ^ 1 << lane),
                );
            }
            for part in parts {
                for (first_leaf, leaves) in (0..).step_by(PANELS).zip(leaves.chunks_mut(PANELS)) {
                    if leaves.iter().any(|leaf| leaf.active_mask != 0) {
                        multiply_part(&panels, first_leaf, part, &mut sums);
                        for (panel, leaf) in
                            leaves.iter_mut().enumerate().filter(|entry| entry.1.active_mask != 0)
                        {
                            leaf.search_part(part, (&sums, panel), &mut scores[..part.slots.len()]);
                        }
                    }
                }
            }
            for (leaf, output) in leaves.iter().zip(min_rdists[group..].iter_mut().step_by(self.groups.len()))
            {
                *output = leaf.min_rdists;
            }
            control.check_cancelled()?;
        }
        Ok(min_rdists)
    }
}

fn multiply_part<T>(
    panels: &PanelCodes,
    first_leaf: usize,
    part: &Part<T>,
    sums: &mut [MicroTileSums<PANELS>],
) {
    for (start, sums) in (0..part.slots.len()).step_by(MICRO_TILE_ROWS).zip(sums) {
        panels.multiply(&part.codes, start..part.slots.len().min(start + MICRO_TILE_ROWS), first_leaf, sums);
    }
}

/// Up to 16 queries, and their state within one group.
struct QueryLeaf<'a, T> {
    index: &'a BruteForceIndex<T>,
    /// The padded queries, row-major.
    rows: &'a [Block<T>],
    /// The [`ScoreFactors`] of each query, multiplied by -2.
    scales: Block<f32>,
    max_norms: Block<f32>,
    errors: Block<f32>,
    active_mask: Mask,
    min_rdists: Block<T>,
}

impl<'a, T: Float> QueryLeaf<'a, T> {
    fn new(index: &'a BruteForceIndex<T>, rows: &'a [Block<T>], codes: &Codes, leaf: usize) -> Self {
        let rows = rows.chunks(LANES * index.blocks_per_row()).nth(leaf).unwrap_or_default();
        let (scales, max_norms, errors, active_mask, min_rdists) = Default::default();
        let mut queries = Self { index, rows, scales, max_norms, errors, active_mask, min_rdists };
        for (lane, factors) in codes.factors.iter().skip(leaf * LANES).take(LANES).enumerate() {
            let ScoreFactors { scale, max_norm, error, .. } = ScoreFactors::new(factors, 0.0);
            [queries.scales[lane], queries.max_norms[lane], queries.errors[lane]] =
                [scale, max_norm, error].map(|factor| -2.0 * factor);
        }
        queries
    }

    fn start_group(&mut self, active_mask: Mask) {
        (self.active_mask, self.min_rdists) = (active_mask, Block::splat(T::INFINITY));
    }

    /// Lowers `min_rdists` to the nearest rows of `part`, whose dot products are in `panel` of `sums`.
    fn search_part(
        &mut self,
        part: &Part<T>,
        sums: (&[MicroTileSums<PANELS>], usize),
        scores: &mut [Block<f32>],
    ) {
        let center_rdists = self.compute_rdists(&part.center, self.active_mask);
        with_simd!(simd => {
            let (min_scores, best_rows) = self.compute_scores(simd, part, sums, scores);
            let mut thresholds = self.compute_thresholds(simd, &center_rdists);
            // The row of the lowest score is usually the nearest, so it makes the thresholds final.
            for lane in iter_lanes(min_scores.lt(thresholds) & self.active_mask) {
                let row = best_rows[lane] as usize;
                self.refine_row(part.slots[row], 1 << lane);
                scores[row][lane] = f32::INFINITY;
            }
            thresholds = self.compute_thresholds(simd, &center_rdists);
            for (scores, &slot) in scores.iter().zip(&part.slots) {
                let lane_mask = Vector16::load(simd, scores).lt(thresholds) & self.active_mask;
                if lane_mask != 0 {
                    self.refine_row(slot, lane_mask);
                }
            }
        })
    }

    /// Writes the `scores` of each row of `part`. Returns each query's lowest score and its row.
    #[inline(always)]
    fn compute_scores<S: Simd>(
        &self,
        simd: S,
        part: &Part<T>,
        (sums, panel): (&[MicroTileSums<PANELS>], usize),
        scores: &mut [Block<f32>],
    ) -> (Vector16<f32, S>, Block<f32>) {
        let (scales, max_norms) = (Vector16::load(simd, &self.scales), Vector16::load(simd, &self.max_norms));
        let errors = Vector16::load(simd, &self.errors);
        let (mut min_scores, mut best_rows) =
            (Vector16::splat(simd, f32::INFINITY), Vector16::splat(simd, 0.0));
        let mut row = 0.0;
        for ((factors, sums), output) in part.factors.iter().zip(sums.as_flattened()).zip(scores) {
            // For quantized values x' and y', |x·y - x'·y'| <= |x - x'| |y'| + |x| |y - y'|.
            let mut score = errors
                .mul_add(Vector16::splat(simd, factors.max_norm), Vector16::splat(simd, factors.offset));
            score = max_norms.mul_add(Vector16::splat(simd, factors.error), score);
            score = (Vector16::from_i32(simd, &sums[panel]) * scales)
                .mul_add(Vector16::splat(simd, factors.scale), score);
            best_rows = score.select_lt(min_scores, Vector16::splat(simd, row), best_rows);
            (min_scores, *output, row) = (min_scores.min(score), score.to_block(), row + 1.0);
        }
        (min_scores, best_rows.to_block())
    }

    /// Returns the scores from which a row's exact rdist cannot be below `min_rdists`.
    #[inline(always)]
    fn compute_thresholds<S: Simd>(&self, simd: S, center_rdists: &Block<T>) -> Vector16<f32, S> {
        let (kernel, scale) = (self.index.kernel, self.index.quantizer.value_scale);
        let margin = THRESHOLD_ERROR_FACTOR * kernel.norm.max_relative_error::<T>(kernel.dim);
        let mut thresholds = Block::default();
        for ((threshold, min_rdist), center_rdist) in
            thresholds.iter_mut().zip(self.min_rdists.0).zip(center_rdists.0)
        {
            // An rdist that overflowed says nothing about the rows.
            let center_rdist = if center_rdist < T::INFINITY { center_rdist.to_f64() } else { 0.0 };
            let difference = min_rdist.to_f64() * (1.0 + margin) - center_rdist * (1.0 - margin);
            *threshold = ((difference + MIN_THRESHOLD_RDIST * T::MIN_POSITIVE) * scale * scale) as f32;
        }
        // The margin of the scores covers the rounding to float32. A score of minus infinity must pass.
        Vector16::load(simd, &thresholds).max(Vector16::splat(simd, f32::MIN))
    }

    #[inline(always)]
    fn refine_row(&mut self, slot: u32, lane_mask: Mask) {
        let rdists = self.compute_rdists(self.index.row(slot as usize), lane_mask);
        for lane in iter_lanes(lane_mask) {
            self.min_rdists[lane] = self.min_rdists[lane].min_of(rdists[lane]);
        }
    }

    /// Returns the exact rdists from `row` to the queries in `lane_mask`.
    #[inline(never)]
    fn compute_rdists(&self, row: &[Block<T>], lane_mask: Mask) -> Block<T> {
        with_simd!(simd => {
            self.index.kernel.compute_one_to_many(simd, row, lane_mask, #[inline(always)] |lane| &self.rows[lane * row.len()..][..row.len()])
        })
    }
}
