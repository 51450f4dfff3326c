//! Packet traversal: 16 queries, one per lane, descend the tree together and share each node test.

use super::storage::Tree;
use crate::index::handler::ResultHandler;
use crate::index::node::Node;
use crate::kernel::distance::{BoxQueryKernel, DistanceKernel, with_kernel};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, with_simd};
use crate::util::control::Control;

/// The number of nodes tested per step once the thresholds have converged. A larger batch does not
/// pipeline better, and uses staler thresholds.
const BATCH_SIZE: usize = 32;

/// The number of rdist vectors between cancellation checks, which may read the clock.
const CANCELLATION_INTERVAL: usize = 1 << 14;

/// The queries and the reusable buffers of a tree search.
pub(crate) struct Traversal<'a, T> {
    control: &'a Control,
    /// The roots of the subtrees to search. The last one contains the queries.
    start_nodes: Vec<Node>,
    /// One block per column.
    pub queries: Vec<Block<T>>,
    /// A leaf near the queries, which is visited first.
    start_leaf: Node,
    /// The nodes that have not been tested yet.
    stack: Vec<Node>,
    /// The number of rdist vectors that the last search computed. A node test counts as two.
    pub distance_count: usize,
}

impl<'a, T> Traversal<'a, T> {
    pub fn new(start_nodes: Vec<Node>, control: &'a Control) -> Self {
        Self {
            control,
            start_nodes,
            queries: Vec::new(),
            start_leaf: Node::default(),
            stack: Vec::new(),
            distance_count: 0,
        }
    }
}

impl<T: Float> Tree<T> {
    /// Loads the rows in `slots`, which must be ascending and non-empty, as the queries.
    pub fn set_queries(&self, slots: &[u32], traversal: &mut Traversal<T>) {
        let start_leaf = slots[slots.len() / 2] as usize / LANES;
        traversal.start_leaf = Node::from_leaf(start_leaf);
        // The queries are often exactly one leaf, so copy it and then overwrite the lanes that differ.
        traversal.queries.clear();
        traversal.queries.extend_from_slice(self.leaf_columns(self.kernel, start_leaf));
        for (lane, &slot) in
            slots.iter().enumerate().filter(|&(lane, &slot)| slot as usize != start_leaf * LANES + lane)
        {
            for (query, column) in
                traversal.queries.iter_mut().zip(self.leaf_columns(self.kernel, slot as usize / LANES))
            {
                query[lane] = column[slot as usize % LANES];
            }
        }
    }

    /// Loads the transformed, row-major `rows` as the queries.
    pub fn set_external_queries(&self, rows: &[T], traversal: &mut Traversal<T>) {
        let dim = self.kernel.dim;
        traversal.start_leaf = Node::from_leaf(self.find_start_leaf(&rows[..dim]));
        traversal.queries.resize(dim, Block::default());
        for (lane, row) in rows.chunks(dim).enumerate() {
            traversal.queries.iter_mut().zip(row).for_each(|(query, &value)| query[lane] = value);
        }
    }

    /// Returns the leaf whose cell contains the transformed `row`.
    pub fn find_start_leaf(&self, row: &[T]) -> usize {
        let mut node = self.root;
        while node.as_leaf().is_none() {
            let split = self.get_split(node);
            node = split.children[usize::from(row[split.axis as usize] > split.value)];
        }
        node.index() / 2
    }

    /// Reports to `handler` the rows under the start nodes that are below the queries' thresholds.
    pub fn search(&self, traversal: &mut Traversal<T>, handler: &mut impl ResultHandler<T>) {
        self.initialize_stack(traversal);
        traversal.distance_count = with_kernel!(self.kernel, kernel => with_simd!(simd => {
            self.traverse_stack(simd, kernel, traversal, handler)
        }));
    }

    /// Searches with the bounding boxes of the ascending `leaves` as the queries. Every rdist is a lower
    /// bound.
    pub fn search_from_boxes(
        &self,
        leaves: &[u32],
        traversal: &mut Traversal<T>,
        handler: &mut impl ResultHandler<T>,
    ) {
        let dim = self.kernel.dim;
        traversal.start_leaf = Node::from_leaf(leaves[leaves.len() / 2] as usize);
        traversal.queries.resize(2 * dim, Block::default());
        for (lane, &leaf) in leaves.iter().enumerate() {
            for (column, &[min, max]) in
                self.bounding_box(self.kernel, Node::from_leaf(leaf as usize)).iter().enumerate()
            {
                (traversal.queries[column][lane], traversal.queries[dim + column][lane]) = (min, max);
            }
        }
        self.initialize_stack(traversal);
        with_kernel!(self.kernel, kernel => with_simd!(simd => {
            self.traverse_stack(simd, BoxQueryKernel(kernel), traversal, handler)
        }));
    }

    /// Pushes the siblings along the path to the start leaf, and then that leaf, so that the search runs
    /// bottom-up and visits the nearest nodes first.
    fn initialize_stack(&self, traversal: &mut Traversal<T>) {
        traversal.stack.clone_from(&traversal.start_nodes);
        let mut node = traversal.stack.pop().expect("the last start node contains the queries");
        while node.as_leaf().is_none() {
            let (children, side) = (self.get_split(node).children, usize::from(traversal.start_leaf > node));
            traversal.stack.push(children[1 - side]);
            node = children[side];
        }
        traversal.stack.push(node);
    }

    /// Runs the search and returns its `distance_count`. Each step tests a batch of nodes from the top of the
    /// stack without branching on the results. The tests are therefore pipelined, whereas a recursive descent
    /// would wait for each one and mispredict half of them.
    #[inline(always)]
    fn traverse_stack<S: Simd>(
        &self,
        simd: S,
        kernel: impl DistanceKernel,
        traversal: &mut Traversal<T>,
        handler: &mut impl ResultHandler<T>,
    ) -> usize {
        let Traversal { control, queries, stack, .. } = traversal;
        let queries = &queries[..kernel.query_block_count()];
        let (mut stack_len, mut distance_count, mut next_check) = (stack.len() - 1, 0, CANCELLATION_INTERVAL);
        // The nodes of a batch that were not pruned, each with the mask of its active queries.
        let (mut internal_nodes, mut leaves) =
            ([(Node::default(), 0); BATCH_SIZE], [(Node::default(), 0); BATCH_SIZE]);
        // The start leaf is visited without a distance test. It tightens the thresholds, and may finish
        // the search.
        let query_mask = Vector16::splat(simd, T::ZERO).lt(Vector16::load(simd, handler.thresholds()));
        leaves[0] = (stack[stack_len], query_mask & handler.filter_queries(simd, stack[stack_len]));
        let mut leaf_count = usize::from(leaves[0].1 != 0);
        loop {
            for &(node, active_mask) in &leaves[..leaf_count] {
                distance_count += active_mask.count_ones() as usize;
                handler.visit_leaf(simd, self.make_leaf_pair(kernel, queries, node.index() / 2), active_mask);
            }
            if stack_len == 0 || handler.is_done() {
                return distance_count;
            }
            // A search that cannot prune visits every leaf, which takes too long to be uninterruptible.
            if distance_count >= next_check {
                if control.is_cancelled() {
                    return distance_count;
                }
                next_check += CANCELLATION_INTERVAL;
            }
            let thresholds = Vector16::load(simd, handler.thresholds());
            let has_converged =
                handler.has_converged() && thresholds.lt(Vector16::splat(simd, T::INFINITY)) == !0;
            let (batch_start, mut internal_count) =
                (stack_len.saturating_sub(if has_converged { BATCH_SIZE } else { 2 }), 0);
            (distance_count, leaf_count) = (distance_count + 2 * (stack_len - batch_start), 0);
            for chunk in stack[batch_start..stack_len].rchunks(2) {
                // A chunk of one node is tested twice, and the second result is discarded.
                let nodes = [chunk[chunk.len() - 1], chunk[0]];
                let boxes = [self.bounding_box(kernel, nodes[0]), self.bounding_box(kernel, nodes[1])];
                let rdists = kernel.compute_or_bound(
                    simd,
                    [thresholds; 2],
                    #[inline(always)]
                    |kernel| kernel.compute_to_boxes(simd, queries, boxes),
                );
                for (position, (node, rdists)) in nodes.into_iter().zip(rdists).enumerate() {
                    let active_mask = self.to_lower_bounds(simd, rdists, &[node]).lt(thresholds)
                        & handler.filter_queries(simd, node);
                    // A branch-free append: write to both lists, and advance at most one of them.
                    (internal_nodes[internal_count % BATCH_SIZE], leaves[leaf_count % BATCH_SIZE]) =
                        ((node, active_mask), (node, active_mask));
                    let is_active = (active_mask != 0) & (position < chunk.len());
                    internal_count += usize::from(is_active & node.as_leaf().is_none());
                    leaf_count += usize::from(is_active & node.as_leaf().is_some());
                }
            }
            stack_len = batch_start + 2 * internal_count;
            if stack.len() < stack_len {
                stack.resize(stack_len + 2 * BATCH_SIZE, Node::default());
            }
            self.write_children(queries, &internal_nodes, &mut stack[batch_start..stack_len]);
        }
    }

    /// Fills `stack_top` from its end with the children of the first `parents`. The child on the side of a
    /// parent's first active query is on top, so that it is tested first.
    #[inline(always)]
    fn write_children(
        &self,
        queries: &[Block<T>],
        parents: &[(Node, Mask); BATCH_SIZE],
        stack_top: &mut [Node],
    ) {
        for (children, &(node, active_mask)) in stack_top.as_chunks_mut().0.iter_mut().rev().zip(parents) {
            let (split, lane) = (self.get_split(node), active_mask.trailing_zeros() as usize % LANES);
            let side = usize::from(queries[split.axis as usize][lane] > split.value);
            *children = [split.children[1 - side], split.children[side]];
        }
    }
}
