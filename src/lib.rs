//! Exact, reproducible and fast density-based clustering.
//!
//! The same rows and options give the same clusters, probabilities and scores whatever the order of
//! the rows, the exact engine, the number of threads or the instruction set.
//!
//! ```
//! use rhdb::{Hdbscan, Points};
//!
//! #[rustfmt::skip]
//! let values = [
//!     0.0, 0.0,   0.1, 0.0,   0.0, 0.1,   0.1, 0.1,
//!     5.0, 5.0,   5.1, 5.0,   5.0, 5.1,
//!     20.0, -9.0,
//! ];
//! let clustering = Hdbscan::new().min_cluster_size(3).fit(Points::new(&values, 2)?)?;
//! assert_eq!(clustering.labels(), [0, 0, 0, 0, 1, 1, 1, -1]);
//! # Ok::<(), rhdb::Error>(())
//! ```

mod dbscan;
// Only the Python bindings and the tests call it.
#[cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]
mod distributed;
mod engine;
mod hdbscan;
mod hierarchy;
mod index;
mod input;
mod kernel;
mod knn;
mod layout;
mod matching;
mod metric;
mod mst;
mod neighbors;
mod optics;
mod persist;
#[cfg(feature = "python")]
mod python;
mod sweep;
mod util;
mod validity;

pub use dbscan::{Dbscan, DbscanClusters};
pub use engine::Algorithm;
pub use hdbscan::predict::{Membership, Prediction, Query, TopMembership};
pub use hdbscan::{
    BranchDetector, BranchGraph, BranchLabels, Branches, Center, ClusterEmbeddings, ClusterSummary,
    Clustering, Hdbscan, Insertion, Layer, LayerSearch, Layers, Recut,
};
pub use hierarchy::{CondensedEdge, CondensedTree, Merge, Scale, SelectionMethod};
pub use input::{ColumnIndices, Data, Embeddings, Graph, MAX_COLUMNS, MAX_ROWS, Points, Values};
pub use kernel::simd_level;
pub use knn::{NeighborSearch, Neighbors};
pub use layout::{GraphLayout, Layout};
pub use matching::{ClusterEvent, EventKind, LabelMatch};
pub use metric::Metric;
pub use mst::SpanningTree;
pub use neighbors::Descent;
pub use optics::{Optics, Reachability, Size, Xi, XiClusters};
pub use sweep::{Cell, Grid, Sweep};
pub use util::control::{Control, Progress};
pub use util::error::{Error, Result};
pub use validity::{ClusterValidity, Validity, ValidityScores};

/// Runs the Rust snippets of the manual as doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/api.md")]
#[doc = include_str!("../docs/neighbors.md")]
#[doc = include_str!("../docs/optics-dbscan.md")]
#[doc = include_str!("../docs/parameters.md")]
struct Manual;
