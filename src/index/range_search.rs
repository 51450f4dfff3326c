//! Range search, restricted to the rows whose rank is in a window.

use std::ops::Range;

use rayon::prelude::*;

use super::dispatch::Index;
use super::handler::ResultHandler;
use super::node::Node;
use super::searcher::Searcher;
use crate::input::MAX_ROWS;
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes};
use crate::util::parallel::TASK_ROWS;

/// The `[min, max]` of no ranks, which intersects no window.
const EMPTY_INTERVAL: [f32; 2] = [f32::INFINITY, 0.0];

/// Encodes a rank as a normal float with the same order, so that float vectors can compare ranks.
fn encode_rank(rank: u32) -> f32 {
    f32::from_bits(rank + f32::MIN_POSITIVE.to_bits())
}

/// A caller-defined rank for each slot that a range search may return.
pub(crate) struct Ranks {
    /// The encoded ranks of each leaf. An excluded slot has infinity.
    leaf_ranks: Vec<Block<f32>>,
    /// For each node, an interval that contains the ranks under it.
    node_intervals: Vec<[f32; 2]>,
}

impl Ranks {
    /// The window that contains every rank.
    pub const ALL: Range<u32> = 0..MAX_ROWS as u32;

    /// Assigns `get_rank(slot)` to each slot. A slot without a rank is excluded from all searches.
    pub fn new<T: Float>(index: &Index<T>, get_rank: impl Fn(usize) -> Option<u32> + Sync) -> Self {
        let encode_slot =
            |slot| (slot < index.len()).then(|| get_rank(slot)).flatten().map_or(f32::INFINITY, encode_rank);
        let leaves = (0..index.leaf_count()).into_par_iter().with_min_len(TASK_ROWS / LANES);
        let leaf_ranks: Vec<_> =
            leaves.map(|leaf| Block(std::array::from_fn(|lane| encode_slot(leaf * LANES + lane)))).collect();
        let merge_intervals = |a: [f32; 2], b: [f32; 2]| [a[0].min_of(b[0]), a[1].max_of(b[1])];
        let to_interval = |rank: f32| [rank, if rank.is_finite() { rank } else { 0.0 }];
        let bound_leaf =
            |leaf: usize| leaf_ranks[leaf].map(to_interval).into_iter().fold(EMPTY_INTERVAL, merge_intervals);
        Self { node_intervals: index.reduce_nodes(bound_leaf, merge_intervals), leaf_ranks }
    }

    /// Excludes `slot` from later searches.
    pub fn remove(&mut self, slot: u32) {
        let leaf = slot as usize / LANES;
        self.leaf_ranks[leaf][slot as usize % LANES] = f32::INFINITY;
        if self.leaf_ranks[leaf].iter().all(|rank| rank.is_infinite()) {
            self.node_intervals[Node::from_leaf(leaf).index()] = EMPTY_INTERVAL;
        }
    }
}

/// A search for the rows whose rdist from `slot` is below `threshold` and whose rank is in `window`.
#[derive(Clone)]
pub(crate) struct RangeQuery<T> {
    pub slot: u32,
    pub threshold: T,
    pub window: Range<u32>,
}

/// Result buffers that are reused across range searches.
pub(crate) struct RangeSearch<T> {
    results: [Vec<(u32, T)>; LANES],
    max_result_count: usize,
}

impl<T: Float> RangeSearch<T> {
    /// A query stops early once it has more than `max_result_count` results.
    pub fn new(max_result_count: usize) -> Self {
        Self { results: Default::default(), max_result_count }
    }

    /// Returns the `(slot, rdist)` results of up to 16 `queries`, which must be in ascending order of slot.
    pub fn run_queries(
        &mut self,
        searcher: &mut Searcher<T>,
        ranks: &Ranks,
        queries: &[RangeQuery<T>],
    ) -> &mut [Vec<(u32, T)>] {
        let (results, max_result_count) = (&mut self.results, self.max_result_count);
        let (thresholds, window_starts, window_ends) = Default::default();
        let mut handler =
            RangeHandler { ranks, results, max_result_count, thresholds, window_starts, window_ends };
        for (lane, query) in queries.iter().enumerate() {
            handler.results[lane].clear();
            handler.thresholds[lane] = query.threshold;
            handler.window_starts[lane] = encode_rank(query.window.start);
            handler.window_ends[lane] = encode_rank(query.window.end);
        }
        searcher.set_queries(queries.iter().map(|query| query.slot));
        searcher.search(&mut handler);
        &mut self.results[..queries.len()]
    }
}

/// Appends every hit to its query's result list.
struct RangeHandler<'a, T> {
    ranks: &'a Ranks,
    results: &'a mut [Vec<(u32, T)>; LANES],
    max_result_count: usize,
    thresholds: Block<T>,
    window_starts: Block<f32>,
    window_ends: Block<f32>,
}

impl<T: Float> ResultHandler<T> for RangeHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn filter_queries<S: Simd>(&self, simd: S, node: Node) -> Mask {
        let [min_rank, max_rank] = self.ranks.node_intervals[node.index()];
        Vector16::splat(simd, min_rank).lt(Vector16::load(simd, &self.window_ends))
            & Vector16::load(simd, &self.window_starts).le(Vector16::splat(simd, max_rank))
    }

    #[inline(always)]
    fn filter_references<S: Simd>(&self, simd: S, lane: usize, leaf: usize) -> Mask {
        let ranks = Vector16::load(simd, &self.ranks.leaf_ranks[leaf]);
        Vector16::splat(simd, self.window_starts[lane]).le(ranks)
            & ranks.lt(Vector16::splat(simd, self.window_ends[lane]))
    }

    #[inline(always)]
    fn add_results<S: Simd>(
        &mut self,
        _: S,
        lane: usize,
        leaf: usize,
        hit_mask: Mask,
        rdists: Vector16<T, S>,
    ) {
        let (rdists, results) = (rdists.to_block(), &mut self.results[lane]);
        for hit in iter_lanes(hit_mask) {
            results.push(((leaf * LANES + hit) as u32, rdists[hit]));
        }
        if results.len() > self.max_result_count {
            self.thresholds[lane] = T::ZERO;
        }
    }
}
