//! The row transforms that reduce each metric to a norm of differences.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::scaling::{Magnitudes, compute_unit_factor};
use super::whiten::Whitening;
use crate::kernel::margins::SPHERE_ERROR_EPSILONS;
use crate::kernel::{Float, LANES};
use crate::util::error::Result;

/// Centering amplifies the rounding error of a row's mean by the ratio of the mean to the standard
/// deviation. Above this ratio, a second pass removes that error. A larger value saves the pass on
/// more rows, and raises the smallest nonzero correlation distance.
const MAX_UNCORRECTED_MEAN_RATIO: f64 = 256.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RowTransform {
    /// Multiplication by a power of two, which is exact.
    Scale(f64),
    /// Normalization to length 1, optionally after subtracting the row's mean.
    Unit {
        is_centered: bool,
    },
    /// From latitude and longitude, in units of this many radians, to the unit sphere.
    Sphere(f64),
    Whiten(Whitening),
}

impl RowTransform {
    /// Returns whether the transform is defined for this finite row.
    pub(super) fn is_defined_for<I: Float>(&self, row: &[I]) -> bool {
        match self {
            Self::Unit { is_centered } => {
                row.iter().any(|&value| value != if *is_centered { row[0] } else { I::ZERO })
            }
            _ => true,
        }
    }

    /// Bounds the Euclidean distance between a computed row of `dim` values and its exact transform.
    /// It is 0 for the transforms under which only identical rows are equivalent.
    pub(super) fn bound_rounding_error(&self, dim: usize, is_f64: bool) -> f64 {
        match self {
            Self::Scale(_) | Self::Whiten(_) => 0.0,
            Self::Sphere(_) => SPHERE_ERROR_EPSILONS * f64::EPSILON,
            Self::Unit { is_centered } => {
                // The input and the output are each rounded to the storage type, by half an epsilon.
                let storage_error = if is_f64 { f64::EPSILON } else { f64::from(f32::EPSILON) };
                // A term of `sum_terms` passes through this many additions, and four other operations.
                let operation_count = dim / LANES + dim.min(2 * LANES) + 4;
                let amplification = if *is_centered { 2.0 + MAX_UNCORRECTED_MEAN_RATIO } else { 1.0 };
                storage_error + amplification * operation_count as f64 * f64::EPSILON / 2.0
            }
        }
    }

    /// Writes the transform of `row` to the start of `out`.
    #[inline(always)]
    pub fn apply<I: Float, T: Float>(&self, row: &[I], out: &mut [T]) {
        match self {
            Self::Scale(factor) => {
                for (out, value) in out.iter_mut().zip(row) {
                    *out = scale_value(*value, *factor);
                }
            }
            Self::Unit { is_centered } => normalize_row(row, *is_centered, out),
            Self::Sphere(radians) => {
                let (sin_latitude, cos_latitude) = compute_sin_cos(row[0].to_f64() * radians);
                let (sin_longitude, cos_longitude) = compute_sin_cos(row[1].to_f64() * radians);
                let point = [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude];
                out[..3].copy_from_slice(&point.map(T::from_f64));
            }
            Self::Whiten(whitening) => whitening.apply(row, out),
        }
    }

    /// Returns an input row whose transform is `point`, or is nearest to it.
    pub fn invert<T: Float>(&self, point: &[T]) -> Result<Vec<f64>> {
        let mut row: Vec<f64> = point.iter().map(|value| value.to_f64()).collect();
        match self {
            Self::Scale(factor) => row.iter_mut().for_each(|value| *value /= factor),
            Self::Unit { .. } if row.iter().all(|&value| value == 0.0) => {}
            Self::Unit { .. } => normalize_row(point, false, &mut row),
            Self::Sphere(radians) => {
                let latitude = libm::atan2(row[2], libm::hypot(row[0], row[1]));
                row = vec![latitude / radians, libm::atan2(row[1], row[0]) / radians];
            }
            Self::Whiten(whitening) => return whitening.invert(row),
        }
        Ok(row)
    }
}

#[inline(always)]
pub(super) fn scale_value<I: Float, T: Float>(value: I, factor: f64) -> T {
    T::from_f64(value.to_f64() * factor)
}

/// Returns the sine and cosine. A pole or the antimeridian in `f32` radians is treated as exact.
fn compute_sin_cos(angle: f64) -> (f64, f64) {
    let exact_angle = [FRAC_PI_2, PI, TAU].into_iter().find(|&exact| f64::from(exact as f32) == angle.abs());
    libm::sincos(exact_angle.map_or(angle, |exact| exact.copysign(angle)))
}

/// Writes `row` with length 1 to `out`. Scaling by a power of two first prevents overflow and underflow.
fn normalize_row<I: Float, T: Float>(row: &[I], is_centered: bool, out: &mut [T]) {
    let factor = Magnitudes::from_chunk(row).map_or(1.0, |magnitudes| compute_unit_factor(magnitudes.max));
    let dim = row.len() as f64;
    let mean = if is_centered { sum_terms(row, |value| value * factor) / dim } else { 0.0 };
    let mut squared_norm = sum_terms(row, |value| (value * factor - mean) * (value * factor - mean));
    let mut mean_error = 0.0;
    if mean * mean * dim > MAX_UNCORRECTED_MEAN_RATIO.powi(2) * squared_norm {
        mean_error = sum_terms(row, |value| value * factor - mean) / dim;
        squared_norm = sum_terms(row, |value| (value * factor - mean - mean_error).powi(2));
    }
    let inverse_norm = 1.0 / squared_norm.sqrt();
    for (out, value) in out.iter_mut().zip(row) {
        *out = T::from_f64((value.to_f64() * factor - mean - mean_error) * inverse_norm);
    }
}

/// Sums in one accumulator per lane, so that vectorization does not change the summation order.
fn sum_terms<I: Float>(row: &[I], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, remainder) = row.as_chunks::<LANES>();
    let mut partial_sums = [0.0; LANES];
    for block in blocks {
        for (sum, value) in partial_sums.iter_mut().zip(block) {
            *sum += term(value.to_f64());
        }
    }
    partial_sums.into_iter().chain(remainder.iter().map(|value| term(value.to_f64()))).sum()
}
