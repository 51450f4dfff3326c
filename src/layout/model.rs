//! A fitted layout.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::neighbors::NeighborIndex;
use super::rows::{BATCH_ROWS, DistinctRows, LayoutRows};
use crate::input::Embeddings;
use crate::metric::FittedMetric;

/// What the placement of new rows depends on, besides the rows and their coordinates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LayoutSettings {
    pub component_count: usize,
    pub neighbor_count: usize,
    pub is_approximate: bool,
    /// The rows that were optimized together. Later rows were appended, and do not attract new rows.
    pub fitted_count: usize,
}

/// The result of [`GraphLayout::fit`](crate::GraphLayout::fit). It holds a copy of the rows.
#[derive(Clone)]
pub struct Layout {
    pub(crate) embeddings: Embeddings<'static>,
    pub(crate) metric: FittedMetric,
    pub(crate) settings: LayoutSettings,
    pub(super) coordinates: Vec<f32>,
    /// Built by the first transform. The index is `None` if no row is valid.
    pub(super) search_cache: Arc<OnceLock<(DistinctRows, Option<NeighborIndex>)>>,
}

impl Layout {
    pub(crate) fn new(
        embeddings: Embeddings<'static>,
        metric: FittedMetric,
        settings: LayoutSettings,
        coordinates: Vec<f32>,
    ) -> Self {
        Self { embeddings, metric, settings, coordinates, search_cache: Arc::default() }
    }

    /// The position of each row, row-major. It is NaN for a row that is not finite, or is zero under cosine.
    pub fn coordinates(&self) -> &[f32] {
        &self.coordinates
    }

    /// The number of coordinates per row.
    pub fn n_components(&self) -> usize {
        self.settings.component_count
    }

    /// Whether the neighbor search was approximate.
    pub fn is_approximate(&self) -> bool {
        self.settings.is_approximate
    }

    pub(crate) fn get_rows(&self) -> LayoutRows<'_> {
        LayoutRows { embeddings: &self.embeddings, metric: &self.metric }
    }

    /// Returns whether every row is either all NaN in the layout, or has finite coordinates and finite
    /// transformed values. Searches and centers rely on this, so a loaded layout is checked.
    pub(crate) fn has_consistent_rows(&self) -> bool {
        if self.metric.sparse.is_some() {
            let (row_count, width) = (self.embeddings.rows(), self.n_components());
            let omitted =
                self.embeddings.with_range(0..row_count, |points| self.metric.validate_queries(points));
            let valid_rows = self.list_valid_rows(row_count);
            return omitted.is_ok_and(|omitted| omitted.list_included_rows(row_count) == valid_rows)
                && self
                    .coordinates
                    .chunks(width)
                    .all(|position| position.iter().all(|value| value.is_nan() == position[0].is_nan()));
        }
        let max_value = if self.metric.is_f64 { f64::MAX } else { f32::MAX.into() } / 4.0;
        let is_consistent = |values: &mut Vec<f64>, row: u32| {
            let nan_count = self.get_position(row).iter().filter(|value| value.is_nan()).count();
            nan_count == self.n_components() || {
                self.get_rows().write_rows(&[row], values, self.get_rows().dim());
                values.iter().fold(nan_count == 0, |is_valid, value| is_valid & (value.abs() <= max_value))
            }
        };
        let rows = (0..self.embeddings.rows() as u32).into_par_iter().with_min_len(BATCH_ROWS);
        rows.map_init(|| vec![0.0; self.get_rows().dim()], is_consistent).all(|is_valid| is_valid)
    }

    /// Lists those of the first `row_count` rows that have coordinates.
    pub(super) fn list_valid_rows(&self, row_count: usize) -> Vec<u32> {
        (0..row_count as u32).filter(|&row| !self.get_position(row)[0].is_nan()).collect()
    }

    pub(crate) fn get_position(&self, row: u32) -> &[f32] {
        &self.coordinates[row as usize * self.n_components()..][..self.n_components()]
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout")
            .field("rows", &self.embeddings.rows())
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
