//! Weighted means, variances and covariances whose bits do not depend on row order or thread count.

use rayon::prelude::*;

use super::scaling::compute_unit_factor;
use super::sorted_rows::{RowBatch, SortedRows};
use crate::input::Points;
use crate::kernel::margins::DEPENDENCE_EPSILONS;
use crate::kernel::{Float, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// Values per batch of the covariance. A batch stays in the L2 cache while every thread reads it.
const BATCH_VALUE_COUNT: usize = 1 << 16;

/// The location of each column, and the rows from which to compute second moments.
pub(super) struct Moments<'a> {
    source: &'a dyn SortedRows,
    /// The weight of each distinct row.
    weights: Vec<f64>,
    pub total_weight: f64,
    /// For each column, the power of two that scales it near 1. All other values are in these units.
    pub factors: Vec<f64>,
    pub medians: Vec<f64>,
    /// The means relative to the medians.
    means: Vec<f64>,
}

impl<'a> Moments<'a> {
    /// Computes the medians and means of `source`.
    pub fn new(source: &'a dyn SortedRows) -> Result<Self> {
        let (mut weights, mut total_weight, mut columns) = (Vec::new(), 0.0, Vec::new());
        source.visit_column_batches(&mut |RowBatch { points, rows }| {
            weights = rows.iter().map(|row| row.1).collect();
            total_weight = weights.iter().sum();
            let summarize_column = |column: usize| {
                let get_value = |row: usize| points.values.get(row * points.columns() + column);
                let mut values: Vec<f64> = rows.iter().map(|row| get_value(row.0)).collect();
                if values.is_empty() {
                    return (1.0, 0.0, 0.0);
                }
                let factor = compute_unit_factor(values.iter().fold(0.0, |max, value| value.abs().max(max)));
                let median = *values.select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1 * factor;
                let sum: f64 =
                    rows.iter().map(|&(row, weight)| weight * (get_value(row) * factor - median)).sum();
                (factor, median, sum / total_weight)
            };
            columns.par_extend((0..points.columns()).into_par_iter().map(summarize_column));
            Ok(())
        })?;
        let (factors, medians, means) = columns.into_iter().collect();
        Ok(Self { source, weights, total_weight, factors, medians, means })
    }

    pub fn dim(&self) -> usize {
        self.factors.len()
    }

    pub fn degrees_of_freedom(&self) -> f64 {
        if self.total_weight > 1.0 { self.total_weight - 1.0 } else { self.total_weight }
    }

    /// Iterates over the scaled differences between `row` of `points` and the means.
    fn iter_deviations(&self, points: &Points, row: usize) -> impl Iterator<Item = f64> {
        points
            .iter_row(row)
            .enumerate()
            .map(|(j, value)| value * self.factors[j] - self.medians[j] - self.means[j])
    }

    /// Returns for each column the sum over the rows of `term(position, weight, deviation)`.
    fn sum_columns(&self, term: impl Fn(usize, f64, f64) -> f64) -> Result<Vec<f64>> {
        let (mut sums, mut positions) = (vec![0.0; self.dim()], 0..);
        self.source.visit_row_batches(&mut |RowBatch { points, rows }| {
            for (&(row, weight), position) in rows.iter().zip(&mut positions) {
                let terms =
                    self.iter_deviations(&points, row).map(|deviation| term(position, weight, deviation));
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            Ok(())
        })?;
        Ok(sums)
    }

    /// Returns each column's weighted sum of squared deviations.
    pub fn sum_squared_deviations(&self) -> Result<Vec<f64>> {
        self.sum_columns(|_, weight, deviation| weight * deviation * deviation)
    }

    /// Returns the row-major covariance matrix, of which only the lower triangle is filled.
    pub fn compute_covariance(&self, control: &Control) -> Result<Vec<f64>> {
        let dim = self.dim();
        let mut sums = vec![0.0; dim * dim];
        self.source.visit_row_batches(&mut |RowBatch { points, rows }| {
            rows.chunks(BATCH_VALUE_COUNT.div_ceil(dim)).try_for_each(|rows| {
                let deviations: Vec<f64> =
                    rows.iter().flat_map(|row| self.iter_deviations(&points, row.0)).collect();
                // Threads divide the entries and not the rows, so each entry is summed in row order.
                sums.par_chunks_mut(dim).enumerate().for_each(|(i, sums)| {
                    with_simd!(_ => for (row, &(_, weight)) in deviations.chunks(dim).zip(rows) {
                        add_multiple(&mut sums[..=i], weight * row[i], row);
                    })
                });
                control.check_cancelled()
            })
        })?;
        Ok(sums.into_iter().map(|sum| sum / self.degrees_of_freedom()).collect())
    }

    /// Returns for each distinct row the centered linear combination of its columns with `coefficients`.
    pub fn project_rows(&self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let mut projections = Vec::with_capacity(self.weights.len());
        self.source.visit_row_batches(&mut |RowBatch { points, rows }| {
            let project_row = |row: &(usize, f64)| -> f64 {
                self.iter_deviations(&points, row.0).zip(coefficients).map(|(a, b)| a * b).sum()
            };
            projections.par_extend(rows.par_iter().map(project_row));
            Ok(())
        })?;
        // The column means have rounding error, which can be large relative to the projections.
        let sum: f64 = projections.iter().zip(&self.weights).map(|(value, weight)| value * weight).sum();
        Ok(projections.into_iter().map(|value| value - sum / self.total_weight).collect())
    }

    /// Returns the covariance of each column with `projections`, a result of `project_rows`.
    pub fn compute_cross_covariance(&self, projections: &[f64]) -> Result<Vec<f64>> {
        let divisor = self.degrees_of_freedom();
        self.sum_columns(|position, weight, deviation| weight / divisor * projections[position] * deviation)
    }

    /// Returns the standard deviation of `projections`, a result of `project_rows`.
    pub fn compute_standard_deviation(&self, projections: &[f64]) -> f64 {
        let sum: f64 =
            projections.iter().zip(&self.weights).map(|(value, weight)| weight * value * value).sum();
        (sum / self.degrees_of_freedom()).sqrt()
    }

    /// Returns the relative precision and the mean magnitude of each column.
    ///
    /// The precision is inferred from the values, because a `f32` column in a frame with other types
    /// arrives as `f64`. Small integers are exact in either type.
    pub fn estimate_precision(&self) -> Result<Vec<(f64, f64)>> {
        let mut estimates = Vec::new();
        self.source.visit_column_batches(&mut |RowBatch { points, rows }| {
            let factors = &self.factors[estimates.len()..][..points.columns()];
            let estimate_column = |(column, factor): (usize, &f64)| {
                let values = rows.iter().map(|row| points.values.get(row.0 * points.columns() + column));
                let is_small_integer =
                    |value: f64| value.fract() == 0.0 && value.abs() <= f64::from(1 << f32::MANTISSA_DIGITS);
                let is_f32 = values.clone().all(|value| f64::from(value as f32) == value)
                    && !values.clone().all(is_small_integer);
                let sum: f64 = values.map(|value| value.abs() * factor).sum();
                (if is_f32 { f64::from(f32::EPSILON) } else { f64::EPSILON }, sum / rows.len() as f64)
            };
            estimates.par_extend(factors.par_iter().enumerate().map(estimate_column));
            Ok(())
        })?;
        Ok(estimates)
    }

    /// Returns whether each of `projections` is within the rounding error of the values that
    /// `coefficients` combine. Each row has its own tolerance, so that an outlier does not raise it for all.
    pub fn is_rounding_error(
        &self,
        mut projections: &[f64],
        coefficients: &[f64],
        precision: &[(f64, f64)],
    ) -> Result<bool> {
        // A dot product of this length adds rounding errors that grow like a random walk.
        let arithmetic_epsilon = (coefficients.len() as f64).sqrt() * f64::EPSILON;
        let mut is_within_error = true;
        self.source.visit_row_batches(&mut |RowBatch { points, rows }| {
            is_within_error &= projections.par_iter().zip(rows).all(|(projection, row)| {
                let errors =
                    points.iter_row(row.0).zip(coefficients).enumerate().map(|(j, (value, coefficient))| {
                        let (epsilon, mean_magnitude) = precision[j];
                        coefficient.abs()
                            * (epsilon + arithmetic_epsilon)
                            * (value.abs() * self.factors[j] + mean_magnitude)
                    });
                projection.abs() <= DEPENDENCE_EPSILONS * errors.sum::<f64>()
            });
            projections = &projections[rows.len()..];
            Ok(())
        })?;
        Ok(is_within_error)
    }
}

/// Adds `factor * values` to `sums`. It does not fuse the operations, so the bits are the same on every CPU.
#[inline(always)]
pub(super) fn add_multiple<T: Float>(sums: &mut [T], factor: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += T::from_f64(factor * value);
    }
}
