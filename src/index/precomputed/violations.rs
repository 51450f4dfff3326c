//! Validation of precomputed distances, which tolerates rounding errors.

use crate::input::Values;
use crate::kernel::margins::MATRIX_TOLERANCE;
use crate::util::error::{Error, Result};

/// The approximate number of entries sampled to estimate the scale of the distances.
const SCALE_SAMPLE_SIZE: usize = 4096;
/// The scale is at most this multiple of the sample's 5th percentile.
const MAX_SCALE_RATIO: f64 = 1000.0;

/// The magnitude and position of one violation. The magnitude is 0 if there is none.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Violation {
    magnitude: f64,
    row: usize,
    column: usize,
}

impl Violation {
    /// A negative or NaN `magnitude` means no violation.
    fn new(magnitude: f64, row: usize, column: usize) -> Self {
        Self { magnitude: if magnitude > 0.0 { magnitude } else { 0.0 }, row, column }
    }

    fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

/// The largest violation of each property of a distance matrix.
#[derive(Clone, Copy, Default)]
pub(super) struct Violations {
    /// The largest finite entry.
    pub max_distance: f64,
    /// The row and column of the first NaN in row-major order.
    first_nan: Option<(usize, usize)>,
    negative: Violation,
    diagonal: Violation,
    asymmetry: Violation,
}

impl Violations {
    /// Records the entry `value` at `(row, column)`, given the entry `transposed` at `(column, row)`.
    #[inline(always)]
    pub fn record_entry(&mut self, row: usize, column: usize, value: f64, transposed: f64) {
        if value == transposed && row != column && (0.0..f64::INFINITY).contains(&value) {
            self.max_distance = self.max_distance.max(value);
        } else {
            self.record_irregular_entry(row, column, value, transposed);
        }
    }

    /// Records an entry that is asymmetric, on the diagonal, negative or not finite.
    fn record_irregular_entry(&mut self, row: usize, column: usize, value: f64, transposed: f64) {
        // This is `sqrt(value² - transposed²)`, factored so that it cannot overflow in the squares.
        let mut asymmetry = ((value - transposed).sqrt() * (value.abs() + transposed.abs()).sqrt()).max(0.0);
        // A small relative difference is a rounding error at any scale, and needs only symmetrization.
        if value - transposed < MATRIX_TOLERANCE * value {
            asymmetry = asymmetry.min(f64::MIN_POSITIVE);
        }
        *self = self.merge(Self {
            max_distance: if value.is_finite() { value } else { 0.0 },
            first_nan: value.is_nan().then_some((row, column)),
            negative: Violation::new(-value, row, column),
            diagonal: Violation::new(if row == column { value } else { 0.0 }, row, column),
            asymmetry: Violation::new(asymmetry, row.min(column), row.max(column)),
        });
    }

    /// Combines two partial results. It is commutative, so an error does not depend on the thread count.
    pub fn merge(self, other: Self) -> Self {
        Self {
            max_distance: self.max_distance.max(other.max_distance),
            first_nan: self.first_nan.into_iter().chain(other.first_nan).min(),
            negative: self.negative.max(other.negative),
            diagonal: self.diagonal.max(other.diagonal),
            asymmetry: self.asymmetry.max(other.asymmetry),
        }
    }

    /// Returns an error if a violation is too large to be a rounding error in `distances`. Otherwise returns
    /// whether there is any violation.
    pub fn validate(self, distances: Values) -> Result<bool> {
        if let Some((row, column)) = self.first_nan {
            return Err(Error::Data(format!(
                "precomputed distances must not be NaN, but row {row}, column {column} is NaN. \
                 Use infinity for a missing edge"
            )));
        }
        let scale = estimate_scale(distances, self.max_distance);
        let checks = [
            (
                self.negative,
                MATRIX_TOLERANCE,
                "must not be negative",
                "is negative. Convert similarities to distances",
            ),
            (
                self.diagonal,
                MATRIX_TOLERANCE.sqrt(),
                "must be 0 on the diagonal",
                "is positive. Convert similarities to distances",
            ),
            (
                self.asymmetry,
                MATRIX_TOLERANCE.sqrt(),
                "must be symmetric",
                "differs from the transposed entry. Symmetrize the matrix",
            ),
        ];
        for (Violation { magnitude, row, column }, tolerance, rule, detail) in checks {
            if magnitude > tolerance * scale {
                return Err(Error::Data(format!(
                    "precomputed distances {rule}, but row {row}, column {column} {detail}"
                )));
            }
        }
        Ok(checks.iter().any(|(violation, ..)| violation.magnitude > 0.0))
    }
}

/// Returns `max_distance`, capped so that a large sentinel for missing edges does not inflate the tolerance.
fn estimate_scale(distances: Values, max_distance: f64) -> f64 {
    // An odd stride does not sample the same column of every row of a power-of-two matrix.
    let positions = (0..distances.len()).step_by((distances.len() / SCALE_SAMPLE_SIZE) | 1);
    let mut sample: Vec<f64> = positions
        .map(|position| distances.get(position).abs())
        .filter(|&magnitude| magnitude > 0.0)
        .collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample
        .get(sample.len() / 20)
        .map_or(max_distance, |percentile| max_distance.min(MAX_SCALE_RATIO * percentile))
}
