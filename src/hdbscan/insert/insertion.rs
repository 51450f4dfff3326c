//! The public interface of insertion.

use std::sync::Arc;

use super::extend_model::PRECOMPUTED_REMEDY;
use crate::engine::SearchOptions;
use crate::hdbscan::clustering::Clustering;
use crate::hdbscan::model::Model;
use crate::hdbscan::options::Hdbscan;
use crate::hierarchy::SelectionOptions;
use crate::input::{Data, Points};
use crate::metric::{Metric, Omitted};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::run_in_pool;

/// Rows to add to a [`Clustering`], which they do not modify.
///
/// The result equals that of a fit on the fitted rows followed by the new ones, bit for bit, with two
/// exceptions. [`Metric::SEuclidean`] and [`Metric::Mahalanobis`] keep the statistics of the first fit. After
/// a fit on `f32` rows under [`Metric::Cosine`] or [`Metric::Correlation`], new rows are rounded to `f32`.
///
/// ```
/// use rhdb::{Hdbscan, Points};
///
/// let clustering = Hdbscan::new().min_cluster_size(3).fit(Points::new(&[0.0, 1.0, 2.0, 20.0], 1)?)?;
/// let extended = clustering.prepare_insertion(Points::new(&[21.0], 1)?).sample_weight([2.0]).run()?;
/// assert_eq!(extended.labels(), [0, 0, 0, 1, 1]);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Insertion<'a> {
    source: &'a Clustering,
    points: Points<'a>,
    weights: Option<Vec<f64>>,
    control: Control,
}

impl Clustering {
    /// Returns the result of a fit on the fitted rows followed by `points`: short for
    /// `self.prepare_insertion(points).run()`.
    ///
    /// ```
    /// use rhdb::{Hdbscan, Points};
    ///
    /// let (values, hdbscan) = ([0.0, 1.0, 2.0, 20.0, 21.0, 22.0], Hdbscan::new().min_cluster_size(3));
    /// let extended = hdbscan.fit(Points::new(&values[..4], 1)?)?.insert_rows(Points::new(&values[4..], 1)?)?;
    /// assert_eq!(extended.labels(), hdbscan.fit(Points::new(&values, 1)?)?.labels());
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn insert_rows(&self, points: Points) -> Result<Self> {
        self.prepare_insertion(points).run()
    }

    /// Starts an insertion of `points`, which can then be given weights and a [`Control`].
    pub fn prepare_insertion<'a>(&'a self, points: Points<'a>) -> Insertion<'a> {
        Insertion { source: self, points, weights: None, control: Control::new() }
    }

    /// Fits `data`, which is the fitted input followed by new rows with `new_weights`, with this clustering's
    /// parameters. `excluded_rows` is as in [`SearchOptions`].
    pub(crate) fn refit_input(
        &self,
        data: Data,
        (metric, excluded_rows): (Metric, Omitted),
        new_weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<Self> {
        let new_count = data.rows().saturating_sub(self.spanning_tree().rows());
        let options = self.model.build_search_options(new_count, new_weights, control)?;
        let hdbscan = Hdbscan {
            search_options: SearchOptions { metric, excluded_rows, ..options },
            ..Hdbscan::new().min_samples(self.min_samples()).alpha(self.model.alpha)
        };
        run_in_pool(data.rows(), || {
            self.select_from_model(
                hdbscan.build_model(data)?.attach_zero_weight_rows(data, control)?,
                control,
            )
        })
    }

    /// Selects clusters from `model`, whose first rows are this clustering's, with this clustering's
    /// parameters.
    fn select_from_model(&self, model: Model, control: &Control) -> Result<Self> {
        control.begin_stage("hierarchy", 1)?;
        // The new rows have no known label and are in no cannot-link pair.
        let selection = SelectionOptions { has_legacy_count_rule: false, ..self.selection };
        let clustering = Self::with_supervision(
            Arc::new(model),
            self.min_cluster_size(),
            selection,
            self.supervision.clone(),
            control,
        )?;
        control.advance(1).map(|()| clustering)
    }
}

impl Insertion<'_> {
    /// The weight of each new row, as in [`Hdbscan::sample_weight`]. Rows without weights have weight 1.
    pub fn sample_weight(mut self, weights: impl Into<Vec<f64>>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// A handle to cancel the work or report its progress.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Runs the insertion. It updates the spanning tree if that is cheaper than building it again.
    pub fn run(&self) -> Result<Clustering> {
        let Self { source, points, ref weights, ref control } = *self;
        let (metric, _) = source.model.get_input_features("insert_rows", PRECOMPUTED_REMEDY)?;
        metric.check_query_shape(points)?;
        run_in_pool(source.spanning_tree().rows() + points.rows(), || {
            if let Some((sparse, mut rows)) = metric.sparse.zip(source.model.export_sparse_rows()) {
                rows.extend_rows(points);
                let (data, metric) = (rows.as_points().into(), (sparse.to_metric(), Omitted::default()));
                return source.refit_input(data, metric, weights.as_deref(), control);
            }
            let options = source.model.build_search_options(points.rows(), weights.as_deref(), control)?;
            source.select_from_model(source.model.extend_rows(points, &options)?, control)
        })
    }
}
