//! The searches that fill the neighbor lists: within one shard, and between two.

use super::neighbor_lists::NeighborLists;
use super::shard::{Shard, ShardRows};
use crate::engine::SearchOptions;
use crate::index::BruteForceIndex;
use crate::kernel::{Block, Float, LANES, Mask, iter_lanes, with_simd};
use crate::neighbors::{ResultCollector, RowCandidates, collect_results};
use crate::util::control::Control;
use crate::util::error::Result;

/// The minimum capacity of a list. Longer lists certify more edges, but cost memory and bandwidth.
const MIN_LIST_LENGTH: usize = 16;
/// Above this dimension a repeated search scans most rows, so lists are twice as long to avoid more of them.
const MAX_SHORT_LIST_DIM: usize = 32;

impl<T: Float> Shard<T> {
    /// Returns the lists of this shard's rows against each other. A core distance depends on at most
    /// `required_count` neighbors.
    pub fn search_self(&self, required_count: usize) -> Result<NeighborLists> {
        let min_length =
            if self.index.dim() > MAX_SHORT_LIST_DIM { 2 * MIN_LIST_LENGTH } else { MIN_LIST_LENGTH };
        let max_length = min_length.max(required_count + required_count / 2);
        let mut lists = NeighborLists::new(vec![f64::INFINITY; self.index.len()], max_length);
        let needs_search = match self.index.as_all_pairs() {
            Some(brute_force) => self.refine_candidates(brute_force, required_count, &mut lists)?,
            None => vec![true; self.index.len()],
        };
        let (values, row_ids) = self.gather_rows(|row_id| needs_search[self.get_list_index(row_id)]);
        self.search_neighbors(
            ShardRows { values: &values, row_ids: &row_ids },
            self.first_row_id,
            &mut lists,
        );
        Ok(lists.truncate_lists())
    }

    /// Fills `lists` with the exact rdists to the candidates from one pass over all pairs. Returns, for
    /// each list, whether it was left empty because too few candidates were within its radius.
    fn refine_candidates(
        &self,
        index: &BruteForceIndex<T>,
        required_count: usize,
        lists: &mut NeighborLists,
    ) -> Result<Vec<bool>> {
        let (candidates, row_ids) =
            (RowCandidates::new(index, required_count, &Control::new())?, &self.index.permutation);
        let (mut needs_search, mut lower_bounds) = (vec![false; row_ids.len()], Vec::new());
        with_simd!(simd => for (slot, &row_id) in (0..).zip(row_ids) {
            // `threshold` is a lower bound for every row that is not in `lower_bounds`.
            let (list_index, mut threshold) = (self.get_list_index(row_id), candidates.get_threshold(slot as usize));
            lower_bounds.clear();
            lower_bounds.extend(candidates.iter_list(slot as usize).map(|(bound, neighbor)| (bound.to_bits(), neighbor)));
            if lower_bounds.len() > lists.max_length {
                threshold = threshold.min(f32::from_bits(lower_bounds.select_nth_unstable(lists.max_length).1.0));
                lower_bounds.truncate(lists.max_length);
            }
            let radius = index.bound_to_min_rdist(threshold).to_f64();
            let mut entries = Vec::with_capacity(lower_bounds.len() + 1);
            entries.push((0.0, row_id));
            for &(_, neighbor) in &lower_bounds {
                entries.push((index.compute_rdist(simd, slot, neighbor).to_f64(), row_ids[neighbor as usize]));
            }
            needs_search[list_index] =
                radius.is_finite() && entries.iter().filter(|entry| entry.0 <= radius).count() < required_count;
            if !needs_search[list_index] {
                (lists.radii[list_index], lists.entries[list_index]) = (radius, entries);
            }
        });
        Ok(needs_search)
    }

    /// Searches all pairs between this shard and `queries`, which are all the rows of another shard. Adds
    /// each pair to the lists of both sides, and returns for each of those lists a lower bound on the rdists of
    /// its row to the other side.
    pub fn cross_search(
        &self,
        queries: ShardRows<T>,
        query_lists: &mut NeighborLists,
        reference_lists: &mut NeighborLists,
    ) -> Result<[Vec<f64>; 2]> {
        let (first_query_id, reference_ids) = (queries.find_min_row_id(), &self.index.permutation);
        let Some(brute_force) = self.index.as_all_pairs() else {
            // A tree search is not symmetric, so each side searches an index of the other.
            self.search_neighbors(queries, first_query_id, query_lists);
            let (values, row_ids) = self.gather_rows(|_| true);
            let references = ShardRows { values: &values, row_ids: &row_ids };
            let search_options = SearchOptions { algorithm: self.engine, ..SearchOptions::default() };
            let query_shard = Self::new(queries, &self.metric, &search_options)?;
            query_shard.search_neighbors(references, self.first_row_id, reference_lists);
            return Ok([queries.row_ids, reference_ids].map(|row_ids| vec![0.0; row_ids.len()]));
        };
        let gather_radii = |row_ids: &[u32], first_row_id: u32, lists: &NeighborLists| -> Vec<T> {
            row_ids.iter().map(|row_id| T::from_f64(lists.radii[(row_id - first_row_id) as usize])).collect()
        };
        let query_radii = gather_radii(queries.row_ids, first_query_id, query_lists);
        let reference_radii = gather_radii(reference_ids, self.first_row_id, reference_lists);
        let mut add_pair = |query: usize, slot: usize, rdist: T| {
            let (query_id, reference_id, rdist) =
                (queries.row_ids[query], reference_ids[slot], rdist.to_f64());
            [
                query_lists.add_neighbor((query_id - first_query_id) as usize, rdist, reference_id),
                reference_lists.add_neighbor(self.get_list_index(reference_id), rdist, query_id),
            ]
            .map(T::from_f64)
        };
        let [query_bounds, reference_bounds] =
            brute_force.search_cross_pairs(queries.values, (&query_radii, &reference_radii), &mut add_pair);
        let order_by_list = |bounds: Vec<T>, row_ids: &[u32], first_row_id: u32| {
            let mut ordered = vec![0.0; bounds.len()];
            row_ids
                .iter()
                .zip(bounds)
                .for_each(|(id, bound)| ordered[(id - first_row_id) as usize] = bound.to_f64());
            ordered
        };
        Ok([
            order_by_list(query_bounds, queries.row_ids, first_query_id),
            order_by_list(reference_bounds, reference_ids, self.first_row_id),
        ])
    }

    /// Adds this shard's rows to the `lists` of `queries`, whose chunk starts at `first_query_id`.
    fn search_neighbors(&self, queries: ShardRows<T>, first_query_id: u32, lists: &mut NeighborLists) {
        let control = Control::new();
        let mut searcher = self.index.create_searcher(&control);
        for batch in queries.iter_batches(self.index.dim()) {
            let (mut list_indices, mut thresholds) = ([0; LANES], Block::splat(T::ZERO));
            for (lane, row_id) in batch.row_ids.iter().enumerate() {
                list_indices[lane] = (row_id - first_query_id) as usize;
                thresholds[lane] = T::from_f64(lists.radii[list_indices[lane]]);
            }
            searcher.set_external_queries(batch.values);
            let reference_ids = &self.index.permutation;
            collect_results(
                &mut searcher,
                thresholds,
                &mut ListCollector { lists, list_indices, reference_ids },
            );
        }
    }
}

/// Adds every hit to its query's list.
struct ListCollector<'a> {
    lists: &'a mut NeighborLists,
    /// The list of the query in each lane.
    list_indices: [usize; LANES],
    /// The row id in each slot of the searched index.
    reference_ids: &'a [u32],
}

impl<T: Float> ResultCollector<T> for ListCollector<'_> {
    fn add_results(&mut self, lane: usize, leaf: usize, hit_mask: Mask, rdists: &Block<T>) -> T {
        let list_index = self.list_indices[lane];
        for hit in iter_lanes(hit_mask) {
            self.lists.add_neighbor(list_index, rdists[hit].to_f64(), self.reference_ids[leaf * LANES + hit]);
        }
        T::from_f64(self.lists.radii[list_index])
    }
}
