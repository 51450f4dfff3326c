//! Per-task search state, and the parallel search of an index with its own rows as queries.

use std::ops::Range;

use rayon::prelude::*;

use super::brute::BruteForceQueries;
use super::dispatch::{Index, IndexKind};
use super::handler::{DualTreeRules, ResultHandler};
use super::inverted::SparseQuery;
use super::node::Node;
use super::tree::{Traversal, Tree};
use crate::input::Entries;
use crate::kernel::{Block, Float, LANES, Mask, mask_first_lanes};
use crate::util::control::Control;
use crate::util::error::Result;

/// The target number of tasks per additional thread. More tasks balance the load better.
const TASKS_PER_THREAD: usize = 16;
/// The minimum size of a task. When few rows are queries, larger tasks fill the lanes better.
const MIN_TASK_LEAVES: usize = 8;
/// The maximum size of a task. The dual-tree traversal prunes more for smaller query nodes.
const MAX_TASK_LEAVES: usize = 128;

/// The reusable state of one task's searches. Set up to 16 queries, then call [`search`](Self::search).
pub(crate) struct Searcher<'a, T> {
    index: &'a Index<'a, T>,
    control: &'a Control,
    /// The leaves whose rows are this task's queries.
    pub leaves: Range<usize>,
    /// The slot of the query in each lane, or `u32::MAX` for an external query.
    query_slots: Vec<u32>,
    traversal: Traversal<'a, T>,
    scan: BruteForceQueries<T>,
    sparse_queries: Vec<SparseQuery>,
}

impl<'a, T: Float> Searcher<'a, T> {
    fn new(
        index: &'a Index<'a, T>,
        control: &'a Control,
        leaves: Range<usize>,
        start_nodes: Vec<Node>,
    ) -> Self {
        let traversal = Traversal::new(start_nodes, control);
        Self {
            index,
            control,
            leaves,
            query_slots: Vec::new(),
            traversal,
            scan: BruteForceQueries::default(),
            sparse_queries: Vec::new(),
        }
    }

    /// Sets the rows in `slots`, which must be ascending, as the queries in the first lanes.
    pub fn set_queries(&mut self, slots: impl IntoIterator<Item = u32>) {
        self.query_slots.clear();
        self.query_slots.extend(slots);
        match &self.index.kind {
            IndexKind::Tree(tree) => tree.set_queries(&self.query_slots, &mut self.traversal),
            IndexKind::BruteForce(index) => index.set_queries(&self.query_slots, &mut self.scan),
            IndexKind::Inverted(index) => index.set_queries(&self.query_slots, &mut self.sparse_queries),
            IndexKind::DistanceMatrix(_) | IndexKind::DistanceGraph(_) => {}
        }
    }

    /// Sets the rows of `leaf` as the queries, each in its own lane.
    pub fn set_leaf_queries(&mut self, leaf: usize) {
        self.set_queries((leaf * LANES) as u32..self.index.len().min((leaf + 1) * LANES) as u32);
    }

    /// Sets up to 16 transformed, row-major `rows` that are not in the index as the queries. The searcher
    /// must cover the whole index, and the index must store dense rows.
    pub fn set_external_queries(&mut self, rows: &[T]) {
        self.query_slots.clear();
        self.query_slots.resize(rows.len().checked_div(self.index.dim()).unwrap_or(0), u32::MAX);
        match &self.index.kind {
            _ if self.index.len() == 0 => {}
            IndexKind::Tree(tree) => tree.set_external_queries(rows, &mut self.traversal),
            IndexKind::BruteForce(index) => index.set_external_queries(rows, &mut self.scan),
            IndexKind::Inverted(_) | IndexKind::DistanceMatrix(_) | IndexKind::DistanceGraph(_) => {}
        }
    }

    /// [`set_external_queries`](Self::set_external_queries) for an inverted index. `read_entries` writes the
    /// untransformed row of each lane below `count`.
    pub fn set_sparse_queries(&mut self, count: usize, read_entries: &dyn Fn(usize, &mut Entries)) {
        self.query_slots.clear();
        self.query_slots.resize(count, u32::MAX);
        if let Some(index) = self.index.as_inverted() {
            index.prepare_queries(count, read_entries, &mut self.sparse_queries);
        }
    }

    /// The lanes that contain a query.
    pub fn query_mask(&self) -> Mask {
        mask_first_lanes(self.query_slots.len())
    }

    /// The queries of a tree search, as one block per column.
    pub fn query_columns(&self) -> &[Block<T>] {
        &self.traversal.queries
    }

    /// The number of rdist vectors that the last tree search computed.
    pub fn distance_count(&self) -> usize {
        self.traversal.distance_count
    }

    /// Whether the index supports [`search_from_boxes`](Self::search_from_boxes).
    pub fn has_boxes(&self) -> bool {
        self.index.as_bounding_tree().is_some_and(Tree::has_boxes)
    }

    /// Searches with the bounding boxes of up to 16 ascending `leaves` as the queries. The results include
    /// every row that a search from a row of the leaf would report, each with a lower bound on that rdist.
    pub fn search_from_boxes(&mut self, leaves: &[u32], handler: &mut impl ResultHandler<T>) {
        if let Some(tree) = self.index.as_bounding_tree() {
            tree.search_from_boxes(leaves, &mut self.traversal, handler);
        }
    }

    /// Reports to `handler` every row below a query's threshold, including the query's own row. After
    /// cancellation the results are incomplete.
    pub fn search(&mut self, handler: &mut impl ResultHandler<T>) {
        if self.control.is_cancelled() || self.index.len() == 0 {
            return;
        }
        match &self.index.kind {
            IndexKind::Tree(tree) => tree.search(&mut self.traversal, handler),
            IndexKind::BruteForce(index) => index.search(&mut self.scan, handler, self.control),
            IndexKind::Inverted(index) => index.search(&self.sparse_queries, handler, self.control),
            IndexKind::DistanceMatrix(matrix) => {
                matrix.search(&self.index.permutation, &self.query_slots, handler)
            }
            IndexKind::DistanceGraph(graph) => graph.search(&self.query_slots, handler),
        }
    }
}

impl<T: Float> Index<'_, T> {
    /// Creates a searcher that covers the whole index, for queries in any slot and for external queries.
    pub fn create_searcher<'a>(&'a self, control: &'a Control) -> Searcher<'a, T> {
        let start_nodes = self.as_bounding_tree().map(|tree| tree.root).into_iter().collect();
        Searcher::new(self, control, 0..self.leaf_count(), start_nodes)
    }

    /// Runs `run_task` in parallel on ranges of leaves, each with its slice of `leaf_states`, and returns the
    /// results in slot order. A tree skips the ranges that `rules` prune entirely. Each leaf searched
    /// advances the current stage of `control` by one step.
    pub fn par_search<L: Send, R: Send>(
        &self,
        rules: Option<&dyn DualTreeRules<T>>,
        leaf_states: &mut [L],
        control: &Control,
        run_task: impl Fn(&mut Searcher<T>, &mut [L]) -> R + Sync,
    ) -> Result<Vec<R>> {
        let task_count = TASKS_PER_THREAD * (rayon::current_num_threads() - 1) + 1;
        let task_size = self.leaf_count().div_ceil(task_count).clamp(MIN_TASK_LEAVES, MAX_TASK_LEAVES);
        let search_leaves = |leaves: Range<usize>, start_nodes: Vec<Node>, leaf_states: &mut [L]| {
            control.check_cancelled()?;
            let mut searcher = Searcher::new(self, control, leaves, start_nodes);
            let result = run_task(&mut searcher, leaf_states);
            control.advance(searcher.leaves.len()).map(|()| result)
        };
        match self.as_bounding_tree() {
            Some(tree) if self.len() > 0 => tree.traverse_dual(rules, task_size, leaf_states, &search_leaves),
            _ => (leaf_states.par_chunks_mut(task_size).enumerate())
                .map(|(task, states)| {
                    search_leaves(task * task_size..task * task_size + states.len(), Vec::new(), states)
                })
                .collect(),
        }
    }
}
