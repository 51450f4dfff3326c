//! The rows and points that represent each cluster: exemplars, centroids and medoids.

mod center_distances;
mod cluster_rows;
mod medoid;
mod members;
mod representatives;
mod sparse_cluster;
mod summary;

pub(crate) use center_distances::compute_center_distances;
pub(crate) use cluster_rows::ClusterRows;
pub(crate) use members::{ClusterMembers, count_cluster_sizes};
pub use summary::{Center, ClusterSummary};
