//! The interface that computes 16 rdists per vector from column-major blocks.

use super::norm::Norm;
use crate::kernel::{Block, Float, LANES, Simd, Vector16};

/// A norm and a column count. Implementations that fix either at compile time get specialized hot loops.
pub(crate) trait DistanceKernel: Copy {
    fn dim(self) -> usize;
    fn norm(self) -> Norm;

    /// The number of blocks that store 16 queries.
    #[inline(always)]
    fn query_block_count(self) -> usize {
        self.dim()
    }

    /// Computes 16 exact rdists from `get_difference(column)`.
    #[inline(always)]
    fn compute_rdists<T: Float, S: Simd>(
        self,
        simd: S,
        get_difference: impl Fn(usize) -> Vector16<T, S>,
    ) -> Vector16<T, S> {
        self.compute_batch::<T, S, 1>(
            simd,
            #[inline(always)]
            |_, column| get_difference(column),
        )[0]
    }

    /// Computes `N` vectors of exact rdists from `get_difference(vector_index, column)`. They share one
    /// loop and its loads, and their independent additions are pipelined.
    #[inline(always)]
    fn compute_batch<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        get_difference: impl Fn(usize, usize) -> Vector16<T, S>,
    ) -> [Vector16<T, S>; N] {
        self.norm().reduce_columns(simd, 0, 1, self.dim(), &get_difference)
    }

    /// Returns `compute_rdists(self)`, or cheaper lower bounds that compare to `thresholds` in the same way.
    #[inline(always)]
    fn compute_or_bound<T: Float, S: Simd, const N: usize>(
        self,
        _: S,
        _thresholds: [Vector16<T, S>; N],
        compute_rdists: impl Fn(Self) -> [Vector16<T, S>; N],
    ) -> [Vector16<T, S>; N] {
        compute_rdists(self)
    }

    /// Computes the rdists between the 16 rows of `leaf` and each row of `other` that is in `lanes`.
    /// Both store one block per column.
    #[inline(always)]
    fn compute_to_rows<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        leaf: &[Block<T>],
        other: &[Block<T>],
        lanes: [usize; N],
    ) -> [Vector16<T, S>; N] {
        let (leaf, other) = (&leaf[..self.dim()], &other[..self.dim()]);
        self.compute_batch(
            simd,
            #[inline(always)]
            |index, column| {
                Vector16::load(simd, &leaf[column])
                    - Vector16::splat(simd, other[column][lanes[index] % LANES])
            },
        )
    }

    /// Computes the rdists between the 16 rows of `leaf` and the row of `other` in `lane`.
    #[inline(always)]
    fn compute_to_row<T: Float, S: Simd>(
        self,
        simd: S,
        leaf: &[Block<T>],
        other: &[Block<T>],
        lane: usize,
    ) -> Vector16<T, S> {
        self.compute_to_rows(simd, leaf, other, [lane])[0]
    }

    /// Computes the minimum rdists from the 16 rows of `leaf` to each box, which is `[min, max]` per column.
    #[inline(always)]
    fn compute_to_boxes<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        leaf: &[Block<T>],
        mut boxes: [&[[T; 2]]; N],
    ) -> [Vector16<T, S>; N] {
        // Slicing once removes the bounds checks from the loop.
        let leaf = &leaf[..self.dim()];
        for intervals in &mut boxes {
            *intervals = &intervals[..self.dim()];
        }
        self.compute_batch(
            simd,
            #[inline(always)]
            |index, column| {
                subtract_interval(simd, &leaf[column], boxes[index][column][0], boxes[index][column][1])
            },
        )
    }
}

/// Subtracts from each value the nearest point of the interval `[min, max]`.
#[inline(always)]
pub(super) fn subtract_interval<T: Float, S: Simd>(
    simd: S,
    values: &Block<T>,
    min: T,
    max: T,
) -> Vector16<T, S> {
    let values = Vector16::load(simd, values);
    values - values.max(Vector16::splat(simd, min)).min(Vector16::splat(simd, max))
}
