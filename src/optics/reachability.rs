//! The result of OPTICS, and DBSCAN-style labels from it.

use crate::metric::Metric;
use crate::util::error::{Result, check_parameter};

/// The cluster ordering from [`Optics::fit`](crate::Optics::fit). Clusters of any density can be
/// extracted from it without another fit.
#[derive(Clone, Debug)]
pub struct Reachability {
    pub(crate) ordering: Vec<usize>,
    pub(crate) reachability: Vec<f64>,
    pub(crate) core_distances: Vec<f64>,
    pub(crate) predecessor: Vec<Option<usize>>,
    /// The labels of the excluded rows, which are at the end of `ordering`.
    pub(crate) excluded_labels: Vec<i64>,
    pub(crate) min_samples: usize,
    pub(crate) max_eps: f64,
    /// Whether distances are angles, which bounds the `eps` of a cut.
    pub(crate) is_haversine: bool,
}

impl Reachability {
    /// The rows in processing order. Excluded rows, such as those with a NaN, come last.
    pub fn ordering(&self) -> &[usize] {
        &self.ordering
    }

    /// For each row, the maximum of its predecessor's core distance and the distance between the two.
    /// It is infinite for a row without a predecessor, and NaN for a row with a NaN.
    pub fn reachability(&self) -> &[f64] {
        &self.reachability
    }

    /// For each row, the distance to its `min_samples`-th nearest row, or infinity if that exceeds `max_eps`.
    pub fn core_distances(&self) -> &[f64] {
        &self.core_distances
    }

    /// For each row, the earliest row in the ordering that attains its reachability.
    pub fn predecessor(&self) -> &[Option<usize>] {
        &self.predecessor
    }

    /// Returns labels like DBSCAN's at `eps`, numbered along the ordering. Core rows are partitioned as
    /// in DBSCAN. A border row that precedes its cluster in the ordering is noise.
    pub fn cut(&self, eps: f64) -> Result<Vec<i64>> {
        let rule = format!("from 0 to max_eps, which is {}", self.max_eps);
        check_parameter((0.0..=self.max_eps).contains(&eps), "eps", &rule, eps)?;
        if self.is_haversine {
            Metric::Haversine.check_distance("eps", eps)?;
        }
        // An infinite distance means unreachable, even if eps is infinite.
        let (eps, mut labels, mut label) = (eps.min(f64::MAX), self.make_noise_labels(), -1);
        for &row in self.included_rows() {
            if self.reachability[row] <= eps {
                labels[row] = label;
            } else if self.core_distances[row] <= eps {
                label += 1;
                labels[row] = label;
            }
        }
        Ok(labels)
    }

    /// The ordering without the excluded rows.
    pub(super) fn included_rows(&self) -> &[usize] {
        &self.ordering[..self.ordering.len() - self.excluded_labels.len()]
    }

    /// Returns -1 for each included row, and the fixed label of each excluded row.
    pub(super) fn make_noise_labels(&self) -> Vec<i64> {
        let mut labels = vec![-1; self.ordering.len()];
        for (&row, &label) in self.ordering[self.included_rows().len()..].iter().zip(&self.excluded_labels) {
            labels[row] = label;
        }
        labels
    }
}
