//! A binary space-partitioning tree with full leaves, bounded by boxes (a KD-tree) or by balls (a ball tree).

mod ball;
mod build;
mod dual_traversal;
mod storage;
mod traversal;

pub(crate) use build::BoundingVolume;
pub(crate) use storage::Tree;
pub(super) use traversal::Traversal;
