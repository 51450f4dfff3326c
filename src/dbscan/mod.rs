//! Exact DBSCAN. Neighborhoods are never stored, so memory does not grow with `eps`.

mod all_pairs;
mod border_rows;
mod clusters;
mod components;
mod core_rows;
mod fit;
mod labels;
mod model;

pub use clusters::DbscanClusters;
pub use fit::Dbscan;
pub(crate) use model::{DbscanModel, DbscanSettings, LabeledModel};
