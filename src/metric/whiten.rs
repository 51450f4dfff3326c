//! The linear transforms that reduce the standardized Euclidean and Mahalanobis distances to Euclidean.

use rayon::prelude::*;

use super::moments::{Moments, add_multiple};
use crate::kernel::{Float, with_simd};
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_parameter};

/// A Cholesky pivot below this fraction of its column's variance has fewer than four correct digits,
/// so that direction is recomputed from the rows.
const MIN_RELIABLE_PIVOT: f64 = 1e-12;
/// Gram-Schmidt passes per recomputed direction. The earlier directions have at least four correct
/// digits, so each pass gains that many.
const ORTHOGONALIZATION_PASS_COUNT: usize = 4;
/// A pivot may be negative by this fraction of its diagonal entry, as in a matrix rounded to `f32`.
const NEGATIVE_PIVOT_TOLERANCE: f64 = 1e-6;
/// The corresponding tolerance for the correlations in the column of a zero pivot: the square root.
const ZERO_COLUMN_TOLERANCE: f64 = 1e-3;

/// `y = matrix * (x * factors - center)`. The center is the median. It changes no distance, and
/// removes a large offset before anything is rounded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Whitening {
    pub factors: Vec<f64>,
    pub center: Vec<f64>,
    /// Either only the diagonal, or a triangular matrix in column-major order.
    pub matrix: Vec<f64>,
}

impl Whitening {
    fn from_matrix(moments: Moments, matrix: Vec<f64>) -> Self {
        Self { factors: moments.factors, center: moments.medians, matrix }
    }

    /// Checks that a matrix derived from the parameter `name` cannot overflow or underflow the rdists.
    fn from_parameter(moments: Moments, name: &'static str, matrix: Vec<f64>) -> Result<Self> {
        let max = matrix.iter().fold(0.0, |max, value| value.abs().max(max));
        let rule = "of a magnitude that scales the rows to between 1e-120 and 1e120";
        check_parameter((1e-120..1e120).contains(&max), name, rule, format!("such that they reach {max:e}"))?;
        Ok(Self::from_matrix(moments, matrix))
    }

    /// Divides each column by its standard deviation. A constant column contributes to no distance.
    pub(super) fn standardize(moments: Moments, variances: Option<&[f64]>) -> Result<Self> {
        let Some(variances) = variances else {
            let invert_sum =
                |sum: f64| if sum > 0.0 { (moments.degrees_of_freedom() / sum).sqrt() } else { 0.0 };
            let matrix = moments.sum_squared_deviations()?.into_iter().map(invert_sum).collect();
            return Ok(Self::from_matrix(moments, matrix));
        };
        let (dim, len) = (moments.dim(), variances.len());
        check_parameter(len == dim, "V", format_args!("of length {dim}"), format!("of length {len}"))?;
        for &variance in variances {
            check_parameter(
                variance > 0.0 && variance.is_finite(),
                "each value of V",
                "finite and above 0",
                variance,
            )?;
        }
        let matrix =
            variances.iter().zip(&moments.factors).map(|(v, factor)| 1.0 / v.sqrt() / factor).collect();
        Self::from_parameter(moments, "V", matrix)
    }

    /// Whitens by the inverse covariance `precision`, or by an estimate of it. A column that depends
    /// linearly on the others contributes to no distance, as under the pseudo-inverse.
    pub(super) fn decorrelate(
        moments: Moments,
        precision: Option<&[f64]>,
        control: &Control,
    ) -> Result<Self> {
        let dim = moments.dim();
        if let Some(precision) = precision {
            let size = format!("of {} values", precision.len());
            check_parameter(
                precision.len() == dim * dim,
                "VI",
                format_args!("a {dim} by {dim} matrix"),
                size,
            )?;
            let symmetric = (0..dim * dim).map(|i| 0.5 * (precision[i] + precision[i % dim * dim + i / dim]));
            // The matrix is exact input, so only the factorization's own rounding error counts as zero.
            let mut lower =
                factor_cholesky(symmetric.collect(), dim, 2.0 * dim as f64 * f64::EPSILON, control)?
                    .ok_or_else(|| Error::parameter("VI", "finite and positive semi-definite", "not"))?;
            // The row-major lower factor is also its transpose in column-major order.
            for (row, factor) in lower.chunks_mut(dim).zip(&moments.factors) {
                row.iter_mut().for_each(|value| *value /= factor);
            }
            return Self::from_parameter(moments, "VI", lower);
        }
        if moments.total_weight <= dim as f64 {
            return Err(Error::Data(format!(
                "metric=\"mahalanobis\" requires more rows than columns to estimate a covariance, but the data \
                 has {} valid rows and {dim} columns. Pass the inverse covariance as VI",
                moments.total_weight.abs()
            )));
        }
        let mut matrix = vec![0.0; dim * dim];
        if let Some(lower) =
            factor_cholesky(moments.compute_covariance(control)?, dim, MIN_RELIABLE_PIVOT, control)?
        {
            // Forward substitution for each column of the inverse.
            matrix.par_chunks_mut(dim).enumerate().try_for_each(|(column, solution)| {
                for row in (column..dim).filter(|&row| lower[row * dim + row] > 0.0) {
                    let sum =
                        compute_dot(&lower[row * dim + column..row * dim + row], &solution[column..row]);
                    solution[row] = (f64::from(row == column) - sum) / lower[row * dim + row];
                }
                control.check_cancelled()
            })?;
        }
        recover_small_directions(&moments, &mut matrix, control)?;
        Ok(Self::from_matrix(moments, matrix))
    }

    /// Writes the transform of `row` to the start of `out`.
    pub(super) fn apply<I: Float, T: Float>(&self, row: &[I], out: &mut [T]) {
        let dim = row.len();
        let center_value = |j: usize| row[j].to_f64() * self.factors[j] - self.center[j];
        let out = &mut out[..dim];
        if self.matrix.len() == dim {
            return out
                .iter_mut()
                .enumerate()
                .for_each(|(j, out)| *out = T::from_f64(center_value(j) * self.matrix[j]));
        }
        out.fill(T::ZERO);
        with_simd!(_ => for (j, column) in self.matrix.chunks(dim).enumerate() {
            add_multiple(out, center_value(j), column);
        })
    }

    /// Returns the row whose transform is `point`.
    pub(super) fn invert(&self, mut point: Vec<f64>) -> Result<Vec<f64>> {
        let dim = point.len();
        let mut centered = vec![0.0; dim];
        if self.matrix.len() == dim {
            // A column without variance equals its center.
            (0..dim).filter(|&j| self.matrix[j] != 0.0).for_each(|j| centered[j] = point[j] / self.matrix[j]);
        } else {
            // An estimated matrix is lower triangular, and one from VI is upper triangular.
            let get_column = |j: usize| &self.matrix[j * dim..][..dim];
            let is_lower = (0..dim).all(|j| get_column(j)[..j].iter().all(|&value| value == 0.0));
            for j in (0..dim).map(|j| if is_lower { j } else { dim - 1 - j }) {
                if get_column(j)[j] == 0.0 {
                    return Err(Error::Data(format!(
                        "mahalanobis dropped column {j}, which is constant or linearly dependent on the others, so \
                         coordinates cannot be recovered. Remove that column, use medoids, or pass the rows to the plot"
                    )));
                }
                centered[j] = point[j] / get_column(j)[j];
                add_multiple(&mut point, -centered[j], get_column(j));
            }
        }
        Ok((0..dim).map(|j| (centered[j] + self.center[j]) / self.factors[j]).collect())
    }
}

/// Recomputes the zero rows of the column-major whitening `matrix` by Gram-Schmidt on the data.
///
/// A covariance squares the condition number, so its factorization cannot distinguish a small direction
/// from an exact dependence. The residuals of the rows can. Row `i` uses only columns `0..=i`, which
/// keeps the matrix lower triangular.
fn recover_small_directions(moments: &Moments, matrix: &mut [f64], control: &Control) -> Result<()> {
    let (dim, mut precision) = (moments.dim(), Vec::new());
    // After one direction is recovered, all later ones must be made orthogonal to it.
    let mut has_recovered = false;
    for i in 0..dim {
        if matrix[i * dim + i] != 0.0 && !has_recovered {
            continue;
        }
        if precision.is_empty() {
            precision = moments.estimate_precision()?;
        }
        let mut coefficients: Vec<f64> = (0..=i).map(|j| f64::from(j == i)).collect();
        let mut residuals = moments.project_rows(&coefficients)?;
        let mut is_dependent = false;
        for _ in 0..ORTHOGONALIZATION_PASS_COUNT {
            let covariances = moments.compute_cross_covariance(&residuals)?;
            for earlier in 0..i {
                let direction: Vec<f64> = (0..=earlier).map(|j| matrix[j * dim + earlier]).collect();
                add_multiple(&mut coefficients, -compute_dot(&direction, &covariances), &direction);
            }
            residuals = moments.project_rows(&coefficients)?;
            control.check_cancelled()?;
            is_dependent = moments.is_rounding_error(&residuals, &coefficients, &precision)?;
            if is_dependent {
                break;
            }
        }
        let scale = if is_dependent { 0.0 } else { 1.0 / moments.compute_standard_deviation(&residuals) };
        coefficients
            .iter()
            .enumerate()
            .for_each(|(j, coefficient)| matrix[j * dim + i] = coefficient * scale);
        has_recovered |= !is_dependent;
    }
    Ok(())
}

fn compute_dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns the row-major lower Cholesky factor, or `None` if `matrix` is not positive semi-definite.
/// A pivot of at most `min_pivot` times its diagonal entry produces a column of zeros.
///
/// Linear algebra libraries reject singular matrices, and their rounding depends on the CPU.
fn factor_cholesky(
    mut matrix: Vec<f64>,
    dim: usize,
    min_pivot: f64,
    control: &Control,
) -> Result<Option<Vec<f64>>> {
    let diagonal: Vec<f64> = (0..dim).map(|i| matrix[i * dim + i]).collect();
    for row in 0..dim {
        let (earlier_rows, current) = matrix[..(row + 1) * dim].split_at_mut(row * dim);
        for (column, earlier) in earlier_rows.chunks(dim).enumerate() {
            let residual = current[column] - compute_dot(&current[..column], earlier);
            let tolerance = ZERO_COLUMN_TOLERANCE * (diagonal[row] * diagonal[column]).sqrt();
            if earlier[column] == 0.0 && residual.abs() > tolerance {
                return Ok(None);
            }
            current[column] = if earlier[column] > 0.0 { residual / earlier[column] } else { 0.0 };
        }
        let pivot = current[row] - compute_dot(&current[..row], &current[..row]);
        if !pivot.is_finite() || pivot < -NEGATIVE_PIVOT_TOLERANCE * diagonal[row] {
            return Ok(None);
        }
        current[row] = if pivot > min_pivot * diagonal[row] { pivot.sqrt() } else { 0.0 };
        current[row + 1..].fill(0.0);
        control.check_cancelled()?;
    }
    Ok(Some(matrix))
}
