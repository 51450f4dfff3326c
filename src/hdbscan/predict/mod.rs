//! Labels, scores and soft membership for new rows or for the fitted rows.

mod batch;
mod membership;
mod nearest_edge;
mod precomputed;
mod query;
mod radius;
mod sparse_membership;
mod zero_weight_rows;

pub(crate) use super::model::{NearestEdge, ZeroWeightRows};
pub(crate) use super::reference_set::ReferenceSet;
pub use membership::{Membership, TopMembership};
pub(crate) use nearest_edge::NearestEdgeHandler;
pub use query::{Prediction, Query};
pub(crate) use radius::{RadiusCache, RadiusPredictor};
