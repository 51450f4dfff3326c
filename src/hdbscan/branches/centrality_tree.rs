//! A minimum spanning tree of a cluster's graph, in which an edge weighs the larger centrality of its ends.
//!
//! The graph can have a quadratic number of edges, and few of them are visited. In ascending order of
//! centrality, each vertex first links to any earlier neighbor, which is a minimum edge of that vertex. That
//! leaves one component per local minimum, so the second search looks only for edges between components.

use rayon::prelude::*;

use super::graph::{ALL_RESULTS, ANY_RESULT, ClusterGraph};
use crate::index::{RangeQuery, Ranks};
use crate::kernel::Float;
use crate::mst::Edge;
use crate::util::error::Result;
use crate::util::union_find::UnionFind;

/// The number of vertices in the first batch. Each later batch doubles the number of processed vertices.
const MIN_BATCH_SIZE: usize = 64;
/// A batch is at most the vertex count divided by this. Smaller batches find fewer redundant edges where
/// two large components meet, but each one ranks all vertices again.
const MIN_BATCH_COUNT: usize = 8;

/// Returns the tree's edges between vertices, in no particular order. `centralities` is indexed by vertex.
/// Disconnected components are joined by edges of infinite weight.
pub(super) fn build_centrality_tree<T: Float>(
    graph: &ClusterGraph<T>,
    centralities: &[f64],
) -> Result<Vec<Edge>> {
    let vertex_count = centralities.len();
    let mut builder = TreeBuilder::new(graph, centralities);
    builder.link_earlier_neighbors()?;
    let mut start = 0;
    while start < vertex_count {
        let batch_size = match graph.shared_threshold {
            Some(_) => start.min(vertex_count / MIN_BATCH_COUNT).max(MIN_BATCH_SIZE),
            // An edge of the core graph may be visible only from its earlier end, so batches would miss it.
            None => vertex_count,
        };
        let end = vertex_count.min(start + batch_size);
        if builder.edges.len() + 1 < vertex_count {
            builder.connect_components(start as u32, end as u32)?;
        }
        graph.context.control.advance(end - start)?;
        start = end;
    }
    for vertex in 1..vertex_count as u32 {
        if builder.components.union(0, vertex).is_some() {
            builder.edges.push(Edge { a: 0, b: vertex, weight: f64::INFINITY });
        }
    }
    Ok(builder.edges)
}

struct TreeBuilder<'a, T: 'static> {
    graph: &'a ClusterGraph<'a, T>,
    centralities: &'a [f64],
    /// The position of each vertex in ascending order of centrality.
    positions: Vec<u32>,
    components: UnionFind,
    edges: Vec<Edge>,
}

impl<'a, T: Float> TreeBuilder<'a, T> {
    fn new(graph: &'a ClusterGraph<'a, T>, centralities: &'a [f64]) -> Self {
        let mut order: Vec<(u64, u32)> = centralities.iter().map(|value| value.to_bits()).zip(0..).collect();
        order.par_sort_unstable();
        let mut positions = vec![0; order.len()];
        (0..).zip(order).for_each(|(position, (_, vertex))| positions[vertex as usize] = position);
        let (components, edges) = (UnionFind::new(positions.len()), Vec::with_capacity(positions.len()));
        Self { graph, centralities, positions, components, edges }
    }

    /// Links each vertex that has an earlier neighbor to one of them.
    fn link_earlier_neighbors(&mut self) -> Result<()> {
        let Self { graph, ref positions, .. } = *self;
        let ranks = Ranks::new(&graph.index, |vertex| Some(positions[vertex]));
        let make_query = |(vertex, &position)| graph.make_neighbor_query(vertex, 0..position);
        let queries: Vec<_> = (0..).zip(positions).map(make_query).collect();
        let links = graph.search_queries(&ranks, &queries, ANY_RESULT, |vertex, hits, links| {
            let earliest = hits.iter().map(|hit| hit.0).min_by_key(|&neighbor| positions[neighbor as usize]);
            links.extend(earliest.map(|neighbor| (vertex, neighbor)));
        })?;
        self.add_edges(links);
        Ok(())
    }

    /// Runs Kruskal's algorithm on the edges whose later end has a position in `start..end`. The edges before
    /// `start` must have been processed.
    ///
    /// Two vertices of one component are then connected by the time that both and `start` are reached, so
    /// only the earliest neighbor in each other component matters.
    fn connect_components(&mut self, start: u32, end: u32) -> Result<()> {
        let Self { graph, ref positions, ref mut components, .. } = *self;
        let roots: Vec<u32> = (0..positions.len() as u32).map(|vertex| components.find(vertex)).collect();
        let ranks = Ranks::new(&graph.index, |vertex| (positions[vertex] < end).then_some(roots[vertex]));
        let mut queries = Vec::new();
        for (vertex, _) in (0..).zip(positions).filter(|(_, position)| (start..end).contains(*position)) {
            let root = roots[vertex as usize];
            let query = graph.make_neighbor_query(vertex, 0..root);
            queries.extend([RangeQuery { window: root + 1..Ranks::ALL.end, ..query }, query]);
        }
        let get_key = |&(neighbor, _): &(u32, T)| (roots[neighbor as usize], positions[neighbor as usize]);
        let mut candidates = graph.search_queries(&ranks, &queries, ALL_RESULTS, |vertex, hits, edges| {
            // Consecutive hits are usually in one component, so reducing them first leaves little to sort.
            let runs = hits.chunk_by(|a, b| get_key(a).0 == get_key(b).0);
            let mut earliest: Vec<_> =
                runs.filter_map(|run| run.iter().copied().min_by_key(get_key)).collect();
            earliest.sort_unstable_by_key(get_key);
            earliest.dedup_by_key(|hit| get_key(hit).0);
            edges.extend(earliest.into_iter().map(|(neighbor, _)| (vertex, neighbor)));
        })?;
        candidates.extend(graph.list_tree_edges()?.into_iter().map(|(a, b, _)| (a, b)));
        candidates.par_sort_unstable_by_key(|&(a, b)| positions[a as usize].max(positions[b as usize]));
        self.add_edges(candidates);
        Ok(())
    }

    /// Adds, in order, each of `pairs` that connects two components.
    fn add_edges(&mut self, pairs: Vec<(u32, u32)>) {
        for (a, b) in pairs {
            if self.components.union(a, b).is_some() {
                let weight = self.centralities[a as usize].max(self.centralities[b as usize]);
                self.edges.push(Edge { a, b, weight });
            }
        }
    }
}
