//! Finds the core rows, by a range count that stops as soon as it reaches `min_samples`.

use super::all_pairs::count_remaining_weight;
use crate::index::{Index, LeafPair, ResultHandler};
use crate::kernel::distance::DistanceKernel;
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes};
use crate::util::control::Control;
use crate::util::error::Result;

/// The result of the range counts for the rows of one leaf.
#[derive(Clone, Copy, Default)]
pub(super) struct LeafCoreStatus {
    /// The rows with a total weight of at least `min_samples` within `eps`.
    pub dense_mask: Mask,
    /// The dense rows of positive weight. Only these connect a cluster.
    pub core_mask: Mask,
    /// The rows that may have another row within `eps`.
    pub has_neighbor_mask: Mask,
    /// For each core row, the lowest lane that the count found to be connected to it within the leaf.
    pub root_lanes: [u8; LANES],
}

/// Returns the status of each leaf. Rows are neighbors if their rdist is below `threshold`. `weights` is
/// indexed by slot.
pub(super) fn find_core_rows<T: Float>(
    index: &Index<T>,
    threshold: T,
    min_samples: usize,
    weights: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<LeafCoreStatus>> {
    let build_status = |leaf: usize, remaining_weights: &[f64], adjacency: &[Mask; LANES]| {
        let mask_remaining = |max_weight: f64| {
            index.valid_mask(leaf)
                & build_mask(|lane| remaining_weights.get(lane).is_some_and(|&weight| weight <= max_weight))
        };
        // An unweighted row with a neighbor has counted at least two rows.
        let (dense_mask, mut has_neighbor_mask) =
            (mask_remaining(0.0), mask_remaining(min_samples as f64 - 2.0));
        let mut core_mask = dense_mask;
        if let Some(weights) = weights {
            core_mask &=
                build_mask(|lane| weights.get(leaf * LANES + lane).is_some_and(|&weight| weight > 0.0));
            has_neighbor_mask = index.valid_mask(leaf);
        }
        let root_lanes = find_root_lanes(core_mask, adjacency);
        LeafCoreStatus { dense_mask, core_mask, has_neighbor_mask, root_lanes }
    };
    if let Some(brute_force) = index.as_all_pairs() {
        let remaining_weights =
            count_remaining_weight(brute_force, threshold, min_samples, weights, control)?;
        let leaves = remaining_weights.chunks(LANES).enumerate();
        return Ok(leaves.map(|(leaf, remaining)| build_status(leaf, remaining, &[0; LANES])).collect());
    }
    control.begin_stage("core rows", index.leaf_count())?;
    let mut statuses = vec![LeafCoreStatus::default(); index.leaf_count()];
    index.par_search(None, &mut statuses, control, |searcher, statuses| {
        for (query_leaf, status) in searcher.leaves.clone().zip(statuses) {
            searcher.set_leaf_queries(query_leaf);
            let mut handler = RangeCountHandler {
                query_leaf,
                weights,
                active_mask: searcher.query_mask(),
                threshold,
                thresholds: Block::splat(threshold),
                remaining_weights: [min_samples as f64; LANES],
                adjacency: [0; LANES],
            };
            iter_lanes(!handler.active_mask).for_each(|lane| handler.thresholds[lane] = T::ZERO);
            searcher.search(&mut handler);
            *status = build_status(query_leaf, &handler.remaining_weights, &handler.adjacency);
        }
    })?;
    Ok(statuses)
}

#[inline(always)]
fn build_mask(predicate: impl Fn(usize) -> bool) -> Mask {
    (0..LANES).fold(0, |mask, lane| mask | Mask::from(predicate(lane)) << lane)
}

/// Returns, for each lane of `unvisited_mask`, the lane from which a graph search over `adjacency` reached it.
fn find_root_lanes(mut unvisited_mask: Mask, adjacency: &[Mask; LANES]) -> [u8; LANES] {
    // In a dense region, lane 0 is usually adjacent to all the others.
    if adjacency[0] & unvisited_mask == unvisited_mask && unvisited_mask & 1 == 1 {
        return [0; LANES];
    }
    let mut root_lanes = [0; LANES];
    while unvisited_mask != 0 {
        let root_lane = unvisited_mask.trailing_zeros();
        let mut pending_mask: Mask = 1 << root_lane;
        while let Some(lane) = iter_lanes(pending_mask).next() {
            root_lanes[lane] = root_lane as u8;
            unvisited_mask &= !(1 << lane);
            pending_mask = (pending_mask | adjacency[lane]) & unvisited_mask;
        }
    }
    root_lanes
}

/// Sums the weight within `eps` of each row of one leaf, until it reaches `min_samples`.
struct RangeCountHandler<'a, T> {
    query_leaf: usize,
    weights: Option<&'a [f64]>,
    /// The queries that have not reached `min_samples`. Only tree traversals update it.
    active_mask: Mask,
    threshold: T,
    /// `threshold` for each active query, and 0 for the other lanes.
    thresholds: Block<T>,
    /// `min_samples` minus the weight counted so far.
    remaining_weights: [f64; LANES],
    /// Each query's neighbors within `query_leaf`.
    adjacency: [Mask; LANES],
}

/// Not inlined, which keeps the unweighted loop small.
#[inline(never)]
fn sum_weights(hits: Mask, weights: &[f64]) -> f64 {
    iter_lanes(hits).map(|hit| weights[hit]).sum()
}

impl<T> RangeCountHandler<'_, T> {
    /// Counts the rows `hits` of `leaf` for the query in `lane`. Returns whether it has reached `min_samples`.
    #[inline(always)]
    fn count_hits(&mut self, lane: usize, leaf: usize, hits: Mask) -> bool {
        if leaf == self.query_leaf {
            self.adjacency[lane] = hits;
        }
        self.remaining_weights[lane] -= match self.weights {
            Some(weights) => sum_weights(hits, &weights[leaf * LANES..]),
            None => hits.count_ones().into(),
        };
        self.remaining_weights[lane] <= 0.0
    }
}

impl<T: Float> ResultHandler<T> for RangeCountHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.active_mask == 0
    }

    #[inline(always)]
    fn add_results<S: Simd>(&mut self, _: S, lane: usize, leaf: usize, hits: Mask, _: Vector16<T, S>) {
        if self.count_hits(lane, leaf, hits) {
            self.thresholds[lane] = T::ZERO;
        }
    }

    /// Does not branch on whether a query has hits, because that branch is unpredictable.
    #[inline(always)]
    fn visit_leaf<S: Simd>(&mut self, simd: S, pair: LeafPair<T, impl DistanceKernel>, query_mask: Mask) {
        let mut finished_mask = 0;
        for lane in iter_lanes(query_mask) {
            let hits = pair.compute_query_rdists(simd, lane).lt(Vector16::splat(simd, self.threshold));
            finished_mask |= Mask::from(self.count_hits(lane, pair.leaf, hits)) << lane;
        }
        self.active_mask &= !finished_mask;
        self.thresholds = Vector16::splat(simd, T::ZERO)
            .blend(finished_mask, Vector16::load(simd, &self.thresholds))
            .to_block();
    }
}
