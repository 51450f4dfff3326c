//! The int8 kernel for NEON with the dot product extension, which requires both operands to be signed.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::{cast, cast_ref};

use super::operands::{
    MicroTileSums, PAIR_BATCH, PackedPanels, PairIds, PairOperands, RowSums, split_rows, store_pair_sums,
};
use crate::kernel::{Block, as_flat};

/// The rows of one call to [`gemm_tile`].
pub const TILE_ROWS: usize = 8;

/// Adds to each lane of `total` the dot product of four codes. Stable Rust has no intrinsic for this.
#[inline]
#[target_feature(enable = "dotprod")]
fn accumulate_dot(mut total: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: `sdot` accesses only these registers, and the `dotprod` feature provides it.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) total, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    total
}

#[inline(always)]
fn split_quarters(block: &Block<u32>) -> &[int8x16_t; 4] {
    cast_ref(&block.0)
}

/// Multiplies a tile, four rows by one panel at a time, so that the accumulators fill half of the 32
/// registers. It subtracts the offset from the codes, and so needs no bias.
#[target_feature(enable = "dotprod")]
pub fn gemm_tile<const PANELS: usize>(
    rows: &[Block<u32>],
    panels: PackedPanels,
    sums: &mut [RowSums<PANELS>; TILE_ROWS],
) {
    let offset = vdupq_n_s8(panels.max_code as i8);
    for (rows, sums) in rows.chunks(rows.len() / 2).zip(sums.chunks_mut(4)) {
        let rows = split_rows::<_, 4>(as_flat(rows), panels.word_count);
        for panel_index in 0..PANELS {
            let mut totals = [[vdupq_n_s32(0); 4]; 4];
            for (word, block) in panels.split_panel(panel_index).0.iter().enumerate() {
                for (row, totals) in rows.iter().zip(&mut totals) {
                    let signed_codes = vsubq_s8(cast(vdupq_n_u32(row[word])), offset);
                    for (codes, total) in split_quarters(block).iter().zip(totals) {
                        *total = accumulate_dot(*total, signed_codes, *codes);
                    }
                }
            }
            for (sums, totals) in sums.iter_mut().zip(totals) {
                sums[panel_index].0 = cast(totals);
            }
        }
    }
}

/// Computes the dot products of the listed pairs, without the bias.
#[target_feature(enable = "dotprod")]
pub fn dot_pairs<const PANELS: usize>(
    operands: PairOperands,
    pair_ids: &[PairIds],
    sums: &mut MicroTileSums<PANELS>,
) {
    // Flipping the top bit subtracts 128 and makes an unsigned byte signed. A second product corrects for it.
    let sign_bit = vdupq_n_s8(i8::MIN);
    for batch in pair_ids {
        let (rows, mut totals) = (operands.get_rows(batch), [[vdupq_n_s32(0); 2]; PAIR_BATCH]);
        for block in 0..operands.blocks_per_row() {
            for ([left, right], [total, correction]) in rows.iter().zip(&mut totals) {
                for (&offset_codes, &codes) in
                    split_quarters(&left[block]).iter().zip(split_quarters(&right[block]))
                {
                    (*total, *correction) = (
                        accumulate_dot(*total, veorq_s8(offset_codes, sign_bit), codes),
                        accumulate_dot(*correction, sign_bit, codes),
                    );
                }
            }
        }
        store_pair_sums(
            batch,
            totals.map(|[total, correction]| vaddvq_s32(vsubq_s32(total, correction))),
            sums,
        );
    }
}
