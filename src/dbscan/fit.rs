//! The options of DBSCAN, and the sequence of its stages.

use std::sync::{Arc, OnceLock};

use super::border_rows::assign_border_rows;
use super::clusters::DbscanClusters;
use super::components::find_components;
use super::core_rows::find_core_rows;
use super::labels::{PackedLabels, assign_labels};
use super::model::{DbscanModel, DbscanSettings, FitState, LabelSource, compute_graph_checksum};
use crate::engine::{Algorithm, PreparedIndex, SearchOptions, with_index};
use crate::input::Data;
use crate::metric::Metric;
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};
use crate::util::parallel::run_in_pool;

/// Exact DBSCAN. Options have scikit-learn's names and meanings.
///
/// A border row joins the cluster of its nearest core row, so the partition does not depend on row order.
///
/// ```
/// use rhdb::{Dbscan, Points};
///
/// let points = Points::new(&[0.0, 1.0, 2.0, 10.0, 20.0, 21.0, 22.0], 1)?;
/// let result = Dbscan::new(1.0).min_samples(3).fit(points)?;
/// assert_eq!(result.labels, [0, 0, 0, -1, 1, 1, 1]);
/// assert_eq!(result.core_mask, [false, true, false, false, false, true, false]);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dbscan {
    pub(crate) eps: f64,
    pub(crate) min_samples: usize,
    pub(crate) min_cluster_size: Option<usize>,
    pub(crate) search_options: SearchOptions,
}

impl Default for Dbscan {
    fn default() -> Self {
        Self::new(0.5)
    }
}

impl Dbscan {
    /// Rows are neighbors if their distance, in the metric's units, is at most `eps`.
    pub fn new(eps: f64) -> Self {
        Self { eps, min_samples: 5, min_cluster_size: None, search_options: SearchOptions::default() }
    }

    /// The minimum number of rows within `eps` of a core row, **including the row itself**. 5 by default.
    pub fn min_samples(mut self, row_count: usize) -> Self {
        self.min_samples = row_count;
        self
    }

    /// Clusters with fewer rows, border rows included, become noise. With sample weights it is a total
    /// weight. By default every cluster is kept.
    pub fn min_cluster_size(mut self, row_count: usize) -> Self {
        self.min_cluster_size = Some(row_count);
        self
    }

    /// The distance metric. Euclidean by default.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.search_options.metric = metric;
        self
    }

    /// The engine, which must be exact. By default it is selected for the data.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.search_options.algorithm = algorithm;
        self
    }

    /// Each row's contribution to `min_samples`. An integer weight is equivalent to repeating the row, so
    /// a row of weight 0 never connects two clusters. It is labeled like a border row.
    pub fn sample_weight(mut self, weights: impl Into<Vec<f64>>) -> Self {
        self.search_options.weights = Some(weights.into());
        self
    }

    /// A handle for cancellation and progress reports.
    pub fn control(mut self, control: Control) -> Self {
        self.search_options.control = control;
        self
    }

    /// Clusters `data`.
    pub fn fit<'a>(&self, data: impl Into<Data<'a>>) -> Result<DbscanClusters> {
        self.fit_data(data.into())
    }

    /// Not generic, so that it is compiled once, with this crate.
    fn fit_data(&self, data: Data) -> Result<DbscanClusters> {
        check_parameter(self.eps > 0.0, "eps", "above 0", self.eps)?;
        self.search_options.metric.check_distance("eps", self.eps)?;
        check_parameter(self.min_samples >= 1, "min_samples", "at least 1", self.min_samples)?;
        check_parameter(self.min_cluster_size != Some(0), "min_cluster_size", "at least 1", 0)?;
        run_in_pool(data.rows(), || {
            let (prepared, control) = (self.prepare_index(data)?, &self.search_options.control);
            let (conversion, weights) = (prepared.conversion(), prepared.weights.as_deref());
            let (statuses, components) = with_index!(&prepared.index, index => {
                let threshold = conversion.radius_to_threshold(self.eps);
                let statuses = find_core_rows(index, threshold, self.min_samples, weights, control)?;
                let mut components = find_components(index, &statuses, threshold, control)?;
                assign_border_rows(index, &statuses, &mut components, conversion, threshold, control)?;
                (statuses, components)
            });
            let permutation = prepared.index.permutation();
            let mut labels = assign_labels(permutation, data.rows(), &statuses, &components);
            if let Some(min_size) = self.min_cluster_size {
                labels.remove_small_clusters(min_size, permutation, weights);
            }
            Ok(self.create_result(data, prepared, labels))
        })
    }

    fn create_result(&self, data: Data, prepared: PreparedIndex, packed: PackedLabels) -> DbscanClusters {
        let (labels, core_mask) = (packed.unpack_labels(&prepared.omitted), packed.unpack_core_mask());
        let n_clusters = packed.cluster_count;
        let settings = DbscanSettings {
            eps: self.eps,
            min_cluster_size: self.min_cluster_size,
            has_border_rows: true,
            graph_checksum: compute_graph_checksum(data),
        };
        let source = LabelSource::Fit(FitState::new(prepared, packed, self.min_samples), OnceLock::new());
        let model = Arc::new(DbscanModel::new(source, settings, n_clusters));
        DbscanClusters { labels, core_mask, n_clusters, model }
    }

    /// Builds an index that includes the rows of weight 0, because they are queries like any other. An
    /// index excludes such rows, so they have a tiny positive weight until it is built.
    fn prepare_index<'a>(&self, data: Data<'a>) -> Result<PreparedIndex<'a>> {
        let mut search_options = self.search_options.clone();
        for weight in search_options.weights.iter_mut().flatten().filter(|weight| **weight == 0.0) {
            *weight = f64::MIN_POSITIVE;
        }
        let mut prepared = PreparedIndex::new_exact(data, &search_options)?;
        let input_weights = self.search_options.weights.as_deref().unwrap_or_default();
        for (weight, &row) in prepared.weights.iter_mut().flatten().zip(prepared.index.permutation()) {
            if input_weights[row as usize] == 0.0 {
                *weight = 0.0;
            }
        }
        Ok(prepared)
    }
}
