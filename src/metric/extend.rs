//! The metric of a fit after more rows are added to it.

use super::conversion::OutputFunction;
use super::fitted::FittedMetric;
use super::kind::Metric;
use super::omitted::Omitted;
use super::scaling::Magnitudes;
use super::scan::scan_points;
use super::transform::RowTransform;
use crate::input::Points;
use crate::kernel::{Float, Norm};
use crate::util::error::{Error, Result};

/// Whitened rows up to this magnitude have finite rdists, for any number of columns.
const MAX_WHITENED_MAGNITUDE: f64 = 1e140;

impl FittedMetric {
    /// The factor by which the transform scales the rows, or 1 if it is not a scale.
    pub fn scale_factor(&self) -> f64 {
        if let RowTransform::Scale(factor) = self.transform { factor } else { 1.0 }
    }

    /// Returns the metric that a fit selects for the fitted rows and `points`, except that it keeps fitted
    /// statistics, and the rows of `points` that a fit omits.
    ///
    /// `was_f32` and `is_f32` are whether the input is `f32` without and with `points`. `scan_stored_rows`
    /// returns the minimum nonzero and the maximum magnitude of the transformed fitted rows.
    pub fn extend_to_rows(
        &self,
        points: Points,
        weights: Option<&[f64]>,
        [was_f32, is_f32]: [bool; 2],
        scan_stored_rows: impl FnOnce() -> Result<[f64; 2]>,
    ) -> Result<(Self, Omitted)> {
        let (omitted, Magnitudes { min, max }) = scan_points(&self.transform, points, weights)?;
        let RowTransform::Scale(factor) = self.transform else { return Ok((self.clone(), omitted)) };
        let metric = match (self.kernel.norm, self.conversion.function) {
            (Norm::SquaredL2, OutputFunction::Identity) => Metric::SqEuclidean,
            (norm @ (Norm::SquaredL2 | Norm::L1 | Norm::Lp(_) | Norm::ApproxLp(_)), _) => {
                Metric::Minkowski(norm.exponent())
            }
            (Norm::LInf, _) => Metric::Chebyshev,
        };
        let fit_range = |magnitudes| Self::from_magnitudes(&metric, magnitudes, is_f32, self.kernel.dim);
        // The minimum magnitude bounds the scale from below and the maximum from above. So if neither set of
        // rows needs a scale, their union needs none.
        let is_unscaled = |metric: &Self| metric.scale_factor() == 1.0 && metric.is_f64 != is_f32;
        if was_f32 == is_f32 && is_unscaled(self) && fit_range([min, max]).is_ok_and(|new| is_unscaled(&new))
        {
            return Ok((self.clone(), omitted));
        }
        let [old_min, old_max] = scan_stored_rows()?.map(|magnitude| magnitude / factor);
        Ok((fit_range([min.min(old_min), max.max(old_max)])?, omitted))
    }

    /// Rejects transformed `values` whose rdists could overflow. Only whitening, whose statistics and scale
    /// come from other rows, can produce them.
    pub fn check_transformed_range<T: Float>(&self, values: &[T]) -> Result<()> {
        let is_in_range =
            || Magnitudes::from_values(values).is_some_and(|range| range.max <= MAX_WHITENED_MAGNITUDE);
        if matches!(self.transform, RowTransform::Whiten(_)) && !is_in_range() {
            return Err(Error::Data(format!(
                "a new row is more than {MAX_WHITENED_MAGNITUDE:e} standard deviations from the fitted rows, so its \
                 distances overflow. If a large value marks a missing one, replace it with NaN"
            )));
        }
        Ok(())
    }
}
