//! The state that the steps of an update share.

use crate::index::BruteForceIndex;
use crate::kernel::Float;
use crate::mst::mutual_reachability::MutualReachability;
use crate::mst::spanning_tree::SpanningTree;
use crate::neighbors::CoreCriterion;
use crate::util::control::Control;

/// In [`ExtendedRows::old_slots`], marks a new row.
pub(super) const NEW_ROW: u32 = u32::MAX;

/// The limits beyond which a new fit is cheaper than an update.
#[derive(Clone, Copy)]
pub(super) struct WorkLimits {
    /// Of the pairs of an old and a new row that either scan collects.
    pub max_pairs: usize,
    /// Of the old rows whose neighbors have to be searched for.
    pub max_searched_rows: usize,
}

/// An index of the old and the new rows, and the spanning tree of the old ones. All weights of an update are
/// in the metric's units, because a tree does not store rdists.
pub(super) struct ExtendedRows<'a, T> {
    pub index: &'a BruteForceIndex<T>,
    pub old_tree: &'a SpanningTree,
    /// For each slot of `index`, its slot in `old_tree`.
    pub old_slots: Vec<u32>,
    /// For each slot of `old_tree`, its slot in `index`.
    pub moved_slots: Vec<u32>,
    /// The slots of the new rows, in ascending order.
    pub new_slots: Vec<u32>,
    pub criterion: CoreCriterion<'a>,
    pub reachability: MutualReachability,
    pub control: &'a Control,
}

impl<T: Float> ExtendedRows<'_, T> {
    pub fn is_new_row(&self, slot: u32) -> bool {
        self.old_slots[slot as usize] == NEW_ROW
    }

    /// Returns the mutual reachability of two slots that are `rdist` apart.
    pub fn compute_weight(&self, core_distances: &[f64], [a, b]: [u32; 2], rdist: T) -> f64 {
        let distance = self.reachability.conversion.rdist_to_dist(rdist) / self.reachability.alpha;
        distance.max_of(core_distances[a as usize]).max_of(core_distances[b as usize])
    }

    /// Returns the threshold for which `rdist < threshold` is equivalent to `distance / divisor < limit`.
    pub fn find_threshold(&self, limit: f64, divisor: f64) -> T {
        self.reachability.conversion.find_min_rdist(limit * divisor, |distance| distance / divisor >= limit)
    }

    /// Iterates over the known rows within the old core distance of `slot`, as slots of `index`.
    pub fn iter_old_neighbors(&self, slot: u32) -> impl ExactSizeIterator<Item = u32> {
        let neighbors = self.old_tree.core_neighbors.get_list(self.old_slots[slot as usize] as usize);
        neighbors.iter().map(|&neighbor| self.moved_slots[neighbor as usize])
    }
}
