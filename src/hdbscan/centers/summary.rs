//! Each cluster's size, center and radius.

use super::center_distances::compute_center_distances;
use super::cluster_rows::{ClusterRows, with_input_rows};
use super::medoid::find_medoid;
use super::members::{ClusterMembers, count_cluster_sizes};
use super::representatives::PRECOMPUTED_REMEDY;
use crate::hdbscan::clustering::Clustering;
use crate::kernel::Float;
use crate::metric::FittedMetric;
use crate::util::control::Control;
use crate::util::error::Result;

/// The point that stands for a cluster in a [`ClusterSummary`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Center {
    /// The weighted mean of the members, as in [`Clustering::centroids`]. Hamming and the boolean metrics have
    /// no distance to a mean, and use the medoid instead.
    #[default]
    Centroid,
    /// The member with the minimum weighted distance to the others, as in [`Clustering::medoids`].
    Medoid,
}

/// A description of one cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterSummary {
    /// The number of rows.
    pub size: usize,
    /// As [`Clustering::persistence`]. `None` for DBSCAN and flat cuts, which have no hierarchy.
    pub persistence: Option<f64>,
    /// The coordinates of the center, with the columns of the input.
    pub center: Vec<f64>,
    /// The distance from the center to the farthest member of positive weight, in the metric's units.
    pub radius: f64,
}

impl Clustering {
    /// Describes each label's cluster.
    ///
    /// ```
    /// use rhdb::{Center, Control, Hdbscan, Points};
    ///
    /// let values = [0.0, 1.0, 2.0, 5.0, 20.0, 21.0, 22.0];
    /// let clustering = Hdbscan::new().min_cluster_size(3).min_samples(1).fit(Points::new(&values, 1)?)?;
    /// let summary = &clustering.summarize_clusters(Center::Medoid, &Control::new())?[0];
    /// assert_eq!((summary.size, summary.center[0], summary.radius), (4, 1.0, 4.0));
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn summarize_clusters(&self, center: Center, control: &Control) -> Result<Vec<ClusterSummary>> {
        let mut summaries = self.get_members().summarize_clusters(center, control)?;
        for (summary, persistence) in summaries.iter_mut().zip(self.persistence()) {
            summary.persistence = Some(persistence);
        }
        Ok(summaries)
    }
}

impl ClusterMembers<'_> {
    /// See [`Clustering::summarize_clusters`]. Persistence is not set.
    pub fn summarize_clusters(&self, center: Center, control: &Control) -> Result<Vec<ClusterSummary>> {
        let (metric, index) = self.model.get_input_features("summarize_clusters", PRECOMPUTED_REMEDY)?;
        metric.sparse.map_or(Ok(()), |sparse| sparse.check_dense_memory(self.cluster_count))?;
        let balls = self.map_clusters("cluster summaries", control, |slots| {
            if let Some(sparse) = &metric.sparse {
                return self.with_sparse_cluster(sparse, slots, control, |cluster| {
                    let point = cluster.find_center(center == Center::Medoid, control)?;
                    let radius = cluster.compute_distances(&point).into_iter().fold(0.0, f64::max);
                    Ok((sparse.expand_entries(point), radius))
                });
            }
            with_input_rows!(self, index, slots, members => find_ball(&members, metric, center, control))
        })?;
        let create_summary =
            |((center, radius), size)| ClusterSummary { size, persistence: None, center, radius };
        let sizes = count_cluster_sizes(self.labels, self.cluster_count);
        Ok(balls.into_iter().zip(sizes).map(create_summary).collect())
    }
}

/// Returns the center of `members` in the input's columns, and its distance to the farthest member.
fn find_ball<T: Float>(
    members: &ClusterRows<T>,
    metric: &FittedMetric,
    center: Center,
    control: &Control,
) -> Result<(Vec<f64>, f64)> {
    let point = match center {
        Center::Centroid => members.compute_mean(),
        Center::Medoid => {
            let row = &members.values[find_medoid(members, metric, control)? * members.dim..][..members.dim];
            row.iter().map(|value| value.to_f64()).collect()
        }
    };
    let coordinates = metric.transform.invert(&point)?;
    let radius = compute_center_distances(members, metric, point)?.into_iter().fold(0.0, f64::max);
    Ok((coordinates, radius))
}
