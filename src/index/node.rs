//! Node identifiers, and the component label of a node.

/// A leaf or an internal node, numbered in in-order: leaf `i` is `2 * i`, and the node that splits
/// between leaves `i` and `i + 1` is `2 * i + 1`. An index without a tree has only leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(pub u32);

impl Node {
    #[inline(always)]
    pub fn from_leaf(leaf: usize) -> Self {
        Self(2 * leaf as u32)
    }

    /// The internal node whose right child starts at `leaf`.
    #[inline(always)]
    pub(super) fn before_leaf(leaf: usize) -> Self {
        Self(2 * leaf as u32 - 1)
    }

    /// The node's position in the result of [`Index::reduce_nodes`](super::Index::reduce_nodes).
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The leaf index, or `None` for an internal node.
    #[inline(always)]
    pub fn as_leaf(self) -> Option<usize> {
        self.0.is_multiple_of(2).then_some(self.index() / 2)
    }
}

/// The component label of a node whose rows are in more than one component. No row has this label.
pub(crate) const MIXED_COMPONENT: u32 = u32::MAX - 1;

/// Returns the component label of a node from the labels of its children.
#[inline(always)]
pub(crate) fn merge_components(left: u32, right: u32) -> u32 {
    if left == right { left } else { MIXED_COMPONENT }
}
