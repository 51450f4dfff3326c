//! Bounding boxes of shards, which prune the searches between distant chunks.

use super::shard::Shard;
use crate::kernel::{Block, Float, LANES, as_flat_mut, with_simd};
use crate::metric::FittedMetric;

impl<T: Float> Shard<T> {
    /// Returns the minimum of each transformed column, followed by the maximum of each.
    pub fn compute_bounding_box(&self) -> Vec<f64> {
        let dim = self.index.dim();
        let (mut mins, mut maxes, mut row) =
            (vec![T::INFINITY; dim], vec![-T::INFINITY; dim], vec![T::ZERO; dim]);
        for slot in 0..self.index.len() {
            self.index.reconstruct_row(slot, &mut row);
            for ((min, max), &value) in mins.iter_mut().zip(&mut maxes).zip(&row) {
                (*min, *max) = (min.min_of(value), max.max_of(value));
            }
        }
        mins.into_iter().chain(maxes).map(T::to_f64).collect()
    }
}

/// Returns a square matrix of lower bounds on the rdists between the rows of each pair of `boxes`, which
/// are concatenated. Each rounded operation of an rdist is monotone, so the bounds need no error margin.
pub(crate) fn compute_box_bounds<T: Float>(metric: &FittedMetric, boxes: &[f64]) -> Vec<f64> {
    let dim = metric.kernel.dim;
    let origin = vec![Block::splat(T::ZERO); dim.div_ceil(LANES)];
    let mut separations = origin.clone();
    let compute_separation = |min: f64, max: f64| (T::from_f64(min) - T::from_f64(max)).max_of(T::ZERO);
    let compute_min_rdist = |(a, b): (&[f64], &[f64])| {
        for (column, separation) in as_flat_mut(&mut separations)[..dim].iter_mut().enumerate() {
            *separation = compute_separation(a[column], b[dim + column])
                .max_of(compute_separation(b[column], a[dim + column]));
        }
        with_simd!(simd => metric.kernel.compute_pair(simd, &separations, &origin)).to_f64()
    };
    let pairs = boxes.chunks(2 * dim).flat_map(|a| boxes.chunks(2 * dim).map(move |b| (a, b)));
    pairs.map(compute_min_rdist).collect()
}
