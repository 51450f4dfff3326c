//! Clusters embeddings: a graph layout, HDBSCAN on its coordinates, and the choice of a scale.

use std::sync::Arc;

use super::clustering::Clustering;
use super::options::Hdbscan;
use crate::hierarchy::{Scale, SelectionMethod, SelectionOptions};
use crate::input::{Embeddings, Points};
use crate::layout::{GraphLayout, Layout, LayoutFit, NearestRows};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::run_in_pool;

/// The smallest `min_cluster_size` that the automatic choice considers.
const MIN_AUTOMATIC_SIZE: usize = 5;
/// The default `min_samples`, unless `min_cluster_size` is smaller.
const DEFAULT_MIN_SAMPLES: usize = 10;
/// A layout forms clumps even from structureless rows, but those keep few of their members' nearest neighbors.
/// The rows have structure if a cluster keeps this fraction of them, corrected for chance. Gaussian
/// noise of 16 dimensions or more reaches 0.7, and labeled text and image embeddings at least 0.9.
const MIN_COHESION: f64 = 0.75;

/// Clusters high-dimensional rows, such as text or image embeddings, by HDBSCAN on their [`GraphLayout`].
///
/// The result is an ordinary [`Clustering`]. Its queries, centroids and medoids are in the space of the input,
/// and its trees and distances in that of the [layout](Clustering::layout).
///
/// ```
/// use rhdb::{ClusterEmbeddings, Points};
///
/// // Three groups of 100 rows, each near one axis.
/// let make_value = |index: usize| (index * index % 997) as f32 / 9970.0 + f32::from(index % 16 == index / 1600);
/// let values: Vec<f32> = (0..4800).map(make_value).collect();
/// let clustering = ClusterEmbeddings::new().min_cluster_size(60).fit(Points::new(&values, 16)?)?;
/// assert_eq!(clustering.n_clusters(), 3);
/// assert_eq!(clustering.predict(Points::new(&values, 16)?)?.labels, clustering.labels());
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterEmbeddings {
    pub(crate) layout: GraphLayout,
    pub(crate) min_cluster_size: Option<usize>,
    pub(crate) min_samples: Option<usize>,
    pub(crate) method: SelectionMethod,
}

impl ClusterEmbeddings {
    /// The default parameters.
    pub fn new() -> Self {
        Self::default()
    }

    /// The parameters of the layout, which include the metric and the [`Control`].
    pub fn layout(mut self, layout: GraphLayout) -> Self {
        self.layout = layout;
        self
    }

    /// The minimum number of rows in a cluster. By default it is the most persistent scale of the hierarchy.
    pub fn min_cluster_size(mut self, row_count: usize) -> Self {
        self.min_cluster_size = Some(row_count);
        self
    }

    /// The neighbor count of a core distance in the layout: 10 by default, or a smaller `min_cluster_size`.
    pub fn min_samples(mut self, row_count: usize) -> Self {
        self.min_samples = Some(row_count);
        self
    }

    /// The rule that selects flat clusters from the hierarchy. Excess of mass by default.
    pub fn cluster_selection_method(mut self, method: SelectionMethod) -> Self {
        self.method = method;
        self
    }

    /// Clusters `rows`.
    pub fn fit<'a>(&self, rows: impl Into<Embeddings<'a>>) -> Result<Clustering> {
        self.fit_embeddings(&rows.into())
    }

    fn fit_embeddings(&self, embeddings: &Embeddings) -> Result<Clustering> {
        self.create_hdbscan().check_parameters()?;
        run_in_pool(embeddings.rows(), || self.cluster_layout(self.layout.fit_embeddings(embeddings)?))
    }

    fn create_hdbscan(&self) -> Hdbscan {
        let default_min_samples = self.min_cluster_size.unwrap_or(usize::MAX).clamp(1, DEFAULT_MIN_SAMPLES);
        Hdbscan::new()
            .min_cluster_size(self.min_cluster_size.unwrap_or(MIN_AUTOMATIC_SIZE))
            .min_samples(self.min_samples.unwrap_or(default_min_samples))
            .control(self.layout.search_options.control.clone())
    }

    pub(crate) fn cluster_layout(
        &self,
        LayoutFit { layout, omitted, nearest_rows }: LayoutFit,
    ) -> Result<Clustering> {
        let (hdbscan, control) = (self.create_hdbscan(), &self.layout.search_options.control);
        let mut model =
            hdbscan.build_model(Points::new(layout.coordinates(), layout.n_components())?.into())?;
        // The same rows are omitted, but their coordinates are NaN whatever the reason was.
        (model.spanning_tree.omitted, model.layout) = (omitted, Some(Arc::new(layout)));
        control.begin_stage("hierarchy", 1)?;
        let selection = SelectionOptions { method: self.method, ..SelectionOptions::default() };
        let finest = Clustering::new(Arc::new(model), hdbscan.min_cluster_size, selection, control)?;
        let Some(scale) = select_scale(&finest.cluster_tree.compute_persistence_curve()) else {
            return Ok(finest);
        };

        let layer = finest.recut().control(control.clone()).min_cluster_size(scale.min_cluster_size);
        let layer = layer.cluster_selection_method(SelectionMethod::Leaf).run()?;
        if compute_max_cohesion(&layer, &nearest_rows) < MIN_COHESION {
            return finest.recut().control(control.clone()).max_cluster_size(1).run();
        }
        let clustering = match self.min_cluster_size {
            Some(_) => finest,
            None => layer.recut().control(control.clone()).cluster_selection_method(self.method).run()?,
        };
        split_dominant_cluster(clustering, layer.sizes()[0], control)
    }
}

/// Returns the most persistent scale. The factor `1 - 1 / n_clusters²` discounts a split in two, which is
/// persistent wherever two topics are merely farther apart than the others.
fn select_scale(curve: &[Scale]) -> Option<Scale> {
    let compute_score =
        |scale: &Scale| scale.persistence as f64 * (1.0 - 1.0 / (scale.n_clusters as f64).powi(2));
    // Among equals, `max_by` returns the last, which is the finest in this order.
    let scales = curve.iter().rev().filter(|scale| scale.n_clusters > 0);
    scales.max_by(|a, b| compute_score(a).total_cmp(&compute_score(b))).copied()
}

/// Returns the maximum over the clusters of the fraction of their members' nearest rows that are members too,
/// on a scale on which a random set of the same size has 0.
fn compute_max_cohesion(clustering: &Clustering, nearest_rows: &NearestRows) -> f64 {
    let (labels, mut counts) = (clustering.labels(), vec![(0, 0.0); clustering.n_clusters()]);
    for (row, neighbors) in nearest_rows {
        if let Ok(label) = usize::try_from(labels[*row as usize]) {
            let internal_count =
                neighbors.iter().filter(|&&neighbor| labels[neighbor as usize] == label as i64).count();
            counts[label] =
                (counts[label].0 + 1, counts[label].1 + internal_count as f64 / neighbors.len() as f64);
        }
    }
    let compute_cohesion = |((member_count, internal_sum), row_count): ((usize, f64), usize)| {
        // Duplicates are each other's nearest rows, and are not listed.
        let internal_fraction = (internal_sum + (row_count - member_count) as f64) / row_count as f64;
        let chance = row_count as f64 / labels.len() as f64;
        (internal_fraction - chance) / (1.0 - chance)
    };
    counts.into_iter().zip(clustering.sizes()).map(compute_cohesion).fold(0.0, f64::max)
}

/// Excludes clusters that hold most of the rows and more than twice `max_leaf_size`, the largest cluster at the
/// most persistent scale. A layout pushes a small isolated group far away, which makes all other rows together
/// look like one stable cluster.
fn split_dominant_cluster(
    clustering: Clustering,
    max_leaf_size: usize,
    control: &Control,
) -> Result<Clustering> {
    let max_size = (clustering.model.spanning_tree.permutation.len() / 2).max(2 * max_leaf_size);
    match clustering.sizes().first() {
        Some(&size) if size > max_size => {
            clustering.recut().control(control.clone()).max_cluster_size(max_size).run()
        }
        _ => Ok(clustering),
    }
}

impl Clustering {
    /// The layout that was clustered, if this is a result of [`ClusterEmbeddings`].
    pub fn layout(&self) -> Option<&Layout> {
        self.model.layout.as_deref()
    }
}
