//! A view of the input that transforms rows while an index copies them, which avoids a second copy.

use super::fitted::FittedMetric;
use super::transform::{RowTransform, scale_value};
use crate::input::{Entries, Points, with_values};
use crate::kernel::{Block, Float, LANES, as_flat_mut};

/// Rows per transposition in `write_columns`. They stay in the L1 cache while each column is written.
const TRANSPOSE_BATCH_ROWS: usize = 4 * LANES;

/// The input rows under the transform of a [`FittedMetric`].
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub points: Points<'a>,
    pub metric: &'a FittedMetric,
}

impl Rows<'_> {
    /// Writes the input row `row` as an inverted index reads it. Does nothing under a dense metric.
    pub fn read_entries(&self, row: u32, entries: &mut Entries) {
        self.metric.sparse.iter().for_each(|sparse| sparse.read_entries(self.points, row as usize, entries));
    }

    /// Writes the transform of the input row `row` to the start of `out`.
    #[inline]
    pub fn write_row<T: Float>(&self, row: u32, out: &mut [T]) {
        self.write_rows(&[row], out, out.len());
    }

    /// Like [`write_row`](Self::write_row), for a row that the metric was not fitted to.
    pub fn write_query_row<T: Float>(&self, row: u32, out: &mut [T]) {
        self.write_row(row, out);
        Self::replace_overflow(out);
    }

    /// Fills `row` with the largest finite value if its transform overflowed, so that its distances are
    /// infinite, not NaN.
    pub fn replace_overflow<T: Float>(row: &mut [T]) {
        if !row.iter().all(|value| value.to_f64().is_finite()) {
            row.fill(T::from_bits_u64(T::INFINITY.to_bits_u64() - 1));
        }
    }

    /// Writes the transforms of `rows` to `out` in row-major order, `stride` values apart.
    pub fn write_rows<T: Float>(&self, rows: &[u32], out: &mut [T], stride: usize) {
        let column_count = self.points.columns();
        with_values!(self.points.values, values => for (&row, out) in rows.iter().zip(out.chunks_exact_mut(stride)) {
            self.metric.transform.apply(&values[row as usize * column_count..][..column_count], out);
        });
    }

    /// Writes the transforms of `rows` to `columns` in column-major order.
    pub fn write_columns<T: Float>(&self, rows: &[u32], columns: &mut [&mut [Block<T>]]) {
        let (dim, mut scratch) = (columns.len(), Vec::new());
        for (start, rows) in (0..).step_by(TRANSPOSE_BATCH_ROWS).zip(rows.chunks(TRANSPOSE_BATCH_ROWS)) {
            if !matches!(self.metric.transform, RowTransform::Scale(_)) {
                scratch.resize(TRANSPOSE_BATCH_ROWS * dim, T::ZERO);
                self.write_rows(rows, &mut scratch, dim);
            }
            for (axis, column) in columns.iter_mut().enumerate() {
                let out = as_flat_mut(column)[start..][..rows.len()].iter_mut();
                match self.metric.transform {
                    // Scaling is elementwise, so it reads the input directly.
                    RowTransform::Scale(factor) => with_values!(self.points.values, values => {
                        out.zip(rows).for_each(|(out, &row)| *out = scale_value(values[row as usize * dim + axis], factor))
                    }),
                    _ => out.zip(scratch[axis..].iter().step_by(dim)).for_each(|(out, &value)| *out = value),
                }
            }
        }
    }
}
