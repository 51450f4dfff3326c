//! Branch detection (FLASC, Bot et al.): the arms of a cluster that no dip in density separates.
//!
//! A row's *centrality* is the reciprocal of its distance to its cluster's centroid. On a graph of the
//! cluster's members, an edge weighs the larger centrality of its ends. The hierarchy of that graph removes
//! the cluster from its center outward, and the components that persist are the branches.

mod centrality_tree;
mod cluster;
mod detector;
mod graph;
mod options;
mod result;

pub use detector::BranchDetector;
pub use options::BranchGraph;
pub(crate) use options::BranchOptions;
pub use result::{BranchLabels, Branches};
