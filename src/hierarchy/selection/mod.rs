//! Selection of flat clusters from the condensed tree.

mod constraints;
mod known_labels;
mod n_clusters;
mod options;
mod pipeline;
mod selector;
mod sibling_order;
mod supervision;

pub use options::SelectionMethod;
pub(crate) use options::SelectionOptions;
pub(crate) use pipeline::{RowAttributes, select_clusters, select_clusters_with_rows};
pub(crate) use supervision::Supervision;
