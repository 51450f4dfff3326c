//! The connected components of the core rows, without enumerating every pair within `eps`.
//!
//! The search runs in rounds. A query skips the rows that were in its component at the start of the
//! round. That snapshot becomes stale as components merge, so a query is suspended after a few unions and
//! repeated in the next round, when it can skip most of its neighbors. A completed query is not repeated.
//!
//! Each pair is searched only from the row in the later leaf. That halves the work, and for a large `eps`
//! every leaf merges with an earlier one, so few components remain after the first round.

use rayon::prelude::*;

use super::core_rows::LeafCoreStatus;
use crate::index::{
    DualTreeRules, Index, LeafPair, MIXED_COMPONENT, Node, ResultHandler, Searcher, Tree, merge_components,
};
use crate::kernel::distance::{DistanceKernel, with_kernel};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, mask_equal_ids, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;
use crate::util::union_find::AtomicUnionFind;

/// The component of a non-core row, and of a node without core rows.
pub(super) const NO_COMPONENT: u32 = u32::MAX;

/// The number of leaves with which a query may merge in the first round. A smaller budget defers work to
/// later rounds, and a larger one repeats the unions of nearby queries. Set by the `dbscan` benchmark.
const INITIAL_UNION_BUDGET: f32 = 1.0;
/// The factor by which the budget grows per round. It trades the number of rounds against repeated unions.
const UNION_BUDGET_GROWTH: f32 = 8.0;
const TASK_LEAVES: usize = TASK_ROWS / LANES;

/// Returns, by leaf and lane, the lowest slot of each core row's component, and [`NO_COMPONENT`] for the
/// other rows. Core rows are connected if their rdist is below `threshold`.
pub(super) fn find_components<T: Float>(
    index: &Index<T>,
    statuses: &[LeafCoreStatus],
    threshold: T,
    control: &Control,
) -> Result<Vec<[u32; LANES]>> {
    let union_find = AtomicUnionFind::new(index.leaf_count() * LANES);
    let get_leaf_components = |(leaf, status): (usize, &LeafCoreStatus)| {
        std::array::from_fn(|lane| match status.core_mask >> lane & 1 {
            1 => (leaf * LANES) as u32 + u32::from(status.root_lanes[lane]),
            _ => NO_COMPONENT,
        })
    };
    let mut components: Vec<[u32; LANES]> =
        statuses.par_iter().enumerate().with_min_len(TASK_LEAVES).map(get_leaf_components).collect();
    if let Some(tree) = index.as_bounding_tree() {
        union_consecutive_leaves(tree, &union_find, &components, threshold);
        relabel_components(&union_find, &mut components);
    }
    // A row that is already connected to an earlier leaf is deferred to the second round.
    let split_queries = |(leaf, (components, status)): (usize, (&[u32; LANES], &LeafCoreStatus))| {
        let unmerged_mask = (0..LANES)
            .fold(0, |mask, lane| mask | Mask::from(components[lane] as usize / LANES == leaf) << lane);
        (unmerged_mask, status.core_mask & !unmerged_mask)
    };
    let (mut query_masks, mut deferred_masks): (Vec<Mask>, Vec<Mask>) =
        components.iter().zip(statuses).enumerate().map(split_queries).unzip();
    let mut union_budget = INITIAL_UNION_BUDGET;
    while query_masks.iter().chain(&deferred_masks).any(|&mask| mask != 0) {
        control.begin_stage("clusters", index.leaf_count())?;
        let round = UnionRound::new(index, &union_find, &components, query_masks, threshold, union_budget);
        query_masks = std::mem::replace(&mut deferred_masks, vec![0; index.leaf_count()]);
        index.par_search(Some(&round), &mut query_masks, control, |searcher, next_query_masks| {
            round.run_queries(searcher, next_query_masks)
        })?;
        relabel_components(&union_find, &mut components);
        union_budget *= UNION_BUDGET_GROWTH;
    }
    Ok(components)
}

/// Connects the first core row of each leaf to a neighboring core row in the previous leaf, if there is
/// one. For a large `eps`, this leaves few queries for the first round.
fn union_consecutive_leaves<T: Float>(
    tree: &Tree<T>,
    union_find: &AtomicUnionFind,
    components: &[[u32; LANES]],
    threshold: T,
) {
    (1..components.len()).into_par_iter().step_by(TASK_LEAVES).for_each(|first_leaf| {
        let leaves = first_leaf..components.len().min(first_leaf + TASK_LEAVES);
        with_kernel!(tree.kernel, kernel => with_simd!(simd => for leaf in leaves {
            let pair = tree.make_leaf_pair(kernel, tree.leaf_columns(kernel, leaf), leaf - 1);
            let query_mask = !mask_equal_ids(simd, &components[leaf], NO_COMPONENT);
            let reference_mask = !mask_equal_ids(simd, &components[leaf - 1], NO_COMPONENT);
            let Some(lane) = iter_lanes(query_mask).next() else { continue };
            let hits = pair.compute_query_rdists(simd, lane).lt(Vector16::splat(simd, threshold)) & reference_mask;
            if let Some(hit) = iter_lanes(hits).next() {
                union_find.union(components[leaf][lane], components[leaf - 1][hit]);
            }
        }))
    });
}

/// Replaces each component by its root in `union_find`, with one lookup per run of equal components.
fn relabel_components(union_find: &AtomicUnionFind, components: &mut [[u32; LANES]]) {
    components.par_iter_mut().with_min_len(TASK_LEAVES).for_each(|leaf| {
        if is_uniform(leaf) && leaf[0] != NO_COMPONENT {
            *leaf = [union_find.find(leaf[0]); LANES];
            return;
        }
        let (mut previous, mut root) = (NO_COMPONENT, NO_COMPONENT);
        for component in leaf.iter_mut().filter(|component| **component != NO_COMPONENT) {
            if *component != previous {
                (previous, root) = (*component, union_find.find(*component));
            }
            *component = root;
        }
    });
}

/// Whether all lanes are equal. It has no early exit, so it is vectorized.
fn is_uniform(leaf: &[u32; LANES]) -> bool {
    leaf.iter().fold(0, |differing_bits, component| differing_bits | component ^ leaf[0]) == 0
}

/// Like [`merge_components`], but ignores [`NO_COMPONENT`].
fn merge_core_components(a: u32, b: u32) -> u32 {
    if a.max(b) == NO_COMPONENT { a.min(b) } else { merge_components(a, b) }
}

/// The state of an index node at the start of a round.
#[derive(Clone, Copy, Default)]
struct NodeSnapshot {
    /// The component of all its core rows, [`MIXED`] or [`NO_COMPONENT`].
    component: u32,
    /// A float for SIMD comparison. Rounding is monotone, so it never prunes an earlier leaf.
    first_leaf: f32,
    has_queries: bool,
}

/// The state that the queries of one round share.
struct UnionRound<'a, T> {
    union_find: &'a AtomicUnionFind,
    /// The components at the start of the round, by leaf.
    components: &'a [[u32; LANES]],
    /// The queries of this round, by leaf.
    query_masks: Vec<Mask>,
    nodes: Vec<NodeSnapshot>,
    threshold: T,
    union_budget: f32,
}

impl<'a, T: Float> UnionRound<'a, T> {
    fn new(
        index: &Index<T>,
        union_find: &'a AtomicUnionFind,
        components: &'a [[u32; LANES]],
        query_masks: Vec<Mask>,
        threshold: T,
        union_budget: f32,
    ) -> Self {
        let snapshot_leaf = |leaf: usize| {
            let lanes = &components[leaf];
            let component = match is_uniform(lanes) {
                true => lanes[0],
                false => lanes.iter().copied().fold(NO_COMPONENT, merge_core_components),
            };
            NodeSnapshot { component, first_leaf: leaf as f32, has_queries: query_masks[leaf] != 0 }
        };
        let nodes = index.reduce_nodes(snapshot_leaf, |left, right| NodeSnapshot {
            component: merge_core_components(left.component, right.component),
            first_leaf: left.first_leaf,
            has_queries: left.has_queries || right.has_queries,
        });
        Self { union_find, components, query_masks, nodes, threshold, union_budget }
    }

    /// Runs the queries in the searcher's leaves, packed into full batches across leaves. Queries that
    /// exhaust their budget are added to `next_query_masks`, which covers the same leaves.
    fn run_queries(&self, searcher: &mut Searcher<T>, next_query_masks: &mut [Mask]) {
        let (first_leaf, mut slots) = (searcher.leaves.start, Vec::new());
        for leaf in searcher.leaves.clone() {
            slots.extend(iter_lanes(self.query_masks[leaf]).map(|lane| (leaf * LANES + lane) as u32));
        }
        for batch in slots.chunks(LANES) {
            let mut handler = UnionHandler {
                round: self,
                query_components: [NO_COMPONENT; LANES],
                query_leaves: Block::default(),
                thresholds: Block::default(),
                union_budgets: Block::splat(self.union_budget),
                suspended_mask: 0,
            };
            for (lane, &slot) in batch.iter().enumerate() {
                handler.query_components[lane] = self.components.as_flattened()[slot as usize];
                handler.query_leaves[lane] = (slot as usize / LANES) as f32;
                handler.thresholds[lane] = self.threshold;
            }
            searcher.set_queries(batch.iter().copied());
            searcher.search(&mut handler);
            for slot in iter_lanes(handler.suspended_mask).map(|lane| batch[lane] as usize) {
                next_query_masks[slot / LANES - first_leaf] |= 1 << (slot % LANES);
            }
        }
    }
}

impl<T: Float> DualTreeRules<T> for UnionRound<'_, T> {
    fn has_no_queries(&self, query: Node) -> bool {
        !self.nodes[query.index()].has_queries
    }

    fn can_prune(&self, query: Node, reference: Node, min_rdist: T) -> bool {
        let [query_component, reference_component] =
            [query, reference].map(|node| self.nodes[node.index()].component);
        // The nodes are equal or disjoint, so a greater reference node contains only later leaves.
        reference > query
            || min_rdist >= self.threshold
            || reference_component == NO_COMPONENT
            || query_component.max(reference_component) < MIXED_COMPONENT
                && self.union_find.find(query_component) == self.union_find.find(reference_component)
    }
}

/// Merges each query's component with those of its core neighbors, until its budget is exhausted.
struct UnionHandler<'a, T> {
    round: &'a UnionRound<'a, T>,
    query_components: [u32; LANES],
    query_leaves: Block<f32>,
    thresholds: Block<T>,
    union_budgets: Block<f32>,
    /// The queries whose budget is exhausted.
    suspended_mask: Mask,
}

impl<T: Float> UnionHandler<'_, T> {
    /// Merges the components of the rows `hits` of `leaf` with that of the query in `lane`. Returns all
    /// rows of `leaf` that are in those components.
    #[inline(always)]
    fn union_hits<S: Simd>(&self, simd: S, lane: usize, leaf: usize, hits: Mask) -> Mask {
        let (reference_components, mut merged_mask) = (&self.round.components[leaf], 0);
        while let Some(hit) = iter_lanes(hits & !merged_mask).next() {
            self.round.union_find.union(self.query_components[lane], reference_components[hit]);
            merged_mask |= mask_equal_ids(simd, reference_components, reference_components[hit]);
        }
        merged_mask
    }

    /// Subtracts 1 from the budget of each query in `query_mask`, and suspends those that reach 0.
    #[inline(always)]
    fn decrement_budgets<S: Simd>(&mut self, simd: S, query_mask: Mask) {
        let budgets = Vector16::load(simd, &self.union_budgets);
        let budgets = (budgets - Vector16::splat(simd, 1.0)).blend(query_mask, budgets);
        let active_mask = Vector16::splat(simd, 0.0).lt(budgets);
        self.thresholds = Vector16::load(simd, &self.thresholds)
            .blend(active_mask, Vector16::splat(simd, T::ZERO))
            .to_block();
        (self.union_budgets, self.suspended_mask) = (budgets.to_block(), !active_mask);
    }
}

impl<T: Float> ResultHandler<T> for UnionHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.suspended_mask == !0
    }

    /// In the first round one hit suspends a query, so the nearest leaves should be visited first.
    #[inline(always)]
    fn has_converged(&self) -> bool {
        self.round.union_budget > INITIAL_UNION_BUDGET
    }

    #[inline(always)]
    fn filter_queries<S: Simd>(&self, simd: S, node: Node) -> Mask {
        let NodeSnapshot { component, first_leaf, .. } = self.round.nodes[node.index()];
        let later_mask = Vector16::splat(simd, first_leaf).le(Vector16::load(simd, &self.query_leaves));
        match component {
            NO_COMPONENT => 0,
            _ => later_mask & !mask_equal_ids(simd, &self.query_components, component),
        }
    }

    #[inline(always)]
    fn filter_references<S: Simd>(&self, simd: S, lane: usize, leaf: usize) -> Mask {
        let reference_components = &self.round.components[leaf];
        !(mask_equal_ids(simd, reference_components, self.query_components[lane])
            | mask_equal_ids(simd, reference_components, NO_COMPONENT))
    }

    #[inline(always)]
    fn add_results<S: Simd>(&mut self, simd: S, lane: usize, leaf: usize, hits: Mask, _: Vector16<T, S>) {
        self.union_hits(simd, lane, leaf, hits);
        self.decrement_budgets(simd, 1 << lane);
    }

    /// Processes the queries by component, since one edge connects all queries of a component.
    #[inline(always)]
    fn visit_leaf<S: Simd>(&mut self, simd: S, pair: LeafPair<T, impl DistanceKernel>, mut query_mask: Mask) {
        let (threshold, mut merged_mask) = (Vector16::splat(simd, self.round.threshold), 0);
        while let Some(first_lane) = iter_lanes(query_mask).next() {
            let same_component_mask =
                mask_equal_ids(simd, &self.query_components, self.query_components[first_lane]) & query_mask;
            let mut candidate_mask = self.filter_references(simd, first_lane, pair.leaf);
            for lane in iter_lanes(same_component_mask) {
                if candidate_mask == 0 {
                    break;
                }
                let hits = pair.compute_query_rdists(simd, lane).lt(threshold) & candidate_mask;
                if hits != 0 {
                    candidate_mask &= !self.union_hits(simd, lane, pair.leaf, hits);
                    merged_mask |= same_component_mask;
                }
            }
            query_mask &= !same_component_mask;
        }
        self.decrement_budgets(simd, merged_mask);
    }
}
