//! Validation and quantization of sample weights.

use crate::util::error::{Error, Result, check_parameter};

/// The exclusive upper bound on the total weight. It is below 2^52, so that the grid contains the integers.
const MAX_TOTAL_WEIGHT: f64 = 1e15;

/// Validates `weights`, and rounds them up to a power-of-two grid on which every sum is exact and therefore
/// independent of the order. Integers are unchanged. Rounding up makes ten weights of 0.1 sum to at least 1.
pub(crate) fn quantize_weights(weights: &[f64], row_count: usize) -> Result<Vec<f64>> {
    let rule = format!("as long as the data, which has {row_count} rows");
    check_parameter(
        weights.len() == row_count,
        "sample_weight",
        rule,
        format!("of length {}", weights.len()),
    )?;
    if let Some(row) = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
        let value = format!("{} in row {row}", weights[row]);
        return Err(Error::parameter("sample_weight", "finite and not negative", value));
    }
    // A sum of integers is exact, so the grid does not depend on the row order either.
    let max_total: f64 = weights.iter().map(|weight| weight.ceil()).sum();
    let rule = format!("below {MAX_TOTAL_WEIGHT:e}");
    check_parameter(
        max_total < MAX_TOTAL_WEIGHT,
        "the sum of sample_weight",
        rule,
        format!("{max_total:e}"),
    )?;
    let grid_scale = libm::scalbn(1.0, 52 - libm::ilogb(max_total.max(1.0)));
    Ok(weights.iter().map(|weight| (weight * grid_scale).ceil() / grid_scale).collect())
}
