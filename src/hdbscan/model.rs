//! The fitted data that depends on neither `min_cluster_size` nor the selection parameters.

use std::sync::{Arc, OnceLock};

use super::fit_record::FitRecord;
use super::reference_set::ReferenceSet;
use crate::engine::{Algorithm, AnyIndex, with_index};
use crate::hierarchy::{HierarchyInput, NONE};
use crate::input::OwnedRows;
use crate::layout::Layout;
use crate::metric::{DistanceConversion, FittedMetric};
use crate::mst::{MutualReachability, SpanningTree};
use crate::util::error::{Error, Result};
use crate::util::lazy::get_or_compute;

/// The fitted metric, and the index that holds the only copy of the transformed rows.
type Features = (FittedMetric, AnyIndex<'static>);

/// A spanning tree and what prediction needs besides. Every recut of a fit shares it.
pub(crate) struct Model {
    pub spanning_tree: SpanningTree,
    /// The sample weight of each slot.
    pub weights: Option<Vec<f64>>,
    pub engine: Algorithm,
    /// `None` for precomputed distances.
    pub features: Option<Arc<Features>>,
    /// The layout whose coordinates are the `features`, if there is one. It holds the input rows.
    pub layout: Option<Arc<Layout>>,
    pub min_samples: usize,
    pub alpha: f64,
    pub record: FitRecord,
    pub zero_weight_rows: ZeroWeightRows,
    pub reference_set: OnceLock<ReferenceSet>,
}

/// The edge that attaches a new row to the spanning tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NearestEdge {
    /// The fitted row, or [`NONE`].
    pub row: u32,
    pub weight: f64,
}

impl NearestEdge {
    /// The result for a row that has no finite edge.
    pub const NONE: Self = Self { row: NONE, weight: f64::INFINITY };
}

/// The rows of weight 0, which are excluded from the fit and then attached as new rows.
#[derive(Clone, Default)]
pub(crate) struct ZeroWeightRows {
    /// Their row ids, in ascending order.
    pub rows: Vec<u32>,
    pub nearest_edges: Vec<NearestEdge>,
    /// Their untransformed coordinates, row-major. Empty unless the model stores dense rows.
    pub values: Vec<f64>,
    /// Their coordinates if the model has an inverted index, and otherwise no rows.
    pub sparse_rows: OwnedRows,
}

impl ZeroWeightRows {
    /// Iterates over the row ids and their edges.
    pub fn iter(&self) -> impl Iterator<Item = (u32, NearestEdge)> {
        self.rows.iter().copied().zip(self.nearest_edges.iter().copied())
    }

    /// Returns the coordinates of input row `row`, which must be a zero-weight row.
    pub(super) fn get_coordinates(&self, row: u32) -> &[f64] {
        let dim = self.values.len() / self.rows.len();
        &self.values[self.rows.partition_point(|&other| other < row) * dim..][..dim]
    }
}

/// The shape of the rows, from which the bindings size their arrays and estimate memory.
#[cfg(feature = "python")]
impl Model {
    /// The number of input columns, or `None` for precomputed distances.
    pub fn column_count(&self) -> Option<usize> {
        self.input_metric().map(FittedMetric::column_count)
    }

    /// The mean number of values in a stored row, or 0 for precomputed distances.
    pub fn dim(&self) -> usize {
        self.input_metric()
            .map_or(0, |metric| metric.sparse.map_or(metric.kernel.dim, |sparse| sparse.mean_entry_count + 1))
    }

    /// The bytes of a stored row.
    pub fn row_bytes(&self) -> usize {
        self.input_metric().map_or(0, FittedMetric::estimate_row_bytes)
    }
}

impl Model {
    /// A model whose zero-weight rows, if it has any, are not attached yet: call
    /// [`attach_zero_weight_rows`](Self::attach_zero_weight_rows) next, or set `zero_weight_rows`.
    pub fn new(
        spanning_tree: SpanningTree,
        weights: Option<Vec<f64>>,
        engine: Algorithm,
        features: Option<Arc<Features>>,
        min_samples: usize,
        alpha: f64,
    ) -> Self {
        let (zero_weight_rows, reference_set) = Default::default();
        let is_f32 = features.as_deref().is_some_and(|(metric, _)| !metric.is_f64);
        let record = FitRecord::infer(engine, is_f32, &spanning_tree.omitted);
        Self {
            spanning_tree,
            weights,
            engine,
            features,
            layout: None,
            min_samples,
            alpha,
            record,
            zero_weight_rows,
            reference_set,
        }
    }

    /// The spanning tree with its slots as vertices.
    pub(super) fn hierarchy_input(&self) -> HierarchyInput<'_> {
        HierarchyInput {
            edges: &self.spanning_tree.edges,
            vertex_rows: &self.spanning_tree.permutation,
            core_distances: &self.spanning_tree.slot_core_distances,
            weights: self.weights.as_deref(),
            row_count: self.spanning_tree.rows(),
        }
    }

    /// Orders two slots by their coordinates if the model has any, and then by input row.
    pub(super) fn compare_slots(&self, slot: u32, other_slot: u32) -> std::cmp::Ordering {
        let rows = &self.spanning_tree.permutation;
        match self.index() {
            Some(index) => with_index!(index, index => index.compare_rows(slot, other_slot)),
            None => rows[slot as usize].cmp(&rows[other_slot as usize]),
        }
    }

    pub(super) fn mutual_reachability(&self) -> MutualReachability {
        let conversion =
            self.features.as_deref().map_or(DistanceConversion::IDENTITY, |(metric, _)| metric.conversion);
        MutualReachability { conversion, alpha: self.alpha }
    }

    /// Checks that the parameter `name`, which is compared with edge weights, is in the metric's range.
    pub(super) fn check_distance(&self, name: &'static str, distance: f64) -> Result<()> {
        // Edge weights include distances divided by alpha, so alpha < 1 extends their range.
        self.mutual_reachability().conversion.check_distance(name, distance * self.alpha.min(1.0))
    }

    /// Returns the metric and the index, or an error that names `operation` and ends with `remedy`.
    pub fn get_features(&self, operation: &str, remedy: &str) -> Result<&Features> {
        self.features.as_deref().ok_or_else(|| {
            Error::Data(format!(
                "{operation} requires feature vectors, but the model was fitted on precomputed distances. {remedy}"
            ))
        })
    }

    /// As [`get_features`](Self::get_features), but with the [`input_metric`](Self::input_metric).
    pub fn get_input_features(
        &self,
        operation: &str,
        remedy: &str,
    ) -> Result<(&FittedMetric, &AnyIndex<'static>)> {
        self.get_features(operation, remedy)
            .map(|(metric, index)| (self.input_metric().unwrap_or(metric), index))
    }

    /// Returns the fitted rows that new rows can attach to, building the set on first use.
    pub(super) fn get_reference_set(&self) -> &ReferenceSet {
        get_or_compute(&self.reference_set, || ReferenceSet::new(&self.spanning_tree, self.index()))
    }

    /// Builds the set for a nearest-neighbor search among the fitted rows that satisfy `is_included`.
    pub(super) fn build_reference_subset(&self, is_included: impl Fn(u32) -> bool + Sync) -> ReferenceSet {
        self.get_reference_set().filter_rows(&self.spanning_tree, self.index(), is_included)
    }

    /// The metric of the input rows, which under a layout is not that of the `features`.
    pub fn input_metric(&self) -> Option<&FittedMetric> {
        self.layout
            .as_deref()
            .map(|layout| &layout.metric)
            .or(self.features.as_deref().map(|(metric, _)| metric))
    }

    /// The canonical name of the metric.
    pub fn get_metric_name(&self) -> &'static str {
        self.input_metric().map_or("precomputed", FittedMetric::get_name)
    }

    pub(super) fn index(&self) -> Option<&AnyIndex<'static>> {
        self.features.as_deref().map(|(_, index)| index)
    }
}
