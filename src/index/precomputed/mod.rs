//! Indexes over precomputed distances. Their rdist is the distance itself.

mod graph;
mod matrix;
mod violations;

pub(crate) use graph::DistanceGraph;
pub(crate) use matrix::DistanceMatrix;
