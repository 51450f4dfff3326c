//! Mutual reachability: `max(core(a), core(b), distance(a, b) / alpha)`.

use crate::kernel::Float;
use crate::metric::DistanceConversion;

/// Computes edge *weights*, which are ordered exactly like mutual reachability. If `alpha` is 1, a
/// weight is the maximum of three reduced distances (rdists). Otherwise the rdists are not comparable,
/// and a weight is the mutual reachability itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MutualReachability {
    pub conversion: DistanceConversion,
    pub alpha: f64,
}

impl MutualReachability {
    #[inline(always)]
    pub fn has_rdist_weights(self) -> bool {
        self.alpha == 1.0
    }

    /// Returns the minimum weight of an edge at a row that has this core rdist.
    #[inline(always)]
    pub fn core_to_weight<T: Float>(self, core_rdist: T) -> f64 {
        if self.has_rdist_weights() { core_rdist.into() } else { self.conversion.rdist_to_dist(core_rdist) }
    }

    /// Returns the minimum weight of an edge between two rows that are `rdist` apart.
    #[inline(always)]
    pub fn rdist_to_weight<T: Float>(self, rdist: T) -> f64 {
        if self.has_rdist_weights() {
            rdist.into()
        } else {
            self.conversion.rdist_to_dist(rdist) / self.alpha
        }
    }

    /// Returns the weight of an edge. `max_core_rdist` is the larger core rdist of its two ends.
    #[inline(always)]
    pub fn compute_weight<T: Float>(self, rdist: T, max_core_rdist: T) -> f64 {
        self.rdist_to_weight(rdist).max_of(self.core_to_weight(max_core_rdist))
    }

    /// Returns `(threshold, core_threshold)`. An edge weighs less than `weight` if and only if its rdist
    /// is below `threshold` and the core rdists of both ends are below `core_threshold`.
    #[inline(always)]
    pub fn weight_to_thresholds<T: Float>(self, weight: f64) -> (T, T) {
        if self.has_rdist_weights() {
            (T::from_f64(weight), T::from_f64(weight))
        } else {
            self.invert_conversion(weight)
        }
    }

    #[inline(never)]
    fn invert_conversion<T: Float>(self, weight: f64) -> (T, T) {
        let Self { conversion, alpha } = self;
        (
            conversion.find_min_rdist(weight * alpha, |distance| distance / alpha >= weight),
            conversion.find_min_rdist(weight, |distance| distance >= weight),
        )
    }

    /// Returns the maximum rdist whose weight is at most `weight`.
    pub fn weight_to_max_rdist<T: Float>(self, weight: f64) -> T {
        T::from_bits_u64(self.weight_to_thresholds::<T>(weight.next_up()).0.to_bits_u64().saturating_sub(1))
    }

    /// Converts `weights` in place to the metric's units.
    pub fn convert_to_distances(self, weights: &mut [f64]) {
        if self.has_rdist_weights() {
            self.conversion.convert_in_place(weights);
        }
    }
}
