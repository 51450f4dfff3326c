//! The state behind a [`DbscanClusters`](crate::DbscanClusters): its rows, labels and parameters.

use std::sync::{Arc, OnceLock};

use super::labels::PackedLabels;
use crate::engine::{Algorithm, AnyIndex, PreparedIndex};
use crate::hdbscan::predict::{RadiusCache, RadiusPredictor};
use crate::hdbscan::{ClusterMembers, Model};
use crate::input::{Data, with_values};
use crate::metric::{FittedMetric, Omitted};
use crate::mst::SpanningTree;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::lazy::get_or_compute;

/// The values that define the clusters, and that a model file stores as settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DbscanSettings {
    pub eps: f64,
    pub min_cluster_size: Option<usize>,
    /// False for a flat cut.
    pub has_border_rows: bool,
    /// See [`compute_graph_checksum`]. A flat cut has none.
    pub graph_checksum: Option<u32>,
}

/// A model and the label of each of its input rows.
///
/// A flat cut shares the model of its hierarchy. The model of a DBSCAN fit has no edges, its core distances
/// are 0 for a core row and infinite otherwise, and its rows of weight 0 have slots.
pub(crate) struct LabeledModel {
    pub model: Arc<Model>,
    pub labels: Vec<i64>,
}

/// What a fit leaves behind. It is converted to a [`LabeledModel`] on first use, so a caller that needs
/// only the labels does not pay for that.
pub(super) struct FitState {
    packed_labels: PackedLabels,
    features: Option<Arc<(FittedMetric, AnyIndex<'static>)>>,
    algorithm: Algorithm,
    omitted: Omitted,
    weights: Option<Vec<f64>>,
    min_samples: usize,
}

pub(super) enum LabelSource {
    Fit(FitState, OnceLock<LabeledModel>),
    Model(LabeledModel),
}

pub(crate) struct DbscanModel {
    source: LabelSource,
    pub settings: DbscanSettings,
    pub cluster_count: usize,
    pub row_count: usize,
    pub cache: RadiusCache,
}

impl FitState {
    pub fn new(prepared: PreparedIndex, packed_labels: PackedLabels, min_samples: usize) -> Self {
        let PreparedIndex { index, algorithm, metric, omitted, weights, .. } = prepared;
        let features = metric.zip(index.into_owned()).map(Arc::new);
        Self { packed_labels, features, algorithm, omitted, weights, min_samples }
    }

    fn build_model(&self) -> LabeledModel {
        let labels = self.packed_labels.unpack_labels(&self.omitted);
        // An index of precomputed distances has its rows in input order.
        let permutation = (self.features.as_deref()).map_or_else(
            || self.omitted.list_included_rows(labels.len()),
            |rows| rows.1.permutation().into(),
        );
        let get_core_distance =
            |&row: &u32| if self.packed_labels.is_core(row) { 0.0 } else { f64::INFINITY };
        let tree = SpanningTree {
            core_neighbors: Default::default(),
            edges: Vec::new(),
            slot_core_distances: permutation.iter().map(get_core_distance).collect(),
            permutation,
            omitted: self.omitted.clone(),
        };
        let (weights, features) = (self.weights.clone(), self.features.clone());
        let model = Model::new(tree, weights, self.algorithm, features, self.min_samples, 1.0);
        LabeledModel { model: Arc::new(model), labels }
    }
}

impl DbscanModel {
    pub(super) fn new(source: LabelSource, settings: DbscanSettings, cluster_count: usize) -> Self {
        let row_count = match &source {
            LabelSource::Fit(state, _) => state.packed_labels.row_count(),
            LabelSource::Model(labeled) => labeled.labels.len(),
        };
        Self { source, settings, cluster_count, row_count, cache: RadiusCache::default() }
    }

    /// Whether [`get_members`](Self::get_members) returns without allocating.
    #[cfg(feature = "python")]
    pub fn is_built(&self) -> bool {
        !matches!(&self.source, LabelSource::Fit(_, cell) if cell.get().is_none())
    }

    pub fn get_members(&self) -> ClusterMembers<'_> {
        let LabeledModel { model, labels } = match &self.source {
            LabelSource::Fit(state, cell) => get_or_compute(cell, || state.build_model()),
            LabelSource::Model(labeled) => labeled,
        };
        ClusterMembers { model, labels, probabilities: None, cluster_count: self.cluster_count }
    }

    /// Returns whether each input row is a core row.
    pub fn compute_core_mask(&self) -> Vec<bool> {
        // An infinite core distance is not within any `eps`.
        let eps = self.settings.eps.min(f64::MAX);
        let core_distances = self.get_members().model.spanning_tree.core_distances();
        core_distances.into_iter().map(|distance| distance <= eps).collect()
    }

    /// See [`RadiusPredictor::predict`].
    pub fn predict(
        &self,
        data: Option<Data>,
        assign_noise: bool,
        control: &Control,
    ) -> Result<(Vec<i64>, Vec<bool>)> {
        let DbscanSettings { eps, has_border_rows, graph_checksum, .. } = self.settings;
        let clusters = self.get_members();
        let predictor = RadiusPredictor { clusters, radius: eps, has_border_rows, cache: &self.cache };
        // A row of the fitted graph may lack its diagonal entry, and the edges that other rows store.
        let is_fitted = data.is_some_and(|data| {
            graph_checksum.is_some()
                && data.rows() == self.row_count
                && compute_graph_checksum(data) == graph_checksum
        });
        predictor.predict(data, is_fitted, assign_noise, control)
    }
}

/// Returns the CRC-32 of the arrays of `data` if it is a graph. Prediction identifies the fitted graph by it.
pub(super) fn compute_graph_checksum(data: Data) -> Option<u32> {
    let Data::Graph(graph) = data else { return None };
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(bytemuck::cast_slice(graph.offsets));
    hasher.update(bytemuck::cast_slice(graph.neighbors));
    with_values!(graph.distances, distances => hasher.update(bytemuck::cast_slice(distances)));
    Some(hasher.finalize())
}
