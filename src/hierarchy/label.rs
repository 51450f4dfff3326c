//! Labels, probabilities and persistence, from the selected clusters.

use super::tree::{ClusterTree, NONE, RowExit};

/// The selected clusters of a [`ClusterTree`], numbered by label.
#[derive(Clone, Debug)]
pub(crate) struct FlatClustering {
    /// The cluster id of each label, in descending order of size, with ties by smallest row id.
    pub clusters: Vec<u32>,
    /// By cluster id: the label of the cluster or of its selected ancestor, or [`NONE`].
    labels: Vec<u32>,
    /// By cluster id: the `peak_lambda` of that selected cluster, or infinity.
    peak_lambdas: Vec<f64>,
    /// `cluster_selection_epsilon`.
    epsilon: f64,
}

impl FlatClustering {
    /// Assigns labels to the selected `clusters`, none of which may be an ancestor of another.
    pub fn new(tree: &ClusterTree, mut clusters: Vec<u32>, epsilon: f64) -> Self {
        let get_cluster = |id: &u32| &tree.clusters[*id as usize];
        clusters.sort_unstable_by_key(|id| (!get_cluster(id).size.to_bits(), get_cluster(id).min_row));
        let mut labels = vec![NONE; tree.clusters.len()];
        (0..).zip(&clusters).for_each(|(label, &id)| labels[id as usize] = label);
        for id in 1..labels.len() {
            labels[id] = labels[id].min(labels[tree.clusters[id].parent as usize]);
        }
        let get_peak_lambda = |&label: &u32| {
            clusters.get(label as usize).map_or(f64::INFINITY, |id| get_cluster(id).peak_lambda)
        };
        let peak_lambdas = labels.iter().map(get_peak_lambda).collect();
        let mut flat = Self { clusters, labels, peak_lambdas, epsilon };
        // A selected root has no members if no row is within epsilon.
        let mut rows = 0..tree.row_parents.len();
        if flat.clusters == [0] && rows.all(|row| flat.get_label(tree.get_exit(row)).is_none()) {
            flat.clusters.clear();
            flat.labels.fill(NONE);
        }
        flat
    }

    /// Returns the label of the row that leaves the tree at `exit`, or `None` for noise.
    ///
    /// Every row is in the root, so scikit-learn's rule restricts a selected root: to the rows within
    /// epsilon, or without an epsilon to the rows that reach its peak lambda.
    #[inline(always)]
    pub fn get_label(&self, exit: RowExit) -> Option<u32> {
        let label = *self.labels.get(exit.cluster as usize)?;
        let passes_root_rule = match self.labels[0] {
            NONE => true,
            _ if self.epsilon > 0.0 => exit.distance <= self.epsilon,
            _ => exit.score_lambda >= self.peak_lambdas[0],
        };
        (passes_root_rule & (label != NONE)).then_some(label)
    }

    /// Computes the row's lambda over the peak lambda of its selected cluster, at most 1, or 0 for noise.
    #[inline(always)]
    pub fn compute_probability(&self, exit: RowExit) -> f64 {
        let Some(peak_lambda) = self.peak_lambdas.get(exit.cluster as usize) else { return 0.0 };
        let fraction = (exit.score_lambda / peak_lambda).min(1.0);
        // Noise and members are interleaved unpredictably, so mask the bits instead of branching.
        f64::from_bits(fraction.to_bits() * u64::from(self.get_label(exit).is_some()))
    }

    /// Computes each label's stability divided by its size and by the maximum death in the tree.
    pub fn compute_persistence(&self, tree: &ClusterTree) -> Vec<f64> {
        let max_death = tree.clusters.iter().map(|cluster| cluster.death).fold(0.0, f64::max);
        let clusters = self.clusters.iter().map(|&id| &tree.clusters[id as usize]);
        clusters.map(|cluster| (cluster.stability / (cluster.size * max_death)).min(1.0)).collect()
    }
}
