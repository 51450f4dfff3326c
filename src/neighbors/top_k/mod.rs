//! Result handlers that find each query's `k`-th smallest reduced distance (rdist).

mod dispatch;
mod insertion;
mod reservoir;
mod weighted;

pub(crate) use dispatch::TopK;
