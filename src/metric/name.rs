//! The name of a fitted metric. It is derived from the metric's parts, because model files store no name.

use super::conversion::OutputFunction;
use super::fitted::FittedMetric;
use super::transform::RowTransform;
use crate::kernel::Norm;

impl FittedMetric {
    /// Returns the canonical name, which is the same for all aliases and equivalent parameters.
    pub fn get_name(&self) -> &'static str {
        if let Some(sparse) = &self.sparse {
            return sparse.name;
        }
        match (&self.transform, self.kernel.norm, self.conversion.function) {
            (RowTransform::Scale(_), Norm::SquaredL2, OutputFunction::Identity) => "sqeuclidean",
            (RowTransform::Scale(_), Norm::SquaredL2, _) => "euclidean",
            (RowTransform::Scale(_), Norm::L1, _) => "manhattan",
            (RowTransform::Scale(_), Norm::LInf, _) => "chebyshev",
            (RowTransform::Scale(_), Norm::Lp(_) | Norm::ApproxLp(_), _) => "minkowski",
            (RowTransform::Unit { is_centered: true }, ..) => "correlation",
            (RowTransform::Unit { .. }, _, OutputFunction::Arc) => "arccos",
            (RowTransform::Unit { .. }, ..) => "cosine",
            (RowTransform::Sphere(1.0), ..) => "haversine",
            (RowTransform::Sphere(_), ..) => "geographic",
            (RowTransform::Whiten(whitening), ..) if whitening.matrix.len() == self.kernel.dim => {
                "seuclidean"
            }
            (RowTransform::Whiten(_), ..) => "mahalanobis",
        }
    }
}
