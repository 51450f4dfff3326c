//! Exact search of high-dimensional rows, where a tree prunes nothing.
//!
//! Every pair passes through a cascade of filters, each of which computes a lower bound on its distance:
//! int8 codes of the leading principal components, int8 codes of the whole row, and sometimes a float
//! estimate. Only pairs whose bound is below a search threshold are *refined* to their exact reduced
//! distance. The int8 filters serve the Euclidean norm; other norms have only the float filter.
//!
//! Bounds and thresholds are float32 values in *bound units*: see [`BruteForceIndex::rdist_to_bound`].

mod all_pairs;
mod batch_search;
mod build;
mod cascade;
mod chunk_bounds;
mod coarse_quantizer;
mod cross_pairs;
mod extend;
mod float_filter;
mod groups;
mod int8_filter;
mod inverted_file;
mod pca;
mod quantizer;
mod scan;
mod search;
mod storage;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use all_pairs::{Candidate, ChunkThresholds, PairHandler};
pub(crate) use build::estimate_medians;
pub(crate) use groups::RowGroups;
pub(crate) use inverted_file::InvertedFile;
pub(crate) use pca::compute_components;
pub(crate) use scan::ScanHandler;
pub(crate) use search::BruteForceQueries;
pub(crate) use storage::BruteForceIndex;
pub(crate) use tile::CHUNK_ROWS;
