//! Queries that are given as distances to the indexed rows.

use crate::input::Data;
use crate::kernel::margins::MATRIX_TOLERANCE;
use crate::util::error::{Error, Result};

/// A finite distance from a query, and the slot of the fitted row at that distance.
pub(crate) type SlotDistance = (f64, u32);

/// A dense or sparse matrix with a row per query and a column per fitted row.
pub(crate) struct PrecomputedQueries<'a> {
    data: Data<'a>,
    /// The slot of each column, or `u32::MAX` if its row is excluded.
    slots: Vec<u32>,
}

impl<'a> PrecomputedQueries<'a> {
    pub fn new(slots: Vec<u32>, data: Data<'a>) -> Result<Self> {
        let column_count = match data {
            Data::Points(matrix) => matrix.check_distance_matrix().map(|()| matrix.columns())?,
            Data::Graph(graph) => graph.column_count,
        };
        if column_count != slots.len() {
            return Err(Error::Data(format!(
                "the distances are precomputed, so new rows need {} columns, one distance \
                 per fitted row, but have {column_count}",
                slots.len()
            )));
        }
        Ok(Self { data, slots })
    }

    /// Replaces `neighbors` by the finite distances of query `row`. Negative rounding errors become 0.
    pub fn read_row(&self, row: u32, neighbors: &mut Vec<SlotDistance>) -> Result<()> {
        let row = row as usize;
        neighbors.clear();
        match self.data {
            Data::Points(matrix) => neighbors.extend(matrix.iter_row(row).zip(self.slots.iter().copied())),
            Data::Graph(graph) => neighbors.extend(
                (graph.offsets[row]..graph.offsets[row + 1])
                    .map(|entry| (graph.distances.get(entry), self.slots[graph.neighbors[entry] as usize])),
            ),
        }
        neighbors.retain(|&(distance, slot)| slot != u32::MAX && distance != f64::INFINITY);
        let min_valid_distance =
            -MATRIX_TOLERANCE * neighbors.iter().fold(0.0, |max, entry| entry.0.max(max));
        for (distance, _) in neighbors.iter_mut().filter(|entry| entry.0.is_nan() || entry.0 <= 0.0) {
            if distance.is_nan() || *distance < min_valid_distance {
                return Err(Error::Data(format!(
                    "precomputed distances must not be NaN or negative, but row {row} has {distance}"
                )));
            }
            *distance = 0.0;
        }
        Ok(())
    }
}
