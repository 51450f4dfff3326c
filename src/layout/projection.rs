//! Centered float32 copies of the rows, and their principal components as the initial positions.

use rayon::prelude::*;

use super::rows::{BATCH_ROWS, LayoutRows};
use crate::index::{compute_components, estimate_medians};
use crate::kernel::sgemm::{MIN_GEMM_COLUMNS, gemm, transpose};
use crate::kernel::{Block, LANES, as_flat, as_flat_mut, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::random::hash_index;

/// The rows from which the center, the scale and the principal components are estimated.
const SAMPLE_ROWS: usize = 512;
/// Scaled values are clamped to this magnitude, so that the squared norm of an outlier is finite.
const MAX_SCALED_VALUE: f64 = 1e6;
/// The median absolute value of a standard normal variable.
const NORMAL_MEDIAN_MAGNITUDE: f32 = 0.6745;
/// Initial positions are clamped to this magnitude, from which an outlier still reaches its neighbors.
const MAX_INITIAL_POSITION: f32 = 8.0;
/// The width of the uniform noise on the initial positions, which separates rows with the same projection.
const JITTER_WIDTH: f32 = 1e-2;

/// Subtracts a robust center from the transformed rows, and scales a typical row's largest value to 1.
pub(super) struct Normalizer {
    center: Vec<Block<f64>>,
    scale: f64,
}

impl Normalizer {
    /// Estimates the center and scale from the first of `rows`, which must not be empty.
    pub fn new(source: LayoutRows, rows: &[u32]) -> Self {
        let (rows, blocks_per_row) = (&rows[..rows.len().min(SAMPLE_ROWS)], source.dim().div_ceil(LANES));
        let mut sample = vec![Block::default(); rows.len() * blocks_per_row];
        source.write_rows(rows, as_flat_mut(&mut sample), blocks_per_row * LANES);
        let center = estimate_medians::<f64>(&sample, blocks_per_row);
        let find_max_offset = |row: &[Block<f64>]| {
            as_flat(row)
                .iter()
                .zip(as_flat(&center))
                .fold(0.0, |max: f64, (value, center)| max.max((value - center).abs()))
        };
        let scale = 1.0 / find_median(sample.chunks(blocks_per_row).map(find_max_offset));
        Self { center, scale: scale.min(f64::MAX) }
    }

    /// Writes the normalized `rows` to `output`, at equal strides of at least their blocks.
    pub fn write_rows(&self, source: LayoutRows, rows: &[u32], output: &mut [Block<f32>]) {
        let mut transformed = vec![Block::<f64>::default(); self.center.len()];
        let stride = output.len().checked_div(rows.len()).unwrap_or(1);
        for (&row, output) in rows.iter().zip(output.chunks_mut(stride)) {
            source.write_rows(&[row], as_flat_mut(&mut transformed), self.center.len() * LANES);
            let values = as_flat(&transformed).iter().zip(as_flat(&self.center));
            with_simd!(_ => for (output, (value, center)) in as_flat_mut(output).iter_mut().zip(values) {
                *output = ((value - center) * self.scale).clamp(-MAX_SCALED_VALUE, MAX_SCALED_VALUE) as f32;
            });
        }
    }
}

/// Returns the median of the positive `values`, or 1 if there are none.
fn find_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.filter(|&value| value > 0.0).collect();
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(1.0)
}

/// Projects `rows` on `component_count` principal components of `sample_rows`, and scales the first to a standard
/// deviation of about 1. The result is row-major, and padded with zeros to `stride` values per row.
pub(super) fn compute_initial_positions(
    source: LayoutRows,
    normalizer: &Normalizer,
    [sample_rows, rows]: [&[u32]; 2],
    [component_count, stride]: [usize; 2],
    control: &Control,
) -> Result<Vec<f32>> {
    control.begin_stage("initial positions", rows.len())?;
    let dim = source.dim().next_multiple_of(LANES).max(MIN_GEMM_COLUMNS);
    let gather_normalized = |rows: &[u32]| {
        let mut values = vec![Block::default(); rows.len() * dim / LANES];
        normalizer.write_rows(source, rows, &mut values);
        values
    };
    let sample =
        gather_normalized(&sample_rows.iter().copied().cycle().take(SAMPLE_ROWS).collect::<Vec<_>>());
    let weights = transpose(&compute_components(sample.clone(), dim, MIN_GEMM_COLUMNS, control)?, dim);
    let project_rows = |values: &[Block<f32>]| {
        let mut projected = vec![Block::default(); values.len() * MIN_GEMM_COLUMNS / dim];
        gemm(as_flat(values), &weights, MIN_GEMM_COLUMNS, &mut projected);
        projected
    };
    let magnitudes = project_rows(&sample)
        .into_iter()
        .step_by(MIN_GEMM_COLUMNS / LANES)
        .map(|block| block[0].abs().into());
    let scale = NORMAL_MEDIAN_MAGNITUDE / (find_median(magnitudes) as f32).max(f32::EPSILON);

    let mut positions = vec![0.0; rows.len() * stride];
    let tasks = positions.par_chunks_mut(BATCH_ROWS * stride).zip(rows.par_chunks(BATCH_ROWS)).enumerate();
    tasks.try_for_each(|(task, (positions, rows))| {
        let projected = project_rows(&gather_normalized(rows));
        let outputs = positions.chunks_mut(stride).zip(as_flat(&projected).chunks(MIN_GEMM_COLUMNS));
        for (vertex, (position, projected)) in (task * BATCH_ROWS..).zip(outputs) {
            for (axis, position) in position[..component_count].iter_mut().enumerate() {
                let jitter = hash_index(axis as u64, vertex) as f32 / u32::MAX as f32 * JITTER_WIDTH;
                let value = projected.get(axis).map_or(0.0, |value| value * scale);
                *position = value.clamp(-MAX_INITIAL_POSITION, MAX_INITIAL_POSITION) + jitter;
            }
        }
        control.advance(rows.len())
    })?;
    Ok(positions)
}
