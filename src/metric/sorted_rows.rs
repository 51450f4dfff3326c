//! The distinct rows of the data in lexicographic order, each with its total weight. Sums over them depend
//! neither on the input order nor on whether a row is repeated or weighted.

use rayon::prelude::*;

use crate::input::Points;
use crate::util::error::Result;

/// A submatrix of the sorted rows.
#[derive(Clone, Copy)]
pub(crate) struct RowBatch<'a> {
    pub points: Points<'a>,
    /// The index in `points` and the weight of each row, in sorted order.
    pub rows: &'a [(usize, f64)],
}

/// Supplies the sorted rows in batches, so that they need not all be in memory. They must be finite.
pub(crate) trait SortedRows: Sync {
    /// Calls `visit` for consecutive ranges of the rows, each with all columns.
    fn visit_row_batches(&self, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()>;

    /// Calls `visit` for consecutive ranges of the columns, each with all rows.
    fn visit_column_batches(&self, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()>;
}

/// Rows in memory are a single batch.
impl SortedRows for RowBatch<'_> {
    fn visit_row_batches(&self, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()> {
        visit(*self)
    }

    fn visit_column_batches(&self, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()> {
        visit(*self)
    }
}

/// Returns the [`RowBatch::rows`] of `included_rows`, which must be finite.
pub(super) fn sort_distinct_rows(
    points: Points,
    included_rows: &[u32],
    weights: Option<&[f64]>,
) -> Vec<(usize, f64)> {
    let attach_weight = |&row: &u32| (row as usize, weights.map_or(1.0, |weights| weights[row as usize]));
    let mut rows: Vec<(usize, f64)> = included_rows.iter().map(attach_weight).collect();
    let compare_rows = |a, b| points.iter_row(a).partial_cmp(points.iter_row(b)).expect("rows are finite");
    rows.par_sort_unstable_by(|a, b| compare_rows(a.0, b.0));
    rows.dedup_by(|next, first| compare_rows(next.0, first.0).is_eq().then(|| first.1 += next.1).is_some());
    rows
}
