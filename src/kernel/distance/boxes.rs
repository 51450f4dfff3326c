//! A kernel whose queries are bounding boxes, so that one lane bounds the rdists of a whole leaf.

use super::batch::{DistanceKernel, subtract_interval};
use super::norm::Norm;
use crate::kernel::{Block, Float, LANES, Simd, Vector16};

/// Wraps a kernel so that each rdist is the minimum over a query box. The queries are stored as one block
/// of minima per column, followed by one block of maxima per column.
#[derive(Clone, Copy)]
pub(crate) struct BoxQueryKernel<K>(pub K);

impl<K: DistanceKernel> DistanceKernel for BoxQueryKernel<K> {
    #[inline(always)]
    fn dim(self) -> usize {
        self.0.dim()
    }

    #[inline(always)]
    fn norm(self) -> Norm {
        self.0.norm()
    }

    #[inline(always)]
    fn query_block_count(self) -> usize {
        2 * self.dim()
    }

    #[inline(always)]
    fn compute_or_bound<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        thresholds: [Vector16<T, S>; N],
        compute_rdists: impl Fn(Self) -> [Vector16<T, S>; N],
    ) -> [Vector16<T, S>; N] {
        self.0.compute_or_bound(
            simd,
            thresholds,
            #[inline(always)]
            |kernel| compute_rdists(Self(kernel)),
        )
    }

    #[inline(always)]
    fn compute_to_rows<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        leaf: &[Block<T>],
        queries: &[Block<T>],
        lanes: [usize; N],
    ) -> [Vector16<T, S>; N] {
        let (leaf, (minima, maxima)) = (&leaf[..self.dim()], queries[..2 * self.dim()].split_at(self.dim()));
        self.0.compute_batch(
            simd,
            #[inline(always)]
            |index, column| {
                let lane = lanes[index] % LANES;
                subtract_interval(simd, &leaf[column], minima[column][lane], maxima[column][lane])
            },
        )
    }

    #[inline(always)]
    fn compute_to_boxes<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        queries: &[Block<T>],
        boxes: [&[[T; 2]]; N],
    ) -> [Vector16<T, S>; N] {
        let (minima, maxima) = queries[..2 * self.dim()].split_at(self.dim());
        self.0.compute_batch(
            simd,
            #[inline(always)]
            |index, column| {
                // Two intervals are disjoint if their intersection ends before it starts.
                let start =
                    Vector16::load(simd, &minima[column]).max(Vector16::splat(simd, boxes[index][column][0]));
                let end =
                    Vector16::load(simd, &maxima[column]).min(Vector16::splat(simd, boxes[index][column][1]));
                start - end.min(start)
            },
        )
    }
}
