//! The data that the benchmarks share.

use rand::prelude::*;
use rand_distr::StandardNormal;

/// Unit Gaussians in a box of side 40, in row-major order.
pub fn make_blobs(row_count: usize, column_count: usize, center_count: usize) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(0);
    let centers: Vec<f32> = (0..center_count * column_count).map(|_| rng.random_range(0.0..40.0)).collect();
    centers
        .iter()
        .cycle()
        .take(row_count * column_count)
        .map(|center| center + rng.sample::<f32, _>(StandardNormal))
        .collect()
}
