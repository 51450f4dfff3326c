//! The searches of one Borůvka round: each component's nearest row in another component.

use super::boruvka::Round;
use super::min_edge::{ComponentReferences, EdgeOutput, EdgeQuery, MinEdgeHandler, NodeSummary};
use super::mutual_reachability::MutualReachability;
use super::spanning_tree::Edge;
use crate::index::{DualTreeRules, Index, MIXED_COMPONENT, Node, Searcher};
use crate::kernel::{
    Block, Float, LANES, Simd, Vector16, as_flat, as_flat_mut, iter_lanes, mask_equal_ids, with_simd,
};

/// A leaf searches from its bounding box only if that can save at least this many row searches.
const MIN_ACTIVE_ROWS: u32 = 4;
/// A search from bounding boxes runs only if at least this many leaves share its cost.
const MIN_BOX_QUERIES: usize = 4;

/// The state that all searches of a round share.
pub(super) struct ComponentNeighborSearch<'a, T: Clone> {
    round: &'a Round,
    references: ComponentReferences<'a, T>,
}

impl<'a, T: Float> ComponentNeighborSearch<'a, T> {
    /// `lower_bounds` and `core_rdists` are indexed by leaf, and `min_core_rdists` by node.
    pub fn new(
        index: &Index<T>,
        round: &'a Round,
        lower_bounds: &[Block<f64>],
        core_rdists: &'a [Block<T>],
        min_core_rdists: &'a [T],
        reachability: MutualReachability,
    ) -> Self {
        let nodes = index.reduce_nodes(
            |leaf| with_simd!(simd => summarize_leaf(simd, round, leaf, &lower_bounds[leaf])),
            NodeSummary::merge,
        );
        let (components, min_core_rdists) = (&round.components, min_core_rdists.into());
        Self {
            round,
            references: ComponentReferences { components, core_rdists, nodes, min_core_rdists, reachability },
        }
    }

    /// Searches from the active rows in `searcher`'s leaves, packed sixteen at a time across leaves.
    /// Returns the edges that were below their component's upper bound, and raises `lower_bounds`.
    pub fn search_leaves(&self, searcher: &mut Searcher<T>, lower_bounds: &mut [Block<f64>]) -> Vec<Edge> {
        let (first_slot, mut edges) = (searcher.leaves.start * LANES, Vec::new());
        if searcher.has_boxes() {
            self.prune_interior_leaves(searcher, lower_bounds);
        }
        let mut active_slots = Vec::with_capacity(searcher.leaves.len() * LANES);
        with_simd!(simd => for (leaf, lower_bounds) in searcher.leaves.clone().zip(&*lower_bounds) {
            let NodeSummary { active_mask, max_bound, .. } = self.get_summary(Node::from_leaf(leaf));
            let active_mask = active_mask & Vector16::load(simd, lower_bounds).lt(Vector16::splat(simd, max_bound));
            active_slots.extend(iter_lanes(active_mask).map(|lane| (leaf * LANES + lane) as u32));
        });
        let (lower_bounds, mut pending_slots) = (as_flat_mut(lower_bounds), active_slots.into_iter());
        loop {
            let mut handler =
                MinEdgeHandler::new(&self.references, EdgeOutput::PerComponent(self.round, &mut edges));
            let mut query_count = 0;
            while query_count < LANES
                && let Some(slot) = pending_slots.next()
            {
                let query = self.make_query(slot, as_flat(self.references.core_rdists)[slot as usize]);
                let lower_bound = lower_bounds[slot as usize - first_slot];
                // Another search may have lowered the component's upper bound since the round began.
                if lower_bound < query.upper_bound {
                    handler.set_query(query_count, query, lower_bound);
                    query_count += 1;
                }
            }
            if query_count == 0 {
                return edges;
            }
            searcher.set_queries(handler.query_ids[..query_count].iter().copied());
            searcher.search(&mut handler);
            // The search would have found any edge below its final upper bound.
            for (&slot, &upper_bound) in
                handler.query_ids[..query_count].iter().zip(handler.upper_bounds.iter())
            {
                let lower_bound = &mut lower_bounds[slot as usize - first_slot];
                *lower_bound = lower_bound.max_of(upper_bound);
            }
        }
    }

    /// Searches from the bounding boxes of single-component leaves. If a box has no result, neither has
    /// any row in it, so their lower bounds rise to the component's upper bound.
    fn prune_interior_leaves(&self, searcher: &mut Searcher<T>, lower_bounds: &mut [Block<f64>]) {
        let is_box_query = |&leaf: &usize| {
            let NodeSummary { component, active_mask, max_bound } = self.get_summary(Node::from_leaf(leaf));
            component != MIXED_COMPONENT
                && active_mask.count_ones() >= MIN_ACTIVE_ROWS
                && max_bound < f64::INFINITY
        };
        let box_leaves: Vec<u32> =
            searcher.leaves.clone().filter(is_box_query).map(|leaf| leaf as u32).collect();
        for leaves in box_leaves.chunks(LANES).filter(|leaves| leaves.len() >= MIN_BOX_QUERIES) {
            let mut handler = MinEdgeHandler::new(&self.references, EdgeOutput::Discard);
            for (lane, &leaf) in leaves.iter().enumerate() {
                handler.set_query(lane, self.make_query(leaf * LANES as u32, T::ZERO), 0.0);
            }
            searcher.search_from_boxes(leaves, &mut handler);
            for (&leaf, &upper_bound) in leaves.iter().zip(handler.upper_bounds.iter()) {
                let leaf_bounds = &mut lower_bounds[leaf as usize - searcher.leaves.start];
                leaf_bounds.iter_mut().for_each(|lower_bound| *lower_bound = lower_bound.max_of(upper_bound));
            }
        }
    }

    #[inline(always)]
    fn make_query(&self, slot: u32, core_rdist: T) -> EdgeQuery<T> {
        let component = self.round.component(slot);
        EdgeQuery { id: slot, component, core_rdist, upper_bound: self.round.upper_bound(component) }
    }

    #[inline(always)]
    fn get_summary(&self, node: Node) -> NodeSummary {
        self.references.nodes[node.index()]
    }
}

impl<T: Float> DualTreeRules<T> for ComponentNeighborSearch<'_, T> {
    fn has_no_queries(&self, query: Node) -> bool {
        self.get_summary(query).max_bound == 0.0
    }

    fn can_prune(&self, query: Node, reference: Node, min_rdist: T) -> bool {
        let NodeSummary { component, max_bound, .. } = self.get_summary(query);
        let ComponentReferences { min_core_rdists, reachability, .. } = &self.references;
        let core_rdist = min_core_rdists[query.index()].max_of(min_core_rdists[reference.index()]);
        // The test is `>=` because an edge that equals an upper bound does not improve on the edge that set it.
        reachability.compute_weight(min_rdist, core_rdist) >= max_bound
            || component != MIXED_COMPONENT && component == self.get_summary(reference).component
    }
}

/// Finds the component and the active rows of `leaf`.
#[inline(always)]
fn summarize_leaf<S: Simd>(simd: S, round: &Round, leaf: usize, lower_bounds: &Block<f64>) -> NodeSummary {
    let components = &round.components[leaf];
    let (component, upper_bounds) = if mask_equal_ids(simd, components, components[0]) == !0 {
        (components[0], Vector16::splat(simd, round.upper_bound(components[0])))
    } else {
        (
            MIXED_COMPONENT,
            Vector16::load(simd, &Block(components.map(|component| round.upper_bound(component)))),
        )
    };
    let active_mask = Vector16::load(simd, lower_bounds).lt(upper_bounds);
    let max_bound = upper_bounds.blend(active_mask, Vector16::splat(simd, 0.0)).reduce_max();
    NodeSummary { component, active_mask, max_bound }
}
