//! The methods of [`Clustering`] that return exemplars, centroids, medoids and the fitted rows.

use rayon::prelude::*;

use super::cluster_rows::{ClusterRows, with_input_rows};
use super::medoid::find_medoid;
use super::members::{ClusterMembers, count_cluster_sizes};
use crate::engine::with_index;
use crate::hdbscan::clustering::Clustering;
use crate::hdbscan::model::Model;
use crate::hierarchy::NONE;
use crate::util::control::Control;
use crate::util::error::Result;

pub(super) const PRECOMPUTED_REMEDY: &str = "Use exemplars instead, or the core rows of DBSCAN";

impl Clustering {
    /// For each label, the rows at the cluster's density peaks: those with the maximum lambda in each leaf
    /// of the hierarchy under it. They represent a cluster of any shape.
    ///
    /// ```
    /// use rhdb::{Control, Hdbscan, Points};
    ///
    /// let values = [0.0, 1.0, 2.0, 5.0, 20.0, 21.0, 22.0];
    /// let clustering = Hdbscan::new().min_cluster_size(3).min_samples(1).fit(Points::new(&values, 1)?)?;
    /// assert_eq!(clustering.exemplars(), [[0, 1, 2], [4, 5, 6]]);
    /// assert_eq!(clustering.medoids(&Control::new())?, [1, 5]);
    /// assert_eq!(clustering.centroids(&Control::new())?[1], 21.0);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn exemplars(&self) -> Vec<Vec<usize>> {
        let (tree, labels, slots) =
            (&self.cluster_tree, self.labels(), self.model.spanning_tree.compute_row_slots());
        let (children, mut exemplars) = (tree.list_children(), vec![Vec::new(); self.n_clusters()]);
        for row in (0..labels.len()).filter(|&row| labels[row] >= 0 && slots[row] != NONE) {
            let (cluster, lambda) = (tree.row_parents[row] as usize, tree.get_exit(row).score_lambda);
            if children[cluster].is_empty() && lambda == tree.clusters[cluster].peak_lambda {
                exemplars[labels[row] as usize].push(row);
            }
        }
        exemplars
    }

    /// The mean of each label's members, weighted by probability and sample weight. The result is
    /// row-major, with the columns of the input.
    ///
    /// Under the haversine and geographic metrics a centroid is a point on the sphere, and under cosine
    /// and correlation a unit vector.
    pub fn centroids(&self, control: &Control) -> Result<Vec<f64>> {
        self.get_members().compute_centroids(control)
    }

    /// For each label, the member with the minimum sum of distances to the other members, weighted by
    /// their probability and sample weight.
    pub fn medoids(&self, control: &Control) -> Result<Vec<usize>> {
        self.get_members().find_medoids(control)
    }

    /// The fitted rows, row-major, reconstructed from the index. They equal the input up to rounding, but
    /// are unit vectors under cosine and correlation, and NaN if their values excluded them from the fit.
    /// Under a [layout](Self::layout) they are its coordinates.
    pub fn rows(&self) -> Result<Vec<f64>> {
        self.model.reconstruct_rows()
    }

    /// The number of rows of each label.
    pub fn sizes(&self) -> Vec<usize> {
        count_cluster_sizes(self.labels(), self.n_clusters())
    }

    pub(crate) fn get_members(&self) -> ClusterMembers<'_> {
        ClusterMembers {
            model: &self.model,
            labels: self.labels(),
            probabilities: Some(self.probabilities()),
            cluster_count: self.n_clusters(),
        }
    }
}

impl ClusterMembers<'_> {
    /// See [`Clustering::centroids`].
    pub fn compute_centroids(&self, control: &Control) -> Result<Vec<f64>> {
        let (metric, index) = self.model.get_input_features("centroids", PRECOMPUTED_REMEDY)?;
        metric.sparse.map_or(Ok(()), |sparse| sparse.check_dense_memory(self.cluster_count))?;
        let centroids = self.map_clusters("centroids", control, |slots| {
            if let Some(sparse) = &metric.sparse {
                let centroid = self
                    .with_sparse_cluster(sparse, slots, control, |cluster| Ok(cluster.compute_centroid()))?;
                return Ok(sparse.expand_entries(centroid));
            }
            metric.transform.invert(&with_input_rows!(self, index, slots, members => members.compute_mean()))
        })?;
        Ok(centroids.concat())
    }

    /// See [`Clustering::medoids`].
    pub fn find_medoids(&self, control: &Control) -> Result<Vec<usize>> {
        let (metric, index) = self.model.get_input_features("medoids", PRECOMPUTED_REMEDY)?;
        self.map_clusters("medoids", control, |slots| {
            if let Some(sparse) = &metric.sparse {
                return self
                    .with_sparse_cluster(sparse, slots, control, |cluster| cluster.find_medoid_row(control));
            }
            with_input_rows!(self, index, slots, members => {
                Ok(members.row_ids[find_medoid(&members, metric, control)?] as usize)
            })
        })
    }
}

impl Model {
    /// See [`Clustering::rows`].
    pub fn reconstruct_rows(&self) -> Result<Vec<f64>> {
        let (metric, index) = self.get_features("reconstructing the rows", "Pass the coordinates as X")?;
        if let Some(inverted) = self.get_inverted_index() {
            return self.expand_sparse_rows(inverted);
        }
        let (column_count, zero_weight_rows) = (metric.column_count(), &self.zero_weight_rows);
        let mut values = vec![f64::NAN; self.spanning_tree.rows() * column_count];
        let rows = values.par_chunks_mut(column_count).zip(self.spanning_tree.compute_row_slots());
        with_index!(index, index => rows.filter(|&(_, slot)| slot != NONE).try_for_each_init(
            || vec![Default::default(); index.dim()],
            |transformed, (output, slot)| {
                index.reconstruct_row(slot as usize, transformed);
                metric.transform.invert(transformed).map(|row| output.copy_from_slice(&row))
            },
        )?);
        for &row in &zero_weight_rows.rows {
            values[row as usize * column_count..][..column_count]
                .copy_from_slice(zero_weight_rows.get_coordinates(row));
        }
        Ok(values)
    }
}
