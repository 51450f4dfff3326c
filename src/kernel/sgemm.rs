//! Float32 linear algebra for the PCA filter. Matrices are row-major. No operation is fused, so results are
//! the same on every machine.

use rayon::prelude::*;

use super::{Block, LANES, Simd, Vector16, as_flat_mut, with_simd};

/// The minimum column count of a product: the width of the largest register tile.
pub(crate) const MIN_GEMM_COLUMNS: usize = 2 * LANES;

/// The minimum number of blocks that one task of [`transpose`] writes. Smaller tasks cost more to schedule.
const TRANSPOSE_TASK_BLOCKS: usize = 2048;

/// Returns the dot product of two vectors whose length is a multiple of [`LANES`].
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    with_simd!(simd => {
        let mut sum = Vector16::splat(simd, 0.0);
        for (left, right) in left.chunks_exact(LANES).zip(right.chunks_exact(LANES)) {
            sum = sum + Vector16::load_slice(simd, left) * Vector16::load_slice(simd, right);
        }
        sum.reduce_sum()
    })
}

/// Adds `factor * addend` to `vector`.
pub(crate) fn axpy(vector: &mut [f32], factor: f32, addend: &[f32]) {
    with_simd!(_ => vector.iter_mut().zip(addend).for_each(|(value, addend)| *value += factor * addend))
}

/// Writes `left * right` to `product`. `right` has `column_count` columns, which must be a multiple of
/// [`LANES`] and at least [`MIN_GEMM_COLUMNS`].
pub(crate) fn gemm(left: &[f32], right: &[Block<f32>], column_count: usize, product: &mut [Block<f32>]) {
    with_simd!(simd => if Vector16::<f32, _>::accumulator_count(simd) < 8 {
        gemm_tiled::<_, 4, 1>(simd, left, right, column_count / LANES, product);
    } else {
        gemm_tiled::<_, 8, 2>(simd, left, right, column_count / LANES, product);
    })
}

/// Computes the product in tiles of `ROWS` rows by `BLOCKS` blocks, whose accumulators stay in registers.
#[inline(always)]
fn gemm_tiled<S: Simd, const ROWS: usize, const BLOCKS: usize>(
    simd: S,
    left: &[f32],
    right: &[Block<f32>],
    blocks_per_row: usize,
    product: &mut [Block<f32>],
) {
    let inner_dim = right.len() / blocks_per_row;
    // A partial last tile overlaps the previous one.
    for start in (0..blocks_per_row).step_by(BLOCKS).map(|start| start.min(blocks_per_row - BLOCKS)) {
        for (values, output) in left.chunks(ROWS * inner_dim).zip(product.chunks_mut(ROWS * blocks_per_row)) {
            // A tile with fewer than `ROWS` rows repeats its last row.
            let mut rows = [&values[..inner_dim]; ROWS];
            for (index, row) in rows.iter_mut().enumerate() {
                *row = &values[(index * inner_dim).min(values.len() - inner_dim)..][..inner_dim];
            }
            let mut sums = [[Vector16::splat(simd, 0.0); BLOCKS]; ROWS];
            for (index, blocks) in (0..inner_dim).zip(right.chunks_exact(blocks_per_row)) {
                for (row, sums) in rows.iter().zip(&mut sums) {
                    for (block, sum) in blocks[start..start + BLOCKS].iter().zip(sums) {
                        *sum = *sum + Vector16::load(simd, block) * Vector16::splat(simd, row[index]);
                    }
                }
            }
            let mut tile = [[Block::default(); BLOCKS]; ROWS];
            for (block, sum) in tile.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *block = sum.to_block();
            }
            for (output_row, blocks) in output.chunks_mut(blocks_per_row).zip(&tile) {
                output_row[start..][..BLOCKS].copy_from_slice(blocks);
            }
        }
    }
}

/// Returns `left * right`, computed by [`gemm`] in parallel.
pub(crate) fn par_gemm(left: &[f32], right: &[Block<f32>], column_count: usize) -> Vec<Block<f32>> {
    let inner_dim = right.len() * LANES / column_count;
    let mut product = vec![Block::default(); left.len() / inner_dim * column_count / LANES];
    let tasks = left.par_chunks(LANES * inner_dim).zip(product.par_chunks_mut(column_count));
    tasks.for_each(|(left, product)| gemm(left, right, column_count, product));
    product
}

/// Returns the transpose of a matrix whose row and column counts are multiples of [`LANES`].
pub(crate) fn transpose(matrix: &[f32], column_count: usize) -> Vec<Block<f32>> {
    let row_count = matrix.len() / column_count;
    let mut transposed = vec![Block::default(); matrix.len() / LANES];
    let strips = transposed.par_chunks_mut(row_count).enumerate();
    strips.with_min_len(1 + TRANSPOSE_TASK_BLOCKS / row_count).for_each(|(strip, output)| {
        for (row, values) in matrix.chunks(column_count).enumerate() {
            for (column, &value) in values[strip * LANES..][..LANES].iter().enumerate() {
                as_flat_mut(output)[column * row_count + row] = value;
            }
        }
    });
    transposed
}
