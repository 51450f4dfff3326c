//! `cluster_selection_persistence`: removes splits of low persistence from the condensed tree.

use super::tree::{Cluster, ClusterTree, NONE};
use crate::util::sum::sum_unordered;

/// What simplification does to a cluster.
#[derive(Clone, Copy)]
enum SimplifyAction {
    Keep,
    /// The cluster becomes part of its parent, and its rows keep their lambdas.
    Merge,
    /// The cluster's rows leave its parent at the split.
    Prune,
}

impl ClusterTree {
    /// Removes every split that has fewer than two persistent children. A cluster is persistent if the
    /// maximum death in its subtree exceeds its birth by at least `min_persistence`.
    ///
    /// If no split remains at or below a cluster, its descendants merge into it. Otherwise its
    /// non-persistent children are pruned, like components below `min_cluster_size`.
    pub fn simplify_splits(&mut self, min_persistence: f64) {
        // The lambdas of duplicates are defined by their cluster, so save them before the clusters change.
        if self.row_distances.contains(&0.0) {
            let exits = (0..self.row_parents.len()).map(|row| self.get_exit(row));
            self.row_lambdas = exits.map(|exit| (exit.lambda, exit.score_lambda)).collect();
        }
        let actions = self.merge_into_parents(min_persistence * self.lambda_scale);
        // For each old cluster: the new id that receives its rows, and their minimum exit distance.
        let (mut kept_clusters, mut replacements): (Vec<Cluster>, Vec<(u32, f64)>) = Default::default();
        for (cluster, action) in self.clusters.iter().zip(actions) {
            let (parent, min_distance) =
                replacements.get(cluster.parent as usize).copied().unwrap_or((NONE, 0.0));
            replacements.push(match action {
                SimplifyAction::Keep => {
                    kept_clusters.push(Cluster { parent, ..*cluster });
                    (kept_clusters.len() as u32 - 1, 0.0)
                }
                SimplifyAction::Merge => (parent, min_distance),
                SimplifyAction::Prune => (parent, self.lambda_scale / cluster.birth),
            });
        }
        for (row, (cluster, distance)) in self.row_parents.iter_mut().zip(&mut self.row_distances).enumerate()
        {
            let Some(&(replacement, min_distance)) = replacements.get(*cluster as usize) else { continue };
            if let Some(lambdas) = self.row_lambdas.get_mut(row).filter(|_| min_distance > *distance) {
                *lambdas = (self.lambda_scale / min_distance, self.lambda_scale / min_distance);
            }
            (*cluster, *distance) = (replacement, distance.max(min_distance));
        }
        self.clusters = kept_clusters;
        self.aggregate_subtrees();
    }

    /// Chooses each cluster's action bottom-up, and adds the statistics of merged clusters to their parents.
    fn merge_into_parents(&mut self, min_persistence: f64) -> Vec<SimplifyAction> {
        let (children, clusters) = (self.list_children(), &mut self.clusters);
        let mut actions = vec![SimplifyAction::Keep; clusters.len()];
        let (mut has_split, mut is_persistent) = (vec![false; clusters.len()], vec![false; clusters.len()]);
        let (mut max_deaths, mut stabilities) = (vec![0.0; clusters.len()], Vec::new());
        for id in (0..clusters.len()).rev() {
            let mut cluster = clusters[id];
            max_deaths[id] =
                children[id].iter().map(|&child| max_deaths[child]).fold(cluster.death, f64::max);
            is_persistent[id] = max_deaths[id] - cluster.birth >= min_persistence;
            let persistent_count = children[id].iter().filter(|&&child| is_persistent[child]).count();
            has_split[id] = persistent_count > 1 || children[id].iter().any(|&child| has_split[child]);
            stabilities.clear();
            stabilities.push(cluster.stability);
            for &child in &children[id] {
                if has_split[id] && !is_persistent[child] {
                    actions[child] = SimplifyAction::Prune;
                } else if persistent_count < 2 {
                    actions[child] = SimplifyAction::Merge;
                    stabilities.push(clusters[child].stability);
                    cluster.death = cluster.death.max(clusters[child].death);
                    cluster.peak_lambda = cluster.peak_lambda.max(clusters[child].peak_lambda);
                }
            }
            clusters[id] = Cluster { stability: sum_unordered(&mut stabilities), ..cluster };
        }
        actions
    }
}
