//! A copy of the index with more rows. It reuses the codes, the PCA bases and the pivots.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::build::select_scales;
use super::storage::BruteForceIndex;
use crate::kernel::Float;
use crate::util::control::Control;
use crate::util::error::Result;

impl<T: Float> BruteForceIndex<T> {
    /// Returns an index of these rows and of `values`, which are transformed and row-major, and the source of
    /// each of its slots: a slot of `self`, or `self.len()` plus a row of `values`.
    ///
    /// Returns `None` if a new build is required, because a value exceeds the quantizer's range or there are
    /// too few pivots for the rows.
    pub fn extend_rows(&self, values: &[T], control: &Control) -> Result<Option<(Self, Vec<u32>)>> {
        let (old_count, new_count) = (self.len(), values.len() / self.kernel.dim);
        let max_magnitude = values.iter().fold(0.0, |max: f64, value| max.max_of(value.to_f64().abs()));
        let (max_value_scale, max_bound_scale) = select_scales::<T>(max_magnitude, self.kernel.norm);
        if self.quantizer.value_scale > max_value_scale
            || self.bound_scale > max_bound_scale
            || self.coarse_quantizer.needs_retraining(old_count + new_count)
        {
            return Ok(None);
        }
        control.begin_stage("index", 1)?;
        let (new_rows, blocks_per_row) = (self.pad_rows(values), self.blocks_per_row());
        let new_codes = self.quantizer.par_encode(new_count, control, |rows, output| {
            let blocks = &new_rows[rows.start * blocks_per_row..rows.end * blocks_per_row];
            self.quantizer.encode_rows(blocks.chunks(blocks_per_row), output);
        })?;
        let new_pca_codes: Vec<_> = self
            .pca_filters
            .par_iter()
            .map(|filter| filter.encode_queries(&self.quantizer, &new_rows))
            .collect();
        let (coarse_quantizer, sources) =
            self.coarse_quantizer.extend_cells(new_pca_codes.first().unwrap_or(&new_codes), new_count);
        let pca_filters = (self.pca_filters.iter().zip(&new_pca_codes))
            .map(|(filter, codes)| filter.with_codes(filter.codes.interleave(old_count, codes, &sources)))
            .collect();
        let get_position = |&source: &u32| *self.positions.get(source as usize).unwrap_or(&source);
        control.check_cancelled()?;
        let index = Self {
            kernel: self.kernel,
            rows: self.rows.par_iter().chain(&new_rows).copied().collect(),
            positions: sources.iter().map(get_position).collect(),
            quantizer: self.quantizer.clone(),
            codes: self.codes.interleave(old_count, &new_codes, &sources),
            pca_filters,
            coarse_quantizer,
            bound_scale: self.bound_scale,
            // The chunks have changed.
            chunk_bounds: OnceLock::new(),
        };
        control.advance(1).map(|()| Some((index, sources)))
    }
}
