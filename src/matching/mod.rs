//! Persistent cluster ids along a chain of clusterings, by the overlap of their rows.

mod events;
mod label_match;
mod row_keys;

pub use events::{ClusterEvent, EventKind};
pub use label_match::LabelMatch;
