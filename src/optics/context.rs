//! The inputs that the stages of OPTICS share.

use crate::index::Index;
use crate::metric::DistanceConversion;
use crate::util::control::Control;

/// Everything that determines the cluster ordering.
#[derive(Clone, Copy)]
pub(super) struct OpticsContext<'a, T> {
    pub index: &'a Index<'a, T>,
    pub conversion: DistanceConversion,
    /// Indexed by slot. A value may exceed `max_eps`.
    pub core_distances: &'a [f64],
    pub max_eps: f64,
    pub control: &'a Control,
}
