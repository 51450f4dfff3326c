//! The distances from a cluster's center to its members.

use super::cluster_rows::ClusterRows;
use crate::kernel::{Block, Float, LANES, as_flat_mut, with_simd};
use crate::metric::{FittedMetric, RowTransform};
use crate::util::error::Result;

/// Computes the distance from `center`, a transformed row or a mean of such rows, to each of `members`. It
/// uses `f64` for any `T`, because rounding a centroid to `f32` can move it by much of a small cluster's radius.
pub(crate) fn compute_center_distances<T: Float>(
    members: &ClusterRows<T>,
    metric: &FittedMetric,
    mut center: Vec<f64>,
) -> Result<Vec<f64>> {
    // A mean of unit vectors is inside the sphere, and the centroid is its projection onto the surface.
    if matches!(metric.transform, RowTransform::Unit { .. } | RowTransform::Sphere(_)) {
        center = RowTransform::Unit { is_centered: false }.invert(&center)?;
    }
    let mut padded_center = vec![Block::splat(0.0); members.dim.div_ceil(LANES)];
    let (mut member, mut distances) = (padded_center.clone(), Vec::with_capacity(members.row_ids.len()));
    as_flat_mut(&mut padded_center)[..members.dim].copy_from_slice(&center);
    with_simd!(simd => for row in members.values.chunks(members.dim) {
        as_flat_mut(&mut member).iter_mut().zip(row).for_each(|(output, value)| *output = value.to_f64());
        distances.push(metric.kernel.compute_pair(simd, &padded_center, &member));
    });
    metric.conversion.convert_in_place(&mut distances);
    Ok(distances)
}
