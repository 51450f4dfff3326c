//! The index of one chunk.

use crate::engine::{Algorithm, SearchOptions, build_index};
use crate::index::Index;
use crate::input::Points;
use crate::kernel::{Float, LANES};
use crate::metric::{FittedMetric, RowTransform, Rows};
use crate::util::error::Result;

pub(crate) struct Shard<T: 'static> {
    /// The norm and the conversion of the fit's metric. It has no transform, because the rows are transformed.
    pub(super) metric: FittedMetric,
    /// Its permutation holds row ids. Searches that fill neighbor lists require consecutive ids.
    pub(super) index: Index<'static, T>,
    pub(super) first_row_id: u32,
    pub engine: Algorithm,
}

/// Transformed rows. A shard returns them in slot order, so that consecutive rows are spatially close.
#[derive(Clone, Copy)]
pub(crate) struct ShardRows<'a, T> {
    /// Row-major.
    pub values: &'a [T],
    pub row_ids: &'a [u32],
}

impl<'a, T> ShardRows<'a, T> {
    pub(super) fn find_min_row_id(&self) -> u32 {
        self.row_ids.iter().copied().min().unwrap_or(0)
    }

    /// Splits rows of `dim` columns into batches of one query per lane.
    pub(super) fn iter_batches(&self, dim: usize) -> impl Iterator<Item = Self> + use<'a, T> {
        let batches = self.values.chunks(LANES * dim).zip(self.row_ids.chunks(LANES));
        batches.map(|(values, row_ids)| Self { values, row_ids })
    }
}

impl<T: Float> Shard<T> {
    /// Indexes `rows`, which `metric` has transformed.
    pub fn new(rows: ShardRows<T>, metric: &FittedMetric, search_options: &SearchOptions) -> Result<Self> {
        let metric = FittedMetric { transform: RowTransform::Scale(1.0), ..metric.clone() };
        let source = Rows { points: Points::from_floats(rows.values, metric.kernel.dim), metric: &metric };
        let (mut index, engine) =
            build_index(source, (0..rows.row_ids.len() as u32).collect(), search_options)?;
        index.permutation.iter_mut().for_each(|row| *row = rows.row_ids[*row as usize]);
        Ok(Self { metric, index, first_row_id: rows.find_min_row_id(), engine })
    }

    pub fn dim(&self) -> usize {
        self.index.dim()
    }

    /// Returns the position of `row_id` among the consecutive row ids of this shard.
    pub(super) fn get_list_index(&self, row_id: u32) -> usize {
        (row_id - self.first_row_id) as usize
    }

    /// Returns the fields of the [`ShardRows`] whose row ids pass `is_selected`.
    pub fn gather_rows(&self, is_selected: impl Fn(u32) -> bool) -> (Vec<T>, Vec<u32>) {
        let (slots, row_ids): (Vec<u32>, Vec<u32>) = (0..)
            .zip(self.index.permutation.iter().copied())
            .filter(|&(_, row_id)| is_selected(row_id))
            .unzip();
        (self.index.gather_rows(&slots), row_ids)
    }
}
