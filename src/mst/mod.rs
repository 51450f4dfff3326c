//! The minimum spanning tree (MST) of mutual reachability, which every engine produces.
//!
//! [`build_mst()`] is the entry point. It runs Prim's algorithm, or Borůvka's algorithm over an
//! [`EdgeSource`](boruvka::EdgeSource), and then sorts the edges.

mod approximate;
pub(crate) mod boruvka;
mod build_mst;
mod candidate_edges;
mod component_neighbors;
mod index_edges;
mod merge_tree;
mod min_edge;
mod mutual_reachability;
mod prim;
mod sort;
mod spanning_tree;
mod update;

pub(crate) use build_mst::{build_mst, build_mst_for_each_k, finalize_edges};
pub(crate) use index_edges::IndexEdges;
pub(crate) use merge_tree::MergeTree;
pub(crate) use min_edge::{ComponentReferences, EdgeQuery};
pub(crate) use mutual_reachability::MutualReachability;
pub(crate) use spanning_tree::Edge;
pub use spanning_tree::SpanningTree;
pub(crate) use update::update_mst;
