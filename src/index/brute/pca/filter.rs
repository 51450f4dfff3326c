//! Projection and quantization of rows for the PCA filter, with the error of both.

use super::basis::{PcaBasis, fit_bases};
use crate::index::brute::quantizer::{Codes, CodesMut, Quantizer};
use crate::kernel::margins::{MAX_SQUARED_NORM, PCA_RESIDUAL_ERROR_FACTOR, bound_projection_error};
use crate::kernel::sgemm::{dot, gemm};
use crate::kernel::{Block, Float, LANES, as_flat, as_flat_mut, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

pub(crate) struct PcaFilter {
    encoder: PcaEncoder,
    /// The codes of the projected rows of the index.
    pub codes: Codes,
}

#[derive(Clone)]
struct PcaEncoder {
    basis: PcaBasis,
    quantizer: Quantizer<f32>,
}

impl PcaFilter {
    /// Builds the filters that are expected to save time on `rows`, in descending order of component count.
    /// `row_quantizer` centers and scales the rows.
    pub fn build_all<T: Float>(
        row_quantizer: &Quantizer<T>,
        rows: &[Block<T>],
        control: &Control,
    ) -> Result<Vec<Self>> {
        let blocks_per_row = row_quantizer.blocks_per_row();
        let build_filter = |basis: PcaBasis| {
            let mut center = vec![Block::default(); basis.component_count / LANES];
            as_flat_mut(&mut center)[basis.component_count - 1] = basis.residual_norm.unwrap_or(0.0);
            let word_count = basis.component_count / 4;
            let quantizer = Quantizer { center, value_scale: 1.0, kernel: row_quantizer.kernel, word_count };
            let encoder = PcaEncoder { basis, quantizer };
            let codes =
                encoder.quantizer.par_encode(rows.len() / blocks_per_row, control, |range, output| {
                    encoder.encode_rows(
                        row_quantizer,
                        &rows[range.start * blocks_per_row..range.end * blocks_per_row],
                        output,
                    );
                })?;
            Ok(Self { encoder, codes })
        };
        fit_bases(row_quantizer, rows, control)?.into_iter().map(build_filter).collect()
    }

    /// Returns the same filter for the rows that have `codes`.
    pub fn with_codes(&self, codes: Codes) -> Self {
        Self { encoder: self.encoder.clone(), codes }
    }

    /// Projects and quantizes external `rows`, which are padded to whole blocks.
    pub fn encode_queries<T: Float>(&self, row_quantizer: &Quantizer<T>, rows: &[Block<T>]) -> Codes {
        let row_count = rows.len() / row_quantizer.blocks_per_row();
        self.encoder
            .quantizer
            .encode_with(row_count, |output| self.encoder.encode_rows(row_quantizer, rows, output))
    }

    /// Returns the component count, and whether the last component is the residual norm.
    #[cfg(test)]
    pub fn get_configuration(&self) -> (usize, bool) {
        (self.encoder.basis.component_count, self.encoder.basis.residual_norm.is_some())
    }
}

impl PcaEncoder {
    /// Projects and quantizes `rows`. Each row's error includes the rounding error of its projection.
    fn encode_rows<T: Float>(
        &self,
        row_quantizer: &Quantizer<T>,
        rows: &[Block<T>],
        (blocks, factors): CodesMut,
    ) {
        let (blocks_per_row, component_count) = (row_quantizer.blocks_per_row(), self.basis.component_count);
        let mut centered = vec![Block::default(); rows.len()];
        with_simd!(simd => for (row, output) in rows.chunks(blocks_per_row).zip(centered.chunks_mut(blocks_per_row)) {
            row_quantizer.center_row(simd, row, output);
        });
        let mut projected = vec![Block::default(); rows.len() / blocks_per_row * component_count / LANES];
        gemm(as_flat(&centered), &self.basis.weights, component_count, &mut projected);
        let relative_error = bound_projection_error(blocks_per_row * LANES, component_count);
        let finish_projection = |(row, projected): (&[f32], &mut [f32])| {
            let squared_norm = dot(row, row);
            let residual_error = self.basis.residual_norm.map_or(0.0, |_| {
                write_residual_norm(
                    projected,
                    squared_norm,
                    PCA_RESIDUAL_ERROR_FACTOR * relative_error * squared_norm,
                )
            });
            if squared_norm < MAX_SQUARED_NORM {
                relative_error * squared_norm.sqrt() + residual_error
            } else {
                f32::INFINITY
            }
        };
        let projections = as_flat_mut(&mut projected).chunks_mut(component_count);
        let errors: Vec<f32> = as_flat(&centered)
            .chunks(blocks_per_row * LANES)
            .zip(projections)
            .map(finish_projection)
            .collect();
        self.quantizer.encode_rows(projected.chunks(component_count / LANES), (blocks, factors));
        for (factors, error) in factors.iter_mut().zip(errors) {
            *factors = factors.with_error(factors.error + error);
        }
    }
}

/// Writes the norm of the part of a row that the projection omits to the last component, and returns a bound
/// on its error. `squared_error` bounds the error of its square.
///
/// Distances remain lower bounds, because the norms of two residuals differ by at most their distance.
fn write_residual_norm(projected: &mut [f32], squared_norm: f32, squared_error: f32) -> f32 {
    let squared_residual = (squared_norm - dot(projected, projected)).max(0.0);
    projected[projected.len() - 1] = squared_residual.sqrt();
    // |√a - √b| = |a - b| / (√a + √b), which is also at most √|a - b|.
    let min_root_sum = squared_residual.sqrt() + (squared_residual - squared_error).max(0.0).sqrt();
    squared_error / min_root_sum.max(squared_error.sqrt()).max(f32::MIN_POSITIVE)
}
