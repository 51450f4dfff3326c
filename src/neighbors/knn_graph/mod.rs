//! The exact `k` nearest neighbors of each query, with their slots.
//!
//! Neighbors are ordered by distance in the metric's units, then by [`Index::compare_rows`]. A first search
//! finds one row more than requested and breaks ties arbitrarily. Only if that row ties with the last
//! requested one does a second search select among the tied rows.
//!
//! [`Index::compare_rows`]: crate::index::Index::compare_rows

mod graph;
mod nearest;
mod order;
mod queries;
mod search;
mod task;
mod ties;

pub(crate) use graph::KnnGraph;
pub(crate) use search::KnnSearch;
