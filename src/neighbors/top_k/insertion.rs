//! Top-k for small `k`: insertion into sorted lists, vectorized across sixteen queries.

use crate::index::{LeafPair, ResultHandler, Searcher};
use crate::kernel::distance::DistanceKernel;
use crate::kernel::{Block, Float, Mask, Simd, Vector16, iter_lanes};

pub(super) struct InsertionTopK<T> {
    /// Block `i` holds the `i`-th smallest rdist of each lane.
    sorted_rdists: Vec<Block<T>>,
    /// The number of leading blocks that a tree search can have changed so far.
    filled_count: usize,
    pub visited: Vec<(u32, Mask)>,
}

impl<T: Float> InsertionTopK<T> {
    pub fn new(k: usize) -> Self {
        Self { sorted_rdists: vec![Block::default(); k], filled_count: 0, visited: Vec::new() }
    }

    pub fn run_search(&mut self, searcher: &mut Searcher<T>, initial_thresholds: Block<T>) {
        self.sorted_rdists.fill(initial_thresholds);
        self.filled_count = 0;
        self.visited.clear();
        searcher.search(self);
    }

    pub fn get_kth_rdists(&self, k: usize) -> Block<T> {
        self.sorted_rdists[k - 1]
    }
}

impl<T: Float> ResultHandler<T> for InsertionTopK<T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.sorted_rdists[self.sorted_rdists.len() - 1]
    }

    #[inline(always)]
    fn add_results<S: Simd>(&mut self, _: S, lane: usize, _: usize, hits: Mask, rdists: Vector16<T, S>) {
        let rdists = rdists.to_block();
        for hit in iter_lanes(hits) {
            let mut carried = rdists[hit];
            for block in &mut self.sorted_rdists {
                (block[lane], carried) = (block[lane].min_of(carried), block[lane].max_of(carried));
            }
        }
    }

    /// Inserts the leaf's candidate rows two at a time, for all queries at once.
    #[inline(always)]
    fn visit_leaf<S: Simd>(&mut self, simd: S, pair: LeafPair<T, impl DistanceKernel>, active_mask: Mask) {
        let mut hits = find_candidate_rows(simd, pair, active_mask, self.thresholds());
        if hits == 0 {
            return;
        }
        self.visited.push((pair.leaf as u32, hits));
        // Once every query has found itself at rdist 0, the first block is final.
        let final_count = usize::from(
            Vector16::load(simd, &self.sorted_rdists[0]).eq(Vector16::splat(simd, T::ZERO)) == !0,
        );
        let infinity = Vector16::splat(simd, T::INFINITY);
        while hits != 0 {
            let (rows, [first, second]) = pair.compute_next_references(simd, &mut hits);
            // An odd last row is returned twice, and must count once.
            let second = infinity.blend(Mask::from(rows[0] == rows[1]).wrapping_neg(), second);
            let (low, high) = (first.min(second), first.max(second));
            // A branch-free merge: new[i] = min(old[i], max(old[i - 1], low), max(old[i - 2], high)).
            let (mut next, mut after_next) = (low, high);
            self.filled_count = self.sorted_rdists.len().min(self.filled_count + 2);
            for block in &mut self.sorted_rdists[final_count..self.filled_count] {
                let old = Vector16::load(simd, block);
                *block = old.min(next).to_block();
                (next, after_next) = (old.max_non_negative(low).min(after_next), old.max_non_negative(high));
            }
        }
    }
}

/// Returns the rows of the leaf that may be below the threshold of a query in `active_mask`.
#[inline(always)]
pub(super) fn find_candidate_rows<T: Float, S: Simd>(
    simd: S,
    pair: LeafPair<T, impl DistanceKernel>,
    active_mask: Mask,
    thresholds: &Block<T>,
) -> Mask {
    let (mut hits, mut pending_mask) = (0, active_mask);
    // A query with an infinite threshold accepts every row.
    if Vector16::load(simd, thresholds).lt(Vector16::splat(simd, T::INFINITY)) & active_mask != active_mask {
        (hits, pending_mask) = (!0, 0);
    }
    while pending_mask != 0 {
        let [(_, first), (_, second)] = pair.test_next_queries(simd, &mut pending_mask, thresholds);
        hits |= first | second;
    }
    hits
}
