//! [`Query`], and the prediction of labels, probabilities and outlier scores.

use rayon::prelude::*;

use super::batch::QueryBatch;
use crate::hdbscan::clustering::Clustering;
use crate::hdbscan::model::NearestEdge;
use crate::hierarchy::{NONE, RowExit};
use crate::input::Data;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::lazy::get_or_compute;
use crate::util::parallel::{TASK_ROWS, run_in_pool};

/// The outputs for each row of a [`Query`], defined as for a fitted row of a [`Clustering`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// As [`Clustering::labels`].
    pub labels: Vec<i64>,
    /// As [`Clustering::probabilities`].
    pub probabilities: Vec<f64>,
    /// As [`Clustering::outlier_scores`].
    pub outlier_scores: Vec<f64>,
    /// The fitted row that each row attaches to, or -1 if it has no finite edge.
    pub neighbors: Vec<i64>,
}

/// Rows to evaluate against a [`Clustering`], which they do not modify.
///
/// ```
/// use rhdb::{Hdbscan, Points};
///
/// let values = [0.0, 1.0, 2.0, 3.0, 20.0, 21.0, 22.0];
/// let clustering = Hdbscan::new().min_cluster_size(3).fit(Points::new(&values, 1)?)?;
/// let query = clustering.query(Points::new(&[1.5, 90.0], 1)?);
/// assert_eq!(query.predict()?.labels, [0, -1]);
/// assert_eq!(query.top_membership(1)?.labels, [0, 1]);
/// assert_eq!(query.assign_noise(true).predict()?.labels, [0, 1]);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Query<'a> {
    pub(super) clustering: &'a Clustering,
    /// `None` for the fitted rows.
    data: Option<Data<'a>>,
    assign_noise: bool,
    control: Control,
}

impl Clustering {
    /// Predicts labels and scores for new rows: short for `self.query(data).predict()`.
    pub fn predict<'a>(&'a self, data: impl Into<Data<'a>>) -> Result<Prediction> {
        self.query(data).predict()
    }

    /// Starts a query for new rows. After a fit on precomputed distances, each row of `data` holds the
    /// distances from one new row to the fitted rows.
    pub fn query<'a>(&'a self, data: impl Into<Data<'a>>) -> Query<'a> {
        Query { data: Some(data.into()), ..self.query_fitted() }
    }

    /// Starts a query for the fitted rows. Its results equal those of [`query`](Self::query) on them.
    pub fn query_fitted(&self) -> Query<'_> {
        Query { clustering: self, data: None, assign_noise: false, control: Control::new() }
    }

    /// Returns the outputs of new rows that are attached by `edges`.
    pub(crate) fn predict_from_edges(&self, edges: &[NearestEdge]) -> Prediction {
        let Clustering { cluster_tree: tree, flat_clustering, .. } = self;
        let compute_outputs = |&edge: &NearestEdge| {
            let exit = self.locate_query(edge);
            let label = flat_clustering.get_label(exit).map_or(-1, i64::from);
            let neighbor = if edge.row == NONE { -1 } else { edge.row.into() };
            ((label, neighbor), (flat_clustering.compute_probability(exit), tree.compute_outlier_score(exit)))
        };
        let ((labels, neighbors), (probabilities, outlier_scores)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            edges.par_iter().with_min_len(TASK_ROWS).map(compute_outputs).unzip();
        Prediction { labels, probabilities, outlier_scores, neighbors }
    }

    /// Returns where a row that is attached by `edge` leaves the condensed tree.
    pub(super) fn locate_query(&self, edge: NearestEdge) -> RowExit {
        self.cluster_tree.locate_new_row(&self.prediction_cache.jump_pointers, edge.row, edge.weight)
    }
}

impl Query<'_> {
    /// Makes [`predict`](Self::predict) label each noise row like its nearest cluster member, whose
    /// cluster is the row's strongest [`membership`](Self::membership). Its probability stays 0.
    pub fn assign_noise(mut self, assign: bool) -> Self {
        self.assign_noise = assign;
        self
    }

    /// A handle to cancel the work or report its progress.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Predicts labels and scores.
    ///
    /// A row's core distance is the distance to its `min_samples`-th nearest fitted row. It attaches to
    /// the fitted row of minimum mutual reachability, and its lambda is the smaller of that edge's and
    /// that row's. The prediction for a fitted row therefore equals its fitted outputs.
    pub fn predict(&self) -> Result<Prediction> {
        self.run_on_batch(|batch| {
            let mut prediction = self.clustering.predict_from_edges(&batch.find_nearest_edges()?);
            if self.assign_noise && self.clustering.n_clusters() > 0 {
                self.label_noise(batch, &mut prediction.labels)?;
            }
            batch.omitted.mark_labels(&mut prediction.labels);
            batch.omitted.mark_nan(&mut prediction.probabilities);
            batch.omitted.mark_nan(&mut prediction.outlier_scores);
            Ok(prediction)
        })
    }

    /// Replaces each noise label by the label of the nearest cluster member.
    fn label_noise(&self, batch: &QueryBatch, labels: &mut [i64]) -> Result<()> {
        let (clustering, fitted_labels) = (self.clustering, self.clustering.labels());
        let members = get_or_compute(&clustering.prediction_cache.members, || {
            clustering.model.build_reference_subset(|row| fitted_labels[row as usize] >= 0)
        });
        batch.label_noise(members, fitted_labels, labels)
    }

    /// Validates the query rows and runs `job` on them in the thread pool.
    pub(super) fn run_on_batch<R: Send>(
        &self,
        job: impl FnOnce(&QueryBatch) -> Result<R> + Send,
    ) -> Result<R> {
        let model = &*self.clustering.model;
        run_in_pool(self.data.map_or(model.spanning_tree.rows(), |data| data.rows()), || match self.data {
            Some(data) => job(&QueryBatch::new(model, data, &self.control)?),
            None => job(&QueryBatch::from_fitted_rows(model, &self.control)),
        })
    }
}
