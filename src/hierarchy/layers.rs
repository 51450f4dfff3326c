//! The persistent scales of a hierarchy (PLSCAN; Bot, McInnes and Aerts, arXiv 2512.16558).
//!
//! A larger `min_cluster_size` only removes splits, so one condensed tree describes the leaves at every
//! larger size. Each cluster is a leaf over an interval of sizes, whose length is its persistence.

use super::tree::ClusterTree;

/// A scale is a candidate layer if its leaves are the same at this multiple of its size. It is below 2, which is
/// the ratio between the levels of a balanced binary hierarchy.
const PLATEAU_SIZE_RATIO: f64 = 1.75;

/// A value of `min_cluster_size`, and the leaves of the condensed tree at that value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// The smallest `min_cluster_size` that has these leaves.
    pub min_cluster_size: usize,
    /// The sum over the leaves of the number of values of `min_cluster_size` at which each is a leaf.
    pub persistence: u64,
    /// The number of leaves. The root does not count.
    pub n_clusters: usize,
}

impl ClusterTree {
    /// Lists each distinct set of leaves from the tree's `min_cluster_size` up, in ascending order of size.
    /// The last scale has no leaves. The curve is empty if the tree has no split.
    pub fn compute_persistence_curve(&self) -> Vec<Scale> {
        // The changes of the persistence and of the leaf count, by size. Integer sums are exact in any order.
        let mut changes: Vec<(usize, i64, isize)> = Vec::new();
        for sizes in self.compute_leaf_intervals().into_iter().filter(|sizes| !sizes.is_empty()) {
            changes.extend([(sizes.start, sizes.len() as i64, 1), (sizes.end, -(sizes.len() as i64), -1)]);
        }
        changes.sort_unstable();
        let (mut persistence, mut n_clusters) = (0_u64, 0_usize);
        let apply_changes = |changes: &[(usize, i64, isize)]| {
            for &(_, persistence_change, count_change) in changes {
                persistence = persistence.wrapping_add_signed(persistence_change);
                n_clusters = n_clusters.wrapping_add_signed(count_change);
            }
            Scale { min_cluster_size: changes[0].0, persistence, n_clusters }
        };
        changes.chunk_by(|a, b| a.0 == b.0).map(apply_changes).collect()
    }

    /// Computes, by cluster id, the values of `min_cluster_size` at which the cluster is a leaf.
    fn compute_leaf_intervals(&self) -> Vec<std::ops::Range<usize>> {
        // The smallest `min_cluster_size` that a cluster does not reach. The cast rounds fractions down.
        let get_size_limit = |id: usize| (self.clusters[id].size as usize).saturating_add(1);
        // A split, of any number of children, exists as long as its second largest child does.
        let mut largest_children = vec![[0; 2]; self.clusters.len()];
        let mut intervals = vec![self.min_cluster_size..0; self.clusters.len()];
        for id in (1..self.clusters.len()).rev() {
            let (parent, limit) = (self.clusters[id].parent as usize, get_size_limit(id));
            let [first, second] = largest_children[parent];
            largest_children[parent] = [first.max(limit), second.max(first.min(limit))];
            // A leaf has no split anywhere in its subtree.
            intervals[id].start = intervals[id].start.max(largest_children[id][1]);
            intervals[parent].start = intervals[parent].start.max(intervals[id].start);
        }
        for (id, cluster) in self.clusters.iter().enumerate().skip(1) {
            intervals[id].end = get_size_limit(id).min(largest_children[cluster.parent as usize][1]);
        }
        intervals
    }
}

/// Returns the local maxima of `curve`. Of successive scales with equal persistence, only the first counts.
fn find_persistence_peaks(curve: &[Scale]) -> Vec<Scale> {
    let mut steps = curve.to_vec();
    steps.dedup_by_key(|scale| scale.persistence);
    let get_persistence = |index: usize| steps.get(index).map_or(0, |scale| scale.persistence);
    let is_peak = |&index: &usize| {
        get_persistence(index) > get_persistence(index.wrapping_sub(1)).max(get_persistence(index + 1))
    };
    (0..steps.len()).filter(is_peak).map(|index| steps[index]).collect()
}

/// Chooses up to `max_count` scales of `curve` whose sizes differ by `min_size_ratio` or more, by descending
/// persistence and then descending size, and returns them finest first.
///
/// The candidates are the local maxima, and the plateaus: scales whose leaves last for a wide range of sizes.
/// Equally large clusters disappear in one step, so the curve need not have a minimum after such a scale.
pub(crate) fn select_layer_scales(curve: &[Scale], min_size_ratio: f64, max_count: usize) -> Vec<Scale> {
    let is_plateau = |pair: &&[Scale]| {
        pair[1].min_cluster_size as f64 > PLATEAU_SIZE_RATIO * pair[0].min_cluster_size as f64
    };
    let plateaus = curve.windows(2).filter(is_plateau);
    let mut candidates = find_persistence_peaks(curve);
    candidates.extend(plateaus.map(|pair| pair[0]).filter(|scale| scale.n_clusters > 0));
    candidates.sort_unstable_by_key(|scale| std::cmp::Reverse((scale.persistence, scale.min_cluster_size)));
    candidates.dedup();
    let mut scales: Vec<Scale> = Vec::new();
    for candidate in candidates {
        let is_distinct = |scale: &Scale| {
            let (a, b) = (scale.min_cluster_size as f64, candidate.min_cluster_size as f64);
            a.max(b) >= min_size_ratio * a.min(b)
        };
        if scales.len() < max_count && scales.iter().all(is_distinct) {
            scales.push(candidate);
        }
    }
    scales.sort_unstable_by_key(|scale| scale.min_cluster_size);
    scales
}
