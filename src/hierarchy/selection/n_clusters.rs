//! `n_clusters`: the given number of disjoint clusters with the maximum total gain.
//!
//! It is a knapsack problem on the tree. A cluster's gain is its depth times the cube root of its size. That
//! is concave, so splitting a large cluster gains more than adding a small outlying one, which becomes noise.
//!
//! The legacy rule maximizes stability and leaves no selectable subtree out: either a cluster is selected, or
//! the selection continues in all of its children. Only model files of format version 1 introduce it.

use super::constraints::Constraints;
use super::selector::ClusterSelector;
use super::sibling_order::{VertexOrder, list_sorted_children};
use crate::hierarchy::tree::ClusterTree;
use crate::util::control::Control;
use crate::util::error::{Error, Result};
use crate::util::sum::sum_unordered;

/// Selects exactly `cluster_count` clusters, or fails with the maximum feasible count.
pub(super) struct ClusterCountSelector<'a> {
    pub constraints: &'a Constraints<'a>,
    pub cluster_count: usize,
    /// Decides between clusters of equal gain.
    pub vertex_order: Option<VertexOrder<'a>>,
}

/// What the other parameters permit at one cluster.
#[derive(Clone, Copy)]
struct NodeConstraints {
    can_select: bool,
    can_descend: bool,
}

/// The maximum total gain in a subtree for each count from `min_count`; -infinity if it is infeasible.
#[derive(Clone, Default)]
struct GainTable {
    min_count: usize,
    gains: Vec<f64>,
}

/// How each count of a [`GainTable`] is divided between a child and its earlier siblings.
#[derive(Clone, Default)]
struct Backpointers {
    /// Whether `runs` has the child's count or the siblings'. The side with the shorter table changes less often.
    stores_child_count: bool,
    /// Run-length encoded as `(first total count, count of that side)`.
    runs: Vec<(u32, u32)>,
}

impl GainTable {
    /// Replaces the table by its max-plus convolution with `child`, truncated at `max_count` clusters.
    fn add_child(&mut self, child: &Self, max_count: usize, control: &Control) -> Result<Backpointers> {
        let stores_child_count = child.gains.len() <= self.gains.len();
        let (shorter, longer) = if stores_child_count { (child, &*self) } else { (&*self, child) };
        let min_count = shorter.min_count + longer.min_count;
        let full_length = (shorter.gains.len() + longer.gains.len()).saturating_sub(1);
        let length = full_length.min((max_count + 1).saturating_sub(min_count));
        let (mut gains, mut side_counts) = (vec![f64::NEG_INFINITY; length], vec![0; length]);
        for (offset, &term) in shorter.gains.iter().enumerate().take(length) {
            let entries = gains[offset..].iter_mut().zip(&mut side_counts[offset..]);
            for ((best, side_count), &other_term) in entries.zip(&longer.gains) {
                (*best, *side_count) = if term + other_term > *best {
                    (term + other_term, (shorter.min_count + offset) as u32)
                } else {
                    (*best, *side_count)
                };
            }
            control.check_cancelled()?;
        }
        let mut runs: Vec<(u32, u32)> = (min_count as u32..).zip(side_counts).collect();
        runs.dedup_by_key(|run| run.1);
        runs.shrink_to_fit();
        *self = Self { min_count, gains };
        Ok(Backpointers { stores_child_count, runs })
    }

    /// Removes the count of 0, so that the subtree cannot be left out.
    fn remove_empty_selection(&mut self, max_count: usize) {
        if self.min_count == 0 {
            self.gains.drain(..self.gains.len().min(1));
        }
        let padding = self.min_count.clamp(1, max_count + 1) - 1;
        self.gains.splice(..0, std::iter::repeat_n(f64::NEG_INFINITY, padding));
        self.min_count = 1;
    }

    /// Adds the subtree's own root as a candidate for a count of 1, and returns whether it is the best one.
    fn add_subtree_root(&mut self, gain: f64) -> bool {
        let index = 1 - self.min_count;
        self.gains.resize(self.gains.len().max(index + 1), f64::NEG_INFINITY);
        self.gains[index] = self.gains[index].max(gain);
        self.gains[index] == gain
    }

    /// Returns an error unless a selection of `count` clusters exists.
    fn check_count(&self, count: usize) -> Result<()> {
        let gain = count.checked_sub(self.min_count).and_then(|index| self.gains.get(index));
        if gain.is_some_and(|gain| gain.is_finite()) {
            return Ok(());
        }
        let max_count = (self.min_count + self.gains.len()).saturating_sub(1);
        let rule = format!(
            "at most {max_count}, the number of disjoint clusters that the other options allow (a smaller \
             min_cluster_size may allow more)"
        );
        Err(Error::parameter("n_clusters", rule, count))
    }
}

impl ClusterSelector for ClusterCountSelector<'_> {
    fn select_clusters(&self, tree: &ClusterTree, control: &Control) -> Result<Vec<u32>> {
        let (clusters, is_legacy) = (&tree.clusters, self.constraints.options.has_legacy_count_rule);
        let (constraints, count) = (self.compute_constraints(tree), self.cluster_count.min(clusters.len()));
        let (gains, vertex_order) = match is_legacy {
            true => (clusters.iter().map(|cluster| cluster.stability).collect(), None),
            false => (compute_gains(tree), self.vertex_order),
        };
        // This order determines both the rounding of the sums and the choice among equal sums.
        let children = list_sorted_children(tree, &gains, vertex_order);
        let get_children = |id: usize| if constraints[id].can_descend { &children[id] } else { &[] };

        let mut tables = vec![GainTable::default(); clusters.len().max(1)];
        let mut backpointers = vec![Backpointers::default(); clusters.len()];
        let mut is_best_single = vec![false; clusters.len()];
        for id in (0..clusters.len()).rev() {
            let mut table = GainTable { min_count: 0, gains: vec![0.0] };
            for &child in get_children(id) {
                backpointers[child] = table.add_child(&std::mem::take(&mut tables[child]), count, control)?;
            }
            if is_legacy && constraints[id].can_select {
                table.remove_empty_selection(count);
            }
            is_best_single[id] = constraints[id].can_select && table.add_subtree_root(gains[id]);
            tables[id] = table;
        }
        tables[0].check_count(self.cluster_count)?;

        let (mut selected, mut pending) = (Vec::new(), vec![(0, count as u32)]);
        while let Some((id, mut remaining_count)) = pending.pop() {
            if remaining_count == 1 && is_best_single[id] {
                selected.push(id as u32);
                continue;
            }
            for &child in get_children(id).iter().rev() {
                let Backpointers { stores_child_count, runs } = &backpointers[child];
                let side_count = runs[runs.partition_point(|run| run.0 <= remaining_count) - 1].1;
                let child_count = if *stores_child_count { side_count } else { remaining_count - side_count };
                pending.push((child, child_count));
                remaining_count -= child_count;
            }
        }
        Ok(selected)
    }
}

impl ClusterCountSelector<'_> {
    /// Epsilon is a constraint here, so that applying it afterwards does not change the count.
    fn compute_constraints(&self, tree: &ClusterTree) -> Vec<NodeConstraints> {
        let (options, ids) = (self.constraints, 0..tree.clusters.len());
        let can_select = |id| options.is_selectable(tree, id) && options.is_within_epsilon_max(tree, id);
        let mut constraints: Vec<_> =
            ids.clone().map(|id| NodeConstraints { can_select: can_select(id), can_descend: true }).collect();
        for id in ids.filter(|&id| options.is_replaced_by_parent(tree, id)) {
            constraints[tree.clusters[id].parent as usize] =
                NodeConstraints { can_select: true, can_descend: false };
        }
        constraints
    }
}

/// Computes each cluster's gain. Its depth is `1 - (birth / lambda)²`, where `lambda` is the mean at which
/// its rows leave the tree, so the gain does not depend on the unit of distance.
fn compute_gains(tree: &ClusterTree) -> Vec<f64> {
    let (children, mut terms) = (tree.list_children(), Vec::new());
    let (mut subtree_stabilities, mut gains) =
        (vec![0.0; tree.clusters.len()], vec![0.0; tree.clusters.len()]);
    for (id, cluster) in tree.clusters.iter().enumerate().rev() {
        terms.clear();
        terms.extend(children[id].iter().map(|&child| subtree_stabilities[child]).chain([cluster.stability]));
        subtree_stabilities[id] = sum_unordered(&mut terms);
        let ratio = cluster.birth / (cluster.birth + subtree_stabilities[id] / cluster.size);
        // `max` replaces the NaN of a cluster whose lambdas are all 0.
        gains[id] = (1.0 - ratio * ratio).max(0.0) * libm::cbrt(cluster.size);
    }
    gains
}
