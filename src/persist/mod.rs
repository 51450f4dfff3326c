//! Model files, which `docs/model-format.md` specifies.
//!
//! A file stores the spanning tree and the transformed rows in input order. It stores no search index and
//! no hierarchy: loading rebuilds both.

#[cfg(feature = "python")]
mod any_result;
mod atomic_write;
mod branches;
mod clustering;
mod container;
mod dbscan;
mod file;
mod insertion;
mod label_match;
mod layout;
mod metric;
mod model;
mod sparse;

#[cfg(feature = "python")]
pub(crate) use {
    any_result::{SavedResult, decode_result},
    branches::encode_branches,
    clustering::encode_clustering,
    dbscan::encode_dbscan,
    file::{UserMetadata, read_file, write_file},
    layout::encode_layout,
    metric::{decode_metric, encode_metric},
};
