//! Construction of the index: copy the rows, quantize them, and order them by coarse cell.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::coarse_quantizer::CoarseQuantizer;
use super::pca::PcaFilter;
use super::quantizer::Quantizer;
use super::storage::BruteForceIndex;
use crate::kernel::distance::GenericKernel;
use crate::kernel::int8::{Int8Kernel, QuantizerConfig};
use crate::kernel::margins::MAX_VALUE_EXPONENT;
use crate::kernel::{Block, Float, LANES, Norm, Vector16, as_flat_mut, with_simd};
use crate::metric::Rows;
use crate::util::control::Control;
use crate::util::error::Result;

/// The blocks per thread that are zeroed and then written in one batch. A few megabytes are still cached when
/// they are written.
const COPY_BATCH_BLOCKS: usize = 1 << 16;
/// The minimum number of blocks that one task zeroes. Smaller tasks cost more to schedule.
const ZERO_TASK_BLOCKS: usize = 1 << 12;

/// The center is the median of one row in this many, up to [`MAX_MEDIAN_SAMPLE`]. A larger sample costs time
/// and hardly reduces the quantization error.
const MEDIAN_SAMPLE_STRIDE: usize = 16;
const MAX_MEDIAN_SAMPLE: usize = 255;
/// The minimum number of column blocks whose medians one task computes.
const MEDIAN_TASK_BLOCKS: usize = 8;

/// Keeps a scale factor and its reciprocal normal in float64.
const MAX_SCALE_EXPONENT: i32 = 1000;

impl<T: Float> BruteForceIndex<T> {
    /// Indexes the rows of `source` that `permutation` lists, and reorders `permutation` to hold the row in
    /// each slot. `seed` selects the coarse quantizer's pivots.
    pub fn new(
        source: Rows,
        permutation: &mut Vec<u32>,
        config: QuantizerConfig,
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        control.begin_stage("index", permutation.len())?;
        let distance_kernel = source.metric.kernel;
        let (rows, max_magnitude) =
            copy_rows(source, permutation, distance_kernel.dim.div_ceil(LANES), control)?;
        let index = Self::from_padded_rows(
            rows,
            max_magnitude,
            distance_kernel,
            Int8Kernel::new(config),
            seed,
            control,
        )?;
        *permutation = index.positions.iter().map(|&position| permutation[position as usize]).collect();
        Ok(index)
    }

    /// Indexes `rows`, which are padded to whole blocks and have no absolute value above `max_magnitude`.
    pub(super) fn from_padded_rows(
        rows: Vec<Block<T>>,
        max_magnitude: f64,
        distance_kernel: GenericKernel,
        int8_kernel: Int8Kernel,
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        let GenericKernel { norm, dim } = distance_kernel;
        let blocks_per_row = dim.div_ceil(LANES);
        let row_count = rows.len() / blocks_per_row;
        let (value_scale, bound_scale) = select_scales::<T>(max_magnitude, norm);
        let center = estimate_medians(&rows, blocks_per_row);
        let quantizer = Quantizer { center, value_scale, kernel: int8_kernel, word_count: dim.div_ceil(4) };
        let mut pca_filters = if norm == Norm::SquaredL2 {
            PcaFilter::build_all(&quantizer, &rows, control)?
        } else {
            Vec::new()
        };
        let encode_in_order = |get_position: &(dyn Fn(usize) -> usize + Sync)| {
            quantizer.par_encode(row_count, control, |indices, output| {
                let get_row = |index| &rows[get_position(index) * blocks_per_row..][..blocks_per_row];
                quantizer.encode_rows(indices.map(get_row), output);
            })
        };
        let (coarse_quantizer, positions) = match pca_filters.first() {
            Some(filter) => CoarseQuantizer::new(&filter.codes, row_count, seed, control)?,
            None => CoarseQuantizer::new(&encode_in_order(&|position| position)?, row_count, seed, control)?,
        };
        for filter in &mut pca_filters {
            filter.codes = filter.codes.gather(positions.iter().map(|&position| position as usize));
        }
        // Encoding again takes less memory than permuting the codes.
        let codes = encode_in_order(&|slot| positions[slot] as usize)?;
        Ok(Self {
            kernel: distance_kernel,
            rows,
            positions,
            quantizer,
            codes,
            pca_filters,
            coarse_quantizer,
            bound_scale,
            chunk_bounds: OnceLock::new(),
        })
    }
}

/// Returns the powers of two that bring centered values, and bounds, into float32's range.
pub(super) fn select_scales<T: Float>(max_magnitude: f64, norm: Norm) -> (f64, f64) {
    // The difference of two values is below 2 to this power.
    let exponent = libm::ilogb(max_magnitude.max(f64::MIN_POSITIVE)) + 2;
    let compute_power =
        |exponent: i32| libm::scalbn(1.0, exponent.clamp(-MAX_SCALE_EXPONENT, MAX_SCALE_EXPONENT));
    let max_finite_exponent = if T::IS_F64 { f64::MAX_EXP } else { f32::MAX_EXP } - 1;
    let value_scale = compute_power((MAX_VALUE_EXPONENT - exponent).min(max_finite_exponent));
    let bound_scale = match norm {
        Norm::SquaredL2 => value_scale,
        _ => compute_power(2 * MAX_VALUE_EXPONENT - (f64::from(exponent) * norm.exponent()) as i32),
    };
    (value_scale, bound_scale)
}

/// Returns the transformed rows `row_ids`, each padded to `blocks_per_row`, and their largest absolute value.
fn copy_rows<T: Float>(
    source: Rows,
    row_ids: &[u32],
    blocks_per_row: usize,
    control: &Control,
) -> Result<(Vec<Block<T>>, f64)> {
    let write_rows = |(rows, row_ids): (&mut [Block<T>], &[u32])| {
        source.write_rows(row_ids, as_flat_mut(rows), blocks_per_row * LANES);
        with_simd!(simd => {
            let mut max_magnitudes = Vector16::splat(simd, T::ZERO);
            for block in &*rows {
                max_magnitudes = max_magnitudes.max(Vector16::load(simd, block).abs());
            }
            max_magnitudes.reduce_max().to_f64()
        })
    };
    let (mut rows, mut max_magnitude) = (Vec::with_capacity(row_ids.len() * blocks_per_row), 0.0);
    for batch in row_ids.chunks((rayon::current_num_threads() * COPY_BATCH_BLOCKS).div_ceil(blocks_per_row)) {
        let start = rows.len();
        let zeros = rayon::iter::repeat_n(Block::splat(T::ZERO), batch.len() * blocks_per_row);
        rows.par_extend(zeros.with_min_len(ZERO_TASK_BLOCKS));
        let tasks = rows[start..].par_chunks_mut(LANES * blocks_per_row).zip(batch.par_chunks(LANES));
        max_magnitude = tasks.map(write_rows).reduce(|| max_magnitude, f64::max);
        control.advance(batch.len())?;
    }
    Ok((rows, max_magnitude))
}

/// Returns each column's median over an evenly spaced sample of `rows`.
pub(crate) fn estimate_medians<T: Float>(rows: &[Block<T>], blocks_per_row: usize) -> Vec<Block<T>> {
    let row_count = rows.len() / blocks_per_row;
    let sample_count = (row_count / MEDIAN_SAMPLE_STRIDE).clamp(1, MAX_MEDIAN_SAMPLE).min(row_count);
    let estimate_block = |block: usize| {
        let sample: Vec<Block<T>> = (0..sample_count)
            .map(|index| rows[index * row_count / sample_count * blocks_per_row + block])
            .collect();
        Block(std::array::from_fn(|lane| {
            let mut values: Vec<T> = sample.iter().map(|block| block[lane]).collect();
            if sample_count == 0 {
                T::ZERO
            } else {
                *values.select_nth_unstable_by(sample_count / 2, T::compare_total).1
            }
        }))
    };
    (0..blocks_per_row).into_par_iter().with_min_len(MEDIAN_TASK_BLOCKS).map(estimate_block).collect()
}
