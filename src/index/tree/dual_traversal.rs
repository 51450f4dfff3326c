//! Dual-tree traversal of the upper levels, which prunes a reference node for a whole query node at once.

use std::ops::Range;

use super::storage::Tree;
use crate::index::handler::DualTreeRules;
use crate::index::node::Node;
use crate::kernel::distance::{DistanceKernel, with_kernel};
use crate::kernel::{Float, Vector16, with_simd};
use crate::util::error::Result;

/// Searches from a range of query leaves, given the reference nodes that remain and the leaves' states.
type SearchTask<'a, L, R> = dyn Fn(Range<usize>, Vec<Node>, &mut [L]) -> Result<R> + Sync + 'a;

/// The arguments that are constant during the recursion.
struct DualTraversal<'a, T, L, R> {
    tree: &'a Tree<T>,
    rules: Option<&'a dyn DualTreeRules<T>>,
    max_task_leaves: usize,
    run_task: &'a SearchTask<'a, L, R>,
}

impl<T: Float> Tree<T> {
    /// Descends in parallel to query nodes of at most `max_task_leaves` leaves, and calls `run_task` on each.
    /// A task receives the reference nodes that `rules` did not prune, followed by its own query node.
    pub fn traverse_dual<L: Send, R: Send>(
        &self,
        rules: Option<&dyn DualTreeRules<T>>,
        max_task_leaves: usize,
        leaf_states: &mut [L],
        run_task: &SearchTask<L, R>,
    ) -> Result<Vec<R>> {
        DualTraversal { tree: self, rules, max_task_leaves, run_task }.visit_query_node(
            self.root,
            0,
            leaf_states,
            Vec::new(),
        )
    }

    /// Returns the smallest subtree of `reference` that contains everything not pruned for `query`, if any.
    fn prune_reference(
        &self,
        rules: &dyn DualTreeRules<T>,
        query: Node,
        mut reference: Node,
    ) -> Option<Node> {
        let can_prune =
            |reference| rules.can_prune(query, reference, self.compute_min_rdist(query, reference));
        if can_prune(reference) {
            return None;
        }
        while reference.as_leaf().is_none() {
            let [left, right] = self.get_split(reference).children;
            reference = match (can_prune(left), can_prune(right)) {
                (false, false) => break,
                (false, true) => left,
                (true, false) => right,
                (true, true) => return None,
            };
        }
        Some(reference)
    }

    /// Computes a lower bound on the rdist between any row under `query` and any row under `reference`.
    fn compute_min_rdist(&self, query: Node, reference: Node) -> T {
        with_kernel!(self.kernel, kernel => with_simd!(simd => {
            let boxes = (self.bounding_box(kernel, query), self.bounding_box(kernel, reference));
            let rdists = kernel.compute_rdists(simd, #[inline(always)] |column| {
                let (a, b) = (boxes.0[column], boxes.1[column]);
                Vector16::splat(simd, (a[0] - b[1]).max_of(b[0] - a[1]).max_of(T::ZERO))
            });
            self.to_lower_bounds(simd, rdists, &[query, reference]).to_block()[0]
        }))
    }
}

impl<T: Float, L: Send, R: Send> DualTraversal<'_, T, L, R> {
    /// `references` cover the rows outside `query` that were not pruned for its parent, farthest first.
    fn visit_query_node(
        &self,
        query: Node,
        first_leaf: usize,
        leaf_states: &mut [L],
        mut references: Vec<Node>,
    ) -> Result<Vec<R>> {
        if let Some(rules) = self.rules {
            if rules.has_no_queries(query) {
                return Ok(Vec::new());
            }
            references = references
                .into_iter()
                .filter_map(|reference| self.tree.prune_reference(rules, query, reference))
                .collect();
            if references.is_empty() && rules.can_prune(query, query, T::ZERO) {
                return Ok(Vec::new());
            }
        }
        if leaf_states.len() <= self.max_task_leaves {
            references.push(query);
            return Ok(vec![(self.run_task)(
                first_leaf..first_leaf + leaf_states.len(),
                references,
                leaf_states,
            )?]);
        }
        let ([left, right], split_leaf) = (self.tree.get_split(query).children, query.index().div_ceil(2));
        let (left_states, right_states) = leaf_states.split_at_mut(split_leaf - first_leaf);
        let append_sibling = |sibling| [&references[..], &[sibling]].concat();
        let (left_results, right_results) = rayon::join(
            || self.visit_query_node(left, first_leaf, left_states, append_sibling(right)),
            || self.visit_query_node(right, split_leaf, right_states, append_sibling(left)),
        );
        let mut results = left_results?;
        results.extend(right_results?);
        Ok(results)
    }
}
