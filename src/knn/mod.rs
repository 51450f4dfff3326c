//! Exact k-nearest-neighbor search as a public operation: its options, and its result by input row.

mod result;
mod search;

pub use result::Neighbors;
pub use search::NeighborSearch;
