//! The rows of a model that has an inverted index. It stores them untransformed, so they can be fitted again.

use super::model::Model;
use crate::engine::with_index;
use crate::hierarchy::NONE;
use crate::index::InvertedIndex;
use crate::input::{Entries, OwnedRows, RowFormat};
use crate::metric::Omission;
use crate::util::error::Result;

impl Model {
    pub fn get_inverted_index(&self) -> Option<&InvertedIndex> {
        with_index!(&self.features.as_deref()?.1, index => index.as_inverted())
    }

    /// Writes input row `row`, whose slot is `slot`. If that is [`NONE`], the row must have weight 0.
    pub(super) fn read_fitted_entries(
        &self,
        index: &InvertedIndex,
        row: u32,
        slot: u32,
        entries: &mut Entries,
    ) {
        if slot == NONE {
            let position = self.zero_weight_rows.rows.partition_point(|&other| other < row);
            index.metric.read_entries(self.zero_weight_rows.sparse_rows.as_points(), position, entries);
        } else {
            index.read_entries(slot as usize, entries);
        }
    }

    /// See [`Clustering::rows`](crate::Clustering::rows).
    pub(super) fn expand_sparse_rows(&self, index: &InvertedIndex) -> Result<Vec<f64>> {
        let (column_count, slots) = (index.metric.column_count, self.spanning_tree.compute_row_slots());
        index.metric.check_dense_memory(slots.len())?;
        let mut values = vec![f64::NAN; slots.len() * column_count];
        for ((row, slot), output) in (0..).zip(slots).zip(values.chunks_mut(column_count)) {
            if slot != NONE || self.zero_weight_rows.rows.binary_search(&row).is_ok() {
                let mut entries = Entries::new();
                self.read_fitted_entries(index, row, slot, &mut entries);
                output.copy_from_slice(&index.metric.expand_entries(entries));
            }
        }
        Ok(values)
    }

    /// Copies all input rows, or returns `None` unless the model has an inverted index. A row that its values
    /// excluded becomes one that is excluded for the same reason, so a fit on the copy has the same result.
    pub fn export_sparse_rows(&self) -> Option<OwnedRows> {
        let (index, omitted) = (self.get_inverted_index()?, &self.spanning_tree.omitted.0);
        let min_format = if omitted.is_empty() { RowFormat::Bits } else { RowFormat::F32 };
        let format = index.metric.format.max(min_format).max(self.zero_weight_rows.sparse_rows.format);
        let mut omitted = omitted.iter().peekable();
        let read_entries = |(row, slot): (u32, u32), entries: &mut Entries| match omitted
            .next_if(|entry| entry.0 == row)
            .map(|entry| entry.1)
        {
            Some(Omission::Nan) => *entries = vec![(0, f64::NAN)],
            Some(Omission::Infinite) => *entries = vec![(0, f64::INFINITY)],
            Some(Omission::ZeroNorm) => entries.clear(),
            Some(Omission::ZeroWeight) | None => self.read_fitted_entries(index, row, slot, entries),
        };
        let slots = (0..).zip(self.spanning_tree.compute_row_slots());
        Some(OwnedRows::collect_rows(format, index.metric.column_count, slots, read_entries))
    }
}
