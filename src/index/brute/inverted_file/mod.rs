//! Approximate Euclidean neighbors from an inverted file of int8 codes, like faiss's `IndexIVFScalarQuantizer`.
//!
//! Rows are grouped into cells by k-means, and a query scans only the cells with the nearest centroids. The
//! centroids are indexed by an inverted file of their own, so the cost per query grows with the logarithm of
//! the row count. Code products are exact integers, and no float operation is fused, so the results are the
//! same on every machine.

mod build;
mod search;
mod storage;

pub(crate) use storage::InvertedFile;
