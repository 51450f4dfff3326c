//! The data of the index, exact distances between its rows, and conversions between those and bounds.

use std::ops::Range;
use std::sync::OnceLock;

use super::chunk_bounds::ChunkLowerBounds;
use super::coarse_quantizer::CoarseQuantizer;
use super::pca::PcaFilter;
use super::quantizer::{Codes, Quantizer};
use super::tile::CHUNK_ROWS;
use crate::kernel::distance::GenericKernel;
use crate::kernel::margins::{
    CONVERSION_EPSILONS, MIN_BOUNDED_RDIST, MIN_THRESHOLD_RDIST, THRESHOLD_ERROR_FACTOR,
};
use crate::kernel::{Block, Float, Mask, Norm, Simd, as_flat_mut};

/// Transformed rows with their int8 codes, in slots that are ordered by a coarse quantizer.
pub(crate) struct BruteForceIndex<T> {
    pub kernel: GenericKernel,
    /// The rows in input order, each padded with zeros to whole blocks.
    pub(super) rows: Vec<Block<T>>,
    /// For each slot, the position of its row in `rows`.
    pub(super) positions: Vec<u32>,
    pub(super) quantizer: Quantizer<T>,
    /// In slot order, like the codes of `pca_filters`.
    pub(super) codes: Codes,
    /// At most two. The second has fewer components, and runs before the first on distant tiles.
    pub(super) pca_filters: Vec<PcaFilter>,
    pub(super) coarse_quantizer: CoarseQuantizer,
    /// The power of two that brings bounds into float32's range.
    pub(super) bound_scale: f64,
    pub(super) chunk_bounds: OnceLock<ChunkLowerBounds>,
}

impl<T: Float> BruteForceIndex<T> {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn chunk_count(&self) -> usize {
        self.len().div_ceil(CHUNK_ROWS)
    }

    pub(super) fn chunk_slots(&self, chunk: usize) -> Range<usize> {
        chunk * CHUNK_ROWS..self.len().min((chunk + 1) * CHUNK_ROWS)
    }

    pub(super) fn has_int8_filter(&self) -> bool {
        self.kernel.norm == Norm::SquaredL2
    }

    #[inline(always)]
    pub(super) fn blocks_per_row(&self) -> usize {
        self.quantizer.blocks_per_row()
    }

    #[inline(always)]
    pub fn row(&self, slot: usize) -> &[Block<T>] {
        &self.rows[self.positions[slot] as usize * self.blocks_per_row()..][..self.blocks_per_row()]
    }

    /// Makes later searches by indexed rows skip the chunks that `chunk_bounds` excludes. The bounds of any
    /// all-pairs search of this index are valid, so only the first are kept.
    pub fn set_chunk_bounds(&self, chunk_bounds: ChunkLowerBounds) {
        self.chunk_bounds.get_or_init(|| chunk_bounds);
    }

    /// Copies row-major `rows`, and pads each with zeros to whole blocks.
    pub(super) fn pad_rows(&self, rows: &[T]) -> Vec<Block<T>> {
        let dim = self.kernel.dim;
        let mut padded_rows = vec![Block::default(); rows.len() / dim * self.blocks_per_row()];
        for (padded_row, row) in padded_rows.chunks_mut(self.blocks_per_row()).zip(rows.chunks(dim)) {
            as_flat_mut(padded_row)[..dim].copy_from_slice(row);
        }
        padded_rows
    }

    /// Returns the exact reduced distance between two slots.
    #[inline(always)]
    pub fn compute_rdist<S: Simd>(&self, simd: S, slot: u32, other_slot: u32) -> T {
        self.kernel.compute_pair(simd, self.row(slot as usize), self.row(other_slot as usize))
    }

    /// Returns the exact reduced distance from `slot` to `get_slot(lane)`, for each lane of `lane_mask`.
    #[inline(always)]
    pub fn compute_rdists<S: Simd>(
        &self,
        simd: S,
        slot: usize,
        lane_mask: Mask,
        get_slot: impl Fn(usize) -> usize,
    ) -> Block<T> {
        self.kernel.compute_one_to_many(
            simd,
            self.row(slot),
            lane_mask,
            #[inline(always)]
            |lane| self.row(get_slot(lane)),
        )
    }

    /// Estimates how far the int8 bounds of `slot` lie below the true distances, in bound units.
    pub fn quantization_error(&self, slot: usize) -> f32 {
        if self.has_int8_filter() { 2.0 * self.codes.factors[slot].error } else { 0.0 }
    }

    /// Converts a reduced distance to bound units, rounding down. That is the distance under the Euclidean
    /// norm and the reduced distance under other norms, times a power of two.
    #[inline(always)]
    pub fn rdist_to_bound(&self, rdist: T) -> f32 {
        let value = if self.has_int8_filter() { rdist.to_f64().sqrt() } else { rdist.to_f64() };
        f32::from_bits(((value * self.bound_scale) as f32).to_bits().saturating_sub(1))
    }

    #[inline(always)]
    pub(super) fn rdists_to_bounds(&self, rdists: &Block<T>) -> Block<f32> {
        let mut bounds = Block::default();
        for (bound, rdist) in bounds.iter_mut().zip(rdists.0) {
            *bound = self.rdist_to_bound(rdist);
        }
        bounds
    }

    /// Returns a lower bound on the exact reduced distance of a pair with this `lower_bound`.
    #[inline(always)]
    pub fn bound_to_min_rdist(&self, lower_bound: f32) -> T {
        let value = f64::from(lower_bound) / self.bound_scale;
        // The int8 filter bounds the true distance, and rounding can put the computed one below that.
        let rdist = if self.has_int8_filter() { value * value * (1.0 - self.rdist_error()) } else { value };
        if rdist < MIN_BOUNDED_RDIST * T::MIN_POSITIVE {
            T::ZERO
        } else {
            T::from_f64(rdist * (1.0 - CONVERSION_EPSILONS * T::EPSILON))
        }
    }

    /// Returns a threshold whose [`bound_to_min_rdist`](Self::bound_to_min_rdist) is at least `rdist`.
    #[inline(always)]
    pub fn rdist_to_threshold(&self, rdist: T) -> f32 {
        if rdist == T::ZERO {
            return 0.0;
        }
        let rdist = rdist.to_f64().max(MIN_THRESHOLD_RDIST * T::MIN_POSITIVE)
            * (1.0 + THRESHOLD_ERROR_FACTOR * self.rdist_error());
        let value = if self.has_int8_filter() { rdist.sqrt() } else { rdist };
        ((value * self.bound_scale) as f32).next_up()
    }

    /// The maximum relative rounding error of an exact reduced distance.
    #[inline(always)]
    fn rdist_error(&self) -> f64 {
        self.kernel.norm.max_relative_error::<T>(self.kernel.dim)
    }
}
