//! The arrays of a tree, and access to its leaves and nodes.

use crate::index::handler::LeafPair;
use crate::index::node::Node;
use crate::kernel::distance::{DistanceKernel, GenericKernel};
use crate::kernel::{Block, Float, LANES};

/// A reduction over at most this many nodes is serial, because forking would cost more than it saves.
const MAX_SERIAL_REDUCTION_NODES: usize = 2048;

/// An internal node.
#[derive(Clone, Copy, Default)]
pub(super) struct Split<T> {
    pub children: [Node; 2],
    pub axis: u32,
    /// On `axis`, the left child's rows are at most this value, and the right child's are at least this
    /// value.
    pub value: T,
}

/// A KD-tree or ball tree that owns a column-major copy of each leaf's transformed rows.
pub(crate) struct Tree<T> {
    pub kernel: GenericKernel,
    pub(super) row_count: usize,
    /// For each leaf, one block per column. Empty slots are infinite.
    pub(super) coordinates: Vec<Block<T>>,
    pub root: Node,
    /// The internal nodes, in in-order.
    pub(super) splits: Vec<Split<T>>,
    /// For each node, `[min, max]` per column. A ball stores its center as a degenerate box.
    pub(super) boxes: Vec<[T; 2]>,
    /// The radius of each node's ball. Empty for a KD-tree.
    pub(super) radii: Vec<T>,
}

impl<T: Float> Tree<T> {
    /// The rows of `leaf`, as one block per column.
    #[inline(always)]
    pub fn leaf_columns(&self, kernel: impl DistanceKernel, leaf: usize) -> &[Block<T>] {
        &self.coordinates[leaf * kernel.dim()..][..kernel.dim()]
    }

    /// Pairs the column-major `queries` with the rows of `leaf`.
    #[inline(always)]
    pub fn make_leaf_pair<'a, K: DistanceKernel>(
        &'a self,
        kernel: K,
        queries: &'a [Block<T>],
        leaf: usize,
    ) -> LeafPair<'a, T, K> {
        LeafPair { kernel, queries, references: self.leaf_columns(kernel, leaf), leaf }
    }

    /// Whether this is a KD-tree.
    pub fn has_boxes(&self) -> bool {
        self.radii.is_empty()
    }

    /// Writes the row in `slot` to the start of `out`.
    pub fn reconstruct_row(&self, slot: usize, out: &mut [T]) {
        for (out, column) in out.iter_mut().zip(self.leaf_columns(self.kernel, slot / LANES)) {
            *out = column[slot % LANES];
        }
    }

    #[inline(always)]
    pub(super) fn bounding_box(&self, kernel: impl DistanceKernel, node: Node) -> &[[T; 2]] {
        &self.boxes[node.index() * kernel.dim()..][..kernel.dim()]
    }

    #[inline(always)]
    pub(super) fn get_split(&self, node: Node) -> &Split<T> {
        &self.splits[node.index() / 2]
    }

    /// Computes a value for each node under `node`, bottom-up, and returns the value of `node`. `values` has
    /// one element per node of the subtree, starting with the node at index `first_index`.
    pub fn reduce_subtree<V: Copy + Send>(
        &self,
        node: Node,
        first_index: usize,
        values: &mut [V],
        map_leaf: &(impl Fn(usize) -> V + Sync),
        merge_values: &(impl Fn(V, V) -> V + Sync),
    ) -> V {
        let value = if let Some(leaf) = node.as_leaf() {
            map_leaf(leaf)
        } else {
            let ([left, right], is_parallel) =
                (self.get_split(node).children, values.len() > MAX_SERIAL_REDUCTION_NODES);
            let (left_values, right_values) = values.split_at_mut(node.index() + 1 - first_index);
            let mut reduce_left =
                || self.reduce_subtree(left, first_index, left_values, map_leaf, merge_values);
            let mut reduce_right =
                || self.reduce_subtree(right, node.index() + 1, right_values, map_leaf, merge_values);
            let (left, right) = if is_parallel {
                rayon::join(reduce_left, reduce_right)
            } else {
                (reduce_left(), reduce_right())
            };
            merge_values(left, right)
        };
        values[node.index() - first_index] = value;
        value
    }
}
