//! Neighbor lists as slots and reduced distances (rdists).

use super::order::Neighbor;
use super::search::KnnSearch;
use crate::index::Index;
use crate::input::Entries;
use crate::kernel::Float;
use crate::metric::DistanceConversion;
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};

/// The `k` nearest `(rdist, slot)` pairs of each query.
pub(crate) struct KnnGraph<T> {
    k: usize,
    /// `k` entries per query. A list that is too short is padded with infinite rdists.
    neighbors: Vec<Neighbor<T>>,
}

impl<T: Float> KnnGraph<T> {
    /// Finds the neighbors of each slot of `index`, excluding the slot itself. `conversion` defines which
    /// rdists tie.
    pub fn from_index(
        index: &Index<T>,
        k: usize,
        conversion: DistanceConversion,
        control: &Control,
    ) -> Result<Self> {
        let mut graph = Self::allocate(index.len(), k.min(index.len().saturating_sub(1)))?;
        let search = KnnSearch::new(index, graph.k, conversion, control);
        search.search_self(&mut graph.split_lists(), &copy_neighbors)?;
        Ok(graph)
    }

    /// Finds the neighbors of each of `queries`, which are transformed, finite and row-major.
    pub fn from_queries(
        index: &Index<T>,
        queries: &[T],
        k: usize,
        conversion: DistanceConversion,
        control: &Control,
    ) -> Result<Self> {
        let dim = index.dim();
        let mut graph = Self::allocate(queries.len() / dim, k.min(index.len()))?;
        let search = KnnSearch::new(index, graph.k, conversion, control);
        let write_query =
            |query: u32, row: &mut [T]| row.copy_from_slice(&queries[query as usize * dim..][..dim]);
        search.search_queries(&write_query, (0..).zip(graph.split_lists()).collect(), &copy_neighbors)?;
        Ok(graph)
    }

    /// [`from_queries`](Self::from_queries) for an inverted index. `read_entries` writes each of the queries.
    pub fn from_sparse_queries(
        index: &Index<T>,
        query_count: usize,
        read_entries: &(dyn Fn(u32, &mut Entries) + Sync),
        k: usize,
        conversion: DistanceConversion,
        control: &Control,
    ) -> Result<Self> {
        let mut graph = Self::allocate(query_count, k.min(index.len()))?;
        let search = KnnSearch::new(index, graph.k, conversion, control);
        search.search_sparse_queries(
            read_entries,
            (0..).zip(graph.split_lists()).collect(),
            &copy_neighbors,
        )?;
        Ok(graph)
    }

    /// The neighbors of `query`, nearest first. There are fewer than `k` if fewer are at a finite distance.
    pub fn get_neighbors(&self, query: usize) -> &[Neighbor<T>] {
        let list = &self.neighbors[query * self.k..][..self.k];
        &list[..list.partition_point(|neighbor| neighbor.0 < T::INFINITY)]
    }

    fn allocate(query_count: usize, k: usize) -> Result<Self> {
        let length = query_count.saturating_mul(k);
        check_allocation(length.saturating_mul(size_of::<Neighbor<T>>()), || {
            format!("finding {k} neighbors of {query_count} rows")
        })?;
        Ok(Self { k, neighbors: vec![(T::INFINITY, u32::MAX); length] })
    }

    fn split_lists(&mut self) -> Vec<&mut [Neighbor<T>]> {
        self.neighbors.chunks_mut(self.k.max(1)).collect()
    }
}

fn copy_neighbors<T: Float>(list: &mut &mut [Neighbor<T>], neighbors: &[Neighbor<T>]) {
    list[..neighbors.len()].copy_from_slice(neighbors);
}
