//! Feature vectors: a dense matrix, compressed sparse rows or packed bits.

use std::ops::Range;

use super::compressed::{
    ColumnIndices, Entries, RowFormat, RowLayout, append_nonzero_values, canonicalize_entries, check_bits,
    check_csr, unpack_bits,
};
use super::size_limits::check_max_row_count;
use super::values::{Values, with_values};
use crate::util::error::{Error, Result};

/// Borrowed feature vectors: a row-major matrix, [sparse rows](Self::from_csr) or [packed bits](Self::from_bits).
/// With [`Metric::Precomputed`](crate::Metric::Precomputed), a row-major matrix holds distances and is square.
///
/// ```
/// let points = rhdb::Points::new(&[0.0_f32, 0.0, 3.0, 4.0], 2)?;
/// assert_eq!((points.rows(), points.columns()), (2, 2));
/// assert!(rhdb::Points::new(&[0.0_f32, 0.0, 3.0], 2).is_err());
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Points<'a> {
    /// A row-major matrix only if [`is_dense`](Self::is_dense).
    pub(crate) values: Values<'a>,
    pub(super) layout: RowLayout<'a>,
    pub(super) column_count: usize,
}

impl<'a> Points<'a> {
    /// Interprets `values` as a row-major matrix with `column_count` columns. It may have no rows,
    /// which is valid for a query but not for a fit.
    pub fn new(values: impl Into<Values<'a>>, column_count: usize) -> Result<Self> {
        let values = values.into();
        check_column_count(column_count)?;
        if !values.len().is_multiple_of(column_count) {
            return Err(Error::Data(format!(
                "the data's length must be a multiple of its {column_count} columns, but it has {} values",
                values.len()
            )));
        }
        check_max_row_count(values.len() / column_count)?;
        Ok(Self { values, layout: RowLayout::Dense, column_count })
    }

    /// Interprets three arrays as compressed sparse rows. Row `i` has the entries `offsets[i]..offsets[i + 1]`
    /// of `columns` and `values`. Its columns may be in any order, and the values of a repeated one are summed.
    ///
    /// ```
    /// use rhdb::{Hdbscan, Metric, Points};
    ///
    /// let points = Points::from_csr(&[0, 1, 3], &[7_u32, 7, 900_000], &[1.0, 1.0, 2.0], 1 << 20)?;
    /// let hdbscan = Hdbscan::new().min_samples(2).metric(Metric::Manhattan);
    /// assert_eq!(hdbscan.core_distances(points)?, [2.0, 2.0]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn from_csr(
        offsets: &'a [usize],
        columns: impl Into<ColumnIndices<'a>>,
        values: impl Into<Values<'a>>,
        column_count: usize,
    ) -> Result<Self> {
        let (columns, values) = (columns.into(), values.into());
        check_column_count(column_count)?;
        check_csr(offsets, columns, values, column_count)?;
        Ok(Self { values, layout: RowLayout::Csr(offsets, columns), column_count })
    }

    /// Interprets `bytes` as rows of `column_count` bits, as NumPy's `packbits` writes them: the most
    /// significant bit comes first, and each row is padded to whole bytes. The padding is ignored.
    ///
    /// ```
    /// use rhdb::{Hdbscan, Metric, Points};
    ///
    /// let points = Points::from_bits(&[0b1110_0000, 0b0111_0000], 4)?;
    /// let hdbscan = Hdbscan::new().min_samples(2).metric(Metric::Jaccard);
    /// assert_eq!(hdbscan.core_distances(points)?, [0.5, 0.5]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn from_bits(bytes: &'a [u8], column_count: usize) -> Result<Self> {
        check_column_count(column_count)?;
        check_bits(bytes, column_count)?;
        Ok(Self { values: Values::F32(&[]), layout: RowLayout::Bits(bytes), column_count })
    }

    /// Wraps a matrix that this crate produced, without validation. `T` must be `f32` or `f64`.
    pub(crate) fn from_floats<T: bytemuck::Pod>(values: &'a [T], column_count: usize) -> Self {
        let values = match size_of::<T>() {
            4 => Values::F32(bytemuck::cast_slice(values)),
            _ => Values::F64(bytemuck::cast_slice(values)),
        };
        Self { values, layout: RowLayout::Dense, column_count }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self.layout {
            RowLayout::Dense => self.values.len() / self.column_count,
            RowLayout::Csr(offsets, _) => offsets.len() - 1,
            RowLayout::Bits(bytes) => bytes.len() / self.column_count.div_ceil(8),
        }
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.column_count
    }

    /// Returns the consecutive `rows`.
    pub(crate) fn slice_rows(mut self, rows: Range<usize>) -> Self {
        let scale_range = |stride: usize| rows.start * stride..rows.end * stride;
        match &mut self.layout {
            RowLayout::Dense => {
                self.values =
                    with_values!(self.values, values => values[scale_range(self.column_count)].into())
            }
            RowLayout::Csr(offsets, _) => *offsets = &offsets[rows.start..=rows.end],
            RowLayout::Bits(bytes) => *bytes = &bytes[scale_range(self.column_count.div_ceil(8))],
        }
        self
    }

    /// Whether the rows are a row-major matrix.
    pub(crate) fn is_dense(&self) -> bool {
        matches!(self.layout, RowLayout::Dense)
    }

    /// Checks that the rows are a row-major matrix, as precomputed distances must be.
    pub(crate) fn check_distance_matrix(&self) -> Result<()> {
        let message =
            "precomputed distances must be a dense matrix or a graph, but are sparse rows or packed bits";
        if self.is_dense() { Ok(()) } else { Err(Error::Data(message.into())) }
    }

    pub(crate) fn get_format(&self) -> RowFormat {
        match (self.layout, self.values) {
            (RowLayout::Bits(_), _) => RowFormat::Bits,
            (_, Values::F32(_)) => RowFormat::F32,
            (_, Values::F64(_)) => RowFormat::F64,
        }
    }

    /// Replaces `entries` by the nonzero values of `row`, in any layout.
    pub(crate) fn read_entries(&self, row: usize, entries: &mut Entries) {
        entries.clear();
        match self.layout {
            RowLayout::Dense => with_values!(self.values, values => {
                append_nonzero_values(&values[row * self.column_count..][..self.column_count], entries)
            }),
            RowLayout::Csr(offsets, columns) => {
                let positions = offsets[row]..offsets[row + 1];
                entries.extend(positions.map(|position| (columns.get(position), self.values.get(position))));
                canonicalize_entries(entries, self.get_format() == RowFormat::F32);
            }
            RowLayout::Bits(bytes) => {
                let row_bytes = self.column_count.div_ceil(8);
                unpack_bits(&bytes[row * row_bytes..][..row_bytes], self.column_count, entries);
            }
        }
    }

    /// Iterates over the values of `row`, converted to `f64`. The rows must be dense.
    pub(crate) fn iter_row(&self, row: usize) -> impl Iterator<Item = f64> + Clone {
        debug_assert!(self.is_dense());
        (row * self.column_count..(row + 1) * self.column_count).map(|index| self.values.get(index))
    }
}

fn check_column_count(column_count: usize) -> Result<()> {
    if column_count == 0 {
        return Err(Error::Data("the data needs at least 1 column, but has 0".into()));
    }
    Ok(())
}
