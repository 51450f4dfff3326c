//! Each metric is a transform of the rows, a norm of their differences, and a conversion from that
//! norm's reduced distance (`rdist`) to the metric's units. The indexes depend only on the norm.

mod conversion;
mod extend;
mod fitted;
mod kind;
mod moments;
mod name;
mod omitted;
mod overlap;
mod rows;
mod scaling;
mod scan;
mod sorted_rows;
mod sparse;
mod transform;
mod whiten;

pub(crate) use conversion::{DistanceConversion, OutputFunction};
pub(crate) use fitted::FittedMetric;
pub use kind::Metric;
pub(crate) use omitted::{Omission, Omitted};
pub(crate) use overlap::OverlapFormula;
pub(crate) use rows::Rows;
pub(crate) use scaling::compute_unit_factor;
#[cfg(feature = "python")]
pub(crate) use sorted_rows::{RowBatch, SortedRows};
pub(crate) use sparse::SparseMetric;
pub(crate) use transform::RowTransform;
pub(crate) use whiten::Whitening;
