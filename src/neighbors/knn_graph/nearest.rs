//! The first search: for each query, a threshold and every row below it.

use std::collections::BinaryHeap;

use super::order::Neighbor;
use crate::index::{BruteForceIndex, Index, Searcher, Tree};
use crate::kernel::distance::with_kernel;
use crate::kernel::{Block, Float, LANES, Mask, Vector16, iter_lanes, with_simd};
use crate::neighbors::collector::{ResultCollector, collect_results};
use crate::neighbors::top_k::TopK;
use crate::util::control::Control;

/// Finds each query's `k`-th smallest reduced distance (rdist), and the rows that are strictly nearer.
pub(super) struct NearestRows<'a, T> {
    index: &'a Index<'a, T>,
    top_k: TopK<'a, T>,
    heaps: [NeighborHeap; LANES],
    /// The result for each lane, unsorted.
    pub lists: [Vec<Neighbor<T>>; LANES],
}

impl<'a, T: Float> NearestRows<'a, T> {
    pub fn new(index: &'a Index<'a, T>, k: usize) -> Self {
        let heaps = std::array::from_fn(|_| NeighborHeap::new(k));
        Self { index, top_k: TopK::new(index, k, None), heaps, lists: Default::default() }
    }

    /// Fills `lists` for the queries of `searcher`, and returns their `k`-th smallest rdists.
    pub fn search(&mut self, searcher: &mut Searcher<T>) -> Block<T> {
        self.lists.iter_mut().for_each(Vec::clear);
        if let Some(tree) = self.index.as_bounding_tree() {
            // Sorted lists without slots vectorize across the queries, which repays the second pass.
            let thresholds = self.top_k.search_kth_rdists(searcher);
            self.collect_visited_rows(tree, searcher, &thresholds);
            return thresholds;
        }
        let mut thresholds = Block::splat(T::ZERO);
        iter_lanes(searcher.query_mask()).for_each(|lane| thresholds[lane] = T::INFINITY);
        let thresholds = collect_results(searcher, thresholds, &mut self.heaps);
        for ((list, heap), threshold) in self.lists.iter_mut().zip(&mut self.heaps).zip(thresholds.0) {
            list.extend(heap.drain_below(threshold));
        }
        thresholds
    }

    /// Thresholds only decrease, so every row below a final threshold was a result of the top-k search.
    fn collect_visited_rows(&mut self, tree: &Tree<T>, searcher: &Searcher<T>, thresholds: &Block<T>) {
        let (queries, query_mask) = (searcher.query_columns(), searcher.query_mask());
        let (visited, lists) = (self.top_k.visited(), &mut self.lists);
        with_kernel!(tree.kernel, kernel => with_simd!(simd => for &(leaf, row_mask) in visited {
            let pair = tree.make_leaf_pair(kernel, queries, leaf as usize);
            for row in iter_lanes(row_mask) {
                let rdists = pair.compute_reference_rdists(simd, row);
                let hit_mask = rdists.lt(Vector16::load(simd, thresholds)) & query_mask;
                let (rdists, slot) = (rdists.to_block(), leaf * LANES as u32 + row as u32);
                for lane in iter_lanes(hit_mask) {
                    lists[lane].push((rdists[lane], slot));
                }
            }
        }));
    }
}

/// Runs the first search for a batch of external queries, and returns each one's rows and threshold. See
/// [`BruteForceIndex::search_batch`].
pub(super) fn search_batch<T: Float>(
    index: &BruteForceIndex<T>,
    (queries, start_leaves): (&[T], &[u32]),
    k: usize,
    control: &Control,
) -> Vec<(Vec<Neighbor<T>>, T)> {
    let mut heaps = vec![NeighborHeap::new(k); start_leaves.len()];
    index.search_batch(queries, start_leaves, k, control, &mut |query, slot, rdist| {
        heaps[query].push_neighbor(rdist, slot);
        heaps[query].get_threshold()
    });
    let drain_heap = |heap: &mut NeighborHeap| {
        let threshold = heap.get_threshold();
        (heap.drain_below(threshold).collect(), threshold)
    };
    heaps.iter_mut().map(drain_heap).collect()
}

/// A max-heap of the `k` smallest `(bits of the rdist, slot)` pairs so far.
#[derive(Clone)]
struct NeighborHeap {
    k: usize,
    entries: BinaryHeap<(u64, u32)>,
}

impl NeighborHeap {
    fn new(k: usize) -> Self {
        Self { k, entries: BinaryHeap::new() }
    }

    fn push_neighbor<T: Float>(&mut self, rdist: T, slot: u32) {
        let entry = (rdist.to_bits_u64(), slot);
        if self.entries.len() < self.k {
            self.entries.push(entry);
        } else if let Some(mut farthest) = self.entries.peek_mut().filter(|farthest| entry.0 < farthest.0) {
            *farthest = entry;
        }
    }

    /// Returns the `k`-th smallest rdist, or infinity if there are fewer.
    fn get_threshold<T: Float>(&self) -> T {
        let farthest = self.entries.peek().filter(|_| self.entries.len() == self.k);
        farthest.map_or(T::INFINITY, |entry| T::from_bits_u64(entry.0))
    }

    /// Empties the heap, and yields the neighbors whose rdist is below `threshold`.
    fn drain_below<T: Float>(&mut self, threshold: T) -> impl Iterator<Item = Neighbor<T>> {
        let neighbors = self.entries.drain().map(|(bits, slot)| (T::from_bits_u64(bits), slot));
        neighbors.filter(move |neighbor| neighbor.0 < threshold)
    }
}

impl<T: Float> ResultCollector<T> for [NeighborHeap; LANES] {
    fn add_results(&mut self, lane: usize, leaf: usize, hit_mask: Mask, rdists: &Block<T>) -> T {
        for hit in iter_lanes(hit_mask) {
            self[lane].push_neighbor(rdists[hit], (leaf * LANES + hit) as u32);
        }
        self[lane].get_threshold()
    }
}
