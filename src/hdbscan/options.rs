//! The parameters of HDBSCAN, as a builder.

use crate::engine::{Algorithm, SearchOptions};
use crate::hierarchy::{SelectionMethod, SelectionOptions};
use crate::metric::Metric;
use crate::neighbors::Descent;
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};

/// Exact HDBSCAN. The parameters have scikit-learn's names, meanings and defaults.
///
/// ```
/// use rhdb::{Hdbscan, Points};
///
/// let values = [0.0, 1.0, 2.0, 3.0, 4.0, 10.0, 16.0, 17.0, 18.0, 19.0, 20.0];
/// let clustering = Hdbscan::new().min_cluster_size(4).min_samples(3).fit(Points::new(&values, 1)?)?;
/// // The row at 10 is equidistant from both clusters, so it is noise.
/// assert_eq!(clustering.labels(), [0, 0, 0, 0, 0, -1, 1, 1, 1, 1, 1]);
/// # Ok::<(), rhdb::Error>(())
/// ```
///
/// The work runs in the caller's rayon pool: use `ThreadPool::install` to set the number of threads.
#[derive(Clone, Debug)]
#[must_use]
pub struct Hdbscan {
    pub(crate) min_cluster_size: usize,
    pub(crate) min_samples: Option<usize>,
    pub(crate) alpha: f64,
    pub(crate) selection: SelectionOptions,
    pub(crate) search_options: SearchOptions,
}

impl Default for Hdbscan {
    fn default() -> Self {
        Self {
            min_cluster_size: 5,
            min_samples: None,
            alpha: 1.0,
            selection: SelectionOptions::default(),
            search_options: SearchOptions::default(),
        }
    }
}

impl Hdbscan {
    /// The default parameters.
    pub fn new() -> Self {
        Self::default()
    }

    /// The minimum number of rows in a cluster: at least 2, and 5 by default.
    pub fn min_cluster_size(mut self, row_count: usize) -> Self {
        self.min_cluster_size = row_count;
        self
    }

    /// A row's core distance is the distance to its `min_samples`-th nearest row, **counting itself**.
    /// Larger values label more rows as noise. The default is `min_cluster_size`.
    pub fn min_samples(mut self, row_count: usize) -> Self {
        self.min_samples = Some(row_count);
        self
    }

    /// The distance metric. Euclidean by default.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.search_options.metric = metric;
        self
    }

    /// The divisor of pairwise distances, but not of core distances, in mutual reachability. 1 by default.
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.alpha = alpha;
        self
    }

    /// The search engine. The default selects the fastest exact one.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.search_options.algorithm = algorithm;
        self
    }

    /// The seed and neighbor count of [`Algorithm::NnDescent`]. Exact engines ignore them.
    pub fn descent(mut self, descent: Descent) -> Self {
        self.search_options.descent = descent;
        self
    }

    /// The rule that selects flat clusters from the hierarchy. Excess of mass by default.
    pub fn cluster_selection_method(mut self, method: SelectionMethod) -> Self {
        self.selection.method = method;
        self
    }

    /// Clusters that separate below this distance, in the metric's units, are merged. 0 by default.
    pub fn cluster_selection_epsilon(mut self, distance: f64) -> Self {
        self.selection.epsilon = distance;
        self
    }

    /// Excess of mass selects no cluster that is born above this distance, in the metric's units.
    /// Infinite by default. Leaf selection ignores it, and epsilon overrides it.
    pub fn cluster_selection_epsilon_max(mut self, distance: f64) -> Self {
        self.selection.epsilon_max = Some(distance);
        self
    }

    /// A split is kept only if two of its children persist for this range of lambda, the reciprocal of
    /// distance: from the split to the maximum lambda in their subtrees. 0 by default.
    pub fn cluster_selection_persistence(mut self, lambda: f64) -> Self {
        self.selection.persistence = lambda;
        self
    }

    /// The maximum size of a selected cluster, under either method and under epsilon.
    pub fn max_cluster_size(mut self, row_count: usize) -> Self {
        self.selection.max_cluster_size = Some(row_count);
        self
    }

    /// Makes the root selectable. Otherwise, data that never splits into two clusters is all noise.
    pub fn allow_single_cluster(mut self, allow: bool) -> Self {
        self.selection.allow_single_cluster = allow;
        self
    }

    /// Each row's weight in core distances and cluster sizes. An integer weight is exactly equivalent to
    /// repeating the row, and a row of weight 0 is labeled as a new row would be.
    pub fn sample_weight(mut self, weights: impl Into<Vec<f64>>) -> Self {
        self.search_options.weights = Some(weights.into());
        self
    }

    /// A handle to cancel the work or report its progress.
    pub fn control(mut self, control: Control) -> Self {
        self.search_options.control = control;
        self
    }

    /// Returns `min_samples`, or its default.
    pub(crate) fn get_min_samples(&self) -> usize {
        self.min_samples.unwrap_or(self.min_cluster_size)
    }

    /// Checks the range of each parameter.
    pub(crate) fn check_parameters(&self) -> Result<()> {
        check_parameter(self.min_cluster_size >= 2, "min_cluster_size", "at least 2", self.min_cluster_size)?;
        check_parameter(self.min_samples != Some(0), "min_samples", "at least 1", 0)?;
        check_parameter(
            self.alpha > 0.0 && self.alpha.is_finite(),
            "alpha",
            "finite and above 0",
            self.alpha,
        )?;
        self.selection.check_parameters()?;
        // Edge weights include distances divided by alpha, so alpha < 1 extends their range.
        let (metric, scale) = (&self.search_options.metric, self.alpha.min(1.0));
        let mut distances = self.selection.get_distance_parameters().into_iter();
        distances.try_for_each(|(name, distance)| metric.check_distance(name, distance * scale))
    }
}
