//! A partition of the rows into cells around pivots, as in an inverted file.
//!
//! Slots are ordered by cell, with similar cells adjacent, so that thresholds fall early and whole tiles can
//! be skipped. The order affects the speed of an exact search, never its result.

use std::ops::Range;

use rayon::prelude::*;

use super::quantizer::{Codes, PanelCodes};
use crate::kernel::{Block, LANES, Simd, Vector16, iter_lanes, mask_first_lanes, with_simd};
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;
use crate::util::random::hash_index;

/// The average rows per cell. Assigning the rows costs `2 / CELL_ROWS` of an all-pairs search.
const CELL_ROWS: usize = 96;
/// The pivot count is doubled up to this many, because a small cluster with no pivot is scattered over many
/// tiles.
const MAX_DOUBLED_PIVOTS: usize = 768;
/// Limits the quadratic cost of selecting and ordering the pivots.
const MAX_PIVOTS: usize = 4096;
/// The rows that are sampled for each pivot. More cover the clusters more evenly, at quadratic cost.
const SAMPLES_PER_PIVOT: usize = 3;
/// The weight in a pivot's score of its squared distance to the later samples, which is large for outliers.
const OUTLIER_PENALTY: f32 = 0.5;
/// When the pivots are ordered, the weight of each pivot relative to the one after it.
const HISTORY_DECAY: f32 = 0.7;

pub(super) struct CoarseQuantizer {
    pivots: PanelCodes,
    /// The first slot of each cell, followed by the slot count.
    cell_starts: Vec<usize>,
}

impl CoarseQuantizer {
    /// Partitions the first `row_count` rows of `codes` into cells, each of the rows nearest to one pivot. Also
    /// returns the position in `codes` of each slot's row: sorted by cell, and then by distance to the pivot.
    pub fn new(codes: &Codes, row_count: usize, seed: u64, control: &Control) -> Result<(Self, Vec<u32>)> {
        let cell_count = select_cell_count(row_count);
        let sample_count = row_count.min(SAMPLES_PER_PIVOT * cell_count);
        // One random row from each of `sample_count` equal ranges, in random order.
        let mut samples: Vec<usize> = (0..sample_count)
            .map(|index| {
                index * row_count / sample_count + hash_index(seed, index) % (row_count / sample_count)
            })
            .collect();
        samples.sort_by_key(|&row| hash_index(!seed, row));
        let pivot_rows = select_pivots(codes, samples, cell_count, control)?;
        let pivot_order = order_pivots(&codes.gather(pivot_rows.iter().copied()), cell_count);
        let pivots = PanelCodes::new(&codes.gather(pivot_order.into_iter().map(|pivot| pivot_rows[pivot])));

        let assign_leaf = |start: usize| {
            control
                .check_cancelled()
                .map(|()| with_simd!(simd => find_nearest_pivots(simd, &pivots, codes, start)))
        };
        let assignments: Vec<_> =
            (0..row_count).into_par_iter().step_by(LANES).map(assign_leaf).collect::<Result<_>>()?;
        let get_assignment = |row: &u32| assignments.as_flattened()[*row as usize];
        let mut positions: Vec<u32> = (0..row_count as u32).collect();
        positions.par_sort_by_key(|row| (get_assignment(row).0, get_assignment(row).1.max(0.0).to_bits()));
        let find_start = |cell| positions.partition_point(|row| get_assignment(row).0 < cell);
        Ok((Self { pivots, cell_starts: (0..=cell_count as u32).map(find_start).collect() }, positions))
    }

    /// Whether a new partition of `row_count` rows would have at least twice as many cells.
    pub fn needs_retraining(&self, row_count: usize) -> bool {
        select_cell_count(row_count) >= 2 * (self.cell_starts.len() - 1)
    }

    /// Appends each of the first `row_count` rows of `codes` to the cell of its nearest pivot. Also returns the
    /// source of each slot: a slot of `self`, or their count plus a position in `codes`.
    pub fn extend_cells(&self, codes: &Codes, row_count: usize) -> (Self, Vec<u32>) {
        let assign_leaf =
            |start: usize| with_simd!(simd => find_nearest_pivots(simd, &self.pivots, codes, start));
        let assignments: Vec<_> = (0..row_count).into_par_iter().step_by(LANES).map(assign_leaf).collect();
        let cell_count = self.cell_starts.len() - 1;
        let new_sources = Csr::group_by_index(cell_count, || {
            let cells =
                assignments.as_flattened()[..row_count].iter().map(|assignment| assignment.0 as usize);
            cells.zip(self.cell_starts[cell_count] as u32..)
        });
        let (mut sources, mut cell_starts) = (Vec::new(), vec![0]);
        for (cell, slots) in self.cell_starts.windows(2).enumerate() {
            sources.extend(slots[0] as u32..slots[1] as u32);
            sources.extend(&new_sources[cell]);
            cell_starts.push(sources.len());
        }
        (Self { pivots: self.pivots.clone(), cell_starts }, sources)
    }

    /// Returns the slots of the cells nearest to the first `query_count` of `queries`: each query's nearest,
    /// then each query's second nearest, and so on. `probe_count` is in cells of [`CELL_ROWS`] rows.
    pub fn find_nearest_cells(
        &self,
        queries: &Codes,
        query_count: usize,
        probe_count: usize,
    ) -> Vec<Range<usize>> {
        let cell_count = self.cell_starts.len() - 1;
        let slot_count = self.cell_starts[cell_count].max(1);
        let probe_count =
            (probe_count * cell_count * CELL_ROWS / slot_count).max(probe_count).min(cell_count);
        let mut nearest = vec![vec![(f32::INFINITY, 0); probe_count]; query_count];
        with_simd!(simd => {
            visit_pivots(simd, &self.pivots, queries, 0..query_count, #[inline(always)] |query, leaf, rdists| {
                let nearest = &mut nearest[query];
                for lane in iter_lanes(rdists.lt(Vector16::splat(simd, nearest[probe_count - 1].0))) {
                    let entry = (rdists.to_block()[lane], leaf * LANES + lane);
                    nearest.insert(nearest.partition_point(|other| *other < entry), entry);
                    nearest.pop();
                }
            });
        });
        let cells = (0..probe_count).flat_map(|rank| nearest.iter().map(move |nearest| nearest[rank].1));
        cells.map(|cell| self.cell_starts[cell]..self.cell_starts[cell + 1]).collect()
    }
}

fn select_cell_count(row_count: usize) -> usize {
    // Small inputs get twice the usual number of cells.
    let doubled_count = (2 * row_count / CELL_ROWS).min(MAX_DOUBLED_PIVOTS);
    row_count.div_ceil(CELL_ROWS).max(doubled_count).min(MAX_PIVOTS)
}

/// Returns the `pivot_count` of `samples` with the highest [scores](score_pivots), so that few clusters get two
/// pivots while others get none.
fn select_pivots(
    codes: &Codes,
    samples: Vec<usize>,
    pivot_count: usize,
    control: &Control,
) -> Result<Vec<usize>> {
    let sample_codes = codes.gather(samples.iter().copied());
    let panels = PanelCodes::new(&sample_codes);
    let score_leaf = |start: usize| {
        control
            .check_cancelled()
            .map(|()| with_simd!(simd => score_pivots(simd, &panels, &sample_codes, start)))
    };
    let scores: Vec<_> =
        (0..samples.len()).into_par_iter().step_by(LANES).map(score_leaf).collect::<Result<_>>()?;
    let mut scored_rows: Vec<_> = scores.into_flattened().into_iter().zip(samples).collect();
    scored_rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(scored_rows.into_iter().take(pivot_count).map(|(_, row)| row).collect())
}

/// Scores sixteen `samples` from `start` on: the squared distance to the nearest earlier sample, minus
/// [`OUTLIER_PENALTY`] times that to the nearest later one. `panels` holds all samples.
#[inline(always)]
fn score_pivots<S: Simd>(simd: S, panels: &PanelCodes, samples: &Codes, start: usize) -> [f32; LANES] {
    let mut minimums = [[Block::splat(f32::MAX); 2]; LANES];
    visit_pivots(
        simd,
        panels,
        samples,
        start..start + LANES,
        #[inline(always)]
        |query, leaf, rdists| {
            let mask_before = |sample: usize| mask_first_lanes(sample.saturating_sub(leaf * LANES));
            let masks = [mask_before(start + query), !mask_before(start + query + 1)];
            for (minimums, mask) in minimums[query].iter_mut().zip(masks) {
                let previous = Vector16::load(simd, minimums);
                *minimums = rdists.min(previous).blend(mask, previous).to_block();
            }
        },
    );
    let reduce_min = |block: Block<f32>| block.into_iter().fold(f32::MAX, f32::min);
    minimums.map(|[earlier, later]| reduce_min(earlier) - OUTLIER_PENALTY * reduce_min(later))
}

/// Calls `visit(query, leaf, rdists)` with the quantized squared distances from each of up to sixteen `rows` of
/// `codes` to each leaf of `pivots`. `query` counts from `rows.start`.
#[inline(always)]
fn visit_pivots<S: Simd>(
    simd: S,
    pivots: &PanelCodes,
    codes: &Codes,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, usize, Vector16<f32, S>),
) {
    let mut sums = [[Block::default(); 2]; LANES];
    for first_leaf in (0..pivots.factors.len()).step_by(2) {
        pivots.multiply(codes, rows.clone(), first_leaf, &mut sums);
        for (query, (sums, factors)) in sums.iter().zip(&codes.factors[rows.clone()]).enumerate() {
            for (leaf, sums) in (first_leaf..).zip(sums) {
                visit(query, leaf, pivots.factors[leaf].compute_quantized_rdists(simd, factors, sums));
            }
        }
    }
}

/// Returns the nearest pivot and its squared distance for sixteen rows of `codes` from `start` on.
#[inline(always)]
fn find_nearest_pivots<S: Simd>(
    simd: S,
    pivots: &PanelCodes,
    codes: &Codes,
    start: usize,
) -> [(u32, f32); LANES] {
    let mut nearest = [(0, f32::INFINITY); LANES];
    visit_pivots(
        simd,
        pivots,
        codes,
        start..start + LANES,
        #[inline(always)]
        |query, leaf, rdists| {
            if rdists.lt(Vector16::splat(simd, nearest[query].1)) != 0 {
                let min_rdist = rdists.reduce_min();
                let lane = rdists.eq(Vector16::splat(simd, min_rdist)).trailing_zeros();
                nearest[query] = ((leaf * LANES) as u32 + lane, min_rdist);
            }
        },
    );
    nearest
}

/// Orders the pivots greedily: the next is the one with the smallest exponentially weighted sum of squared
/// distances to those before it. Such a path finishes a cluster before it leaves it.
fn order_pivots(pivots: &Codes, pivot_count: usize) -> Vec<usize> {
    let panels = PanelCodes::new(pivots);
    let leaf_count = panels.factors.len();
    let mut rdist_matrix = vec![Block::splat(0.0); pivots.factors.len() * leaf_count];
    rdist_matrix.par_chunks_mut(LANES * leaf_count.max(1)).enumerate().for_each(|(task, output)| {
        let rows = task * LANES..(task + 1) * LANES;
        with_simd!(simd => visit_pivots(simd, &panels, pivots, rows, #[inline(always)] |query, leaf, rdists| {
            output[query * leaf_count + leaf] = rdists.to_block();
        }))
    });
    let mut pending: Vec<(usize, f32)> = (0..pivot_count).map(|pivot| (pivot, 0.0)).collect();
    let (mut path, mut next_index) = (Vec::new(), 0);
    while !pending.is_empty() {
        let (pivot, mut min_cost) = (pending.swap_remove(next_index).0, f32::INFINITY);
        path.push(pivot);
        next_index = 0;
        for (index, (other, cost)) in pending.iter_mut().enumerate() {
            *cost = *cost * HISTORY_DECAY + rdist_matrix[pivot * leaf_count + *other / LANES][*other % LANES];
            if *cost < min_cost {
                (min_cost, next_index) = (*cost, index);
            }
        }
    }
    path
}
