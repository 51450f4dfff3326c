//! Soft membership: distributes a row's probability of being in any cluster over the clusters.

use rayon::prelude::*;

use super::batch::{PASS_DISTANCES_REMEDY, QueryBatch, QueryItem, QuerySource};
use super::query::Query;
use super::sparse_membership::SlotClusters;
use crate::engine::AnyIndex;
use crate::hdbscan::cluster_index::{AnyClusterIndex, ClusterIndex};
use crate::hdbscan::clustering::Clustering;
use crate::hdbscan::model::NearestEdge;
use crate::index::{Index, InvertedIndex};
use crate::kernel::{Float, LANES};
use crate::util::error::{Result, allocate_matrix, check_parameter};
use crate::util::lazy::try_get_or_compute;

/// The cap on the relative strength of every cluster but the strongest. It is far enough below 1 that
/// rounding in the normalization cannot make them tie.
const MAX_SECONDARY_STRENGTH: f64 = 1.0 - 8.0 * f64::EPSILON;

/// Each row's membership of every cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Membership {
    /// A row-major matrix with one column per label.
    pub strengths: Vec<f64>,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns, which may be 0.
    pub clusters: usize,
}

/// Each row's strongest memberships in descending order, with ties in order of label.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TopMembership {
    /// A row-major matrix of labels. An entry is -1 where the strength is 0.
    pub labels: Vec<i64>,
    /// The values that [`Membership`] has for those labels.
    pub strengths: Vec<f64>,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns: the requested number, or the number of clusters if that is smaller.
    pub top: usize,
}

/// One row of the result: its strengths, and their labels unless there is a strength for every cluster.
type MembershipRow<'a> = (&'a mut [f64], Option<&'a mut [i64]>);

impl Query<'_> {
    /// Computes each row's membership of every cluster: finite, non-negative, and with a sum of at most 1.
    ///
    /// Let `λ` be the lambda at which the row leaves the hierarchy, and `d` its distance to a cluster's
    /// nearest member, which is 0 for its own cluster. Strengths are proportional to `(1 + λ d)⁻⁴`. Their
    /// sum is `λ` over the peak lambda of the strongest cluster, capped at 1. So a member's strongest
    /// cluster is its own, and its strengths sum to its probability.
    ///
    /// ```
    /// use rhdb::{Hdbscan, Points};
    ///
    /// let values = [0.0, 1.0, 2.0, 3.0, 20.0, 21.0, 22.0];
    /// let clustering = Hdbscan::new().min_cluster_size(3).fit(Points::new(&values, 1)?)?;
    /// let membership = clustering.query_fitted().membership()?;
    /// let first = &membership.strengths[..membership.clusters];
    /// assert!(first[0] > 0.9 && first[1] < 0.01);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn membership(&self) -> Result<Membership> {
        let cluster_count = self.clustering.n_clusters();
        self.run_on_batch(|batch| {
            let mut strengths = allocate_result(batch.row_count, cluster_count)?;
            let outputs = strengths.chunks_mut(cluster_count.max(1)).map(|row| (row, None));
            compute_membership(self.clustering, batch, outputs.collect())?;
            Ok(Membership { strengths, rows: batch.row_count, clusters: cluster_count })
        })
    }

    /// Computes the `top` largest values of each row's [`membership`](Self::membership). The size of the
    /// result does not depend on the number of clusters.
    pub fn top_membership(&self, top: usize) -> Result<TopMembership> {
        check_parameter(top > 0, "top", "at least 1", top)?;
        let top = top.min(self.clustering.n_clusters());
        self.run_on_batch(|batch| {
            let (mut strengths, mut labels) =
                (allocate_result(batch.row_count, top)?, allocate_result(batch.row_count, top)?);
            labels.fill(-1);
            let outputs = strengths.chunks_mut(top.max(1)).zip(labels.chunks_mut(top.max(1)).map(Some));
            compute_membership(self.clustering, batch, outputs.collect())?;
            Ok(TopMembership { labels, strengths, rows: batch.row_count, top })
        })
    }
}

fn allocate_result<V: bytemuck::Zeroable>(row_count: usize, column_count: usize) -> Result<Vec<V>> {
    allocate_matrix(row_count, column_count, || {
        format!("the membership of {row_count} rows in {column_count} clusters")
    })
}

/// Finds each query's distance to the nearest member of every cluster, and writes its row of `outputs`.
fn compute_membership(
    clustering: &Clustering,
    batch: &QueryBatch,
    outputs: Vec<MembershipRow>,
) -> Result<()> {
    let items = batch.make_items(outputs.into_iter(), &|_| true);
    if items.is_empty() {
        return Ok(());
    }
    let context = MembershipContext { clustering, batch, nearest_edges: batch.find_nearest_edges()? };
    if let QuerySource::Precomputed(queries) = &batch.source {
        let (labels, slot_rows) = (clustering.labels(), &clustering.model.spanning_tree.permutation);
        return batch.for_each_precomputed_row("membership", queries, items, |item, neighbors| {
            let mut cluster_distances = vec![f64::INFINITY; clustering.n_clusters()];
            for &(distance, slot) in &*neighbors {
                if let Ok(label) = usize::try_from(labels[slot_rows[slot as usize] as usize]) {
                    cluster_distances[label] = cluster_distances[label].min_of(distance);
                }
            }
            context.write_strengths(item, &mut cluster_distances);
        });
    }
    if let Some(index) = clustering.model.get_inverted_index() {
        return context.scan_clusters(index, items);
    }
    let (metric, index) =
        clustering.model.get_features("membership of the fitted rows", PASS_DISTANCES_REMEDY)?;
    let cluster_index = try_get_or_compute(&clustering.prediction_cache.cluster_index, || {
        let (slots, control) = (clustering.get_members().group_slots_by_label(), batch.control);
        match index {
            AnyIndex::F32(index) => {
                ClusterIndex::new(index, metric, &slots, control).map(AnyClusterIndex::F32)
            }
            AnyIndex::F64(index) => {
                ClusterIndex::new(index, metric, &slots, control).map(AnyClusterIndex::F64)
            }
        }
    })?;
    match (index, cluster_index) {
        (AnyIndex::F32(index), AnyClusterIndex::F32(clusters)) => {
            context.search_clusters(index, clusters, items)
        }
        (AnyIndex::F64(index), AnyClusterIndex::F64(clusters)) => {
            context.search_clusters(index, clusters, items)
        }
        _ => unreachable!("the cluster index has the float type of the model's index"),
    }
}

struct MembershipContext<'a> {
    clustering: &'a Clustering,
    batch: &'a QueryBatch<'a>,
    /// By query row.
    nearest_edges: Vec<NearestEdge>,
}

impl MembershipContext<'_> {
    /// Finds each query's nearest member of every other cluster, and writes the outputs of `items`.
    fn search_clusters<T: Float>(
        &self,
        index: &Index<T>,
        cluster_index: &ClusterIndex<T>,
        mut items: Vec<QueryItem<MembershipRow>>,
    ) -> Result<()> {
        let (batch, conversion) = (self.batch, self.clustering.model.mutual_reachability().conversion);
        let get_own_label = |item: &QueryItem<MembershipRow>| {
            let exit = self.clustering.locate_query(self.nearest_edges[item.row as usize]);
            self.clustering.flat_clustering.get_label(exit).map(|label| label as usize)
        };
        // Consecutive queries with one label skip that cluster together. The sort is stable.
        batch.sort_by_leaf(index, &mut items);
        items.par_sort_by_cached_key(get_own_label);
        batch.run_tasks("membership", items, |items| {
            let (rows, own_labels) =
                (batch.transform_rows(index, items), Vec::from_iter(items.iter().map(get_own_label)));
            let min_rdists = cluster_index.find_min_rdists(index, &rows, &own_labels, batch.control)?;
            let mut distances = vec![0.0; self.clustering.n_clusters()];
            for (items, rdists) in items.chunks_mut(LANES).zip(min_rdists.chunks(distances.len())) {
                for (lane, item) in items.iter_mut().enumerate() {
                    distances
                        .iter_mut()
                        .zip(rdists)
                        .for_each(|(distance, rdists)| *distance = rdists[lane].to_f64());
                    conversion.convert_in_place(&mut distances);
                    self.write_strengths(item, &mut distances);
                }
            }
            Ok(())
        })
    }

    /// [`search_clusters`](Self::search_clusters) for an inverted index.
    fn scan_clusters(&self, index: &InvertedIndex, items: Vec<QueryItem<MembershipRow>>) -> Result<()> {
        let (batch, model, cluster_count) =
            (self.batch, &self.clustering.model, self.clustering.n_clusters());
        let clusters =
            SlotClusters::new(self.clustering.labels(), &model.spanning_tree.permutation, cluster_count);
        batch.run_tasks("membership", items, |items| {
            let mut queries = Vec::new();
            for items in items.chunks_mut(LANES) {
                index.prepare_queries(
                    items.len(),
                    &|lane, entries| batch.read_entries(items[lane].row, entries),
                    &mut queries,
                );
                let mut distances = clusters.find_min_rdists(index, &queries, batch.control);
                model.mutual_reachability().conversion.convert_in_place(&mut distances);
                for (item, distances) in items.iter_mut().zip(distances.chunks_mut(cluster_count)) {
                    self.write_strengths(item, distances);
                }
            }
            batch.control.check_cancelled()
        })
    }

    /// Writes the output of `item` from its `distances` to each cluster's nearest member, and overwrites those.
    fn write_strengths(&self, item: &mut QueryItem<MembershipRow>, distances: &mut [f64]) {
        let Clustering { cluster_tree: tree, flat_clustering, .. } = self.clustering;
        let exit = self.clustering.locate_query(self.nearest_edges[item.row as usize]);
        let own_label = flat_clustering.get_label(exit).map(|label| label as usize);
        own_label.inspect(|&label| distances[label] = 0.0);
        let min_distance = distances.iter().copied().fold(f64::INFINITY, f64::min_of);
        if exit.distance == f64::INFINITY || min_distance == f64::INFINITY {
            return;
        }
        let get_peak_lambda =
            |label: usize| tree.clusters[flat_clustering.clusters[label] as usize].peak_lambda;
        let nearest_labels = (0..distances.len()).filter(|&label| distances[label] == min_distance);
        let peak_lambda = own_label
            .map_or_else(|| nearest_labels.map(get_peak_lambda).fold(0.0, f64::max), get_peak_lambda);
        let total_strength = (exit.score_lambda / peak_lambda).min(1.0);

        // Strengths are computed relative to the strongest, so that they cannot all underflow.
        let radius = tree.lambda_scale / exit.score_lambda;
        for value in distances.iter_mut() {
            let ratio = (radius + min_distance) / (radius + *value);
            let max_strength =
                if *value == min_distance && own_label.is_none() { 1.0 } else { MAX_SECONDARY_STRENGTH };
            *value = (ratio * ratio * (ratio * ratio)).min(max_strength);
        }
        own_label.inspect(|&label| distances[label] = 1.0);
        let factor = total_strength / compute_sum_upper_bound(distances);
        write_membership_row(
            &mut item.output,
            distances.iter().map(|relative_strength| relative_strength * factor),
        );
    }
}

/// Writes `strengths`, which are in order of label: all of them, or the largest by insertion sort.
fn write_membership_row((output, labels): &mut MembershipRow, strengths: impl Iterator<Item = f64>) {
    let Some(labels) = labels else {
        return output.iter_mut().zip(strengths).for_each(|(output, strength)| *output = strength);
    };
    for (label, strength) in (0..).zip(strengths) {
        if strength > output[output.len() - 1] {
            let position = output.partition_point(|&other| other >= strength);
            output[position..].rotate_right(1);
            labels[position..].rotate_right(1);
            (output[position], labels[position]) = (strength, label);
        }
    }
}

/// Returns a tight upper bound on the sum of `terms`, each in [0, 1], so that the normalized terms sum to at
/// most 1. The order of labels depends on the row order, so terms are rounded to a grid on which sums are exact.
fn compute_sum_upper_bound(terms: &[f64]) -> f64 {
    let grid_offset = terms.len().next_power_of_two() as f64;
    let sum: f64 = terms.iter().map(|term| (term + grid_offset) - grid_offset).sum();
    // One term is exactly 1. Four grid steps for each other term cover its rounding here, in the
    // normalization, and in the caller's sum.
    sum + (terms.len() - 1) as f64 * 4.0 * grid_offset * f64::EPSILON
}
