//! Conversion between reduced distances (`rdist`) and distances in the metric's units.

use std::f64::consts::PI;

use crate::kernel::{Float, with_simd};
use crate::util::error::{Error, Result};

/// A non-decreasing function of the rdist. `libm` returns the same bits on every platform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OutputFunction {
    Identity,
    SquareRoot,
    /// The `p`-th root.
    Root(f64),
    /// From a squared chord of the unit sphere to its arc length.
    Arc,
}

/// A distance is `scale * function(rdist)`, or 0 if the rdist is only rounding error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DistanceConversion {
    pub function: OutputFunction,
    pub scale: f64,
    /// A smaller rdist is within the rounding error of the row transform, and converts to exactly 0.
    /// The conversion remains non-decreasing, so a search that orders pairs by rdist remains exact.
    pub min_nonzero_rdist: f64,
}

impl DistanceConversion {
    pub const IDENTITY: Self =
        Self { function: OutputFunction::Identity, scale: 1.0, min_nonzero_rdist: 0.0 };

    /// Converts an rdist to the metric's units.
    #[inline(always)]
    pub fn rdist_to_dist(self, rdist: impl Into<f64>) -> f64 {
        let rdist: f64 = rdist.into();
        self.scale
            * match self.function {
                // The Euclidean transforms leave no residue, so the most common case skips that test.
                OutputFunction::SquareRoot => rdist.sqrt(),
                _ if rdist.abs() < self.min_nonzero_rdist => 0.0,
                OutputFunction::Identity => rdist,
                _ if rdist == f64::INFINITY => rdist,
                OutputFunction::Root(p) => libm::pow(rdist, 1.0 / p),
                OutputFunction::Arc => 2.0 * libm::asin((0.5 * rdist.sqrt()).min(1.0)),
            }
    }

    /// Converts rdists to distances in place.
    pub fn convert_in_place(self, rdists: &mut [f64]) {
        match self.function {
            // A constant function lets the compiler vectorize the loop.
            OutputFunction::SquareRoot => with_simd!(_ => for rdist in rdists {
                *rdist = Self { function: OutputFunction::SquareRoot, ..self }.rdist_to_dist(*rdist);
            }),
            _ => rdists.iter_mut().for_each(|rdist| *rdist = self.rdist_to_dist(*rdist)),
        }
    }

    /// The power of the rdist to which a nonzero distance is proportional, if there is one.
    pub fn exponent(self) -> Option<f64> {
        match self.function {
            OutputFunction::Identity => Some(1.0),
            OutputFunction::SquareRoot => Some(0.5),
            OutputFunction::Root(p) => Some(1.0 / p),
            OutputFunction::Arc => None,
        }
    }

    /// Returns the threshold for which `rdist < threshold` is equivalent to `distance <= radius`.
    pub fn radius_to_threshold<T: Float>(self, radius: f64) -> T {
        self.find_min_rdist(radius, |distance| distance > radius)
    }

    /// Returns the smallest rdist whose distance satisfies `predicate`, or infinity if there is none.
    /// `predicate` must be monotone, and change from false to true near the distance `hint`.
    pub fn find_min_rdist<T: Float>(self, hint: f64, predicate: impl Fn(f64) -> bool) -> T {
        let unscaled = hint / self.scale;
        let estimate = match self.function {
            OutputFunction::Identity => unscaled,
            OutputFunction::SquareRoot => unscaled * unscaled,
            OutputFunction::Root(p) => libm::pow(unscaled, p),
            OutputFunction::Arc if unscaled > PI => f64::INFINITY,
            OutputFunction::Arc => (2.0 * libm::sin(0.5 * unscaled)).powi(2),
        };
        // Non-negative floats are ordered like their bits, and the result's bits are in `low..=high`.
        // Gallop from the estimate until the result is bracketed, then bisect.
        let mut probe = T::from_f64(estimate.max(self.min_nonzero_rdist)).to_bits_u64();
        let (mut low, mut high, mut stride) = (0, T::INFINITY.to_bits_u64(), 1);
        while low < high {
            if !(low..high).contains(&probe) {
                probe = if probe == high { high - 1 } else { low.midpoint(high) };
            }
            if predicate(self.rdist_to_dist(T::from_bits_u64(probe))) {
                (high, probe) = (probe, probe.saturating_sub(stride));
            } else {
                (low, probe) = (probe + 1, probe.saturating_add(stride));
            }
            stride = stride.saturating_mul(2);
        }
        T::from_bits_u64(high)
    }

    /// Rejects a value of the distance parameter `name` that cannot be in the fitted metric's units.
    pub fn check_distance(self, name: &'static str, distance: f64) -> Result<()> {
        let is_haversine = self.function == OutputFunction::Arc && self.scale == 1.0;
        if is_haversine { check_angle(name, distance) } else { Ok(()) }
    }
}

/// Rejects a finite `distance` above pi, the largest haversine distance. The bound is pi rounded to
/// `f32`, which is slightly larger than pi rounded to `f64`.
pub(super) fn check_angle(name: &'static str, distance: f64) -> Result<()> {
    if distance.is_finite() && distance > f64::from(PI as f32) {
        let rule = "at most pi with metric=\"haversine\", whose distances are in radians";
        let remedy = "Divide meters by 6371008.8, or use metric=\"geographic\" with degrees and meters";
        return Err(Error::parameter(name, rule, format!("{distance}. {remedy}")));
    }
    Ok(())
}
