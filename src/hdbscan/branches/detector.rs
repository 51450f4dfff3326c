//! [`BranchDetector`]: the parameters of branch detection, and the loop over the clusters.

use rayon::prelude::*;

use super::cluster::ClusterBranches;
use super::graph::GraphContext;
use super::options::{BranchGraph, BranchOptions};
use super::result::Branches;
use crate::engine::with_index;
use crate::hdbscan::centers::ClusterMembers;
use crate::hdbscan::clustering::Clustering;
use crate::hierarchy::{NONE, SelectionMethod};
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};
use crate::util::parallel::run_in_pool;

/// The parameters of a search for branches within the clusters of a [`Clustering`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BranchDetector<'a> {
    clustering: &'a Clustering,
    pub(crate) options: BranchOptions,
    control: Control,
}

impl Clustering {
    /// Divides each cluster into its branches, such as the arms of a Y, and its center. It requires feature
    /// vectors. The result depends on neither the row order nor the spanning tree's choice of tied edges.
    ///
    /// ```
    /// // A cross with four arms of five rows, and a second cluster far from it.
    /// let arms = (1..=5).map(f64::from).flat_map(|x| [x, 0.0, -x, 0.0, 0.0, x, 0.0, -x]);
    /// let others = [0.0, 0.0, 50.0, 0.0, 51.0, 0.0, 52.0, 0.0];
    /// let values: Vec<f64> = arms.chain(others).collect();
    /// let hdbscan = rhdb::Hdbscan::new().min_cluster_size(3).min_samples(2);
    /// let clustering = hdbscan.fit(rhdb::Points::new(&values, 2)?)?;
    /// let branches = clustering.detect_branches().run()?;
    /// assert_eq!(branches.branch_counts(), [4, 0]);
    /// assert_eq!(branches.fitted().branch_labels[16..], [0, 1, 2, 3, -1, -1, -1, -1]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn detect_branches(&self) -> BranchDetector<'_> {
        let options = BranchOptions { min_branch_size: self.min_cluster_size(), ..BranchOptions::default() };
        BranchDetector { clustering: self, options, control: Control::new() }
    }
}

impl BranchDetector<'_> {
    /// The minimum number of rows in a branch: at least 2. The default is `min_cluster_size`.
    pub fn min_branch_size(mut self, row_count: usize) -> Self {
        self.options.min_branch_size = row_count;
        self
    }

    /// The maximum size of a selected branch. `None` removes the constraint.
    pub fn max_branch_size(mut self, row_count: impl Into<Option<usize>>) -> Self {
        self.options.max_branch_size = row_count.into();
        self
    }

    /// The graph that connects a cluster's members.
    pub fn branch_detection_method(mut self, graph: BranchGraph) -> Self {
        self.options.graph = graph;
        self
    }

    /// Also divides a cluster with only two branches, which are the two ends of an elongated cluster.
    pub fn label_sides_as_branches(mut self, label_sides: bool) -> Self {
        self.options.label_sides_as_branches = label_sides;
        self
    }

    /// The rule that selects branches from a cluster's branch hierarchy.
    pub fn branch_selection_method(mut self, method: SelectionMethod) -> Self {
        self.options.method = method;
        self
    }

    /// Branches that separate below this centrality are merged.
    pub fn branch_selection_epsilon(mut self, centrality: f64) -> Self {
        self.options.epsilon = centrality;
        self
    }

    /// A split is kept only if two of its branches extend this much farther from the centroid.
    pub fn branch_selection_persistence(mut self, distance: f64) -> Self {
        self.options.persistence = distance;
        self
    }

    /// Makes a whole cluster selectable as its only branch, which leaves it undivided.
    pub fn allow_single_branch(mut self, allow: bool) -> Self {
        self.options.allow_single_branch = allow;
        self
    }

    /// A handle to cancel the work or report its progress.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Detects the branches. The result shares the spanning tree and the rows with its clustering.
    pub fn run(&self) -> Result<Branches> {
        self.run_on_clusters(self.clustering.compute_labels(), self.clustering.compute_probabilities())
    }

    /// Like [`run`](Self::run), but replaces the clustering's `labels` and `probabilities`.
    #[cfg(feature = "python")]
    pub(crate) fn run_on_custom_clusters(
        &self,
        labels: Vec<i64>,
        probabilities: Vec<f64>,
    ) -> Result<Branches> {
        let mut branches = self.run_on_clusters(labels, probabilities)?;
        branches.has_custom_clusters = true;
        Ok(branches)
    }

    /// Detects branches within the clusters that `labels` defines. `probabilities` weighs the centroids.
    fn run_on_clusters(&self, labels: Vec<i64>, probabilities: Vec<f64>) -> Result<Branches> {
        let Self { clustering, ref options, ref control } = *self;
        options.check_parameters()?;
        run_in_pool(labels.len(), || {
            let context = GraphContext::new(&clustering.model, options.graph, control)?;
            let cluster_rows = group_members(&context.row_slots, &labels, &probabilities)?;
            control.begin_stage("branches", cluster_rows.iter().map(Vec::len).sum())?;
            let members = ClusterMembers {
                model: context.model,
                labels: &labels,
                probabilities: Some(&probabilities),
                cluster_count: cluster_rows.len(),
            };
            let detect_in_cluster = |rows| with_index!(context.index, index => ClusterBranches::new(&context, index, rows, &members, options));
            let clusters =
                cluster_rows.into_par_iter().with_max_len(1).map(detect_in_cluster).collect::<Result<_>>()?;
            Ok(Branches::new(clustering.clone(), *options, clusters, labels, probabilities))
        })
    }
}

/// Lists the rows of each label that have a slot. Checks that every label has a row, and hence a centroid.
fn group_members(row_slots: &[u32], labels: &[i64], probabilities: &[f64]) -> Result<Vec<Vec<u32>>> {
    let row_count = row_slots.len();
    for (name, length) in [("cluster_labels", labels.len()), ("cluster_probabilities", probabilities.len())] {
        let rule = format_args!("of length {row_count}, the number of fitted rows");
        check_parameter(length == row_count, name, rule, format_args!("of length {length}"))?;
    }
    let max_label = labels.iter().copied().fold(-1, i64::max);
    check_parameter(max_label < row_count as i64, "cluster_labels", "below the number of rows", max_label)?;
    let mut cluster_rows = vec![Vec::new(); (max_label + 1) as usize];
    for row in (0..row_count).filter(|&row| labels[row] >= 0 && row_slots[row] != NONE) {
        let probability = probabilities[row];
        check_parameter(
            (0.0..=1.0).contains(&probability),
            "cluster_probabilities",
            "from 0 to 1",
            probability,
        )?;
        cluster_rows[labels[row] as usize].push(row as u32);
    }
    for (label, rows) in cluster_rows.iter().enumerate() {
        let has_centroid = rows.iter().any(|&row| probabilities[row as usize] > 0.0);
        let rule = "consecutive from 0, with a row of positive probability for each label";
        check_parameter(has_centroid, "cluster_labels", rule, format_args!("without one for label {label}"))?;
    }
    Ok(cluster_rows)
}
