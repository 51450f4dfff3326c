//! Selects the search algorithm, and builds the index that it needs.

mod algorithm;
mod build;
mod cost_model;
mod options;
mod prepared;

pub use algorithm::Algorithm;
pub(crate) use build::{build_index, build_index_from_values, build_transformed_index};
pub(crate) use options::SearchOptions;
pub(crate) use prepared::{AnyIndex, PreparedIndex, with_index};
