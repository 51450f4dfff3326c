//! The searches of one task, from its queries to their final lists.

use super::nearest::NearestRows;
use super::order::{Neighbor, NeighborOrder};
use super::ties::{Tie, TieSearch};
use crate::index::Searcher;
use crate::kernel::{Float, LANES};
use crate::util::csr::Csr;

/// The queries of a task, identified by ascending numbers, and the destination of their results.
pub(super) trait TaskQueries<T> {
    /// Sets up to 16 `queries` as those of `searcher`.
    fn set_queries(&mut self, queries: &[u32], searcher: &mut Searcher<T>);

    /// Whether two queries are known to have the same distance to every row.
    fn is_duplicate(&self, query: u32, other_query: u32) -> bool;

    /// Receives the final list of `query`, which it may modify.
    fn write_list(&mut self, query: u32, neighbors: &mut Vec<Neighbor<T>>);
}

/// Finds the first `k` rows for each query. A query that is in the index finds itself like any other row.
pub(super) struct SearchTask<'a, T> {
    order: NeighborOrder<'a, T>,
    first_slots: &'a [u32],
    k: usize,
    queries: &'a mut dyn TaskQueries<T>,
    /// The queries whose `k`-th neighbor ties with further rows, each with its position in `nearer_rows`.
    tied_queries: Vec<(u32, usize, Tie<T>)>,
    /// The sorted neighbors of a tied query that precede its tie.
    nearer_rows: Csr<Neighbor<T>>,
}

impl<'a, T: Float> SearchTask<'a, T> {
    pub fn new(
        order: NeighborOrder<'a, T>,
        first_slots: &'a [u32],
        k: usize,
        queries: &'a mut dyn TaskQueries<T>,
    ) -> Self {
        Self { order, first_slots, k, queries, tied_queries: Vec::new(), nearer_rows: Csr::default() }
    }

    /// Accepts all `neighbors` of `query` whose rdist is below `threshold`. Unless `threshold` is infinite,
    /// at least `k` rows must be at or below it.
    pub fn add_list(&mut self, query: u32, neighbors: &mut Vec<Neighbor<T>>, threshold: T) {
        let order = self.order;
        order.sort_neighbors(neighbors);
        while neighbors.pop_if(|neighbor| order.is_tied(neighbor.0, threshold)).is_some() {}
        if neighbors.len() >= self.k || threshold == T::INFINITY {
            neighbors.truncate(self.k);
            self.queries.write_list(query, neighbors);
        } else {
            let tie = Tie { rdist: threshold, count: self.k - neighbors.len() };
            self.tied_queries.push((query, self.nearer_rows.len(), tie));
            self.nearer_rows.push_list(neighbors.iter().copied());
        }
    }

    /// Searches for `queries`, which have no list yet, and then resolves the ties of all lists.
    pub fn finish(mut self, queries: &[u32], searcher: &mut Searcher<T>) {
        let mut nearest_rows = NearestRows::new(self.order.index, self.k + 1);
        for queries in queries.chunks(LANES) {
            self.queries.set_queries(queries, searcher);
            let thresholds = nearest_rows.search(searcher);
            for ((&query, list), threshold) in queries.iter().zip(&mut nearest_rows.lists).zip(thresholds.0) {
                self.add_list(query, list, threshold);
            }
        }
        self.resolve_ties(searcher);
    }

    /// Duplicates are the usual cause of large ties. They are mostly consecutive, and then share a search.
    fn resolve_ties(mut self, searcher: &mut Searcher<T>) {
        self.tied_queries.sort_unstable_by_key(|entry| entry.0);
        let groups: Vec<_> = self.tied_queries.chunk_by(|a, b| self.queries.is_duplicate(a.0, b.0)).collect();
        let mut tie_search = TieSearch::new(self.order, self.first_slots);
        let (mut queries, mut neighbors) = (Vec::new(), Vec::new());
        for groups in groups.chunks(LANES) {
            queries.clear();
            queries.extend(groups.iter().map(|group| group[0].0));
            self.queries.set_queries(&queries, searcher);
            tie_search.search(searcher, groups.iter().map(|group| group[0].2));
            for (group, tied_rows) in groups.iter().zip(&tie_search.lists) {
                for &(query, ..) in *group {
                    neighbors.clear();
                    neighbors.extend(self.nearer_rows[group[0].1].iter().chain(tied_rows));
                    self.queries.write_list(query, &mut neighbors);
                }
            }
        }
    }
}
