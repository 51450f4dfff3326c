//! DBCV, the density-based validity index of any labeling (Moulavi et al. 2014).

mod cluster_tree;
mod core_distances;
mod evaluate;
mod members;
mod tiles;

pub use evaluate::{ClusterValidity, Validity, ValidityScores};
