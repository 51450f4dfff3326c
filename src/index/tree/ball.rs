//! Bounding balls, and lower bounds from the triangle inequality with a margin for rounding.

use std::ops::Range;

use rayon::prelude::*;

use super::storage::Tree;
use crate::index::node::Node;
use crate::kernel::distance::{DistanceKernel, compute_power};
use crate::kernel::margins::CONVERSION_ERROR_EPSILONS;
use crate::kernel::{Block, Float, LANES, Simd, Vector16, mask_first_lanes, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

impl<T: Float> Tree<T> {
    /// Replaces every node's box by a ball around the mean of its rows.
    pub(super) fn fit_balls(&mut self, control: &Control) -> Result<()> {
        let mut leaf_ranges = vec![(0, 0); 2 * self.splits.len() - 1];
        self.reduce_subtree(self.root, 0, &mut leaf_ranges, &|leaf| (leaf, leaf + 1), &|left, right| {
            (left.0, right.1)
        });
        let mut boxes = std::mem::take(&mut self.boxes);
        self.radii = (boxes.par_chunks_mut(self.kernel.dim).zip(leaf_ranges))
            .map(|(node_box, (start, end))| {
                control.check_cancelled().map(|()| self.fit_ball(start..end, node_box))
            })
            .collect::<Result<_>>()?;
        self.boxes = boxes;
        Ok(())
    }

    /// Collapses `node_box`, the bounding box of `leaves`, to the mean of their rows, and returns the radius.
    fn fit_ball(&self, leaves: Range<usize>, node_box: &mut [[T; 2]]) -> T {
        if node_box.iter().all(|[min, max]| min == max) {
            return T::ZERO;
        }
        let count_rows = |leaf: usize| (self.row_count - leaf * LANES).min(LANES);
        let row_weight = 1.0 / (self.row_count.min(leaves.end * LANES) - leaves.start * LANES) as f64;
        let mut means = vec![0.0; node_box.len()];
        for leaf in leaves.clone() {
            for (mean, block) in means.iter_mut().zip(self.leaf_columns(self.kernel, leaf)) {
                *mean +=
                    block[..count_rows(leaf)].iter().map(|value| value.to_f64() * row_weight).sum::<f64>();
            }
        }
        for (interval, mean) in node_box.iter_mut().zip(means) {
            *interval = [T::from_f64(mean).max_of(interval[0]).min_of(interval[1]); 2];
        }
        let max_rdist = with_simd!(simd => {
            let mut max_rdists = Vector16::splat(simd, T::ZERO);
            for leaf in leaves {
                let [rdists] = self.kernel.compute_to_boxes(simd, self.leaf_columns(self.kernel, leaf), [node_box]);
                max_rdists = rdists.max(max_rdists).blend(mask_first_lanes(count_rows(leaf)), max_rdists);
            }
            max_rdists.reduce_max()
        });
        // Adding the smallest normal value covers terms that underflowed.
        let radius = (max_rdist.to_f64() + T::MIN_POSITIVE).powf(1.0 / self.kernel.norm.exponent());
        T::from_f64(radius * (1.0 + self.relative_margin()))
    }

    /// Covers the rounding errors of the rdists in the triangle inequality, and of their conversions.
    fn relative_margin(&self) -> f64 {
        2.0 * self.kernel.norm.max_relative_error::<T>(self.kernel.dim)
            + CONVERSION_ERROR_EPSILONS * T::EPSILON
    }

    /// Converts `rdists` to the boxes or centers of `nodes` into lower bounds on the rdists to their rows.
    #[inline(always)]
    pub(super) fn to_lower_bounds<S: Simd>(
        &self,
        simd: S,
        rdists: Vector16<T, S>,
        nodes: &[Node],
    ) -> Vector16<T, S> {
        if self.has_boxes() {
            return rdists;
        }
        let radius = nodes.iter().map(|node| self.radii[node.index()]).sum();
        // A node of duplicates has exact rdists. A margin would prevent pruning it when it ties with a
        // threshold.
        if radius == T::ZERO {
            rdists
        } else {
            Vector16::load(simd, &self.subtract_radius(simd, &rdists.to_block(), radius))
        }
    }

    /// Converts `rdists` to distances, subtracts `radius` and the margin, and converts them back.
    #[inline(never)]
    fn subtract_radius<S: Simd>(&self, simd: S, rdists: &Block<T>, radius: T) -> Block<T> {
        let (p, shrink_factor) = (self.kernel.norm.exponent(), T::from_f64(1.0 - self.relative_margin()));
        simd.vectorize(
            #[inline(always)]
            || {
                let distances = compute_power(simd, Vector16::load(simd, rdists), 1.0 / p)
                    * Vector16::splat(simd, shrink_factor);
                let min_distances =
                    (distances - Vector16::splat(simd, radius)).max(Vector16::splat(simd, T::ZERO));
                compute_power(simd, min_distances, p).to_block()
            },
        )
    }
}
