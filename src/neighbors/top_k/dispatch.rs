//! Selects the fastest top-k handler for an index and a `k`.

use super::insertion::InsertionTopK;
use super::reservoir::ReservoirTopK;
use super::weighted::WeightedInsertionTopK;
use crate::index::{Index, Searcher};
use crate::kernel::{Block, Float, Mask, iter_lanes};

/// On a tree, an insertion costs `k` steps for all lanes together, and a reservoir a few steps per lane.
/// They break even at this `k` in the `core_distances` benchmark.
const MAX_TREE_INSERTION_K: usize = 96;
/// Other indexes deliver the results of one query at a time, so an insertion serves only one lane.
const MAX_SCALAR_INSERTION_K: usize = 24;

/// A top-k search for up to sixteen queries. Its buffers are reused from one search to the next.
pub(crate) struct TopK<'a, T> {
    k: usize,
    weights: Option<&'a [f64]>,
    handler: TopKHandler<'a, T>,
}

#[expect(clippy::large_enum_variant, reason = "each task has one, on its stack")]
enum TopKHandler<'a, T> {
    Insertion(InsertionTopK<T>),
    WeightedInsertion(WeightedInsertionTopK<'a, T>),
    Reservoir(ReservoirTopK<'a, T>),
}

impl<'a, T: Float> TopK<'a, T> {
    /// If there are `weights`, indexed by slot, then `k` is a total weight instead of a row count.
    pub fn new(index: &Index<T>, k: usize, weights: Option<&'a [f64]>) -> Self {
        let is_tree = index.as_bounding_tree().is_some();
        let max_insertion_k = if is_tree { MAX_TREE_INSERTION_K } else { MAX_SCALAR_INSERTION_K };
        let handler = match weights {
            None if k <= max_insertion_k => TopKHandler::Insertion(InsertionTopK::new(k)),
            Some(weights) if is_tree => {
                TopKHandler::WeightedInsertion(WeightedInsertionTopK::new(k, weights))
            }
            _ => TopKHandler::Reservoir(ReservoirTopK::new(k, weights)),
        };
        Self { k, weights, handler }
    }

    /// Returns the `k`-th smallest rdist of each query of `searcher`, or infinity if it has fewer neighbors.
    pub fn search_kth_rdists(&mut self, searcher: &mut Searcher<T>) -> Block<T> {
        let mut thresholds = Block::splat(T::INFINITY);
        iter_lanes(!searcher.query_mask()).for_each(|lane| thresholds[lane] = T::ZERO);
        match &mut self.handler {
            TopKHandler::Insertion(handler) => handler.run_search(searcher, thresholds),
            TopKHandler::Reservoir(handler) => handler.run_search(searcher, thresholds),
            TopKHandler::WeightedInsertion(handler) => {
                handler.run_search(searcher, thresholds);
                // Only a search shows how many rows weigh `k`. Later queries are nearby, so the switch is permanent.
                if handler.has_overflowed() {
                    self.handler = TopKHandler::Reservoir(ReservoirTopK::new(self.k, self.weights));
                    return self.search_kth_rdists(searcher);
                }
            }
        }
        self.get_kth_rdists(self.k)
    }

    /// Returns the `k`-th smallest rdists of the last search. `k` must not exceed that of the previous call.
    pub fn get_kth_rdists(&mut self, k: usize) -> Block<T> {
        match &mut self.handler {
            TopKHandler::Insertion(handler) => handler.get_kth_rdists(k),
            TopKHandler::WeightedInsertion(handler) => handler.get_kth_rdists(k),
            TopKHandler::Reservoir(handler) => handler.select_kth_rdists(k),
        }
    }

    /// The `(leaf, mask of rows)` pairs that contributed results to the last search, in that order.
    pub fn visited(&self) -> &[(u32, Mask)] {
        match &self.handler {
            TopKHandler::Insertion(handler) => &handler.visited,
            TopKHandler::WeightedInsertion(handler) => &handler.visited,
            TopKHandler::Reservoir(handler) => &handler.visited,
        }
    }
}
