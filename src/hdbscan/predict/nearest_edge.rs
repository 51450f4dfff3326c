//! The result handler that finds each query's fitted row of minimum mutual reachability.

use crate::hdbscan::model::NearestEdge;
use crate::hdbscan::reference_set::ReferenceSet;
use crate::hierarchy::NONE;
use crate::index::{Index, Node, ResultHandler, Searcher};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes};
use crate::mst::MutualReachability;
use crate::util::lazy::get_or_compute;

/// After this many rows tie with its best edge, a query leaves the rest of them to a second search that prunes
/// by coordinates. Rounding puts most rows at one distance from a query that is far outside the data.
const MAX_TIE_COUNT: u32 = 64;

/// Keeps the best edge of one query per lane. Edges are compared in the metric's units, in which ties are
/// defined: by weight, then by distance, then by the fitted row's coordinates, and then by its row id.
pub(crate) struct NearestEdgeHandler<'a, T> {
    index: &'a Index<'a, T>,
    references: &'a ReferenceSet,
    reachability: MutualReachability,
    query_core_distances: [f64; LANES],
    best_weights: Block<f64>,
    /// The distance of the best edge, and its reduced distance if that was rounded to a distance of 0.
    best_distances: [(f64, f64); LANES],
    best_slots: [u32; LANES],
    /// The reduced distance from which no row can improve on the best edge.
    thresholds: Block<T>,
    /// The number of rows that tied with the best edge, if only a nearer row can be strictly better.
    tie_counts: [u32; LANES],
    /// During the second search, the first slot under each node.
    first_slots: Option<&'a [u32]>,
}

impl<'a, T: Float> NearestEdgeHandler<'a, T> {
    pub fn new(
        index: &'a Index<'a, T>,
        references: &'a ReferenceSet,
        reachability: MutualReachability,
    ) -> Self {
        let (query_core_distances, best_weights, best_distances, best_slots, thresholds, tie_counts) =
            Default::default();
        Self {
            index,
            references,
            reachability,
            query_core_distances,
            best_weights,
            best_distances,
            best_slots,
            thresholds,
            tie_counts,
            first_slots: None,
        }
    }

    /// Finds the best edges for the queries of `searcher`, which have these reduced core distances.
    pub fn search_edges(&mut self, searcher: &mut Searcher<T>, core_rdists: &[T]) {
        self.reset_queries(core_rdists);
        searcher.search(self);
        if self.tie_counts.iter().any(|&count| count >= MAX_TIE_COUNT) {
            self.first_slots = Some(
                get_or_compute(&self.references.first_slots, || self.index.find_first_slots()).as_slice(),
            );
            self.thresholds = Block(std::array::from_fn(|lane| match self.tie_counts[lane] {
                ..MAX_TIE_COUNT => T::ZERO,
                _ => self.reachability.conversion.radius_to_threshold(self.best_distances[lane].0),
            }));
            searcher.search(self);
        }
    }

    /// A query whose core distance is infinite has no finite edge, so its threshold stays 0.
    fn reset_queries(&mut self, core_rdists: &[T]) {
        (self.tie_counts, self.first_slots) = ([0; LANES], None);
        // No lane has a best edge yet. The weight `f64::MAX` admits every finite edge and no infinite one.
        (self.best_weights, self.best_distances) = (Block::splat(f64::MAX), [(f64::INFINITY, 0.0); LANES]);
        (self.best_slots, self.thresholds) = ([NONE; LANES], Block::splat(T::ZERO));
        for (lane, &rdist) in core_rdists.iter().enumerate().filter(|entry| *entry.1 < T::INFINITY) {
            self.query_core_distances[lane] = self.reachability.conversion.rdist_to_dist(rdist);
            self.thresholds[lane] = T::INFINITY;
        }
    }

    pub fn get_best_edge(&self, lane: usize) -> NearestEdge {
        let row = self.index.permutation.get(self.best_slots[lane] as usize);
        row.map_or(NearestEdge::NONE, |&row| NearestEdge { row, weight: self.best_weights[lane] })
    }

    /// Returns the values by which the best edge is compared before its row's coordinates, and its slot.
    pub fn get_best_key(&self, lane: usize) -> Option<([f64; 3], usize)> {
        let ((distance, residual), slot) = (self.best_distances[lane], self.best_slots[lane]);
        (slot != NONE).then_some(([self.best_weights[lane], distance, residual], slot as usize))
    }

    /// Updates the best edge of the query in `lane` from the candidates in `leaf`, and tightens its threshold.
    #[inline(never)]
    fn relax_edges(&mut self, lane: usize, leaf: usize, candidate_mask: Mask, rdists: &Block<T>) {
        let MutualReachability { conversion, alpha } = self.reachability;
        let (previous_slot, query_core_distance) = (self.best_slots[lane], self.query_core_distances[lane]);
        for offset in iter_lanes(candidate_mask) {
            let (slot, distance) = ((leaf * LANES + offset) as u32, conversion.rdist_to_dist(rdists[offset]));
            let min_weight = (distance / alpha).max_of(query_core_distance);
            // Several rows can be at distance 0 within rounding. A fitted row must attach to itself.
            let residual = if distance == 0.0 { rdists[offset].to_f64() } else { 0.0 };
            let candidate =
                (min_weight.max_of(self.references.core_distances[leaf][offset]), (distance, residual));
            let best = (self.best_weights[lane], self.best_distances[lane]);
            if candidate < best {
                (self.best_weights[lane], self.best_distances[lane]) = candidate;
                (self.best_slots[lane], self.tie_counts[lane]) = (slot, 0);
            } else if candidate == best {
                // If the row's core distance does not raise the weight, no row this far has a lower one.
                self.tie_counts[lane] += u32::from(candidate.0 == min_weight && distance > 0.0);
                if self.index.compare_rows(slot, self.best_slots[lane]).is_lt() {
                    self.best_slots[lane] = slot;
                }
            }
        }
        let has_large_tie = self.tie_counts[lane] >= MAX_TIE_COUNT;
        if self.first_slots.is_none() && (has_large_tie || self.best_slots[lane] != previous_slot) {
            let (weight, best_distance) = (self.best_weights[lane], self.best_distances[lane].0);
            self.thresholds[lane] = self.thresholds[lane].min_of(if has_large_tie {
                conversion.find_min_rdist(best_distance, |distance| distance >= best_distance)
            } else if weight == query_core_distance {
                // No edge weighs less than the query's core distance, so only a nearer row is better.
                conversion.radius_to_threshold(best_distance)
            } else {
                conversion.find_min_rdist(weight * alpha, |distance| distance / alpha > weight)
            });
        }
    }

    /// Returns the queries with a large tie whose best row comes after `slot`.
    #[inline(never)]
    fn mask_later_rows(&self, slot: u32) -> Mask {
        let lanes = (0..LANES).filter(|&lane| {
            self.tie_counts[lane] >= MAX_TIE_COUNT
                && self.index.compare_rows(slot, self.best_slots[lane]).is_lt()
        });
        lanes.fold(0, |mask, lane| mask | 1 << lane)
    }
}

// An edge weighs at least the fitted row's core distance. The filters use `<=` because a row that ties on
// weight can still be nearer.
impl<T: Float> ResultHandler<T> for NearestEdgeHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn filter_queries<S: Simd>(&self, simd: S, node: Node) -> Mask {
        Vector16::splat(simd, self.references.min_core_distances[node.index()])
            .le(Vector16::load(simd, &self.best_weights))
            & self.first_slots.map_or(!0, |first_slots| self.mask_later_rows(first_slots[node.index()]))
    }

    #[inline(always)]
    fn filter_references<S: Simd>(&self, simd: S, lane: usize, leaf: usize) -> Mask {
        Vector16::load(simd, &self.references.core_distances[leaf])
            .le(Vector16::splat(simd, self.best_weights[lane]))
    }

    #[inline(always)]
    fn add_results<S: Simd>(
        &mut self,
        _: S,
        lane: usize,
        leaf: usize,
        candidate_mask: Mask,
        rdists: Vector16<T, S>,
    ) {
        self.relax_edges(lane, leaf, candidate_mask, &rdists.to_block());
    }
}
