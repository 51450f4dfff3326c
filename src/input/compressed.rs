//! The layouts of rows that are not a dense matrix: compressed sparse rows, and packed bits.

use super::size_limits::check_max_row_count;
use super::values::Values;
use crate::util::error::{Error, Result};

/// The nonzero `(column, value)` pairs of one row, in strictly ascending order of column.
pub(crate) type Entries = Vec<(u64, f64)>;

/// Borrowed column indices of either width. References to slices, arrays and vectors of `u32` and `u64`
/// convert into it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ColumnIndices<'a> {
    /// 32-bit indices.
    U32(&'a [u32]),
    /// 64-bit indices.
    U64(&'a [u64]),
}

super::values::impl_from_slices!(ColumnIndices, u32, U32);
super::values::impl_from_slices!(ColumnIndices, u64, U64);

impl ColumnIndices<'_> {
    fn len(self) -> usize {
        match self {
            Self::U32(indices) => indices.len(),
            Self::U64(indices) => indices.len(),
        }
    }

    #[inline]
    pub(super) fn get(self, position: usize) -> u64 {
        match self {
            Self::U32(indices) => indices[position].into(),
            Self::U64(indices) => indices[position],
        }
    }
}

/// The type of a row's values. Each represents every row of the types before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RowFormat {
    #[default]
    Bits,
    F32,
    F64,
}

/// How the rows of [`Points`](super::Points) are stored.
#[derive(Clone, Copy, Debug)]
pub(super) enum RowLayout<'a> {
    Dense,
    /// Row `i` has the entries `offsets[i]..offsets[i + 1]` of the indices and of the values.
    Csr(&'a [usize], ColumnIndices<'a>),
    /// Each row is padded to whole bytes, whose most significant bit is the first column.
    Bits(&'a [u8]),
}

pub(super) fn check_csr(
    offsets: &[usize],
    indices: ColumnIndices,
    values: Values,
    column_count: usize,
) -> Result<()> {
    let entry_count = indices.len();
    check_max_row_count(offsets.len().saturating_sub(1))?;
    if values.len() != entry_count {
        return Err(Error::Data(format!(
            "sparse rows must have one value per column index, but have {entry_count} indices and {} values",
            values.len()
        )));
    }
    if offsets.first() != Some(&0) || offsets.last() != Some(&entry_count) || !offsets.is_sorted() {
        return Err(Error::Data(format!(
            "the offsets of sparse rows must be non-decreasing, start at 0 and end at the entry count, \
             {entry_count}"
        )));
    }
    let mut columns = (0..entry_count).map(|position| indices.get(position));
    match columns.find(|&column| column >= column_count as u64) {
        Some(column) => Err(Error::Data(format!(
            "the column indices of sparse rows must be less than the column count, {column_count}, \
             but include {column}"
        ))),
        None => Ok(()),
    }
}

pub(super) fn check_bits(bytes: &[u8], column_count: usize) -> Result<()> {
    let row_bytes = column_count.div_ceil(8);
    if !bytes.len().is_multiple_of(row_bytes) {
        return Err(Error::Data(format!(
            "the length of packed bits must be a multiple of the {row_bytes} bytes that hold {column_count} \
             columns, but is {}",
            bytes.len()
        )));
    }
    check_max_row_count(bytes.len() / row_bytes)
}

/// Sorts `entries`, sums those of one column in the precision of the input, and removes zeros.
pub(super) fn canonicalize_entries(entries: &mut Entries, is_f32: bool) {
    if !entries.is_sorted_by(|a, b| a.0 < b.0) {
        entries.sort_by_key(|entry| entry.0);
        let add_values = |a: f64, b: f64| if is_f32 { f64::from(a as f32 + b as f32) } else { a + b };
        entries.dedup_by(|next, first| {
            (next.0 == first.0).then(|| first.1 = add_values(first.1, next.1)).is_some()
        });
    }
    entries.retain(|entry| entry.1 != 0.0);
}

/// Appends the set bits of one packed row. The padding bits after `column_count` are ignored.
pub(super) fn unpack_bits(row: &[u8], column_count: usize, entries: &mut Entries) {
    let (words, remainder) = row.as_chunks::<8>();
    let mut last_word = [0; 8];
    last_word[..remainder.len()].copy_from_slice(remainder);
    for (first_column, word) in (0..).step_by(64).zip(words.iter().chain([&last_word])) {
        let mut bits = u64::from_be_bytes(*word).reverse_bits();
        while bits != 0 {
            entries.push((first_column + u64::from(bits.trailing_zeros()), 1.0));
            bits &= bits - 1;
        }
    }
    entries.truncate(entries.partition_point(|entry| entry.0 < column_count as u64));
}

/// Appends the nonzero values of one dense row.
pub(super) fn append_nonzero_values<V: Copy + Into<f64>>(row: &[V], entries: &mut Entries) {
    entries.extend((0..).zip(row.iter().map(|&value| value.into())).filter(|entry| entry.1 != 0.0));
}
