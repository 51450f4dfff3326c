//! The supported metrics and their names.

use super::conversion::check_angle;
use crate::util::error::{Error, Result};

/// The distance between two rows. Names and formulas are SciPy's.
///
/// [`str::parse`] accepts SciPy's and scikit-learn's names. `"minkowski"` has `p = 2`.
#[derive(Clone, Debug, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = create_unknown_metric_error)]
#[non_exhaustive]
pub enum Metric {
    /// The L2 norm of the differences.
    #[default]
    #[strum(serialize = "euclidean", serialize = "l2")]
    Euclidean,
    /// The squared Euclidean distance.
    SqEuclidean,
    /// The sum of absolute differences.
    #[strum(serialize = "manhattan", serialize = "cityblock", serialize = "l1")]
    Manhattan,
    /// The maximum absolute difference.
    #[strum(serialize = "chebyshev", serialize = "infinity")]
    Chebyshev,
    /// The `p`-norm of the differences, for `p` from 0.05 to 32, or infinite.
    #[strum(serialize = "minkowski", serialize = "p", default_with = "get_default_p")]
    Minkowski(f64),
    /// One minus the cosine of the angle. It is undefined for a row of zeros, which is noise.
    Cosine,
    /// The angle between two rows, divided by pi. It is undefined for a row of zeros, which is noise.
    Arccos,
    /// One minus Pearson's correlation. It is undefined for a constant row, which is noise.
    Correlation,
    /// Euclidean, with each column divided by its standard deviation. `None` estimates the variances.
    SEuclidean(Option<Vec<f64>>),
    /// Euclidean after whitening by this row-major inverse covariance matrix. `None` estimates it.
    Mahalanobis(Option<Vec<f64>>),
    /// The great-circle angle between rows of latitude and longitude, all in radians.
    Haversine,
    /// The great-circle distance in meters between rows of latitude and longitude in degrees.
    Geographic,
    /// The fraction of the columns whose values differ, for bits or for category codes.
    #[strum(serialize = "hamming", serialize = "matching")]
    Hamming,
    /// One minus the intersection over the union, also called the Tanimoto distance. This metric and the five
    /// that follow are boolean: every nonzero value counts as a set bit, and identical rows are at distance 0.
    #[strum(serialize = "jaccard", serialize = "tanimoto")]
    Jaccard,
    /// The differing bits over the sum of both rows' set bits.
    Dice,
    /// Twice the differing bits, over the columns plus the differing bits.
    #[strum(serialize = "rogerstanimoto", serialize = "sokalmichener")]
    RogersTanimoto,
    /// The fraction of the columns that are not set in both rows.
    RussellRao,
    /// Twice the differing bits, over that number plus the intersection.
    SokalSneath,
    /// One minus Yule's Q.
    Yule,
    /// The input is a square matrix of distances. Infinity means no edge.
    Precomputed,
}

impl Metric {
    /// Rejects a value of the distance parameter `name` that cannot be in this metric's units.
    pub(crate) fn check_distance(&self, name: &'static str, distance: f64) -> Result<()> {
        if *self == Self::Haversine { check_angle(name, distance) } else { Ok(()) }
    }
}

fn get_default_p() -> f64 {
    2.0
}

fn create_unknown_metric_error(name: &str) -> Error {
    let rule = "one of euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine, arccos, correlation, \
                seuclidean, mahalanobis, haversine, geographic, hamming, jaccard, dice, rogerstanimoto, \
                russellrao, sokalsneath, yule and precomputed";
    Error::parameter("metric", rule, format!("{name:?}"))
}
