//! One symmetric search over all pairs of the index: half of the Gram matrix, with the threshold test fused in.
//!
//! `schedule` orders the tiles and runs them in parallel. `filter` finds the candidates of one tile. `refine`
//! tightens their bounds where necessary and buffers them for the [`PairHandler`].

mod filter;
mod handler;
mod refine;
mod schedule;

pub(crate) use handler::{Candidate, ChunkThresholds, PairHandler};
