//! [`Branches`]: the labels of the fitted rows and of new rows, and each cluster's branch hierarchy.

use std::fmt;

use super::cluster::ClusterBranches;
use super::graph::GraphContext;
use super::options::BranchOptions;
use crate::engine::with_index;
use crate::hdbscan::clustering::Clustering;
use crate::hdbscan::predict::Prediction;
use crate::hierarchy::{CondensedTree, Merge};
use crate::input::Data;
use crate::mst::Edge;
use crate::util::control::Control;
use crate::util::error::Result;

/// The outputs for each fitted or new row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BranchLabels {
    /// Consecutive labels, in the order of the clusters: one for an undivided cluster, and otherwise one for
    /// its center, if that has rows, and then one per branch. Negative labels are those of the clustering.
    pub labels: Vec<i64>,
    /// The mean of the cluster and branch probabilities, or the former alone in an undivided cluster.
    pub probabilities: Vec<f64>,
    /// As [`Clustering::labels`].
    pub cluster_labels: Vec<i64>,
    /// As [`Clustering::probabilities`].
    pub cluster_probabilities: Vec<f64>,
    /// The branch within the row's cluster, in descending order of size, or -1 outside every branch.
    pub branch_labels: Vec<i64>,
    /// The strength of the row's membership of its branch, from 0 (outside every branch) to 1 (at its tip).
    pub branch_probabilities: Vec<f64>,
}

impl BranchLabels {
    /// The outputs of rows that are in no branch.
    fn new(cluster_labels: Vec<i64>, cluster_probabilities: Vec<f64>) -> Self {
        Self {
            labels: cluster_labels.clone(),
            probabilities: cluster_probabilities.clone(),
            branch_labels: vec![-1; cluster_labels.len()],
            branch_probabilities: vec![0.0; cluster_labels.len()],
            cluster_labels,
            cluster_probabilities,
        }
    }

    fn set_subgroup(&mut self, row: usize, Subgroup { label, branch }: Subgroup) {
        self.labels[row] = label;
        if let Some((branch_label, probability)) = branch {
            (self.branch_labels[row], self.branch_probabilities[row]) = (branch_label, probability);
            self.probabilities[row] = self.cluster_probabilities[row].midpoint(probability);
        }
    }
}

/// A row's final label, with its branch label and branch probability if its cluster is divided.
#[derive(Clone, Copy)]
struct Subgroup {
    label: i64,
    branch: Option<(i64, f64)>,
}

/// The result of [`Clustering::detect_branches`].
#[derive(Clone)]
pub struct Branches {
    clustering: Clustering,
    pub(crate) options: BranchOptions,
    /// Whether the caller replaced the clustering's labels, which a model file does not store.
    pub(crate) has_custom_clusters: bool,
    clusters: Vec<ClusterBranches>,
    fitted: BranchLabels,
}

impl Branches {
    /// Labels the fitted rows. `clusters` has one entry per cluster label.
    pub(super) fn new(
        clustering: Clustering,
        options: BranchOptions,
        clusters: Vec<ClusterBranches>,
        cluster_labels: Vec<i64>,
        cluster_probabilities: Vec<f64>,
    ) -> Self {
        let fitted = BranchLabels::new(cluster_labels, cluster_probabilities);
        let (mut branches, mut next_label) =
            (Self { clustering, options, has_custom_clusters: false, clusters, fitted }, 0);
        for cluster in 0..branches.clusters.len() {
            next_label = branches.label_members(cluster, next_label);
        }
        for (row, edge) in branches.clustering.model.zero_weight_rows.iter() {
            if branches.fitted.cluster_labels[row as usize] >= 0
                && let Some(subgroup) = branches.get_subgroup(edge.row as usize)
            {
                branches.fitted.set_subgroup(row as usize, subgroup);
            }
        }
        branches
    }

    /// The clustering whose clusters were divided.
    pub fn clustering(&self) -> &Clustering {
        &self.clustering
    }

    /// The labels and probabilities of the fitted rows.
    pub fn fitted(&self) -> &BranchLabels {
        &self.fitted
    }

    /// The number of labeled branches of each cluster, which is 0 if it is undivided.
    pub fn branch_counts(&self) -> Vec<usize> {
        (0..self.clusters.len()).map(|cluster| self.count_branches(cluster)).collect()
    }

    /// Each row's reciprocal distance to its cluster's centroid. It is 0 for noise and zero-weight rows.
    pub fn centralities(&self) -> Vec<f64> {
        let mut centralities = vec![0.0; self.fitted.labels.len()];
        for cluster in &self.clusters {
            let members = cluster.rows.iter().zip(&cluster.spanning_tree.slot_core_distances);
            members.for_each(|(&row, &centrality)| centralities[row as usize] = centrality);
        }
        centralities
    }

    /// For each cluster, the [`Clustering::persistence`] of its selected branches, even if they are too few
    /// to divide it.
    pub fn persistence(&self) -> Vec<Vec<f64>> {
        self.map_clusters(|cluster| cluster.flat_clustering.compute_persistence(&cluster.cluster_tree))
    }

    /// For each cluster, its rows of positive weight. Its trees number them by their position in this list.
    pub fn members(&self) -> Vec<Vec<usize>> {
        self.map_clusters(|cluster| cluster.rows.iter().map(|&row| row as usize).collect())
    }

    /// The branch hierarchy of each cluster. A lambda is a distance from the centroid.
    pub fn condensed_trees(&self) -> Vec<CondensedTree> {
        self.map_clusters(|cluster| {
            let get_weight = |member: usize| cluster.weights.as_ref().map_or(1.0, |weights| weights[member]);
            CondensedTree::new(&cluster.cluster_tree, &cluster.flat_clustering.clusters, get_weight)
        })
    }

    /// The branch hierarchy of each cluster as binary merges. A merge's level is a centrality.
    pub fn linkages(&self) -> Vec<Vec<Merge>> {
        self.map_clusters(|cluster| cluster.spanning_tree.linkage())
    }

    /// Predicts the outputs of new rows. A row gets its cluster from [`Clustering::predict`], and the branch
    /// of the fitted row that it attaches to. The prediction for a fitted row equals its fitted outputs.
    pub fn predict<'a>(&'a self, data: impl Into<Data<'a>>) -> Result<BranchLabels> {
        let Prediction { labels, probabilities, neighbors, .. } = self.clustering.predict(data)?;
        Ok(self.assign_branches(labels, probabilities, &neighbors))
    }

    /// Extends the predicted `labels` and `probabilities` of rows that attach to the fitted rows `neighbors`.
    pub(crate) fn assign_branches(
        &self,
        labels: Vec<i64>,
        probabilities: Vec<f64>,
        neighbors: &[i64],
    ) -> BranchLabels {
        let mut outputs = BranchLabels::new(labels, probabilities);
        for (row, &neighbor) in neighbors.iter().enumerate() {
            if outputs.cluster_labels[row] >= 0
                && let Some(subgroup) = self.get_subgroup(neighbor as usize)
            {
                // The two cluster labels differ only if the caller replaced the clustering's labels.
                outputs.cluster_labels[row] = self.fitted.cluster_labels[neighbor as usize];
                outputs.set_subgroup(row, subgroup);
            }
        }
        outputs
    }

    /// Lists the edges of each cluster's graph, between input rows and weighted by mutual reachability.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub(crate) fn list_graph_edges(&self, control: &Control) -> Result<Vec<Vec<Edge>>> {
        let context = GraphContext::new(&self.clustering.model, self.options.graph, control)?;
        with_index!(context.index, index => {
            self.clusters.iter().map(|cluster| cluster.list_graph_edges(&context, index)).collect()
        })
    }

    /// Labels the members of `cluster`, starting at `first_label`. Returns the next unused label.
    fn label_members(&mut self, cluster: usize, first_label: i64) -> i64 {
        let branch_count = self.count_branches(cluster) as i64;
        let ClusterBranches { rows, cluster_tree: tree, flat_clustering, .. } = &self.clusters[cluster];
        let get_branch = |member: usize| {
            let exit = tree.get_exit(member);
            let label = flat_clustering.get_label(exit).map_or(-1, i64::from);
            (branch_count > 0).then(|| (label, flat_clustering.compute_probability(exit)))
        };
        let get_branch_label = |member: usize| get_branch(member).map_or(-1, |branch| branch.0);
        let has_center = (0..rows.len()).any(|member| get_branch_label(member) < 0);
        let first_branch_label = first_label + i64::from(has_center);
        for (member, &row) in rows.iter().enumerate() {
            let label = first_branch_label + get_branch_label(member);
            self.fitted.set_subgroup(row as usize, Subgroup { label, branch: get_branch(member) });
        }
        first_branch_label + branch_count
    }

    fn count_branches(&self, cluster: usize) -> usize {
        let selected_count = self.clusters[cluster].flat_clustering.clusters.len();
        if selected_count >= self.options.get_min_branch_count() { selected_count } else { 0 }
    }

    /// Returns the subgroup of the fitted row `row`, or `None` if there is no such row.
    fn get_subgroup(&self, row: usize) -> Option<Subgroup> {
        let cluster = usize::try_from(*self.fitted.cluster_labels.get(row)?);
        let is_divided = cluster.is_ok_and(|cluster| self.count_branches(cluster) > 0);
        let branch =
            is_divided.then(|| (self.fitted.branch_labels[row], self.fitted.branch_probabilities[row]));
        Some(Subgroup { label: self.fitted.labels[row], branch })
    }

    fn map_clusters<V>(&self, compute_value: impl Fn(&ClusterBranches) -> V) -> Vec<V> {
        self.clusters.iter().map(compute_value).collect()
    }
}

impl fmt::Debug for Branches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Branches").field("clustering", &self.clustering))
            .field("branch_counts", &self.branch_counts())
            .finish_non_exhaustive()
    }
}
