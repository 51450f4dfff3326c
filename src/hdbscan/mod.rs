//! The public API of HDBSCAN: its parameters, the fit, and queries on the result.

mod branches;
mod centers;
mod cluster_index;
mod clustering;
mod embeddings;
mod fit;
mod fit_record;
mod insert;
mod layers;
mod model;
mod options;
pub(crate) mod predict;
mod recut;
mod reference_set;
mod sparse_rows;

pub(crate) use branches::BranchOptions;
pub use branches::{BranchDetector, BranchGraph, BranchLabels, Branches};
pub use centers::{Center, ClusterSummary};
pub(crate) use centers::{ClusterMembers, count_cluster_sizes};
pub use clustering::Clustering;
pub use embeddings::ClusterEmbeddings;
pub(crate) use fit_record::FitRecord;
pub use insert::Insertion;
pub use layers::{Layer, LayerSearch, Layers};
pub(crate) use model::Model;
pub use options::Hdbscan;
pub use recut::Recut;
