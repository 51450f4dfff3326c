//! The graph of one cluster's members. Its edges are the results of range queries, and are never stored.

use std::ops::Range;

use rayon::prelude::*;

use super::options::BranchGraph;
use crate::engine::{Algorithm, AnyIndex, build_transformed_index, with_index};
use crate::hdbscan::model::Model;
use crate::index::{Index, RangeQuery, RangeSearch, Ranks};
use crate::kernel::{Float, LANES};
use crate::metric::FittedMetric;
use crate::mst::MergeTree;
use crate::util::control::Control;
use crate::util::error::{Error, Result};

/// The number of queries per search task. More amortize its buffers; fewer balance the load.
const TASK_QUERIES: usize = 32 * LANES;
/// The `max_result_count` of a query that needs any one result.
pub(super) const ANY_RESULT: usize = 0;
/// The `max_result_count` of a query that needs every result.
pub(super) const ALL_RESULTS: usize = usize::MAX;

const PRECOMPUTED_REMEDY: &str = "Centrality is measured from a centroid, so fit on the coordinates";

/// What the graphs of all clusters of a fit share.
pub(super) struct GraphContext<'a> {
    pub model: &'a Model,
    pub metric: &'a FittedMetric,
    pub index: &'a AnyIndex<'static>,
    /// The single-linkage hierarchy of the fit.
    merge_tree: MergeTree,
    /// The model's slot for each input row.
    pub row_slots: Vec<u32>,
    kind: BranchGraph,
    pub control: &'a Control,
}

impl<'a> GraphContext<'a> {
    /// Returns an error if `model` has no dense feature vectors.
    pub fn new(model: &'a Model, kind: BranchGraph, control: &'a Control) -> Result<Self> {
        let (metric, index) = model.get_features("detect_branches", PRECOMPUTED_REMEDY)?;
        if with_index!(index, index => index.dim()) == 0 {
            let message =
                "detect_branches requires dense rows, but the model was fitted on sparse or bit-packed rows";
            return Err(Error::Data(format!("{message}. Reduce their dimensions, or fit on a dense array")));
        }
        let (merge_tree, row_slots) =
            (MergeTree::new(&model.spanning_tree.edges), model.spanning_tree.compute_row_slots());
        Ok(Self { model, metric, index, merge_tree, row_slots, kind, control })
    }

    /// Returns the model's slot for each of the input rows `rows`.
    pub fn get_slots(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.row_slots[row as usize]).collect()
    }
}

/// The vertices are the slots of an index that holds only the cluster's members.
pub(super) struct ClusterGraph<'a, T: 'static> {
    pub context: &'a GraphContext<'a>,
    pub index: Index<'static, T>,
    /// The model's slot for each vertex.
    model_slots: Vec<u32>,
    /// The rdist threshold that every vertex of the full graph has. `None` for the core graph.
    pub shared_threshold: Option<T>,
}

impl<'a, T: Float> ClusterGraph<'a, T> {
    /// Indexes the input rows `rows`, whose transformed `values` are row-major.
    pub fn new(context: &'a GraphContext<'a>, rows: &[u32], values: &[T]) -> Result<Self> {
        let index = build_transformed_index(values, context.metric, Algorithm::Auto, context.control)?;
        let get_model_slot = |&member: &u32| context.row_slots[rows[member as usize] as usize];
        let model_slots = index.permutation.iter().map(get_model_slot).collect();
        let mut graph = Self { context, index, model_slots, shared_threshold: None };
        if context.kind == BranchGraph::Full {
            graph.shared_threshold = Some(graph.weight_to_threshold(graph.find_connecting_weight()?));
        }
        Ok(graph)
    }

    /// Returns the query for the neighbors of `vertex` whose rank is in `window`.
    pub fn make_neighbor_query(&self, vertex: u32, window: Range<u32>) -> RangeQuery<T> {
        let compute_core_threshold = || self.weight_to_threshold(self.get_core_distance(vertex));
        RangeQuery {
            slot: vertex,
            threshold: self.shared_threshold.unwrap_or_else(compute_core_threshold),
            window,
        }
    }

    /// Lists the edges of the graph that no neighbor query finds: those of any minimum spanning tree that are
    /// heavier than both core distances. The full graph has none.
    pub fn list_tree_edges(&self) -> Result<Vec<(u32, u32, T)>> {
        match self.shared_threshold {
            Some(_) => Ok(Vec::new()),
            None => self.search_tree_edges(0.0, ALL_RESULTS),
        }
    }

    /// Computes the mutual reachability of the vertices `a` and `b`, which are `rdist` apart.
    pub fn compute_mutual_reachability(&self, a: u32, b: u32, rdist: T) -> f64 {
        let distance = self.context.metric.conversion.rdist_to_dist(rdist) / self.context.model.alpha;
        distance.max(self.get_core_distance(a)).max(self.get_core_distance(b))
    }

    /// Runs `queries`, which must be in ascending order of vertex. `add_outputs` receives each query's
    /// vertex, its `(vertex, rdist)` results, and the list to append to.
    pub fn search_queries<V: Send>(
        &self,
        ranks: &Ranks,
        queries: &[RangeQuery<T>],
        max_result_count: usize,
        add_outputs: impl Fn(u32, &mut Vec<(u32, T)>, &mut Vec<V>) + Sync,
    ) -> Result<Vec<V>> {
        let control = self.context.control;
        let run_task = |queries: &[RangeQuery<T>]| {
            let (mut searcher, mut outputs) = (self.index.create_searcher(control), Vec::new());
            let mut range_search = RangeSearch::new(max_result_count);
            for group in queries.chunks(LANES) {
                for (query, hits) in group.iter().zip(range_search.run_queries(&mut searcher, ranks, group)) {
                    add_outputs(query.slot, hits, &mut outputs);
                }
            }
            outputs
        };
        let outputs = queries.par_chunks(TASK_QUERIES).flat_map_iter(run_task).collect();
        control.check_cancelled().map(|()| outputs)
    }

    /// Finds the maximum of the members' core distances and of the spanning tree edges between members.
    fn find_connecting_weight(&self) -> Result<f64> {
        let vertices = 0..self.index.len() as u32;
        let max_core_distance = vertices.map(|vertex| self.get_core_distance(vertex)).fold(0.0, f64::max);
        let edges = self.search_tree_edges(max_core_distance, ANY_RESULT)?;
        let weights = edges.into_iter().map(|(a, b, rdist)| self.compute_mutual_reachability(a, b, rdist));
        Ok(weights.fold(max_core_distance, f64::max))
    }

    /// Finds the `(vertex, vertex, rdist)` edges of all minimum spanning trees that are heavier than
    /// `min_weight` and than the core distance of the first vertex.
    ///
    /// A pair is in some minimum spanning tree if and only if it weighs no more than the merge that connects
    /// it. The merge tree covers each pair once, so the result does not depend on the fit's choice of edges.
    fn search_tree_edges(&self, min_weight: f64, max_result_count: usize) -> Result<Vec<(u32, u32, T)>> {
        let tree = &self.context.merge_tree;
        let get_rank = |model_slot: &u32| tree.nodes[*model_slot as usize].rank;
        let vertex_ranks: Vec<u32> = self.model_slots.iter().map(get_rank).collect();
        let (min_rank, max_rank) =
            vertex_ranks.iter().fold((u32::MAX, 0), |(min, max), &rank| (min.min(rank), max.max(rank)));
        let mut queries = Vec::new();
        for (vertex, mut slot) in (0..).zip(self.model_slots.iter().copied()) {
            let min_weight = min_weight.max(self.get_core_distance(vertex));
            while tree.nodes[slot as usize].parent != slot {
                let (node, window) = (tree.nodes[slot as usize], tree.get_sibling_ranks(slot));
                if node.edge_weight > min_weight && window.start <= max_rank && window.end > min_rank {
                    let threshold = self.weight_to_threshold(node.edge_weight);
                    queries.push(RangeQuery { slot: vertex, threshold, window });
                }
                slot = node.parent;
            }
        }
        let ranks = Ranks::new(&self.index, |vertex| Some(vertex_ranks[vertex]));
        self.search_queries(&ranks, &queries, max_result_count, |vertex, hits, edges| {
            edges.extend(hits.iter().map(|&(neighbor, rdist)| (vertex, neighbor, rdist)))
        })
    }

    fn get_core_distance(&self, vertex: u32) -> f64 {
        self.context.model.spanning_tree.slot_core_distances[self.model_slots[vertex as usize] as usize]
    }

    /// Returns the threshold for which `rdist < threshold` is equivalent to `distance / alpha <= weight`.
    fn weight_to_threshold(&self, weight: f64) -> T {
        let alpha = self.context.model.alpha;
        self.context.metric.conversion.find_min_rdist(weight * alpha, |distance| distance / alpha > weight)
    }
}
