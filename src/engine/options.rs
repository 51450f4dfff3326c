//! The options that HDBSCAN, OPTICS and DBSCAN share.

use super::algorithm::Algorithm;
use crate::metric::{Metric, Omitted};
use crate::neighbors::Descent;
use crate::util::control::Control;

/// The options that determine how an index is built and searched.
#[derive(Clone, Debug, Default)]
pub(crate) struct SearchOptions {
    pub metric: Metric,
    pub algorithm: Algorithm,
    pub descent: Descent,
    /// The sample weight of each input row.
    pub weights: Option<Vec<f64>>,
    /// The rows whose precomputed distances are to be ignored, because their features were invalid.
    pub excluded_rows: Omitted,
    pub control: Control,
}
