//! The distance from a query to the nearest member of every cluster, by one scan of an inverted index.

use crate::index::{BoundHandler, InvertedIndex, LeafBounds, SparseQuery};
use crate::kernel::{LANES, Mask, iter_lanes};
use crate::util::control::Control;

/// The cluster of each slot.
pub(super) struct SlotClusters {
    /// The label of each slot, which is negative for noise.
    labels: Vec<i64>,
    /// By leaf, the slots that are not noise.
    member_masks: Vec<Mask>,
    cluster_count: usize,
}

impl SlotClusters {
    pub fn new(row_labels: &[i64], permutation: &[u32], cluster_count: usize) -> Self {
        let labels: Vec<i64> = permutation.iter().map(|&row| row_labels[row as usize]).collect();
        let mask_members =
            |labels: &[i64]| labels.iter().rfold(0, |mask, &label| mask << 1 | Mask::from(label >= 0));
        Self { member_masks: labels.chunks(LANES).map(mask_members).collect(), labels, cluster_count }
    }

    /// Returns a row-major matrix of the minimum rdist from each of `queries` to each cluster.
    pub fn find_min_rdists(
        &self,
        index: &InvertedIndex,
        queries: &[SparseQuery],
        control: &Control,
    ) -> Vec<f64> {
        let min_rdists = vec![f64::INFINITY; queries.len() * self.cluster_count];
        let mut handler = ClusterMinima { clusters: self, index, queries, min_rdists };
        index.scan(queries, &mut handler, control);
        handler.min_rdists
    }
}

struct ClusterMinima<'a> {
    clusters: &'a SlotClusters,
    index: &'a InvertedIndex,
    queries: &'a [SparseQuery],
    min_rdists: Vec<f64>,
}

impl BoundHandler for ClusterMinima<'_> {
    fn get_threshold(&self, _: usize) -> f64 {
        f64::INFINITY
    }

    fn filter_references(&self, _: usize, leaf: usize) -> Mask {
        self.clusters.member_masks[leaf]
    }

    fn add_bounds(&mut self, lane: usize, bounds: &LeafBounds) {
        let SlotClusters { labels, cluster_count, .. } = self.clusters;
        for offset in iter_lanes(bounds.hit_mask) {
            let minimum =
                &mut self.min_rdists[lane * cluster_count + labels[bounds.leaf * LANES + offset] as usize];
            if bounds.bounds[offset] < *minimum {
                *minimum = minimum.min(self.index.refine_bound(&self.queries[lane], bounds, offset));
            }
        }
    }
}
