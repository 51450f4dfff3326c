//! The supported range of row and column counts.

use crate::util::error::{Error, Result};

/// The maximum number of rows in one call. Row ids and tree node ids have 32 bits.
pub const MAX_ROWS: usize = 2_000_000_000;
/// The maximum number of features per row. Up to this count, an int8 dot product fits in 32 bits.
pub const MAX_COLUMNS: usize = 65_536;

/// Checks that `row_count` is at most [`MAX_ROWS`]. A batch of queries may be empty.
pub(super) fn check_max_row_count(row_count: usize) -> Result<()> {
    if row_count > MAX_ROWS {
        return Err(Error::Data(format!("the data must have at most {MAX_ROWS} rows, but has {row_count}")));
    }
    Ok(())
}

/// Checks that `row_count` is in `1..=MAX_ROWS`, as a fit requires.
pub(crate) fn check_fit_row_count(row_count: usize) -> Result<()> {
    if row_count == 0 {
        return Err(Error::Data("the data needs at least 1 row, but has 0".into()));
    }
    check_max_row_count(row_count)
}
