//! Approximate principal components of a sample of the rows. Their accuracy affects only speed; the bounds
//! require only that the projection's operator norm is at most 1.

use rayon::prelude::*;

use super::tuning::{COMPONENT_STEP, PROBE_COUNT, PcaTuner, estimate_separated_fraction};
use crate::index::brute::quantizer::Quantizer;
use crate::kernel::margins::bound_gram_error;
use crate::kernel::sgemm::{axpy, dot, par_gemm, transpose};
use crate::kernel::{Block, Float, LANES, as_flat, as_flat_mut, par_fill, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// With fewer rows, or fewer columns, a PCA filter saves less time than it takes to build.
const MIN_ROWS: usize = 8192;
const MIN_DIM: usize = 4 * COMPONENT_STEP;
/// The error margins assume these two limits.
const MAX_DIM: usize = 8192;
const MAX_COMPONENTS: usize = 256;
/// Keeps the cost of projecting small relative to the all-pairs search.
const MIN_ROWS_PER_COMPONENT: usize = 96;

/// The training sample has one row in this many, within the two limits below. A larger sample yields tighter
/// bounds and takes longer.
const TRAINING_STRIDE: usize = 12;
const MAX_TRAINING_VALUES: usize = 1 << 21;
const MAX_TRAINING_ROWS: usize = 4096;
/// The rows that the tuner compares its probes with.
const TUNING_ROWS: usize = 8 * PROBE_COUNT;
/// The minimum rows per task in the loops over a sample. Smaller tasks cost more to schedule.
const SAMPLE_TASK_ROWS: usize = 64;

/// More steps of subspace iteration cost more than their tighter bounds save.
const ITERATION_COUNT: usize = 2;
/// Each round of [`mix_components`] spreads a component over twice as many.
const MIX_ROUNDS: usize = 4;
/// A unit vector that orthogonalization shrinks below this squared norm has lost precision to cancellation,
/// and is orthogonalized again, at most [`MAX_ORTHOGONALIZATIONS`] times in all.
const MIN_ORTHOGONAL_SQUARED_NORM: f32 = 0.01;
const MAX_ORTHOGONALIZATIONS: usize = 3;
/// A vector with a smaller squared norm is treated as zero, because the sum may have underflowed.
const MIN_SQUARED_NORM: f32 = 1e-30;

/// A projection whose last component is 0, and so is free to hold the residual norm.
#[derive(Clone)]
pub(super) struct PcaBasis {
    pub component_count: usize,
    /// A matrix with one row per column of the data and one column per component.
    pub weights: Vec<Block<f32>>,
    /// The typical norm of the part of a row that the projection omits, if that is large enough to be useful.
    pub residual_norm: Option<f32>,
}

/// Returns the bases of the filters that are expected to save time, in descending order of component count.
pub(super) fn fit_bases<T: Float>(
    quantizer: &Quantizer<T>,
    rows: &[Block<T>],
    control: &Control,
) -> Result<Vec<PcaBasis>> {
    let (dim, row_count) = (quantizer.blocks_per_row() * LANES, rows.len() / quantizer.blocks_per_row());
    if row_count < MIN_ROWS || !(MIN_DIM..=MAX_DIM).contains(&dim) {
        return Ok(Vec::new());
    }
    let max_components = (dim / 2).min(row_count / MIN_ROWS_PER_COMPONENT).min(MAX_COMPONENTS)
        / COMPONENT_STEP
        * COMPONENT_STEP;
    let training_count = (row_count / TRAINING_STRIDE).min(MAX_TRAINING_VALUES / dim);
    let training_count =
        training_count.clamp(2 * max_components, MAX_TRAINING_ROWS).next_multiple_of(4 * LANES);
    // The three samples start at different rows, so that they share few.
    let training_rows = sample_rows(quantizer, rows, training_count, 0);
    let tuning_rows = sample_rows(quantizer, rows, TUNING_ROWS, 1);
    let probes = sample_rows(quantizer, rows, PROBE_COUNT, row_count / (2 * TUNING_ROWS));
    let separated_fraction = estimate_separated_fraction(as_flat(&training_rows), as_flat(&probes));
    let components = compute_components(training_rows, dim, max_components, control)?;
    let tuner =
        PcaTuner { sample: as_flat(&tuning_rows), probes: as_flat(&probes), row_count, separated_fraction };
    let build_basis = |(component_count, residual_norm)| PcaBasis {
        component_count,
        weights: build_weights(&components, dim, component_count),
        residual_norm,
    };
    Ok(tuner.select_dims(&components).into_iter().map(build_basis).collect())
}

/// Returns the [`PcaBasis::weights`] for the first `component_count - 1` of the row-major `components`.
fn build_weights(components: &[f32], dim: usize, component_count: usize) -> Vec<Block<f32>> {
    let mut components = components[..component_count * dim].to_vec();
    mix_components(&mut components[..(component_count - 2) * dim], dim);
    components[(component_count - 1) * dim..].fill(0.0);
    // By Gershgorin's theorem, the squared operator norm is at most the largest absolute row sum of the Gram
    // matrix. Dividing by its root keeps the bounds valid even if the components are not orthonormal.
    let mut weights = transpose(&components, dim);
    let gram = par_gemm(&components, &weights, component_count);
    let row_sums =
        as_flat(&gram).chunks(component_count).map(|row| row.iter().map(|value| value.abs()).sum());
    let factor = 1.0 / (row_sums.fold(1.0, f32::max) * bound_gram_error(dim, component_count)).sqrt();
    as_flat_mut(&mut weights).iter_mut().for_each(|weight| *weight *= factor);
    weights
}

/// Returns `sample_count` evenly spaced rows from `first_row` on, centered and in bound units.
fn sample_rows<T: Float>(
    quantizer: &Quantizer<T>,
    rows: &[Block<T>],
    sample_count: usize,
    first_row: usize,
) -> Vec<Block<f32>> {
    let blocks_per_row = quantizer.blocks_per_row();
    let stride = rows.len() / blocks_per_row / sample_count;
    let mut sample = par_fill(Block::default(), sample_count * blocks_per_row);
    sample.par_chunks_mut(blocks_per_row).enumerate().with_min_len(SAMPLE_TASK_ROWS).for_each(
        |(index, output)| {
            let row = &rows[(first_row + index * stride) * blocks_per_row..][..blocks_per_row];
            with_simd!(simd => quantizer.center_row(simd, row, output));
        },
    );
    sample
}

/// Returns `component_count` orthonormal row vectors by subspace iteration. The first `k` of them approximately
/// span the `k` leading principal components of `sample`.
pub(crate) fn compute_components(
    mut sample: Vec<Block<f32>>,
    dim: usize,
    component_count: usize,
    control: &Control,
) -> Result<Vec<f32>> {
    // With unit norm, an outlier has no more influence than any other row.
    as_flat_mut(&mut sample)
        .par_chunks_mut(dim)
        .with_min_len(4 * SAMPLE_TASK_ROWS)
        .for_each(normalize_vector);
    let stride = sample.len() * LANES / dim / component_count;
    let mut components: Vec<f32> =
        as_flat(&sample).chunks(dim).step_by(stride).take(component_count).flatten().copied().collect();
    for _ in 0..ITERATION_COUNT {
        let projected = par_gemm(as_flat(&sample), &transpose(&components, dim), component_count);
        components =
            as_flat(&par_gemm(as_flat(&transpose(as_flat(&projected), component_count)), &sample, dim))
                .to_vec();
        orthonormalize_rows(&mut components, dim);
        control.check_cancelled()?;
    }
    Ok(components)
}

/// Rotates an even number of `components` within their span by butterfly steps, so that a row's coordinates
/// have similar magnitudes and quantize well.
fn mix_components(components: &mut [f32], dim: usize) {
    for _ in 0..MIX_ROUNDS {
        let previous = components.to_vec();
        let (first_half, second_half) = previous.split_at(previous.len() / 2);
        for (index, component) in components.chunks_mut(dim).enumerate() {
            let (sign, start) = (if index % 2 == 0 { 1.0 } else { -1.0 }, index / 2 * dim);
            for ((value, first), second) in
                component.iter_mut().zip(&first_half[start..]).zip(&second_half[start..])
            {
                *value = (first + sign * second) * std::f32::consts::FRAC_1_SQRT_2;
            }
        }
    }
}

/// Applies the modified Gram-Schmidt process to the rows of `matrix`.
fn orthonormalize_rows(matrix: &mut [f32], dim: usize) {
    for start in (0..matrix.len()).step_by(dim) {
        let (earlier_rows, row) = matrix[..start + dim].split_at_mut(start);
        for _ in 0..MAX_ORTHOGONALIZATIONS {
            normalize_vector(row);
            earlier_rows.chunks(dim).for_each(|earlier| axpy(row, -dot(row, earlier), earlier));
            if dot(row, row) > MIN_ORTHOGONAL_SQUARED_NORM {
                break;
            }
        }
        normalize_vector(row);
    }
}

fn normalize_vector(vector: &mut [f32]) {
    let squared_norm = dot(vector, vector);
    let factor = if squared_norm > MIN_SQUARED_NORM { 1.0 / squared_norm.sqrt() } else { 0.0 };
    vector.iter_mut().for_each(|value| *value *= factor);
}
