//! A cheaper int8 filter that runs first: distances within the leading principal components.
//!
//! A projection never increases a distance, so these are lower bounds too. On images and other rows that vary
//! in few directions, they reject nearly all pairs for a fraction of the work.

mod basis;
mod filter;
mod tuning;

pub(crate) use basis::compute_components;
pub(super) use filter::PcaFilter;
