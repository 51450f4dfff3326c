//! The int8 kernel for any CPU.

use fearless_simd::{i16x32, i32x16, prelude::*, u32x16};

use super::operands::{
    MicroTileSums, PAIR_BATCH, PackedPanels, PairIds, PairOperands, RowSums, split_rows, store_pair_sums,
};
use crate::kernel::{Block, LANES, as_flat, with_simd};

/// The rows of one call to [`gemm_tile`].
pub const TILE_ROWS: usize = 8;

/// Adds to each lane of `total` the dot product of four codes. A signed code times an unsigned one fits 16
/// bits, so even and odd bytes are multiplied separately in 16-bit lanes, and only the products are widened.
#[inline(always)]
fn accumulate_dot<S: Simd>(mut total: i32x16<S>, offset_codes: u32x16<S>, codes: i16x32<S>) -> i32x16<S> {
    for (codes, offset_codes) in [((codes << 8) >> 8, offset_codes), (codes >> 8, offset_codes >> 8)] {
        let offset_codes: i16x32<S> = (offset_codes & 0x00ff_00ff).bitcast();
        let products: i32x16<S> = (codes * offset_codes).bitcast();
        total += ((products << 16) >> 16) + (products >> 16);
    }
    total
}

/// Multiplies a tile, one row by one panel at a time.
pub fn gemm_tile<const PANELS: usize>(
    rows: &[Block<u32>],
    panels: PackedPanels,
    sums: &mut [RowSums<PANELS>; TILE_ROWS],
) {
    with_simd!(simd => for (row, sums) in split_rows::<_, TILE_ROWS>(as_flat(rows), panels.word_count).iter().zip(sums) {
        for (panel_index, sum) in sums.iter_mut().enumerate() {
            let (panel, biases) = panels.split_panel(panel_index);
            let mut total = u32x16::load_array_ref(simd, &biases[0]).bitcast();
            for (&word, block) in row.iter().zip(panel) {
                total = accumulate_dot(total, u32x16::splat(simd, word), u32x16::load_array_ref(simd, block).bitcast());
            }
            total.store_slice(&mut sum[..LANES]);
        }
    })
}

/// Computes the dot products of the listed pairs, without the bias.
pub fn dot_pairs<const PANELS: usize>(
    operands: PairOperands,
    pair_ids: &[PairIds],
    sums: &mut MicroTileSums<PANELS>,
) {
    with_simd!(simd => for batch in pair_ids {
        let mut totals = [0; PAIR_BATCH];
        for ([left, right], sum) in operands.get_rows(batch).into_iter().zip(&mut totals) {
            let mut total = i32x16::splat(simd, 0);
            for (left, right) in left.iter().zip(right) {
                total = accumulate_dot(total, u32x16::load_array_ref(simd, left), u32x16::load_array_ref(simd, right).bitcast());
            }
            *sum = total.as_slice().iter().sum();
        }
        store_pair_sums(batch, totals, sums);
    })
}
