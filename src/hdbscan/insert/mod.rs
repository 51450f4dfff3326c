//! Exact insertion: the result of a fit on the fitted rows and new ones, from the stored rows and spanning
//! tree.

mod extend_index;
mod extend_model;
mod insertion;

pub use insertion::Insertion;
