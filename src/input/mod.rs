//! Borrowed input, whose shape is validated once by its constructor.

mod compressed;
mod data;
mod dense;
mod embeddings;
mod graph;
mod owned;
mod size_limits;
mod values;
mod weights;

pub use compressed::ColumnIndices;
pub(crate) use compressed::{Entries, RowFormat};
pub use data::Data;
pub use dense::Points;
pub use embeddings::Embeddings;
pub(crate) use embeddings::{Elements, with_elements};
pub use graph::Graph;
pub(crate) use owned::OwnedRows;
pub(crate) use size_limits::check_fit_row_count;
pub use size_limits::{MAX_COLUMNS, MAX_ROWS};
pub use values::Values;
pub(crate) use values::with_values;
pub(crate) use weights::quantize_weights;
