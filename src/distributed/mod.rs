//! HDBSCAN over rows that are spread across machines, as steps that a task scheduler runs.
//!
//! The caller divides the included rows into chunks, preferably of nearby rows, and gives them consecutive
//! *row ids*. A [`Shard`] is the index of one chunk. Searches between pairs of shards fill the
//! [`NeighborLists`], which determine the core distances. The [`Coordinator`] then runs Borůvka's algorithm,
//! and queries the shards only for the edges that the lists do not certify. Every rdist is exact, so the
//! result equals that of a local fit.

mod bounding_box;
mod coordinator;
mod edge_search;
mod neighbor_lists;
mod neighbor_search;
mod queries;
mod remote_edges;
mod shard;
#[cfg(test)]
mod tests;

pub(crate) use bounding_box::compute_box_bounds;
pub(crate) use coordinator::Coordinator;
pub(crate) use edge_search::RoundInput;
pub(crate) use neighbor_lists::{NearestRows, NeighborLists, count_required_neighbors};
pub(crate) use queries::EDGE_KEY_EXTRA_COLUMNS;
pub(crate) use remote_edges::{ChunkLayout, EdgeRequest, RowMinEdges, Workers};
pub(crate) use shard::{Shard, ShardRows};
