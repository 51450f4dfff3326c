//! A score for comparing clusterings of one data set, computed from the condensed tree alone.

use crate::hdbscan::Clustering;
use crate::hierarchy::{ClusterTree, FlatClustering};
use crate::util::error::{Error, Result, check_parameter};
use crate::util::sum::sum_unordered;

/// Depths are summed in fixed point with this scale, so that the sum does not depend on the row order.
pub(super) const DEPTH_SCALE: f64 = (1_u64 << 52) as f64;

/// Returns `weight` times the depth `1 - ratio`, in fixed point.
#[inline]
pub(super) fn compute_weighted_depth(ratio: f64, weight: f64) -> u128 {
    // The cast maps NaN and negative values to 0.
    let depth = ((1.0 - ratio) * DEPTH_SCALE) as u64;
    // The integer part multiplies exactly, so that an integer weight equals repeating the row.
    let integer_weight = weight as u64;
    let fractional_depth = ((weight - integer_weight as f64) * depth as f64) as u64;
    u128::from(depth) * u128::from(integer_weight) + u128::from(fractional_depth)
}

/// Returns `weight` times the fixed-point depth of a row that leaves its cluster at `lambda`.
#[inline]
fn compute_depth(birth_lambda: f64, lambda: f64, weight: f64) -> u128 {
    let ratio = birth_lambda / lambda;
    compute_weighted_depth(ratio * ratio, weight)
}

/// Returns the Gini-Simpson index of the cluster sizes.
pub(super) fn compute_diversity(tree: &ClusterTree, flat_clustering: &FlatClustering) -> f64 {
    let sizes = flat_clustering.clusters.iter().map(|&id| tree.clusters[id as usize].size);
    let total_size: f64 = sizes.clone().sum();
    sum_unordered(
        &mut sizes.map(|size| size / total_size * ((total_size - size) / total_size)).collect::<Vec<_>>(),
    )
}

impl Clustering {
    /// How well separated the clusters are, from 0 to 1, for choosing parameters on one data set. It
    /// takes one pass over the rows, and does not depend on the choice among tied edges.
    ///
    /// It is the mean *depth* of the rows, times the square root of the *diversity* of the clusters. Noise
    /// has depth 0. A member has depth `1 - (birth / lambda)²`, where `birth` is the lambda at which its
    /// cluster separates, and `lambda` the one at which the row leaves or the cluster ends. Diversity is
    /// the probability that two members are in different clusters. Without it, one huge cluster and one
    /// tiny cluster would usually score best.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 11.0, 12.0], 1)?;
    /// let score = rhdb::Hdbscan::new().min_cluster_size(2).fit(points)?.score();
    /// assert!((score - 0.99 * 0.5_f64.sqrt()).abs() < 1e-12);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn score(&self) -> f64 {
        self.compute_score_and_noise().0
    }

    /// The same score for new rows, from their predicted `labels` and `probabilities`. The diversity is
    /// that of the fit. Rows that are not finite are excluded.
    pub fn score_rows(&self, labels: &[i64], probabilities: &[f64]) -> Result<f64> {
        let rule = format!("as many as the labels, which are {}", labels.len());
        check_parameter(probabilities.len() == labels.len(), "probabilities", &rule, probabilities.len())?;
        let (mut depth_sum, mut row_count) = (0_u128, 0_u64);
        for (&label, &probability) in labels.iter().zip(probabilities).filter(|&(&label, _)| label >= -1) {
            row_count += 1;
            let Ok(label) = usize::try_from(label) else { continue };
            let cluster_id = self.flat_clustering.clusters.get(label).ok_or_else(|| {
                Error::parameter(
                    "labels",
                    format!("below {}, the number of clusters", self.n_clusters()),
                    label,
                )
            })?;
            let cluster = &self.cluster_tree.clusters[*cluster_id as usize];
            // Unlike `min`, `clamp` keeps a NaN probability, whose depth is 0.
            let lambda = (probability * cluster.peak_lambda).clamp(f64::NEG_INFINITY, cluster.death);
            depth_sum += compute_depth(cluster.birth, lambda, 1.0);
        }
        let diversity = compute_diversity(&self.cluster_tree, &self.flat_clustering);
        Ok(depth_sum as f64 / DEPTH_SCALE / row_count.max(1) as f64 * diversity.sqrt())
    }

    /// Returns the score, and the weighted fraction of noise.
    pub(super) fn compute_score_and_noise(&self) -> (f64, f64) {
        let (tree, flat_clustering) = (&self.cluster_tree, &self.flat_clustering);
        let (mut depth_sum, mut member_weight) = (0_u128, 0.0);
        let mut add_row = |row: usize, weight: f64| {
            let exit = tree.get_exit(row);
            let Some(label) = flat_clustering.get_label(exit) else { return };
            let cluster = &tree.clusters[flat_clustering.clusters[label as usize] as usize];
            depth_sum += compute_depth(cluster.birth, exit.score_lambda.min(cluster.death), weight);
            member_weight += weight;
        };
        match &self.model.weights {
            None => (0..tree.row_distances.len()).for_each(|row| add_row(row, 1.0)),
            Some(weights) => self
                .model
                .spanning_tree
                .permutation
                .iter()
                .zip(weights)
                .for_each(|(&row, &weight)| add_row(row as usize, weight)),
        }
        if member_weight == 0.0 {
            return (0.0, 1.0);
        }
        let total_weight = tree.clusters[0].size;
        let score =
            depth_sum as f64 / DEPTH_SCALE / total_weight * compute_diversity(tree, flat_clustering).sqrt();
        (score, (total_weight - member_weight) / total_weight)
    }
}
