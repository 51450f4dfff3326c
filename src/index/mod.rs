//! Indexes that find every row within a threshold of a query.
//!
//! An [`Index`] stores the rows in a permuted order. A position in that order is a *slot*, and 16
//! consecutive slots are a *leaf*. A [`Searcher`] runs up to 16 queries at once, one per SIMD lane, and
//! passes the results to a [`ResultHandler`], which works unchanged on every kind of index.

mod brute;
mod dispatch;
mod extend;
mod handler;
mod inverted;
mod node;
mod precomputed;
mod range_search;
mod searcher;
mod tree;

pub(crate) use brute::{
    BruteForceIndex, BruteForceQueries, CHUNK_ROWS, Candidate, ChunkThresholds, InvertedFile, PairHandler,
    RowGroups, ScanHandler, compute_components, estimate_medians,
};
pub(crate) use dispatch::{Index, IndexKind};
pub(crate) use handler::{DualTreeRules, LeafPair, ResultHandler};
pub(crate) use inverted::{BoundHandler, InvertedIndex, LeafBounds, SparseQuery};
pub(crate) use node::{MIXED_COMPONENT, Node, merge_components};
pub(crate) use precomputed::{DistanceGraph, DistanceMatrix};
pub(crate) use range_search::{RangeQuery, RangeSearch, Ranks};
pub(crate) use searcher::Searcher;
pub(crate) use tree::{BoundingVolume, Tree};
