//! The search for a row's minimum edge to another component.

use std::borrow::Cow;

use super::boruvka::Round;
use super::mutual_reachability::MutualReachability;
use super::spanning_tree::Edge;
use crate::index::{Index, MIXED_COMPONENT, Node, ResultHandler, Searcher, merge_components};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, mask_equal_ids};

/// The state of an index node at the start of a Borůvka round.
#[derive(Clone, Copy, Default)]
pub(super) struct NodeSummary {
    /// The component of all its rows, or [`MIXED`].
    pub component: u32,
    /// In a leaf, the rows whose lower bound is below their component's upper bound. Only they search.
    pub active_mask: Mask,
    /// The maximum upper bound of an active row, or 0 if there is none.
    pub max_bound: f64,
}

impl NodeSummary {
    pub fn merge(self, other: Self) -> Self {
        let component = merge_components(self.component, other.component);
        Self { component, active_mask: 0, max_bound: self.max_bound.max_of(other.max_bound) }
    }
}

/// Returns the minimum core rdist under each node of `index`.
pub(super) fn compute_min_core_rdists<T: Float>(index: &Index<T>, core_rdists: &[Block<T>]) -> Vec<T> {
    index.reduce_nodes(|leaf| core_rdists[leaf].into_iter().fold(T::INFINITY, T::min_of), T::min_of)
}

/// One query of a minimum-edge search.
#[derive(Clone, Copy, Default)]
pub(crate) struct EdgeQuery<T> {
    /// Becomes the end `a` of the query's edge.
    pub id: u32,
    pub component: u32,
    pub core_rdist: T,
    /// Only an edge of a strictly smaller weight is a result.
    pub upper_bound: f64,
}

/// The components and core distances of an index's rows: the reference side of a minimum-edge search.
pub(crate) struct ComponentReferences<'a, T: Clone> {
    pub(super) components: &'a [[u32; LANES]],
    pub(super) core_rdists: &'a [Block<T>],
    pub(super) nodes: Vec<NodeSummary>,
    /// Indexed by node.
    pub(super) min_core_rdists: Cow<'a, [T]>,
    pub(super) reachability: MutualReachability,
}

impl<'a, T: Float> ComponentReferences<'a, T> {
    /// Both slices are indexed by leaf. An empty slot needs an infinite core rdist, and should repeat
    /// a component of its leaf.
    pub fn new(
        index: &Index<T>,
        components: &'a [[u32; LANES]],
        core_rdists: &'a [Block<T>],
        reachability: MutualReachability,
    ) -> Self {
        let summarize_leaf = |leaf: usize| NodeSummary {
            component: components[leaf].into_iter().fold(components[leaf][0], merge_components),
            ..NodeSummary::default()
        };
        let nodes = index.reduce_nodes(summarize_leaf, NodeSummary::merge);
        let min_core_rdists = compute_min_core_rdists(index, core_rdists).into();
        Self { components, core_rdists, nodes, min_core_rdists, reachability }
    }

    /// Finds the minimum edge from each query of `searcher` to a row of another component. `queries`
    /// describes them in lane order. An edge's end `b` is a slot. The queries share no bounds, so the
    /// result does not depend on the thread count.
    pub fn find_min_edges(
        &self,
        searcher: &mut Searcher<T>,
        queries: impl IntoIterator<Item = EdgeQuery<T>>,
    ) -> [Option<Edge>; LANES] {
        let mut edges = [None; LANES];
        let mut handler = MinEdgeHandler::new(self, EdgeOutput::PerQuery(&mut edges));
        queries.into_iter().enumerate().for_each(|(lane, query)| handler.set_query(lane, query, 0.0));
        searcher.search(&mut handler);
        edges
    }
}

/// What a [`MinEdgeHandler`] does with an edge that is below its query's upper bound.
pub(super) enum EdgeOutput<'a> {
    /// Keeps the minimum edge of each lane.
    PerQuery(&'a mut [Option<Edge>; LANES]),
    /// Appends the edge, and lowers the upper bound that all queries of the component share.
    PerComponent(&'a Round, &'a mut Vec<Edge>),
    /// The queries are leaf bounding boxes. A box that has a result stops, with an upper bound of 0.
    Discard,
}

/// Collects edges that leave each query's component and are below its upper bound.
pub(super) struct MinEdgeHandler<'a, T: Clone> {
    references: &'a ComponentReferences<'a, T>,
    output: EdgeOutput<'a>,
    pub query_ids: [u32; LANES],
    components: [u32; LANES],
    core_rdists: Block<T>,
    lower_bounds: Block<f64>,
    pub upper_bounds: Block<f64>,
    /// An edge is below the upper bound if its rdist and its reference's core rdist are below these.
    thresholds: Block<T>,
    core_thresholds: Block<T>,
}

impl<'a, T: Float> MinEdgeHandler<'a, T> {
    pub fn new(references: &'a ComponentReferences<'a, T>, output: EdgeOutput<'a>) -> Self {
        let (query_ids, core_rdists, lower_bounds, upper_bounds, thresholds, core_thresholds) =
            Default::default();
        let components = [MIXED_COMPONENT; LANES];
        Self {
            references,
            output,
            query_ids,
            components,
            core_rdists,
            lower_bounds,
            upper_bounds,
            thresholds,
            core_thresholds,
        }
    }

    /// Assigns `query` to `lane`. None of its edges to other components weighs less than `lower_bound`.
    #[inline(always)]
    pub fn set_query(&mut self, lane: usize, query: EdgeQuery<T>, lower_bound: f64) {
        let reachability = self.references.reachability;
        (self.query_ids[lane], self.components[lane]) = (query.id, query.component);
        self.core_rdists[lane] = query.core_rdist;
        // Every edge of a row has weight >= its core distance.
        self.lower_bounds[lane] = lower_bound.max_of(reachability.core_to_weight(query.core_rdist));
        self.set_upper_bound(lane, query.upper_bound, reachability.weight_to_thresholds(query.upper_bound));
    }

    /// Deactivates the lane, by thresholds of 0, once its two bounds meet.
    #[inline(always)]
    fn set_upper_bound(&mut self, lane: usize, upper_bound: f64, thresholds: (T, T)) {
        self.upper_bounds[lane] = upper_bound;
        (self.thresholds[lane], self.core_thresholds[lane]) =
            if self.lower_bounds[lane] < upper_bound { thresholds } else { Default::default() };
    }

    /// Outputs the minimum edge to the rows `hits` of `leaf`, all of which are below the upper bound.
    #[inline(never)]
    fn add_min_edge(
        &mut self,
        lane: usize,
        leaf: usize,
        hits: Mask,
        rdists: &Block<T>,
        same_component_mask: Mask,
    ) {
        let ComponentReferences { core_rdists, reachability, .. } = *self.references;
        let mut edge = Edge { a: self.query_ids[lane], b: 0, weight: f64::INFINITY };
        for hit in iter_lanes(hits) {
            let weight = reachability
                .compute_weight(rdists[hit], self.core_rdists[lane].max_of(core_rdists[leaf][hit]));
            if weight < edge.weight {
                (edge.b, edge.weight) = ((leaf * LANES + hit) as u32, weight);
            }
        }
        let (upper_bound, updated_lanes) = match &mut self.output {
            EdgeOutput::PerQuery(edges) => {
                edges[lane] = Some(edge);
                (edge.weight, 1 << lane)
            }
            EdgeOutput::PerComponent(round, edges) => {
                round.relax_edge(edge);
                edges.push(edge);
                (round.upper_bound(self.components[lane]), same_component_mask)
            }
            EdgeOutput::Discard => return self.set_upper_bound(lane, 0.0, Default::default()),
        };
        let thresholds = reachability.weight_to_thresholds(upper_bound);
        iter_lanes(updated_lanes).for_each(|lane| self.set_upper_bound(lane, upper_bound, thresholds));
    }
}

impl<T: Float> ResultHandler<T> for MinEdgeHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn filter_queries<S: Simd>(&self, simd: S, node: Node) -> Mask {
        let same_component_mask =
            mask_equal_ids(simd, &self.components, self.references.nodes[node.index()].component);
        let min_core_rdist = Vector16::splat(simd, self.references.min_core_rdists[node.index()]);
        min_core_rdist.lt(Vector16::load(simd, &self.core_thresholds)) & !same_component_mask
    }

    #[inline(always)]
    fn filter_references<S: Simd>(&self, simd: S, lane: usize, leaf: usize) -> Mask {
        let same_component_mask =
            mask_equal_ids(simd, &self.references.components[leaf], self.components[lane]);
        let core_rdists = Vector16::load(simd, &self.references.core_rdists[leaf]);
        core_rdists.lt(Vector16::splat(simd, self.core_thresholds[lane])) & !same_component_mask
    }

    #[inline(always)]
    fn add_results<S: Simd>(
        &mut self,
        simd: S,
        lane: usize,
        leaf: usize,
        hits: Mask,
        rdists: Vector16<T, S>,
    ) {
        let same_component_mask = mask_equal_ids(simd, &self.components, self.components[lane]);
        self.add_min_edge(lane, leaf, hits, &rdists.to_block(), same_component_mask);
    }
}
