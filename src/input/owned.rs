//! Sparse or bit-packed rows that own their arrays.

use super::compressed::{Entries, RowFormat, RowLayout};
use super::dense::Points;
use super::values::Values;

/// The owned form of [`Points::from_bits`] or [`Points::from_csr`]. The arrays of other formats stay empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnedRows {
    pub format: RowFormat,
    pub column_count: usize,
    pub bytes: Vec<u8>,
    pub offsets: Vec<usize>,
    pub columns: Vec<u64>,
    pub f32_values: Vec<f32>,
    pub f64_values: Vec<f64>,
}

impl OwnedRows {
    /// Collects one row for each of `ids`, which `read_entries` writes. `format` must represent them exactly.
    pub fn collect_rows<I>(
        format: RowFormat,
        column_count: usize,
        ids: impl IntoIterator<Item = I>,
        read_entries: impl FnMut(I, &mut Entries),
    ) -> Self {
        let mut rows = Self { format, column_count, offsets: vec![0], ..Self::default() };
        rows.append_rows(ids, read_entries);
        rows
    }

    /// Copies `points`, in their own format.
    pub fn from_points(points: Points) -> Self {
        let read_entries = |row, entries: &mut _| points.read_entries(row, entries);
        Self::collect_rows(points.get_format(), points.columns(), 0..points.rows(), read_entries)
    }

    /// Returns a copy in `format`, which must be at least as wide.
    pub fn convert_format(&self, format: RowFormat) -> Self {
        let rows = self.as_points();
        Self::collect_rows(format, self.column_count, 0..rows.rows(), |row, entries| {
            rows.read_entries(row, entries)
        })
    }

    /// Appends `points`, which must have the same column count, and widens the format if they require it.
    pub fn extend_rows(&mut self, points: Points) {
        if points.get_format() > self.format {
            *self = self.convert_format(points.get_format());
        }
        self.append_rows(0..points.rows(), |row, entries| points.read_entries(row, entries));
    }

    fn append_rows<I>(
        &mut self,
        ids: impl IntoIterator<Item = I>,
        mut read_entries: impl FnMut(I, &mut Entries),
    ) {
        let mut entries = Entries::new();
        for id in ids {
            read_entries(id, &mut entries);
            match self.format {
                RowFormat::Bits => {
                    let start = self.bytes.len();
                    self.bytes.resize(start + self.column_count.div_ceil(8), 0);
                    for &(column, _) in &entries {
                        self.bytes[start + column as usize / 8] |= 0x80 >> (column % 8);
                    }
                    continue;
                }
                RowFormat::F32 => self.f32_values.extend(entries.iter().map(|entry| entry.1 as f32)),
                RowFormat::F64 => self.f64_values.extend(entries.iter().map(|entry| entry.1)),
            }
            self.columns.extend(entries.iter().map(|entry| entry.0));
            self.offsets.push(self.columns.len());
        }
    }

    /// Whether the columns of each row are strictly ascending. The offsets must be valid.
    pub fn is_canonical(&self) -> bool {
        self.offsets.windows(2).all(|range| self.columns[range[0]..range[1]].is_sorted_by(|a, b| a < b))
    }

    pub fn as_points(&self) -> Points<'_> {
        let csr_layout = RowLayout::Csr(&self.offsets, (&self.columns).into());
        let (layout, values) = match self.format {
            RowFormat::Bits => (RowLayout::Bits(&self.bytes), Values::F32(&[])),
            RowFormat::F32 => (csr_layout, Values::F32(&self.f32_values)),
            RowFormat::F64 => (csr_layout, Values::F64(&self.f64_values)),
        };
        Points { values, layout, column_count: self.column_count }
    }
}
