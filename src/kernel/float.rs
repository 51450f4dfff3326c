//! The `Float` trait, which abstracts over `f32` and `f64`.

use bytemuck::Pod;
use fearless_simd::{SimdFloatElement, f32x16, f64x8, prelude::*, u32x16, u64x8};

/// A float type that distances are computed in.
pub(crate) trait Float: SimdFloatElement + Pod + Send + Sync + Into<f64> {
    /// A 512-bit vector, which narrower instruction sets hold in several registers.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// Whether 16 values occupy two such vectors.
    const IS_F64: bool;
    const ZERO: Self;
    const INFINITY: Self;
    const EPSILON: f64;
    const MIN_POSITIVE: f64;

    /// Rounds to nearest.
    fn from_f64(value: f64) -> Self;
    /// The IEEE 754 bit pattern, zero-extended. For non-negative values it has the same order as the value.
    fn to_bits_u64(self) -> u64;
    /// The inverse of `to_bits_u64`.
    fn from_bits_u64(bits: u64) -> Self;

    /// The lane-wise maximum of the bit patterns, compared as signed integers.
    #[cfg(target_arch = "x86_64")]
    fn max_as_integer<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;

    /// The unbiased binary exponents of positive normal values.
    fn extract_exponent<S: Simd>(values: Self::Vector<S>) -> Self::Vector<S>;
    /// The significands of positive normal values, in `[1, 2)`.
    fn extract_mantissa<S: Simd>(values: Self::Vector<S>) -> Self::Vector<S>;
    /// `2^exponents`, for integer exponents in the range of normal values.
    fn exp2_integer<S: Simd>(exponents: Self::Vector<S>) -> Self::Vector<S>;

    /// The next representable value, so that `value < radius.next_up()` is equivalent to `value <= radius`.
    fn next_up(self) -> Self;

    /// The IEEE 754 total order.
    fn compare_total(&self, other: &Self) -> std::cmp::Ordering {
        self.to_f64().total_cmp(&other.to_f64())
    }

    /// Stores `id` in the bits of a float, so that the same shuffles can move ids and distances.
    #[inline(always)]
    fn from_id(id: u32) -> Self {
        Self::from_bits_u64(id.into())
    }

    /// The inverse of `from_id`.
    #[inline(always)]
    fn to_id(self) -> u32 {
        self.to_bits_u64() as u32
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    /// The minimum without NaN handling, which compiles to one instruction. Ties return `self`.
    #[inline(always)]
    fn min_of(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    /// The maximum without NaN handling. Ties return `self`.
    #[inline(always)]
    fn max_of(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

macro_rules! impl_float {
    ($float:ident, $vector:ident, $signed:ident, $unsigned:ident) => {
        impl Float for $float {
            type Vector<S: Simd> = $vector<S>;
            const IS_F64: bool = size_of::<$float>() == 8;
            const ZERO: Self = 0.0;
            const INFINITY: Self = $float::INFINITY;
            const EPSILON: f64 = $float::EPSILON as f64;
            const MIN_POSITIVE: f64 = $float::MIN_POSITIVE as f64;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $float
            }

            #[cfg(target_arch = "x86_64")]
            #[inline(always)]
            fn max_as_integer<S: Simd>(a: $vector<S>, b: $vector<S>) -> $vector<S> {
                use fearless_simd::$signed;
                a.bitcast::<$signed<S>>().max(b.bitcast::<$signed<S>>()).bitcast()
            }

            // The ulp of `1 / EPSILON` is 1, so adding it converts between an integer and low mantissa bits.
            #[inline(always)]
            fn extract_exponent<S: Simd>(values: $vector<S>) -> $vector<S> {
                let biased = values.bitcast::<$unsigned<S>>() >> ($float::MANTISSA_DIGITS - 1);
                let shifted = (biased | $float::EPSILON.recip().to_bits()).bitcast::<$vector<S>>();
                shifted - ($float::EPSILON.recip() + ($float::MAX_EXP - 1) as $float)
            }

            #[inline(always)]
            fn extract_mantissa<S: Simd>(values: $vector<S>) -> $vector<S> {
                let fraction_bits = values.bitcast::<$unsigned<S>>() & ($float::MIN_POSITIVE.to_bits() - 1);
                (fraction_bits | $float::to_bits(1.0)).bitcast()
            }

            #[inline(always)]
            fn exp2_integer<S: Simd>(exponents: $vector<S>) -> $vector<S> {
                let shifted = exponents + ($float::EPSILON.recip() + ($float::MAX_EXP - 1) as $float);
                (shifted.bitcast::<$unsigned<S>>() << ($float::MANTISSA_DIGITS - 1)).bitcast()
            }

            #[inline(always)]
            fn next_up(self) -> Self {
                $float::next_up(self)
            }

            #[inline(always)]
            fn to_bits_u64(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn from_bits_u64(bits: u64) -> Self {
                $float::from_bits(bits as _)
            }
        }
    };
}
impl_float!(f32, f32x16, i32x16, u32x16);
impl_float!(f64, f64x8, i64x8, u64x8);
