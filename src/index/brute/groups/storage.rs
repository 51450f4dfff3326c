//! The residual codes of the groups.

use rayon::prelude::*;

use crate::index::brute::quantizer::{Codes, Quantizer, RowFactors};
use crate::index::brute::storage::BruteForceIndex;
use crate::kernel::margins::OFFSET_ROUNDING_MARGIN;
use crate::kernel::{Block, Float, as_flat, as_flat_mut};
use crate::util::control::Control;
use crate::util::error::Result;

/// Smaller parts have tighter bounds, and each costs one exact distance per query. The scores of a part stay
/// in the L1 cache.
pub(super) const MAX_PART_ROWS: usize = 128;

/// Groups of the rows of a [`BruteForceIndex`], each divided into parts. Use it with that index only.
pub(crate) struct RowGroups<T> {
    pub(super) groups: Vec<Vec<Part<T>>>,
}

pub(super) struct Part<T> {
    pub slots: Vec<u32>,
    /// The mean of the rows, padded like them.
    pub center: Vec<Block<T>>,
    /// The codes of each row minus `center`.
    pub codes: Codes,
    pub factors: Vec<ScoreFactors>,
}

/// The values of one row that turn a dot product of codes into a score, in bound units.
#[derive(Clone, Copy)]
pub(super) struct ScoreFactors {
    /// Rounded down. It is 0 for a query.
    pub offset: f32,
    pub scale: f32,
    /// An upper bound on the norm of the centered row, and on that of its quantized value.
    pub max_norm: f32,
    pub error: f32,
}

impl ScoreFactors {
    pub fn new(factors: &RowFactors, offset: f32) -> Self {
        Self { offset, scale: factors.scale, max_norm: factors.bound_norm(), error: factors.error }
    }
}

impl<T: Float> RowGroups<T> {
    /// Encodes the rows of `index` in each list of `group_slots`. Ascending slots make compact parts. Returns
    /// `None` unless the norm is Euclidean.
    pub fn new(
        index: &BruteForceIndex<T>,
        group_slots: &[Vec<u32>],
        control: &Control,
    ) -> Result<Option<Self>> {
        let encode_group = |slots: &Vec<u32>| {
            let part_size = slots.len().div_ceil(slots.len().div_ceil(MAX_PART_ROWS).max(1)).max(1);
            let encode_part = |slots| control.check_cancelled().map(|()| Part::new(index, slots));
            slots.par_chunks(part_size).map(encode_part).collect()
        };
        let encode_groups =
            || Ok(Self { groups: group_slots.par_iter().map(encode_group).collect::<Result<_>>()? });
        index.has_int8_filter().then(encode_groups).transpose()
    }
}

impl<T: Float> Part<T> {
    fn new(index: &BruteForceIndex<T>, slots: &[u32]) -> Self {
        let rows = slots.iter().map(|&slot| index.row(slot as usize));
        let mut sums = vec![0.0; as_flat(&index.quantizer.center).len()];
        for row in rows.clone() {
            sums.iter_mut().zip(as_flat(row)).for_each(|(sum, value)| *sum += value.to_f64());
        }
        let mut center = vec![Block::default(); index.blocks_per_row()];
        for (mean, sum) in as_flat_mut(&mut center).iter_mut().zip(sums) {
            *mean = T::from_f64(sum / slots.len() as f64);
        }
        let quantizer = Quantizer { center, ..index.quantizer };
        let codes = quantizer.encode_with(slots.len(), |output| quantizer.encode_rows(rows.clone(), output));
        let factors = (rows.zip(&codes.factors))
            .map(|(row, factors)| {
                ScoreFactors::new(factors, compute_offset(&index.quantizer, &quantizer.center, row))
            })
            .collect();
        Self { slots: slots.to_vec(), center: quantizer.center, codes, factors }
    }
}

/// Returns a lower bound on the offset of `row` in a part with this `center`, in squared bound units.
fn compute_offset<T: Float>(quantizer: &Quantizer<T>, center: &[Block<T>], row: &[Block<T>]) -> f32 {
    let mut sums = Block::splat(0.0);
    for ((row, center), origin) in row.iter().zip(center).zip(&quantizer.center) {
        for (lane, sum) in sums.iter_mut().enumerate() {
            let subtract =
                |a: &Block<T>, b: &Block<T>| (a[lane].to_f64() - b[lane].to_f64()) * quantizer.value_scale;
            let residual = subtract(row, center);
            let (square, product) = (residual * residual, 2.0 * subtract(center, origin) * residual);
            *sum += square + product - OFFSET_ROUNDING_MARGIN * (square + product.abs());
        }
    }
    sums.iter().sum::<f64>() as f32
}
