//! A shard's searches for edges between components.

use std::collections::HashMap;
use std::ops::Range;

use super::shard::{Shard, ShardRows};
use crate::index::Searcher;
use crate::kernel::{Block, Float, LANES, as_flat_mut};
use crate::mst::{ComponentReferences, Edge, EdgeQuery, MutualReachability};
use crate::util::control::Control;

/// The state at the start of a Borůvka round. The slices are indexed by row id.
#[derive(Clone, Copy)]
pub(crate) struct RoundInput<'a> {
    pub core_rdists: &'a [f64],
    pub components: &'a [u32],
    pub reachability: MutualReachability,
}

impl<T: Float> Shard<T> {
    /// Returns edges from `queries` to rows of this shard in other components. They include the minimum of each
    /// component, among the edges that are below their query's entry in `upper_bounds`. Their ends are row ids.
    pub fn find_cross_edges(
        &self,
        queries: ShardRows<T>,
        upper_bounds: &[f64],
        round: RoundInput,
    ) -> Vec<Edge> {
        let dim = self.dim();
        self.find_min_edges(queries.row_ids, upper_bounds, round, &|searcher, range| {
            searcher.set_external_queries(&queries.values[range.start * dim..range.end * dim])
        })
    }

    /// Like [`find_cross_edges`](Self::find_cross_edges), for this shard's own rows `row_ids`. These searches
    /// can use the bounds that [`search_self`](Self::search_self) left in the index.
    pub fn find_internal_edges(&self, row_ids: &[u32], upper_bounds: &[f64], round: RoundInput) -> Vec<Edge> {
        let mut bounds_by_row = vec![None; self.index.len()];
        for (&row_id, &upper_bound) in row_ids.iter().zip(upper_bounds) {
            bounds_by_row[self.get_list_index(row_id)] = Some(upper_bound);
        }
        let (slots, row_ids, upper_bounds): (Vec<u32>, Vec<u32>, Vec<f64>) = (0..)
            .zip(&self.index.permutation)
            .filter_map(|(slot, &row_id)| Some((slot, row_id, bounds_by_row[self.get_list_index(row_id)]?)))
            .collect();
        self.find_min_edges(&row_ids, &upper_bounds, round, &|searcher, range| {
            searcher.set_queries(slots[range].iter().copied())
        })
    }

    /// `set_queries` passes a range of the queries to a searcher.
    fn find_min_edges(
        &self,
        query_ids: &[u32],
        upper_bounds: &[f64],
        round: RoundInput,
        set_queries: &dyn Fn(&mut Searcher<T>, Range<usize>),
    ) -> Vec<Edge> {
        let (row_ids, control) = (&self.index.permutation, Control::new());
        let get_component = |row_id: u32| round.components[row_id as usize];
        let get_core_rdist = |row_id: u32| T::from_f64(round.core_rdists[row_id as usize]);
        let components: Vec<[u32; LANES]> = (row_ids.chunks(LANES))
            .map(|leaf| std::array::from_fn(|lane| get_component(leaf[lane % leaf.len()])))
            .collect();
        let mut core_rdists = vec![Block::splat(T::INFINITY); components.len()];
        for (core_rdist, &row_id) in as_flat_mut(&mut core_rdists).iter_mut().zip(row_ids) {
            *core_rdist = get_core_rdist(row_id);
        }
        let references = ComponentReferences::new(&self.index, &components, &core_rdists, round.reachability);
        let (mut searcher, mut min_edges) =
            (self.index.create_searcher(&control), HashMap::<u32, Edge>::new());
        for start in (0..query_ids.len()).step_by(LANES) {
            let range = start..query_ids.len().min(start + LANES);
            set_queries(&mut searcher, range.clone());
            // Only a component's minimum edge is needed, so its best edge so far bounds its later queries.
            let make_query = |position: usize| {
                let (id, component) = (query_ids[position], get_component(query_ids[position]));
                let min_weight = min_edges.get(&component).map_or(f64::INFINITY, |edge| edge.weight);
                let upper_bound = upper_bounds[position].min(min_weight);
                EdgeQuery { id, component, core_rdist: get_core_rdist(id), upper_bound }
            };
            for edge in references.find_min_edges(&mut searcher, range.map(make_query)).into_iter().flatten()
            {
                let edge = Edge { b: row_ids[edge.b as usize], ..edge };
                let min_edge = min_edges.entry(get_component(edge.a)).or_insert(edge);
                if edge.weight < min_edge.weight {
                    *min_edge = edge;
                }
            }
        }
        let mut edges: Vec<Edge> = min_edges.into_values().collect();
        // A map's order differs between runs.
        edges.sort_unstable_by_key(|edge| edge.a);
        edges
    }
}
