//! A shard's part of the searches for new rows. The caller merges the results of all shards.

use super::neighbor_lists::NearestRows;
use super::shard::Shard;
use crate::hdbscan::predict::{NearestEdgeHandler, ReferenceSet};
use crate::kernel::{Float, LANES};
use crate::mst::MutualReachability;
use crate::neighbors::KnnGraph;
use crate::util::control::Control;
use crate::util::error::Result;

/// The columns of an edge key besides the coordinates: three before them, and the row id after them.
pub(crate) const EDGE_KEY_EXTRA_COLUMNS: usize = 4;

impl<T: Float> Shard<T> {
    /// Finds the `k` nearest rows of each of `queries`, which are transformed and row-major.
    pub fn find_neighbors(&self, queries: &[T], k: usize) -> Result<NearestRows> {
        let (conversion, query_count) = (self.metric.conversion, queries.len() / self.dim());
        let graph = KnnGraph::from_queries(&self.index, queries, k, conversion, &Control::new())?;
        let mut nearest = NearestRows::new(query_count, k)?;
        for query in 0..query_count {
            let convert = |&(rdist, slot): &(T, u32)| (rdist.to_f64(), self.index.permutation[slot as usize]);
            nearest.write_list(query, graph.get_neighbors(query).iter().map(convert));
        }
        Ok(nearest)
    }

    /// Finds each query's row of minimum mutual reachability. `core_distances` is indexed by row id. An
    /// infinite entry excludes that row, and an infinite one of `core_rdists` that query.
    ///
    /// Returns a row-major matrix of *edge keys*, whose lexicographic order is the order in which a local
    /// prediction compares edges. A key starts with the weight, and is all infinite if there is no edge.
    pub fn find_nearest_edges(
        &self,
        (queries, core_rdists): (&[T], &[f64]),
        core_distances: &[f64],
        alpha: f64,
    ) -> Vec<f64> {
        let (index, dim, conversion, control) =
            (&self.index, self.dim(), self.metric.conversion, Control::new());
        let slot_distances: Vec<f64> =
            index.permutation.iter().map(|&id| core_distances[id as usize]).collect();
        let references = ReferenceSet::from_index(index, &slot_distances);
        let mut handler =
            NearestEdgeHandler::new(index, &references, MutualReachability { conversion, alpha });
        let get_query = |query: usize| &queries[query * dim..][..dim];
        let get_core_rdist = |&query: &usize| T::from_f64(core_rdists[query]);
        // Queries that start at nearby leaves visit the same nodes.
        let mut order: Vec<usize> =
            (0..core_rdists.len()).filter(|&query| core_rdists[query].is_finite()).collect();
        order.sort_by_cached_key(|&query| index.find_start_leaf(get_query(query)));

        let key_length = dim + EDGE_KEY_EXTRA_COLUMNS;
        let mut keys = vec![f64::INFINITY; core_rdists.len() * key_length];
        let (mut searcher, mut row) = (index.create_searcher(&control), vec![T::ZERO; dim]);
        for batch in order.chunks(LANES) {
            searcher
                .set_external_queries(&Vec::from_iter(batch.iter().copied().flat_map(get_query).copied()));
            handler.search_edges(&mut searcher, &Vec::from_iter(batch.iter().map(get_core_rdist)));
            for (lane, query) in batch.iter().enumerate() {
                if let Some((prefix, slot)) = handler.get_best_key(lane) {
                    index.reconstruct_row(slot, &mut row);
                    let coordinates = row.iter().map(|value| value.to_f64());
                    let key = prefix.into_iter().chain(coordinates).chain([index.permutation[slot].into()]);
                    keys[query * key_length..]
                        .iter_mut()
                        .zip(key)
                        .for_each(|(output, value)| *output = value);
                }
            }
        }
        keys
    }
}
