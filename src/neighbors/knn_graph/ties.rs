//! The second search: of the rows at one distance from a query, those that come first by coordinates.

use super::order::{Neighbor, NeighborOrder};
use crate::index::{Node, Searcher};
use crate::kernel::{Block, Float, LANES, Mask, iter_lanes};
use crate::neighbors::collector::{ResultCollector, collect_results};

/// A list is truncated when it exceeds twice its final length by this many rows. From then on, its query
/// compares coordinates at each node, which pays only for large ties.
const MIN_EXCESS_ROWS: usize = 2 * LANES;

/// A request for the first `count` rows that tie with `rdist`.
#[derive(Clone, Copy, Default)]
pub(super) struct Tie<T> {
    pub rdist: T,
    pub count: usize,
}

/// Resolves one [`Tie`] per lane.
pub(super) struct TieSearch<'a, T> {
    order: NeighborOrder<'a, T>,
    /// The result of [`Index::find_first_slots`](crate::index::Index::find_first_slots).
    first_slots: &'a [u32],
    ties: [Tie<T>; LANES],
    thresholds: Block<T>,
    /// The lanes whose list was truncated. Only rows before their entry of `last_slots` can enter it.
    truncated_mask: Mask,
    last_slots: [u32; LANES],
    /// The result for each lane, sorted.
    pub lists: [Vec<Neighbor<T>>; LANES],
}

impl<'a, T: Float> TieSearch<'a, T> {
    pub fn new(order: NeighborOrder<'a, T>, first_slots: &'a [u32]) -> Self {
        let (ties, thresholds, truncated_mask, last_slots, lists) = Default::default();
        Self { order, first_slots, ties, thresholds, truncated_mask, last_slots, lists }
    }

    /// Fills `lists` for the queries of `searcher`, each of which has one of `ties`.
    pub fn search(&mut self, searcher: &mut Searcher<T>, ties: impl Iterator<Item = Tie<T>>) {
        (self.thresholds, self.truncated_mask) = (Block::splat(T::ZERO), 0);
        for (lane, tie) in ties.enumerate() {
            (self.ties[lane], self.thresholds[lane]) = (tie, self.order.find_tie_end(tie.rdist));
            self.lists[lane].clear();
        }
        collect_results(searcher, self.thresholds, self);
        for lane in iter_lanes(searcher.query_mask()) {
            self.order.sort_tied(&mut self.lists[lane]);
            self.lists[lane].truncate(self.ties[lane].count);
        }
    }

    fn is_before_last(&self, lane: usize, slot: u32) -> bool {
        self.truncated_mask >> lane & 1 == 0
            || self.order.index.compare_rows(slot, self.last_slots[lane]).is_lt()
    }
}

impl<T: Float> ResultCollector<T> for TieSearch<'_, T> {
    fn filter_queries(&self, node: Node) -> Mask {
        let lanes = iter_lanes(self.truncated_mask);
        let accepting_lanes = lanes.filter(|&lane| self.is_before_last(lane, self.first_slots[node.index()]));
        accepting_lanes.fold(!self.truncated_mask, |mask, lane| mask | 1 << lane)
    }

    fn add_results(&mut self, lane: usize, leaf: usize, hit_mask: Mask, rdists: &Block<T>) -> T {
        let (Tie { rdist: tied_rdist, count }, order) = (self.ties[lane], self.order);
        for hit in iter_lanes(hit_mask) {
            let (rdist, slot) = (rdists[hit], (leaf * LANES + hit) as u32);
            if (rdist >= tied_rdist || order.is_tied(rdist, tied_rdist)) && self.is_before_last(lane, slot) {
                self.lists[lane].push((rdist, slot));
            }
        }
        let list = &mut self.lists[lane];
        if list.len() >= 2 * count + MIN_EXCESS_ROWS {
            let last = list.select_nth_unstable_by(count - 1, |a, b| order.index.compare_rows(a.1, b.1)).1;
            (self.last_slots[lane], self.truncated_mask) = (last.1, self.truncated_mask | 1 << lane);
            list.truncate(count);
        }
        self.thresholds[lane]
    }
}
