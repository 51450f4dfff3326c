//! Vectorized powers for Lp norms: a reproducible one, and a fast approximation for filtering.

use crate::kernel::margins::POLYNOMIAL_ERROR;
use crate::kernel::{Float, Simd, Vector16};

/// Raises each of `bases` to the power `p` by binary exponentiation: repeated squaring for the integer
/// part of `p`, and repeated square roots for its fraction. Unlike a library's `pow`, this is vectorized,
/// monotone and identical on every machine.
#[inline(always)]
pub(super) fn compute_powers<T: Float, S: Simd, const N: usize>(
    simd: S,
    bases: [Vector16<T, S>; N],
    p: f64,
) -> [Vector16<T, S>; N] {
    let mut integer_bits = p as u64;
    let mut fraction = p - integer_bits as f64;
    let (mut products, mut squares, mut roots) = ([splat_f64(simd, 1.0); N], bases, bases);
    while integer_bits != 0 {
        if integer_bits & 1 == 1 {
            multiply_in_place(&mut products, squares);
        }
        integer_bits >>= 1;
        if integer_bits != 0 {
            let factors = squares;
            multiply_in_place(&mut squares, factors);
        }
    }
    // Further bits of the fraction change the result by less than its rounding error.
    for _ in 0..if T::IS_F64 { 62 } else { 31 } {
        if fraction == 0.0 {
            break;
        }
        for root in &mut roots {
            *root = root.sqrt();
        }
        fraction *= 2.0;
        if fraction >= 1.0 {
            multiply_in_place(&mut products, roots);
            fraction -= 1.0;
        }
    }
    products
}

/// [`compute_powers`] for one vector.
#[inline(always)]
pub(crate) fn compute_power<T: Float, S: Simd>(simd: S, base: Vector16<T, S>, p: f64) -> Vector16<T, S> {
    compute_powers(simd, [base], p)[0]
}

#[inline(always)]
fn multiply_in_place<T: Float, S: Simd, const N: usize>(
    products: &mut [Vector16<T, S>; N],
    factors: [Vector16<T, S>; N],
) {
    for (product, factor) in products.iter_mut().zip(factors) {
        *product = *product * factor;
    }
}

/// An upper bound on the relative error of [`approximate_power`].
pub(super) fn max_approximation_error(p: f64) -> f64 {
    POLYNOMIAL_ERROR * (p + 1.5)
}

/// Approximates `base^p` as `exp2(p * log2(base))`. Outside the range of normal floats it underestimates.
#[inline(always)]
pub(super) fn approximate_power<T: Float, S: Simd>(simd: S, base: Vector16<T, S>, p: f64) -> Vector16<T, S> {
    // Chebyshev interpolants of log2 on [1, 2] and of exp2 on [-0.5, 0.5].
    const LOG2_COEFFICIENTS: [f64; 5] = [-0.0784407, 0.6260322, -2.0783352, 4.0292114, -2.4983531];
    const EXP2_COEFFICIENTS: [f64; 4] = [0.0558383, 0.2426395, 0.6931367, 0.9999246];
    let max_exponent = if T::IS_F64 { 1021.0 } else { 125.0 };
    let (zero, min_normal) = (splat_f64(simd, 0.0), splat_f64(simd, T::MIN_POSITIVE));
    let log_base =
        base.extract_exponent() + evaluate_polynomial(simd, LOG2_COEFFICIENTS, base.extract_mantissa());
    let log_power = (log_base * splat_f64(simd, p)).min(splat_f64(simd, max_exponent));
    let exponent = log_power.round_ties_even();
    let power = evaluate_polynomial(simd, EXP2_COEFFICIENTS, log_power - exponent) * exponent.exp2_integer();
    base.select_lt(min_normal, zero, log_power.select_lt(splat_f64(simd, -max_exponent), zero, power))
}

/// Horner's method. `coefficients` are in descending order of degree.
#[inline(always)]
fn evaluate_polynomial<T: Float, S: Simd, const N: usize>(
    simd: S,
    coefficients: [f64; N],
    x: Vector16<T, S>,
) -> Vector16<T, S> {
    let mut value = splat_f64(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, splat_f64(simd, coefficient));
    }
    value
}

#[inline(always)]
fn splat_f64<T: Float, S: Simd>(simd: S, value: f64) -> Vector16<T, S> {
    Vector16::splat(simd, T::from_f64(value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::with_simd;

    fn assert_error_bound<T: Float>() {
        let max_normal = 1.0 / T::MIN_POSITIVE;
        let is_normal = |value| (4.0 / max_normal..max_normal / 4.0).contains(&value);
        for p in [0.05, 0.3, 0.999, 1.001, 1.7, 7.25, 31.9] {
            for step in -40_000..=40_000 {
                let base = T::from_f64(max_normal.powf(f64::from(step) / 37_003.0));
                let actual =
                    with_simd!(simd => approximate_power(simd, Vector16::splat(simd, base), p).reduce_min());
                let (base, actual) = (base.to_f64(), actual.to_f64());
                let (expected, max_error) = (base.powf(p), max_approximation_error(p));
                let min =
                    if is_normal(base) && is_normal(expected) { expected * (1.0 - max_error) } else { 0.0 };
                assert!(
                    (min..=expected * (1.0 + max_error)).contains(&actual),
                    "{base}^{p} is {expected}, but was approximated as {actual}"
                );
            }
        }
    }

    #[test]
    fn approximate_power_is_within_error_bound() {
        assert_error_bound::<f32>();
        assert_error_bound::<f64>();
    }
}
