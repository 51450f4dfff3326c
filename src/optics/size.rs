//! A size parameter that is either a row count or a fraction of the rows.

use crate::util::error::{Result, check_parameter};

/// A number of rows. A `usize` converts into a count, and an `f64` into a fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    /// A row count of at least 2.
    Rows(usize),
    /// A fraction of the included rows, from 0 to 1. The count is rounded down, but is at least 2.
    Share(f64),
}

impl From<usize> for Size {
    fn from(row_count: usize) -> Self {
        Self::Rows(row_count)
    }
}

impl From<f64> for Size {
    fn from(fraction: f64) -> Self {
        Self::Share(fraction)
    }
}

impl Size {
    /// Returns an error that names the parameter `name` if the size is out of range.
    pub(super) fn check_range(self, name: &'static str) -> Result<()> {
        let rule = "an integer of at least 2, or a fraction from 0 to 1";
        match self {
            Self::Rows(row_count) => check_parameter(row_count >= 2, name, rule, row_count),
            Self::Share(fraction) => {
                check_parameter((0.0..=1.0).contains(&fraction), name, rule, format!("{fraction:?}"))
            }
        }
    }

    pub(super) fn to_row_count(self, total_row_count: usize) -> usize {
        match self {
            Self::Rows(row_count) => row_count,
            Self::Share(fraction) => ((fraction * total_row_count as f64) as usize).max(2),
        }
    }
}
