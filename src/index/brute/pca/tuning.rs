//! Selection of the fastest component counts, by simulating the filter for a few probe rows against a sample.
//!
//! The selection affects only speed. `benches/compare/high_dimensions.py` and `limits.py` set the constants.

use rayon::prelude::*;

use crate::index::brute::tile::SINGLE_PAIR_COST;
use crate::kernel::as_flat;
use crate::kernel::sgemm::{MIN_GEMM_COLUMNS, axpy, dot, par_gemm, transpose};

/// Component counts are multiples of this.
pub(super) const COMPONENT_STEP: usize = MIN_GEMM_COLUMNS;
pub(super) const PROBE_COUNT: usize = 2 * MIN_GEMM_COLUMNS;

/// The typical number of rows within a row's search threshold.
const NEIGHBOR_COUNT: usize = 40;
/// The real pass rate over the simulated one: either row's threshold counts, and quantization adds to both.
const PASS_RATE_FACTOR: f32 = 1.3;
/// The median residual is taken over one pair in this many. It is coprime to [`PROBE_COUNT`].
const MEDIAN_STRIDE: usize = 31;

/// A filter is built only if its estimated cost is below this fraction of a search without it.
const MAX_RELATIVE_COST: f32 = 0.85;
/// The cost of projecting a row on one component, in int8 pairs per row of the index: float32 products cost
/// four times as much, and a symmetric search multiplies only half of the pairs.
const PROJECTION_COST: f32 = 8.0;
/// Between separated clusters, weak bounds make each Borůvka round search all rows again. The number of such
/// searches is this multiple of the median residual, up to [`MAX_REPEATED_SEARCHES`].
const REPEATED_SEARCHES_PER_RESIDUAL: f32 = 60.0;
const MAX_REPEATED_SEARCHES: f32 = 6.0;

/// The smallest filter is added as a first stage if it is below both of these. It then rejects whole
/// micro-tiles, with bounds that are tight enough for later searches.
const MAX_FIRST_STAGE_PASS_RATE: f32 = 0.12;
const MAX_FIRST_STAGE_RESIDUAL: f32 = 0.25;
/// Below this mean residual, the residual norm adds more rounding error than it tightens the bounds.
const MIN_USEFUL_RESIDUAL: f32 = 0.04;

/// A probe's cluster is separated if its sorted squared distances have a gap of this fraction of their upper
/// quartile.
const MIN_SEPARATION_GAP: f32 = 0.15;
/// The fraction of probes that appear separated in data with no clusters.
const CHANCE_SEPARATED_FRACTION: f32 = 0.1;

pub(super) struct PcaTuner<'a> {
    /// Centered and row-major, like `probes`.
    pub sample: &'a [f32],
    pub probes: &'a [f32],
    /// The rows of the index.
    pub row_count: usize,
    /// From [`estimate_separated_fraction`].
    pub separated_fraction: f32,
}

/// The simulated behavior of one filter. A *residual* is the fraction of a squared distance that it omits.
#[derive(Clone, Copy)]
struct FilterEstimate {
    component_count: usize,
    /// The fraction of the pairs that it does not reject.
    pass_rate: f32,
    mean_residual: f32,
    median_residual: f32,
}

impl PcaTuner<'_> {
    /// Returns the numbers of leading `components` for up to two filters, in descending order, each with its
    /// typical residual norm if the filter should use that.
    pub fn select_dims(&self, components: &[f32]) -> Vec<(usize, Option<f32>)> {
        let rdists = compute_probe_rdists(self.sample, self.probes);
        let estimates = self.simulate_filters(components, &rdists);
        let costs = estimates.iter().map(|&estimate| (self.estimate_cost(estimate), estimate));
        let fastest = costs
            .filter(|entry| entry.0 < MAX_RELATIVE_COST)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|entry| entry.1);
        let first_stage = estimates.first().copied().filter(|smallest| {
            smallest.pass_rate < MAX_FIRST_STAGE_PASS_RATE
                && smallest.median_residual < MAX_FIRST_STAGE_RESIDUAL
                && self.separated_fraction < CHANCE_SEPARATED_FRACTION
                && fastest.is_some_and(|fastest| fastest.component_count > smallest.component_count)
        });
        // The mean squared distance between two residuals is twice their mean squared norm.
        let estimate_norm = |residual: f32| {
            (residual > MIN_USEFUL_RESIDUAL).then(|| (0.5 * residual * compute_mean(&rdists)).sqrt())
        };
        let selected = fastest.into_iter().chain(first_stage);
        selected.map(|estimate| (estimate.component_count, estimate_norm(estimate.mean_residual))).collect()
    }

    fn dim(&self) -> usize {
        self.probes.len() / PROBE_COUNT
    }

    /// Returns the cost of a search with this filter, relative to one without.
    fn estimate_cost(&self, estimate: FilterEstimate) -> f32 {
        let component_count = estimate.component_count as f32;
        let filter_cost =
            component_count / self.dim() as f32 + PROJECTION_COST * component_count / self.row_count as f32;
        let repeated_cost = (self.separated_fraction - CHANCE_SEPARATED_FRACTION).max(0.0)
            * (REPEATED_SEARCHES_PER_RESIDUAL * estimate.median_residual).clamp(0.0, MAX_REPEATED_SEARCHES);
        filter_cost + estimate.pass_rate * SINGLE_PAIR_COST as f32 + repeated_cost
    }

    /// Simulates a filter for each multiple of [`COMPONENT_STEP`] of the `components`. `rdists` holds the true
    /// squared distances from the sample to the probes.
    fn simulate_filters(&self, components: &[f32], rdists: &[f32]) -> Vec<FilterEstimate> {
        let (max_components, weights) = (components.len() / self.dim(), transpose(components, self.dim()));
        let rank = NEIGHBOR_COUNT * (rdists.len() / PROBE_COUNT) / self.row_count;
        let thresholds: Vec<f32> =
            (0..PROBE_COUNT).into_par_iter().map(|probe| sort_probe_rdists(rdists, probe)[rank]).collect();
        let projected = [self.sample, self.probes].map(|rows| par_gemm(rows, &weights, max_components));
        let (mut bounds, mean_rdist) = (vec![0.0; rdists.len()], compute_mean(rdists));
        let add_components = |component_count: usize| {
            let [sample, probes] = projected.each_ref().map(|rows| -> Vec<f32> {
                let rows = as_flat(rows).chunks(max_components);
                rows.flat_map(|row| &row[component_count - COMPONENT_STEP..component_count])
                    .copied()
                    .collect()
            });
            axpy(&mut bounds, 1.0, &compute_probe_rdists(&sample, &probes));
            let count_passes = |row: &[f32]| {
                row.iter().zip(&thresholds).filter(|(bound, threshold)| bound <= threshold).count()
            };
            let pass_count: usize = bounds.chunks(PROBE_COUNT).map(count_passes).sum();
            let mut residuals: Vec<f32> = bounds
                .iter()
                .zip(rdists)
                .step_by(MEDIAN_STRIDE)
                .map(|(bound, rdist)| 1.0 - bound / rdist)
                .collect();
            let middle = residuals.len() / 2;
            FilterEstimate {
                component_count,
                pass_rate: PASS_RATE_FACTOR * pass_count as f32 / bounds.len() as f32,
                mean_residual: 1.0 - compute_mean(&bounds) / mean_rdist,
                median_residual: *residuals.select_nth_unstable_by(middle, f32::total_cmp).1,
            }
        };
        (COMPONENT_STEP..=max_components).step_by(COMPONENT_STEP).map(add_components).collect()
    }
}

/// Returns the fraction of `probes` in well-separated clusters, which show as a gap in their distances to
/// `sample`.
pub(super) fn estimate_separated_fraction(sample: &[f32], probes: &[f32]) -> f32 {
    let rdists = compute_probe_rdists(sample, probes);
    let is_separated = |&probe: &usize| {
        let sorted = sort_probe_rdists(&rdists, probe);
        // The nearest row may be a duplicate, and the farthest quarter may be outliers.
        let quartile = sorted.len() * 3 / 4;
        sorted[1..quartile].windows(2).any(|pair| pair[1] - pair[0] > MIN_SEPARATION_GAP * sorted[quartile])
    };
    (0..PROBE_COUNT).into_par_iter().filter(is_separated).count() as f32 / PROBE_COUNT as f32
}

/// Returns the matrix of squared distances with one row for each of `rows` and one column for each probe.
fn compute_probe_rdists(rows: &[f32], probes: &[f32]) -> Vec<f32> {
    let dim = probes.len() / PROBE_COUNT;
    let probe_norms: Vec<f32> = probes.chunks(dim).map(|probe| dot(probe, probe)).collect();
    let mut matrix = as_flat(&par_gemm(rows, &transpose(probes, dim), PROBE_COUNT)).to_vec();
    for (entries, row) in matrix.chunks_mut(PROBE_COUNT).zip(rows.chunks(dim)) {
        let row_norm = dot(row, row);
        entries
            .iter_mut()
            .zip(&probe_norms)
            .for_each(|(entry, probe_norm)| *entry = row_norm + probe_norm - 2.0 * *entry);
    }
    matrix
}

/// Returns the column of `rdists` for `probe` in ascending order.
fn sort_probe_rdists(rdists: &[f32], probe: usize) -> Vec<f32> {
    let mut column: Vec<f32> =
        rdists.iter().skip(probe).step_by(PROBE_COUNT).map(|rdist| rdist.abs()).collect();
    column.sort_unstable_by_key(|rdist| rdist.to_bits());
    column
}

/// Divides before it adds, because the sum could overflow.
fn compute_mean(values: &[f32]) -> f32 {
    values.iter().map(|value| value / values.len() as f32).sum()
}
