//! The range of magnitudes in the data, and the power of two that prevents overflow and underflow.

use rayon::prelude::*;

use crate::kernel::{Float, LANES, Vector16, with_simd};
use crate::util::error::{Error, Result};

/// Values per parallel task. It is large enough that a small input is scanned on one thread.
const SCAN_CHUNK_LEN: usize = 1 << 16;
/// Unused exponent bits above the largest rdist, for bounds that add several rdists.
const HEADROOM_BITS: i32 = 5;
/// If the data's range does not fit in `f64`, small differences underflow. That is accepted while the
/// largest exponent is at most this, as only values such as 1e-300 are lost and ordinary ones are not.
const MAX_EXPONENT_WITH_UNDERFLOW: i32 = 400;
/// Keeps a scale factor and its reciprocal normal.
const MAX_SHIFT: i32 = 1000;

/// The minimum nonzero absolute value and the maximum absolute value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Magnitudes {
    pub min: f64,
    pub max: f64,
}

impl Magnitudes {
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: 0.0 };

    /// Scans `values` in parallel. Returns `None` if a value is not finite.
    pub fn from_values<T: Float>(values: &[T]) -> Option<Self> {
        let chunks = values.par_chunks(SCAN_CHUNK_LEN);
        chunks.map(Self::from_chunk).try_reduce(|| Self::EMPTY, |a, b| Some(a.merge(b)))
    }

    /// Scans `values` on this thread. Returns `None` if a value is not finite.
    pub fn from_chunk<T: Float>(values: &[T]) -> Option<Self> {
        let (blocks, remainder) = values.as_chunks::<LANES>();
        let mut padded = [T::ZERO; LANES];
        padded[..remainder.len()].copy_from_slice(remainder);
        with_simd!(simd => {
            let (zero, infinity) = (Vector16::splat(simd, T::ZERO), Vector16::splat(simd, T::INFINITY));
            let (mut min, mut max, mut finite_mask) = (infinity, zero, !0);
            for block in blocks.iter().chain([&padded]) {
                let magnitude = Vector16::load_slice(simd, block).abs();
                finite_mask &= magnitude.lt(infinity);
                (min, max) = (min.min(zero.select_lt(magnitude, magnitude, infinity)), max.max(magnitude));
            }
            (finite_mask == !0).then_some(Self { min: min.reduce_min().into(), max: max.reduce_max().into() })
        })
    }

    pub fn merge(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Returns a scale factor for the rows and whether they require `f64`, such that a sum of `dim`
    /// differences raised to `power` neither overflows nor loses the smallest possible difference.
    pub fn select_scale(self, is_f32: bool, power: f64, dim: usize) -> Result<(f64, bool)> {
        if self.max == 0.0 {
            return Ok((1.0, !is_f32));
        }
        let max_difference_exponent = libm::ilogb(self.max) + 2;
        let mantissa_bits = if is_f32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        let min_ulp_exponent = libm::ilogb(self.min) - mantissa_bits as i32;
        // The minimum and maximum exponent shift under which all rdists are normal in a float type.
        let find_shift_range = |max_exponent: i32| {
            let upper = f64::from(max_exponent - HEADROOM_BITS - dim.ilog2() as i32) / power.max(1.0);
            let lower = f64::from(max_exponent - 2) / power.max(1.0);
            (-(lower as i32) - min_ulp_exponent, upper as i32 - max_difference_exponent)
        };
        let is_f64 = !is_f32 || find_shift_range(f32::MAX_EXP).0 > find_shift_range(f32::MAX_EXP).1;
        let (low, high) = find_shift_range(if is_f64 { f64::MAX_EXP } else { f32::MAX_EXP });
        if low > high && max_difference_exponent > MAX_EXPONENT_WITH_UNDERFLOW {
            return Err(Error::Data(format!(
                "the data contains both {:e} and {:e}, and float64 cannot represent distances of both \
                 magnitudes. If the large value marks a missing one, replace it with NaN",
                self.max, self.min
            )));
        }
        let shift = if (low..=high).contains(&0) { 0 } else { low.midpoint(high).min(high) };
        Ok((libm::scalbn(1.0, shift.clamp(-MAX_SHIFT, MAX_SHIFT)), is_f64))
    }
}

/// Returns the power of two that scales `magnitude` into `[1, 2)`.
pub(crate) fn compute_unit_factor(magnitude: f64) -> f64 {
    let shift = if magnitude == 0.0 { 0 } else { -libm::ilogb(magnitude) };
    libm::scalbn(1.0, shift.clamp(-MAX_SHIFT, MAX_SHIFT))
}
