//! A low-dimensional layout of the nearest-neighbor graph, in which clusters are dense and far apart.
//!
//! The distinct rows, in the order of their content hashes, are the *vertices*. Every later step is a function
//! of that sequence, uses only correctly rounded operations and sums in a fixed order. So the coordinates do
//! not depend on the row order, the thread count or the instruction set.

mod fit;
mod graph;
mod known_neighbors;
mod model;
mod neighbors;
mod optimizer;
mod options;
mod projection;
mod rows;
mod sketch;
mod transform;

pub(crate) use fit::LayoutFit;
pub(crate) use graph::NearestRows;
#[cfg(feature = "python")]
pub(crate) use known_neighbors::KnownNeighbors;
pub use model::Layout;
pub(crate) use model::LayoutSettings;
pub use options::GraphLayout;
pub(crate) use options::{MAX_COMPONENTS, MAX_NEIGHBORS};
