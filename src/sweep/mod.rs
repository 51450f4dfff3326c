//! A parameter grid from one neighbor search, with one spanning tree for each `min_samples`.

mod fit;
mod grid;
mod parallel;
mod partition;
mod ranking;
mod score;

pub use fit::Sweep;
pub use grid::{Cell, Grid};
