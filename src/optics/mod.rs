//! Exact OPTICS: the cluster ordering, and the extraction of clusters from it.

mod candidate_graph;
mod context;
mod duplicates;
mod fit;
mod heap;
mod ordering;
mod reachability;
mod size;
mod xi;

pub use fit::Optics;
pub use reachability::Reachability;
pub use size::Size;
pub use xi::{Xi, XiClusters};
