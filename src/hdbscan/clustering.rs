//! The result of a fit: labels, scores and the trees that they come from.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::cluster_index::AnyClusterIndex;
use super::model::Model;
use super::reference_set::ReferenceSet;
use crate::engine::Algorithm;
use crate::hierarchy::{
    ClusterTree, CondensedTree, FlatClustering, JumpPointers, NONE, RowAttributes, RowExit, SelectionOptions,
    Supervision, condense_tree, cut_at_distance, select_clusters_with_rows,
};
use crate::mst::SpanningTree;
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};
use crate::util::lazy::get_or_compute;
use crate::util::parallel::TASK_ROWS;

/// The structures that queries build on first use.
#[derive(Default)]
pub(crate) struct PredictionCache {
    pub jump_pointers: JumpPointers,
    /// The rows that are not noise.
    pub members: OnceLock<ReferenceSet>,
    pub cluster_index: OnceLock<AnyClusterIndex>,
}

/// The result of [`Hdbscan::fit`](crate::Hdbscan::fit). Per-row values are computed on first use and cached.
#[derive(Clone)]
pub struct Clustering {
    pub(crate) model: Arc<Model>,
    pub(crate) cluster_tree: ClusterTree,
    pub(crate) flat_clustering: FlatClustering,
    pub(crate) selection: SelectionOptions,
    pub(crate) supervision: Supervision,
    pub(crate) prediction_cache: Arc<PredictionCache>,
    labels: OnceLock<Vec<i64>>,
    probabilities: OnceLock<Vec<f64>>,
    outlier_scores: OnceLock<Vec<f64>>,
}

impl Clustering {
    /// Condenses the model's spanning tree and selects flat clusters from it.
    pub(crate) fn new(
        model: Arc<Model>,
        min_cluster_size: usize,
        selection: SelectionOptions,
        control: &Control,
    ) -> Result<Self> {
        Self::with_supervision(model, min_cluster_size, selection, Supervision::default(), control)
    }

    /// [`new`](Self::new), with known labels or cannot-link pairs.
    pub(crate) fn with_supervision(
        model: Arc<Model>,
        min_cluster_size: usize,
        selection: SelectionOptions,
        supervision: Supervision,
        control: &Control,
    ) -> Result<Self> {
        let mut tree = condense_tree(model.hierarchy_input(), min_cluster_size, control)?;
        if selection.persistence > 0.0 {
            tree.simplify_splits(selection.persistence);
        }
        Self::from_condensed_tree(model, tree, selection, supervision, control)
    }

    /// Selects flat clusters from `tree`, and then adds the zero-weight rows, which `tree` must exclude.
    pub(super) fn from_condensed_tree(
        model: Arc<Model>,
        mut tree: ClusterTree,
        selection: SelectionOptions,
        supervision: Supervision,
        control: &Control,
    ) -> Result<Self> {
        control.check_cancelled()?;
        let compare_vertices = &|slot, other_slot| model.compare_slots(slot, other_slot);
        let rows =
            RowAttributes { input: model.hierarchy_input(), supervision: &supervision, compare_vertices };
        let clusters = select_clusters_with_rows(&tree, &selection, Some(rows), control)?;
        let flat_clustering = FlatClustering::new(&tree, clusters, selection.epsilon);
        let prediction_cache = Arc::<PredictionCache>::default();
        for (row, edge) in model.zero_weight_rows.iter() {
            tree.set_exit(
                row as usize,
                tree.locate_new_row(&prediction_cache.jump_pointers, edge.row, edge.weight),
            );
        }
        let (labels, probabilities, outlier_scores) = Default::default();
        Ok(Self {
            model,
            cluster_tree: tree,
            flat_clustering,
            selection,
            supervision,
            prediction_cache,
            labels,
            probabilities,
            outlier_scores,
        })
    }

    /// Each row's cluster. Labels are in descending order of cluster size, with ties by smallest row id.
    /// Noise is -1, a row with an infinity -2, and a row with a NaN -3.
    pub fn labels(&self) -> &[i64] {
        get_or_compute::<Vec<_>>(&self.labels, || self.compute_labels())
    }

    /// The strength of each row's membership of its cluster, from 0 (noise) to 1. NaN for a row with a NaN.
    pub fn probabilities(&self) -> &[f64] {
        get_or_compute::<Vec<_>>(&self.probabilities, || self.compute_probabilities())
    }

    /// Each row's GLOSH score, from 0 (at a density peak) to 1. NaN for a row with a NaN.
    pub fn outlier_scores(&self) -> &[f64] {
        get_or_compute::<Vec<_>>(&self.outlier_scores, || self.compute_outlier_scores())
    }

    /// The number of clusters.
    pub fn n_clusters(&self) -> usize {
        self.flat_clustering.clusters.len()
    }

    /// For each label, the cluster's stability divided by its size and by the maximum lambda of the
    /// hierarchy: from 0 to 1.
    pub fn persistence(&self) -> Vec<f64> {
        self.flat_clustering.compute_persistence(&self.cluster_tree)
    }

    /// The minimum spanning tree, which also provides the core distances and the linkage matrix.
    pub fn spanning_tree(&self) -> &SpanningTree {
        &self.model.spanning_tree
    }

    /// Every cluster of the hierarchy, and where each row leaves it.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 2.0, 10.0, 11.0], 1)?;
    /// let tree = rhdb::Hdbscan::new().min_cluster_size(2).fit(points)?.condensed_tree();
    /// assert_eq!(tree.selected, [6, 7]);
    /// assert_eq!(tree.edges[0], rhdb::CondensedEdge { parent: 5, child: 6, lambda: 1.0 / 8.0, size: 3.0 });
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn condensed_tree(&self) -> CondensedTree {
        let weights = self
            .model
            .weights
            .as_ref()
            .map(|weights| (weights, self.model.spanning_tree.compute_row_slots()));
        let get_row_weight = |row: usize| {
            weights.as_ref().map_or(1.0, |(weights, slots)| *weights.get(slots[row] as usize).unwrap_or(&0.0))
        };
        CondensedTree::new(&self.cluster_tree, &self.flat_clustering.clusters, get_row_weight)
    }

    /// Labels from a flat cut of the hierarchy at `distance`: DBSCAN without border rows (DBSCAN*).
    /// Rows whose core distance exceeds `distance`, and clusters below `min_cluster_size`, are noise.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 2.0, 10.0, 13.0], 1)?;
    /// let clustering = rhdb::Hdbscan::new().min_cluster_size(2).fit(points)?;
    /// assert_eq!(clustering.cut(1.0, 2)?, [0, 0, 0, -1, -1]);
    /// assert_eq!(clustering.cut(3.0, 2)?, [0, 0, 0, 1, 1]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn cut(&self, distance: f64, min_cluster_size: usize) -> Result<Vec<i64>> {
        check_parameter(distance >= 0.0, "distance", "at least 0", distance)?;
        self.model.check_distance("distance", distance)?;
        check_parameter(min_cluster_size > 0, "min_cluster_size", "at least 1", 0)?;
        let mut labels = cut_at_distance(self.model.hierarchy_input(), distance, min_cluster_size);
        for (row, edge) in self.model.zero_weight_rows.iter() {
            if edge.row != NONE && edge.weight <= distance {
                labels[row as usize] = labels[edge.row as usize];
            }
        }
        self.model.spanning_tree.omitted.mark_labels(&mut labels);
        Ok(labels)
    }

    /// The minimum number of rows in a cluster.
    pub fn min_cluster_size(&self) -> usize {
        self.cluster_tree.min_cluster_size
    }

    /// The neighbor count that defines a core distance, counting the row itself.
    pub fn min_samples(&self) -> usize {
        self.model.min_samples
    }

    /// The canonical name of the metric, such as `"manhattan"`, or `"precomputed"`.
    pub fn metric_name(&self) -> &'static str {
        self.model.get_metric_name()
    }

    /// The engine that ran.
    pub fn algorithm(&self) -> Algorithm {
        self.model.engine
    }

    /// Whether the engine was [`Algorithm::NnDescent`], or a layout used approximate neighbors.
    pub fn is_approximate(&self) -> bool {
        self.algorithm() == Algorithm::NnDescent
            || self.model.layout.as_ref().is_some_and(|layout| layout.is_approximate())
    }

    /// [`labels`](Self::labels) in a new vector, without the cache.
    pub(crate) fn compute_labels(&self) -> Vec<i64> {
        // `NONE` as an i32 is -1, so noise needs no branch.
        let mut labels =
            self.map_exits(|exit| i64::from(self.flat_clustering.get_label(exit).unwrap_or(NONE) as i32));
        self.model.spanning_tree.omitted.mark_labels(&mut labels);
        labels
    }

    /// [`probabilities`](Self::probabilities) in a new vector, without the cache.
    pub(crate) fn compute_probabilities(&self) -> Vec<f64> {
        self.compute_scores(|exit| self.flat_clustering.compute_probability(exit))
    }

    /// [`outlier_scores`](Self::outlier_scores) in a new vector, without the cache.
    pub(crate) fn compute_outlier_scores(&self) -> Vec<f64> {
        self.compute_scores(|exit| self.cluster_tree.compute_outlier_score(exit))
    }

    /// Computes a score for each row, which is NaN for a row with a NaN.
    fn compute_scores(&self, compute_score: impl Fn(RowExit) -> f64 + Sync) -> Vec<f64> {
        let mut scores = self.map_exits(compute_score);
        self.model.spanning_tree.omitted.mark_nan(&mut scores);
        scores
    }

    /// Applies `compute_value` to each input row's exit, in parallel.
    fn map_exits<V: Send + Clone + Default>(&self, compute_value: impl Fn(RowExit) -> V + Sync) -> Vec<V> {
        let mut values = vec![V::default(); self.model.spanning_tree.rows()];
        values.par_chunks_mut(TASK_ROWS).enumerate().for_each(|(chunk, values)| {
            for (value, row) in values.iter_mut().zip(chunk * TASK_ROWS..) {
                *value = compute_value(self.cluster_tree.get_exit(row));
            }
        });
        values
    }
}

impl fmt::Debug for Clustering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Clustering").field("rows", &self.model.spanning_tree.rows()))
            .field("n_clusters", &self.n_clusters())
            .field("algorithm", &self.algorithm())
            .finish_non_exhaustive()
    }
}
