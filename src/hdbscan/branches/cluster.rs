//! The branch hierarchy of one cluster.

use rayon::prelude::*;

use super::centrality_tree::build_centrality_tree;
use super::graph::{ALL_RESULTS, ClusterGraph, GraphContext};
use super::options::BranchOptions;
use crate::hdbscan::centers::{ClusterMembers, ClusterRows, compute_center_distances};
use crate::hierarchy::{ClusterTree, FlatClustering, HierarchyInput, condense_tree, select_clusters};
use crate::index::{Index, Ranks};
use crate::kernel::Float;
use crate::metric::Omitted;
use crate::mst::{Edge, SpanningTree};
use crate::util::error::{Result, check_allocation};

/// Peak bytes per result of listing a graph's edges: the edge, its concatenation and its conversion.
const GRAPH_EDGE_BYTES: usize = 4 * size_of::<Edge>();

/// The rows of both trees are *members*: positions in `rows`.
#[derive(Clone)]
pub(super) struct ClusterBranches {
    /// The cluster's input rows of positive weight, in ascending order.
    pub rows: Vec<u32>,
    /// The sample weight of each member.
    pub weights: Option<Vec<f64>>,
    /// Its core distances are the members' centralities.
    pub spanning_tree: SpanningTree,
    pub cluster_tree: ClusterTree,
    pub flat_clustering: FlatClustering,
}

impl ClusterBranches {
    /// Selects the branches among `rows`. The probabilities of `clusters` weigh the centroid.
    pub fn new<T: Float>(
        context: &GraphContext,
        index: &Index<T>,
        rows: Vec<u32>,
        clusters: &ClusterMembers,
        options: &BranchOptions,
    ) -> Result<Self> {
        let slots = context.get_slots(&rows);
        let distinct_rows = ClusterRows::new(clusters, index, &slots);
        let spanning_tree = build_member_tree(context, &rows, &distinct_rows)?;
        let weights: Option<Vec<f64>> = (context.model.weights.as_ref())
            .map(|weights| slots.iter().map(|&slot| weights[slot as usize]).collect());
        let input = HierarchyInput {
            edges: &spanning_tree.edges,
            vertex_rows: &spanning_tree.permutation,
            core_distances: &spanning_tree.slot_core_distances,
            weights: weights.as_deref(),
            row_count: rows.len(),
        };
        let mut cluster_tree = condense_tree(input, options.min_branch_size, context.control)?;
        if options.persistence > 0.0 {
            cluster_tree.simplify_splits(options.persistence);
        }
        let selected = select_clusters(&cluster_tree, &options.to_selection(), context.control)?;
        let flat_clustering = FlatClustering::new(&cluster_tree, selected, options.epsilon);
        Ok(Self { rows, weights, spanning_tree, cluster_tree, flat_clustering })
    }

    /// Lists every edge of the cluster's graph, between input rows and weighted by mutual reachability. The
    /// edges are sorted by their rows, and `a < b`.
    pub fn list_graph_edges<T: Float>(&self, context: &GraphContext, index: &Index<T>) -> Result<Vec<Edge>> {
        let graph =
            ClusterGraph::new(context, &self.rows, &index.gather_rows(&context.get_slots(&self.rows)))?;
        let ranks = Ranks::new(&graph.index, |_| Some(0));
        let queries: Vec<_> =
            (0..self.rows.len() as u32).map(|vertex| graph.make_neighbor_query(vertex, Ranks::ALL)).collect();
        let counts =
            graph.search_queries(&ranks, &queries, ALL_RESULTS, |_, hits, counts| counts.push(hits.len()))?;
        check_allocation(counts.iter().sum::<usize>().saturating_mul(GRAPH_EDGE_BYTES), || {
            format!("listing the graph edges of a cluster of {} rows", self.rows.len())
        })?;
        let make_edge = |a: u32, b: u32, rdist: T| {
            let rows = [a, b].map(|vertex| self.rows[graph.index.permutation[vertex as usize] as usize]);
            let weight = graph.compute_mutual_reachability(a, b, rdist);
            Edge { a: rows[0].min(rows[1]), b: rows[0].max(rows[1]), weight }
        };
        let mut edges = graph.search_queries(&ranks, &queries, ALL_RESULTS, |vertex, hits, edges| {
            let neighbors = hits.iter().filter(|hit| hit.0 != vertex);
            edges.extend(neighbors.map(|&(neighbor, rdist)| make_edge(vertex, neighbor, rdist)));
        })?;
        edges.extend(graph.list_tree_edges()?.into_iter().map(|(a, b, rdist)| make_edge(a, b, rdist)));
        edges.par_sort_unstable_by_key(|edge| (edge.a, edge.b));
        edges.dedup_by_key(|edge| (edge.a, edge.b));
        Ok(edges)
    }
}

/// Builds the centrality tree of the members `rows`. Only `distinct_rows` are searched: a duplicate has the
/// same neighbors and centrality as its first copy, so one edge to that copy stands for all of its edges.
fn build_member_tree<T: Float>(
    context: &GraphContext,
    rows: &[u32],
    distinct_rows: &ClusterRows<T>,
) -> Result<SpanningTree> {
    let graph = ClusterGraph::new(context, &distinct_rows.row_ids, &distinct_rows.values)?;
    let distances = compute_center_distances(distinct_rows, context.metric, distinct_rows.compute_mean())?;
    let find_member = |row: u32| rows.partition_point(|&other| other < row) as u32;
    let (vertex_members, vertex_centralities): (Vec<u32>, Vec<f64>) = (graph.index.permutation.iter())
        .map(|&index| {
            (
                find_member(distinct_rows.row_ids[index as usize]),
                compute_centrality(distances[index as usize]),
            )
        })
        .unzip();
    let mut edges = build_centrality_tree(&graph, &vertex_centralities)?;
    for Edge { a, b, .. } in &mut edges {
        (*a, *b) = (vertex_members[*a as usize], vertex_members[*b as usize]);
    }
    let mut centralities = vec![0.0; rows.len()];
    for (&member, centrality) in vertex_members.iter().zip(vertex_centralities) {
        centralities[member as usize] = centrality;
    }
    for duplicate in &distinct_rows.duplicates {
        let [a, b] = duplicate.map(find_member);
        centralities[b as usize] = centralities[a as usize];
        edges.push(Edge { a, b, weight: centralities[a as usize] });
    }
    context.control.advance(distinct_rows.duplicates.len())?;
    edges.par_sort_unstable_by_key(|edge| edge.weight.to_bits());
    let permutation = (0..rows.len() as u32).collect();
    Ok(SpanningTree {
        core_neighbors: Default::default(),
        edges,
        permutation,
        slot_core_distances: centralities,
        omitted: Omitted::default(),
    })
}

/// Returns the reciprocal of `distance`, or 0 if it is NaN because the centroid overflowed.
fn compute_centrality(distance: f64) -> f64 {
    distance.recip().max(0.0)
}
