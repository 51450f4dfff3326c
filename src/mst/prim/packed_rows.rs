//! The feature vectors of Prim's frontier, packed for scans from one row to all others.

use crate::index::Index;
use crate::kernel::distance::{DistanceKernel, GenericKernel, MAX_LOW_DIM};
use crate::kernel::margins::NORM_EXPANSION_ERROR;
use crate::kernel::{Block, Float, LANES, Norm, Simd, Vector16};

/// A copy of the frontier's rows, in the frontier's order.
pub(super) struct PackedRows<T> {
    pub kernel: GenericKernel,
    /// For each sixteen rows, one block per column, then one block of squared norms.
    blocks: Vec<Block<T>>,
    /// The row that was extracted last, followed by its squared norm.
    current_row: Vec<T>,
}

impl<T: Float> PackedRows<T> {
    pub fn new(index: &Index<T>, kernel: GenericKernel) -> Self {
        let mut row = vec![T::ZERO; kernel.dim + 1];
        let mut blocks = vec![Block::splat(T::ZERO); index.leaf_count() * row.len()];
        for slot in 0..index.len() {
            index.reconstruct_row(slot, &mut row[..kernel.dim]);
            row[kernel.dim] = row[..kernel.dim].iter().map(|&value| value * value).sum();
            for (block, &value) in blocks[slot / LANES * row.len()..].iter_mut().zip(&row) {
                block[slot % LANES] = value;
            }
        }
        Self { kernel, blocks, current_row: row }
    }

    /// Makes the row at `position` the current row, and moves the row at `last_position` there.
    pub fn extract_row(&mut self, position: usize, last_position: usize) {
        let stride = self.current_row.len();
        for (column, value) in self.current_row.iter_mut().enumerate() {
            let moved = self.blocks[last_position / LANES * stride + column][last_position % LANES];
            *value = std::mem::replace(
                &mut self.blocks[position / LANES * stride + column][position % LANES],
                moved,
            );
        }
    }

    /// Returns the exact rdists from the current row to the sixteen rows of one frontier block.
    #[inline(always)]
    pub fn compute_rdists<S: Simd>(
        &self,
        simd: S,
        kernel: impl DistanceKernel,
        block_index: usize,
    ) -> Block<T> {
        let stride = kernel.dim() + 1;
        let (blocks, row) = (&self.blocks[block_index * stride..][..stride], &self.current_row[..stride]);
        let rdists = kernel.compute_rdists(
            simd,
            #[inline(always)]
            |column| Vector16::load(simd, &blocks[column]) - Vector16::splat(simd, row[column]),
        );
        rdists.to_block()
    }

    /// Returns lower bounds on those rdists by the expansion `|a|² + |b|² - 2 a·b`, which needs a third
    /// of the arithmetic. Returns `None` unless the rows are high-dimensional and Euclidean.
    #[inline(always)]
    pub fn compute_lower_bounds<S: Simd>(
        &self,
        simd: S,
        kernel: impl DistanceKernel,
        block_index: usize,
    ) -> Option<Block<T>> {
        let (dim, zero) = (kernel.dim(), Vector16::splat(simd, T::ZERO));
        if dim <= MAX_LOW_DIM || kernel.norm() != Norm::SquaredL2 {
            return None;
        }
        let (blocks, row) = (&self.blocks[block_index * (dim + 1)..][..=dim], &self.current_row[..=dim]);
        // Four accumulators hide the latency of the multiply-add.
        let ((block_groups, block_tail), (row_groups, row_tail)) =
            (blocks[..dim].as_chunks::<4>(), row[..dim].as_chunks::<4>());
        let mut sums = [zero; 4];
        for (blocks, values) in block_groups.iter().zip(row_groups) {
            for offset in 0..4 {
                sums[offset] = Vector16::load(simd, &blocks[offset])
                    .mul_add(Vector16::splat(simd, values[offset]), sums[offset]);
            }
        }
        let mut dot = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (block, &value) in block_tail.iter().zip(row_tail) {
            dot = Vector16::load(simd, block).mul_add(Vector16::splat(simd, value), dot);
        }
        let scale =
            Vector16::splat(simd, T::from_f64(1.0 - NORM_EXPANSION_ERROR * (dim + 8) as f64 * T::EPSILON));
        let norm_sums = Vector16::load(simd, &blocks[dim]) + Vector16::splat(simd, row[dim]);
        Some((norm_sums * scale - (dot + dot)).max(zero).to_block())
    }
}
