//! Known labels and cannot-link pairs: their validation, and the clusters that the pairs forbid.

use std::sync::Arc;

use crate::hierarchy::tree::{ClusterTree, NONE};
use crate::util::error::{Error, Result, check_parameter};

/// What the caller knows about individual rows. The default is nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Supervision {
    /// Each input row's class, which is below the length, or [`NONE`]. Rows past the end have no class.
    pub classes: Option<Arc<[u32]>>,
    /// Pairs of different input rows that must not share a cluster.
    pub cannot_link: Arc<[[u32; 2]]>,
}

impl Supervision {
    /// Validates and stores `labels`, of which the negative ones are unknown.
    pub fn set_known_labels(&mut self, labels: &[i64], row_count: usize) -> Result<()> {
        let rule = format_args!("as long as the data, which has {row_count} rows");
        let value = format_args!("of length {}", labels.len());
        check_parameter(labels.len() == row_count, "known_labels", rule, value)?;
        self.classes = Some(if labels.iter().all(|&label| label < row_count as i64) {
            // -1 as a u32 is `NONE`.
            labels.iter().map(|&label| label.max(-1) as u32).collect()
        } else {
            let mut distinct: Vec<i64> = labels.iter().copied().filter(|&label| label >= 0).collect();
            distinct.sort_unstable();
            distinct.dedup();
            labels
                .iter()
                .map(|label| distinct.binary_search(label).map_or(NONE, |rank| rank as u32))
                .collect()
        });
        Ok(())
    }

    /// Validates and stores `pairs` of row indices.
    pub fn set_cannot_link(&mut self, pairs: &[[i64; 2]], row_count: usize) -> Result<()> {
        let is_valid = |pair: &[i64; 2]| {
            pair[0] != pair[1] && pair.iter().all(|row| (0..row_count as i64).contains(row))
        };
        if let Some(index) = pairs.iter().position(|pair| !is_valid(pair)) {
            let rule = format!("pairs of two different row indices, at least 0 and below {row_count}");
            return Err(Error::parameter("cannot_link", rule, format!("{:?} in pair {index}", pairs[index])));
        }
        self.cannot_link = pairs.iter().map(|pair| pair.map(|row| row as u32)).collect();
        Ok(())
    }

    /// Returns, by cluster id, whether the cluster contains both rows of a pair. It is empty without pairs.
    ///
    /// In preorder a subtree is a range. It contains a pair if it contains the pair's first cluster, and the
    /// second precedes its end. So the time is linear, however deep the tree is.
    pub(super) fn find_forbidden_clusters(&self, tree: &ClusterTree) -> Vec<bool> {
        if self.cannot_link.is_empty() {
            return Vec::new();
        }
        let (starts, ends) = compute_preorder_ranges(tree);
        let mut min_partners = vec![NONE; tree.clusters.len()];
        for pair in self.cannot_link.iter() {
            let [a, b] = pair.map(|row| tree.row_parents[row as usize] as usize);
            let (Some(&start_a), Some(&start_b)) = (starts.get(a), starts.get(b)) else { continue };
            let first = if start_a <= start_b { a } else { b };
            min_partners[first] = min_partners[first].min(start_a.max(start_b));
        }
        for (id, cluster) in tree.clusters.iter().enumerate().skip(1).rev() {
            let parent = cluster.parent as usize;
            min_partners[parent] = min_partners[parent].min(min_partners[id]);
        }
        min_partners.into_iter().zip(ends).map(|(partner, end)| partner < end).collect()
    }
}

/// Returns the start and the exclusive end of each cluster's subtree in a preorder traversal.
fn compute_preorder_ranges(tree: &ClusterTree) -> (Vec<u32>, Vec<u32>) {
    let parents = || tree.clusters.iter().map(|cluster| cluster.parent as usize).enumerate().skip(1);
    let mut subtree_sizes = vec![1_u32; tree.clusters.len()];
    parents().rev().for_each(|(id, parent)| subtree_sizes[parent] += subtree_sizes[id]);
    // Each end grows as the cluster's children are appended.
    let (mut starts, mut ends) = (vec![0; tree.clusters.len()], vec![1; tree.clusters.len()]);
    for (id, parent) in parents() {
        (starts[id], ends[id]) = (ends[parent], ends[parent] + 1);
        ends[parent] += subtree_sizes[id];
    }
    (starts, ends)
}
