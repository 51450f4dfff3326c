//! Weighted top-k on a tree: insertion into sorted lists that grow until their rows weigh `k`.

use super::insertion::find_candidate_rows;
use crate::index::{LeafPair, ResultHandler, Searcher};
use crate::kernel::distance::DistanceKernel;
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, mask_first_lanes, with_simd};

/// Insertion time is quadratic in the list length. Above about this length, a reservoir is faster.
const MAX_LIST_LENGTH: usize = 200;

/// One position in the lists of all lanes.
#[derive(Clone, Copy)]
struct WeightedEntry {
    rdists: Block<f64>,
    /// The total weight up to and including this position. Sums of quantized weights are exact in any order.
    cumulative_weights: Block<f64>,
}

pub(super) struct WeightedInsertionTopK<'a, T> {
    k: usize,
    weights: &'a [f64],
    /// In ascending order of rdist, as many as any lane needs. The first is a sentinel, whose weight is
    /// infinite in a lane without a query and 0 otherwise.
    entries: Vec<WeightedEntry>,
    thresholds: Block<T>,
    pub visited: Vec<(u32, Mask)>,
}

impl<'a, T: Float> WeightedInsertionTopK<'a, T> {
    pub fn new(k: usize, weights: &'a [f64]) -> Self {
        Self { k, weights, entries: Vec::new(), thresholds: Block::default(), visited: Vec::new() }
    }

    pub fn run_search(&mut self, searcher: &mut Searcher<T>, initial_thresholds: Block<T>) {
        self.thresholds = initial_thresholds;
        self.entries.clear();
        self.entries.push(WeightedEntry {
            rdists: Block::default(),
            cumulative_weights: Block(
                initial_thresholds.map(|threshold| if threshold == T::ZERO { f64::INFINITY } else { 0.0 }),
            ),
        });
        self.visited.clear();
        searcher.search(self);
    }

    /// Whether the lists exceeded [`MAX_LIST_LENGTH`], which stops the search without a valid result.
    pub fn has_overflowed(&self) -> bool {
        self.entries.len() > MAX_LIST_LENGTH
    }

    pub fn get_kth_rdists(&self, k: usize) -> Block<T> {
        with_simd!(simd => self.scan_weights(simd, k).0)
    }

    /// Returns the rdist at which each lane's cumulative weight reaches `k`, and the number of entries that
    /// this takes in the worst lane.
    #[inline(always)]
    fn scan_weights<S: Simd>(&self, simd: S, k: usize) -> (Block<T>, usize) {
        let (target_weight, infinity) =
            (Vector16::splat(simd, k as f64), Vector16::splat(simd, f64::INFINITY));
        let (mut rdists, mut below_target_count) = (infinity, 0);
        for entry in &self.entries {
            let cumulative_weights = Vector16::load(simd, &entry.cumulative_weights);
            rdists = rdists.min(cumulative_weights.select_lt(
                target_weight,
                infinity,
                Vector16::load(simd, &entry.rdists),
            ));
            below_target_count += usize::from(cumulative_weights.lt(target_weight) != 0);
        }
        (Block(rdists.to_block().map(T::from_f64)), below_target_count + 1)
    }

    /// Inserts one row, which has `weight` and is at `rdists` from the queries, into the lists of all lanes.
    #[inline(always)]
    fn insert_row<S: Simd>(&mut self, simd: S, rdists: &Block<T>, weight: f64) {
        let (rdists, weight) =
            (Vector16::load(simd, &Block(rdists.map(T::to_f64))), Vector16::splat(simd, weight));
        self.entries.push(WeightedEntry {
            rdists: Block::splat(f64::INFINITY),
            ..self.entries[self.entries.len() - 1]
        });
        let (mut previous_rdists, mut previous_weights) =
            (Vector16::splat(simd, 0.0), Vector16::load(simd, &self.entries[0].cumulative_weights));
        for entry in &mut self.entries[1..] {
            let (old_rdists, old_weights) =
                (Vector16::load(simd, &entry.rdists), Vector16::load(simd, &entry.cumulative_weights));
            entry.rdists = old_rdists.min(rdists.max(previous_rdists)).to_block();
            entry.cumulative_weights =
                rdists.select_lt(old_rdists, previous_weights + weight, old_weights).to_block();
            (previous_rdists, previous_weights) = (old_rdists, old_weights);
        }
    }
}

impl<T: Float> ResultHandler<T> for WeightedInsertionTopK<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.has_overflowed()
    }

    fn add_results<S: Simd>(&mut self, _: S, _: usize, _: usize, _: Mask, _: Vector16<T, S>) {
        unreachable!("this handler runs only on trees, which deliver whole leaves");
    }

    #[inline(always)]
    fn visit_leaf<S: Simd>(&mut self, simd: S, pair: LeafPair<T, impl DistanceKernel>, active_mask: Mask) {
        let weights = &self.weights[pair.leaf * LANES..];
        let hits =
            find_candidate_rows(simd, pair, active_mask, &self.thresholds) & mask_first_lanes(weights.len());
        if hits == 0 {
            return;
        }
        self.visited.push((pair.leaf as u32, hits));
        for row in iter_lanes(hits) {
            self.insert_row(simd, &pair.compute_reference_rdists(simd, row).to_block(), weights[row]);
        }
        let (thresholds, entry_count) = self.scan_weights(simd, self.k);
        self.thresholds = thresholds;
        self.entries.truncate(entry_count);
    }
}
