//! Top-k for large `k`: append to a buffer, and partition it when it is full.

use crate::index::{LeafPair, ResultHandler, Searcher};
use crate::kernel::distance::DistanceKernel;
use crate::kernel::select::keep_smallest;
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, with_simd};
use crate::neighbors::criterion::find_weighted_rank;

/// With weights, far fewer than `k` rows may weigh `k`, so the first shrink must not wait for a huge `k`.
const MAX_INITIAL_CAPACITY: usize = 1 << 16;
/// The thresholds count as converged after about this many times `k` rows, or a few shrinks.
const CONVERGENCE_FACTOR: usize = 3;

/// For each lane, the rdists that were below its threshold on arrival. A full buffer shrinks to its `k`
/// smallest entries, which lowers the threshold.
pub(super) struct ReservoirTopK<'a, T> {
    /// The `k` of a search. `current_k` decreases from it as results are read.
    search_k: usize,
    current_k: usize,
    weights: Option<&'a [f64]>,
    thresholds: Block<T>,
    lengths: [usize; LANES],
    /// The length at which each lane shrinks next.
    capacities: [usize; LANES],
    /// Without weights, the first `lengths[lane]` values are the entries.
    rdists: [Vec<T>; LANES],
    /// With weights, the entries as `(rdist, weight)`.
    weighted_rdists: [Vec<(T, f64)>; LANES],
    scratch: Vec<T>,
    pub visited: Vec<(u32, Mask)>,
}

impl<'a, T: Float> ReservoirTopK<'a, T> {
    pub fn new(k: usize, weights: Option<&'a [f64]>) -> Self {
        let (thresholds, lengths, capacities, rdists, weighted_rdists, scratch, visited) = Default::default();
        Self {
            search_k: k,
            current_k: k,
            weights,
            thresholds,
            lengths,
            capacities,
            rdists,
            weighted_rdists,
            scratch,
            visited,
        }
    }

    pub fn run_search(&mut self, searcher: &mut Searcher<T>, initial_thresholds: Block<T>) {
        (self.current_k, self.thresholds) = (self.search_k, initial_thresholds);
        (self.lengths, self.capacities) = ([0; LANES], [self.search_k.min(MAX_INITIAL_CAPACITY); LANES]);
        self.weighted_rdists.iter_mut().for_each(Vec::clear);
        self.visited.clear();
        searcher.search(self);
        iter_lanes(searcher.query_mask()).for_each(|lane| self.shrink_buffer(lane));
    }

    /// Discards the entries beyond `k`, so `k` must not exceed that of the previous call.
    pub fn select_kth_rdists(&mut self, k: usize) -> Block<T> {
        if std::mem::replace(&mut self.current_k, k) != k {
            (0..LANES).for_each(|lane| self.shrink_buffer(lane));
        }
        self.thresholds
    }

    /// Keeps the `current_k` smallest entries of `lane`, if it has that many. The largest becomes its threshold.
    #[inline(never)]
    fn shrink_buffer(&mut self, lane: usize) {
        let (length, k) = (self.lengths[lane], self.current_k);
        if self.weights.is_some() {
            let entries = &mut self.weighted_rdists[lane];
            entries.sort_unstable_by_key(|entry| entry.0.to_bits_u64());
            if let Some(position) = find_weighted_rank(entries.iter().map(|entry| entry.1), k) {
                entries.truncate(position + 1);
                (self.thresholds[lane], self.lengths[lane]) = (entries[position].0, position + 1);
            }
        } else if length >= k {
            let rdists = &mut self.rdists[lane];
            self.scratch.resize(self.scratch.len().max(rdists.len()), T::ZERO);
            self.thresholds[lane] =
                with_simd!(simd => keep_smallest(simd, rdists, length, k, &mut self.scratch));
            self.lengths[lane] = k;
        }
        self.capacities[lane] = 2 * self.lengths[lane];
    }
}

impl<T: Float> ResultHandler<T> for ReservoirTopK<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn has_converged(&self) -> bool {
        self.visited.len() * LANES > CONVERGENCE_FACTOR * self.current_k
    }

    /// Skips the default prefilter, because with a large `k` most active queries have results.
    #[inline(always)]
    fn visit_leaf<S: Simd>(&mut self, simd: S, pair: LeafPair<T, impl DistanceKernel>, active_mask: Mask) {
        for lane in iter_lanes(active_mask) {
            self.filter_and_add(simd, lane, pair.leaf, pair.compute_query_rdists(simd, lane));
        }
    }

    #[inline(always)]
    fn add_results<S: Simd>(&mut self, _: S, lane: usize, leaf: usize, hits: Mask, rdists: Vector16<T, S>) {
        match self.visited.last_mut() {
            Some((last_leaf, mask)) if *last_leaf == leaf as u32 => *mask |= hits,
            _ => self.visited.push((leaf as u32, hits)),
        }
        let length = self.lengths[lane];
        if let Some(weights) = self.weights {
            let rdists = rdists.to_block();
            self.weighted_rdists[lane]
                .extend(iter_lanes(hits).map(|hit| (rdists[hit], weights[leaf * LANES + hit])));
        } else {
            // The compress-store and the selection write whole vectors past the last entry.
            if self.rdists[lane].len() < length + 2 * LANES {
                self.rdists[lane].resize(2 * (length + 2 * LANES), T::ZERO);
            }
            rdists.compress_store(hits, &mut self.rdists[lane][length..]);
        }
        self.lengths[lane] += hits.count_ones() as usize;
        if self.lengths[lane] >= self.capacities[lane] {
            self.shrink_buffer(lane);
        }
    }
}
