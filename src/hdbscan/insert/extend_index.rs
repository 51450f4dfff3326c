//! An index of a model's stored rows and of new rows.

use rayon::prelude::*;

use crate::engine::{Algorithm, AnyIndex, SearchOptions, build_index_from_values, with_index};
use crate::index::Index;
use crate::input::Points;
use crate::kernel::Float;
use crate::metric::{FittedMetric, Metric, Rows};
use crate::util::error::Result;

/// An index is extended by at most this fraction of its rows. More rows gain from pivots and PCA bases of
/// their own.
const MAX_EXTENSION_FRACTION: f64 = 0.25;
/// The values that one task copies.
const TASK_VALUES: usize = 1 << 16;

/// The stored rows of a model, and the rows to add.
pub(super) struct IndexExtension<'a> {
    pub old_metric: &'a FittedMetric,
    pub old_index: &'a AnyIndex<'static>,
    pub old_engine: Algorithm,
    /// The new rows, under the metric of the result.
    pub new_rows: Rows<'a>,
    /// The rows of `new_rows` that are not omitted.
    pub included_rows: &'a [u32],
    /// The input row id of the first new row.
    pub first_row_id: u32,
    pub options: &'a SearchOptions,
}

impl IndexExtension<'_> {
    /// Whether the stored rows keep their values, and hence their distances.
    pub fn preserves_rows(&self) -> bool {
        let (old, new) = (self.old_metric, self.new_rows.metric);
        (old.is_f64, old.scale_factor()) == (new.is_f64, new.scale_factor())
    }

    /// Returns the index of all rows, and its algorithm.
    pub fn build_index(&self) -> Result<(AnyIndex<'static>, Algorithm)> {
        let wrap_f32 = |(index, algorithm)| (AnyIndex::F32(index), algorithm);
        let wrap_f64 = |(index, algorithm)| (AnyIndex::F64(index), algorithm);
        match (self.old_index, self.new_rows.metric.is_f64) {
            (AnyIndex::F32(index), false) => self.extend_or_rebuild(index).map(wrap_f32),
            (AnyIndex::F64(index), true) => self.extend_or_rebuild(index).map(wrap_f64),
            (AnyIndex::F32(index), true) => self.rebuild(index).map(wrap_f64),
            (AnyIndex::F64(index), false) => self.rebuild(index).map(wrap_f32),
        }
    }

    fn extend_or_rebuild<T: Float>(&self, old_index: &Index<T>) -> Result<(Index<'static, T>, Algorithm)> {
        let is_small = self.included_rows.len() as f64 <= MAX_EXTENSION_FRACTION * old_index.len() as f64;
        if self.old_engine == Algorithm::Brute && self.preserves_rows() && is_small {
            let mut values = vec![T::ZERO; self.included_rows.len() * old_index.dim()];
            self.write_new_rows(&mut values)?;
            let row_ids: Vec<u32> = self.iter_new_row_ids().collect();
            if let Some(index) = old_index.extend_rows(&values, &row_ids, &self.options.control)? {
                return Ok((index, self.old_engine));
            }
        }
        self.rebuild(old_index)
    }

    /// Builds a new index from a copy of all rows.
    fn rebuild<Old: Float, T: Float>(
        &self,
        old_index: &Index<Old>,
    ) -> Result<(Index<'static, T>, Algorithm)> {
        let (metric, dim) = (self.new_rows.metric, old_index.dim());
        let mut slots: Vec<u32> = (0..old_index.len() as u32).collect();
        // Slot order is faster to read, but an approximate result depends on the order of the rows.
        if self.options.algorithm == Algorithm::NnDescent {
            slots.par_sort_unstable_by_key(|&slot| old_index.permutation[slot as usize]);
        }
        let mut values = vec![T::ZERO; (slots.len() + self.included_rows.len()) * dim];
        let (old_values, new_values) = values.split_at_mut(slots.len() * dim);
        // Both factors are powers of two, so the first product is the input's value, exactly.
        let (inverse_factor, factor) = (1.0 / self.old_metric.scale_factor(), metric.scale_factor());
        let task_rows = TASK_VALUES.div_ceil(dim);
        old_values.par_chunks_mut(task_rows * dim).zip(slots.par_chunks(task_rows)).for_each(
            |(output, slots)| {
                for (output, value) in output.iter_mut().zip(old_index.gather_rows(slots)) {
                    *output = T::from_f64(value.to_f64() * inverse_factor * factor);
                }
            },
        );
        self.write_new_rows(new_values)?;

        let old_row_ids = slots.into_iter().map(|slot| old_index.permutation[slot as usize]);
        let row_ids: Vec<u32> = old_row_ids.chain(self.iter_new_row_ids()).collect();
        let (mut index, algorithm) = build_index_from_values(&values, metric, self.options)?;
        index.permutation.iter_mut().for_each(|row| *row = row_ids[*row as usize]);
        Ok((index, algorithm))
    }

    /// Writes the transforms of the included new rows to `output`, in row-major order.
    fn write_new_rows<T: Float>(&self, output: &mut [T]) -> Result<()> {
        let dim = self.new_rows.metric.kernel.dim;
        let task_rows = TASK_VALUES.div_ceil(dim);
        let tasks = output.par_chunks_mut(task_rows * dim).zip(self.included_rows.par_chunks(task_rows));
        tasks.try_for_each(|(output, rows)| {
            self.new_rows.write_rows(rows, output, dim);
            self.new_rows.metric.check_transformed_range(output)?;
            self.options.control.check_cancelled()
        })
    }

    fn iter_new_row_ids(&self) -> impl Iterator<Item = u32> {
        self.included_rows.iter().map(|row| self.first_row_id + row)
    }
}

/// Returns the minimum nonzero and the maximum magnitude of the rows of `index`.
pub(super) fn scan_stored_rows(index: &AnyIndex) -> Result<[f64; 2]> {
    with_index!(index, index => {
        let slots: Vec<u32> = (0..index.len() as u32).collect();
        let scan_slots = |slots| {
            let values = index.gather_rows(slots);
            Ok(FittedMetric::scan_rows(&Metric::Euclidean, Points::from_floats(&values, index.dim()))?.1)
        };
        let ranges = slots.par_chunks(TASK_VALUES.div_ceil(index.dim())).map(scan_slots);
        ranges.try_reduce(|| [f64::INFINITY, 0.0], |a, b| Ok([a[0].min(b[0]), a[1].max(b[1])]))
    })
}
