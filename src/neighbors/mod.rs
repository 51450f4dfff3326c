//! Nearest-neighbor searches: neighbor lists, core distances, and the candidate lists that those leave.

mod candidates;
mod collector;
mod core_distances;
mod core_neighbors;
mod criterion;
mod knn_graph;
mod nn_descent;
mod precomputed_queries;
mod top_k;

pub(crate) use candidates::{CandidateLists, ExactCandidates, LeafCandidates, RowCandidates};
#[allow(unused_imports)]
pub(crate) use collector::{ResultCollector, collect_results};
pub(crate) use core_distances::CoreDistances;
pub(crate) use core_neighbors::CoreNeighbors;
pub(crate) use criterion::{CoreCriterion, find_weighted_rank};
pub(crate) use knn_graph::{KnnGraph, KnnSearch};
pub use nn_descent::Descent;
pub(crate) use nn_descent::{ApproximateKnnGraph, MAX_NEIGHBORS};
pub(crate) use precomputed_queries::{PrecomputedQueries, SlotDistance};
pub(crate) use top_k::TopK;
