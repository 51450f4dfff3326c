//! The result of DBSCAN and of a flat cut.

use std::fmt;
use std::sync::Arc;

use super::model::{DbscanModel, DbscanSettings, LabelSource, LabeledModel};
use crate::hdbscan::{Center, ClusterSummary, Clustering, count_cluster_sizes};
use crate::input::Data;
use crate::util::control::Control;
use crate::util::error::Result;

/// The result of [`Dbscan::fit`](crate::Dbscan::fit) and of [`Clustering::cut_clusters`].
///
/// It holds the fitted rows. Its methods do not read the public fields, and `==` compares only those.
///
/// ```
/// use rhdb::{Control, Dbscan, Points};
///
/// let points = Points::new(&[0.0, 1.0, 2.0, 10.0, 20.0, 21.0, 22.0, 23.0], 1)?;
/// let (clusters, control) = (Dbscan::new(1.0).min_samples(3).fit(points)?, Control::new());
/// assert_eq!(clusters.sizes(), [3, 4]);
/// assert_eq!(clusters.centroids(&control)?[1], 21.5);
/// assert_eq!(clusters.predict(Points::new(&[0.5, 2.5], 1)?, &control)?, [0, -1]);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct DbscanClusters {
    /// Each row's cluster. DBSCAN numbers clusters in order of their lowest core rows, and a flat cut by
    /// descending size. Noise is -1, a row with an infinity -2, and a row with a NaN -3.
    pub labels: Vec<i64>,
    /// Whether each row has `min_samples` rows within `eps`.
    pub core_mask: Vec<bool>,
    /// The number of clusters.
    pub n_clusters: usize,
    pub(crate) model: Arc<DbscanModel>,
}

impl DbscanClusters {
    /// Creates the result for labels that number their clusters from 0, without gaps.
    pub(crate) fn from_labels(labeled: LabeledModel, settings: DbscanSettings) -> Self {
        let labels = labeled.labels.clone();
        let n_clusters = labels.iter().fold(0, |count, &label| count.max(label + 1)) as usize;
        let model = Arc::new(DbscanModel::new(LabelSource::Model(labeled), settings, n_clusters));
        Self { labels, core_mask: model.compute_core_mask(), n_clusters, model }
    }

    /// The radius of a neighborhood, or the distance of the cut.
    pub fn eps(&self) -> f64 {
        self.model.settings.eps
    }

    /// As [`Clustering::metric_name`].
    pub fn metric_name(&self) -> &'static str {
        self.model.get_members().model.get_metric_name()
    }

    /// The number of rows of each label.
    pub fn sizes(&self) -> Vec<usize> {
        count_cluster_sizes(self.model.get_members().labels, self.model.cluster_count)
    }

    /// As [`Clustering::centroids`], with a probability of 1 for every member.
    pub fn centroids(&self, control: &Control) -> Result<Vec<f64>> {
        self.model.get_members().compute_centroids(control)
    }

    /// As [`Clustering::medoids`], with a probability of 1 for every member.
    pub fn medoids(&self, control: &Control) -> Result<Vec<usize>> {
        self.model.get_members().find_medoids(control)
    }

    /// As [`Clustering::summarize_clusters`], without persistence.
    pub fn summarize_clusters(&self, center: Center, control: &Control) -> Result<Vec<ClusterSummary>> {
        self.model.get_members().summarize_clusters(center, control)
    }

    /// Labels new rows, which change neither the clusters nor each other. A fitted row gets its fitted label.
    ///
    /// After DBSCAN, a row joins its nearest core row if that is within `eps`. After a flat cut, it joins
    /// the fitted row of minimum mutual reachability if that is at most the distance of the cut. `data` is
    /// as for [`Clustering::query`].
    pub fn predict<'a>(&self, data: impl Into<Data<'a>>, control: &Control) -> Result<Vec<i64>> {
        Ok(self.model.predict(Some(data.into()), false, control)?.0)
    }

    /// As [`predict`](Self::predict), but labels each noise row like its nearest cluster member.
    pub fn predict_nearest<'a>(&self, data: impl Into<Data<'a>>, control: &Control) -> Result<Vec<i64>> {
        Ok(self.model.predict(Some(data.into()), true, control)?.0)
    }
}

impl Clustering {
    /// The clusters of [`cut`](Self::cut), as a result with centers, prediction and saving. It shares the
    /// fitted rows with this clustering.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 2.0, 10.0, 13.0], 1)?;
    /// let clustering = rhdb::Hdbscan::new().min_cluster_size(2).fit(points)?;
    /// let clusters = clustering.cut_clusters(3.0, 2)?;
    /// assert_eq!(clusters.labels, clustering.cut(3.0, 2)?);
    /// assert_eq!(clusters.sizes(), [3, 2]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn cut_clusters(&self, distance: f64, min_cluster_size: usize) -> Result<DbscanClusters> {
        let labeled =
            LabeledModel { labels: self.cut(distance, min_cluster_size)?, model: self.model.clone() };
        let settings = DbscanSettings {
            eps: distance,
            min_cluster_size: Some(min_cluster_size),
            has_border_rows: false,
            graph_checksum: None,
        };
        Ok(DbscanClusters::from_labels(labeled, settings))
    }
}

impl PartialEq for DbscanClusters {
    fn eq(&self, other: &Self) -> bool {
        (&self.labels, &self.core_mask, self.n_clusters)
            == (&other.labels, &other.core_mask, other.n_clusters)
    }
}

impl Eq for DbscanClusters {}

impl fmt::Debug for DbscanClusters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("DbscanClusters").field("labels", &self.labels))
            .field("core_mask", &self.core_mask)
            .field("n_clusters", &self.n_clusters)
            .finish_non_exhaustive()
    }
}
