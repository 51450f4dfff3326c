//! The int8 kernels for AVX-512 VNNI, AVX-VNNI and AVX2.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use super::operands::{
    MicroTileSums, PAIR_BATCH, PackedPanels, PairIds, PairOperands, RowSums, split_rows, store_pair_sums,
};
use crate::kernel::{Block, LANES, as_flat};

/// The rows of one call to `gemm_tile`. With two panels, their accumulators fill half of AVX-512's registers.
pub const TILE_ROWS: usize = 8;

/// Returns the horizontal sum of each vector.
#[inline]
#[target_feature(enable = "avx2")]
fn reduce_sums([a, b, c, d]: [__m256i; PAIR_BATCH]) -> [i32; PAIR_BATCH] {
    let add_interleaved = |a, b| _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (left, right) = (add_interleaved(a, b), add_interleaved(c, d));
    let [low, high]: [__m128i; 2] =
        cast(_mm256_add_epi32(_mm256_unpacklo_epi64(left, right), _mm256_unpackhi_epi64(left, right)));
    cast(_mm_add_epi32(low, high))
}

pub mod avx512_vnni {
    use crate::kernel::int8::x86::*;

    /// Multiplies a tile with all accumulators in registers.
    #[target_feature(enable = "avx512f,avx512vnni")]
    pub fn gemm_tile<const PANELS: usize>(
        rows: &[Block<u32>],
        panels: PackedPanels,
        sums: &mut [RowSums<PANELS>; TILE_ROWS],
    ) {
        let (word_count, rows) =
            (panels.word_count, split_rows::<_, TILE_ROWS>(as_flat(rows), panels.word_count));
        let panels: [_; PANELS] = std::array::from_fn(|panel_index| panels.split_panel(panel_index));
        let mut totals = [panels.map(|(_, biases)| cast(biases[0].0)); TILE_ROWS];
        for word in 0..word_count {
            for (row, totals) in rows.iter().zip(&mut totals) {
                let offset_codes = _mm512_set1_epi32(row[word] as i32);
                for ((panel, _), total) in panels.iter().zip(totals) {
                    *total = _mm512_dpbusd_epi32(*total, offset_codes, cast(panel[word].0));
                }
            }
        }
        for (sum, total) in sums.as_flattened_mut().iter_mut().zip(totals.as_flattened()) {
            sum.0 = cast::<__m512i, _>(*total);
        }
    }

    /// Computes the dot products of the listed pairs, without the bias.
    #[target_feature(enable = "avx512bw,avx512vnni")]
    pub fn dot_pairs<const PANELS: usize>(
        operands: PairOperands,
        pair_ids: &[PairIds],
        sums: &mut MicroTileSums<PANELS>,
    ) {
        for batch in pair_ids {
            let (rows, mut totals) = (operands.get_rows(batch), [_mm512_setzero_si512(); PAIR_BATCH]);
            for block in 0..operands.blocks_per_row() {
                for ([left, right], total) in rows.iter().zip(&mut totals) {
                    *total = _mm512_dpbusd_epi32(*total, cast(left[block].0), cast(right[block].0));
                }
            }
            let mut halves = [_mm256_setzero_si256(); PAIR_BATCH];
            for (half, total) in halves.iter_mut().zip(totals) {
                *half =
                    _mm256_add_epi32(_mm512_castsi512_si256(total), _mm512_extracti64x4_epi64::<1>(total));
            }
            store_pair_sums(batch, reduce_sums(halves), sums);
        }
    }
}

/// Defines a kernel on 256-bit vectors. `$accumulate_dot` adds to each lane the dot product of four codes.
macro_rules! define_256_bit_kernel {
    ($module:ident, $features:literal, |$total:ident, $offset_codes:ident, $codes:ident| $accumulate_dot:expr) => {
        pub mod $module {
            use crate::kernel::int8::x86::*;

            /// Multiplies a tile, four rows by one panel at a time, so that the accumulators fill half of the
            /// sixteen registers.
            #[target_feature(enable = $features)]
            pub fn gemm_tile<const PANELS: usize>(
                rows: &[Block<u32>],
                panels: PackedPanels,
                sums: &mut [RowSums<PANELS>; TILE_ROWS],
            ) {
                for (rows, sums) in rows.chunks(rows.len() / 2).zip(sums.chunks_mut(4)) {
                    let rows = split_rows::<_, 4>(as_flat(rows), panels.word_count);
                    for panel_index in 0..PANELS {
                        let (panel, biases) = panels.split_panel(panel_index);
                        let mut totals = [cast::<_, [__m256i; 2]>(biases[0].0); 4];
                        for (word, block) in panel.iter().enumerate() {
                            for (row, totals) in rows.iter().zip(&mut totals) {
                                let $offset_codes = _mm256_set1_epi32(row[word] as i32);
                                for (half, total) in split_halves(block).iter().zip(totals) {
                                    let ($total, $codes) = (*total, cast(*half));
                                    *total = $accumulate_dot;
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
            #[target_feature(enable = $features)]
            pub fn dot_pairs<const PANELS: usize>(
                operands: PairOperands,
                pair_ids: &[PairIds],
                sums: &mut MicroTileSums<PANELS>,
            ) {
                for batch in pair_ids {
                    let (rows, mut totals) = (operands.get_rows(batch), [_mm256_setzero_si256(); PAIR_BATCH]);
                    for block in 0..operands.blocks_per_row() {
                        for ([left, right], total) in rows.iter().zip(&mut totals) {
                            for (left, right) in
                                split_halves(&left[block]).iter().zip(split_halves(&right[block]))
                            {
                                let ($total, $offset_codes, $codes) = (*total, cast(*left), cast(*right));
                                *total = $accumulate_dot;
                            }
                        }
                    }
                    store_pair_sums(batch, reduce_sums(totals), sums);
                }
            }
        }
    };
}
define_256_bit_kernel!(avx_vnni, "avx2,avxvnni", |total, offset_codes, codes| _mm256_dpbusd_avx_epi32(
    total,
    offset_codes,
    codes
));
// `vpmaddubsw` saturates unless the codes are within `MAX_CODE_AVX2`.
define_256_bit_kernel!(avx2, "avx2", |total, offset_codes, codes| {
    _mm256_add_epi32(
        total,
        _mm256_madd_epi16(_mm256_maddubs_epi16(offset_codes, codes), _mm256_set1_epi16(1)),
    )
});

/// Multiplies a tile with 16-bit accumulators that are widened once per block of words, which saves half of
/// the multiplications of [`avx2::gemm_tile`]. Partial sums may wrap: the result is exact modulo 2¹⁶, and
/// `MAX_GROUP_NORM` keeps it within 16 bits.
#[target_feature(enable = "avx2")]
pub fn gemm_tile_i16<const PANELS: usize>(
    rows: &[Block<u32>],
    panels: PackedPanels,
    sums: &mut [RowSums<PANELS>; TILE_ROWS],
) {
    let blocks_per_row = rows.len() / TILE_ROWS;
    *sums = [[Block::default(); PANELS]; TILE_ROWS];
    for (rows, sums) in rows.chunks(4 * blocks_per_row).zip(sums.as_chunks_mut::<4>().0) {
        let rows = split_rows::<_, 4>(rows, blocks_per_row);
        for panel_index in 0..PANELS {
            let (panel, biases) = panels.split_panel(panel_index);
            for ((block, panel), bias) in (0..blocks_per_row).zip(panel.chunks(LANES)).zip(&biases[1..]) {
                let mut totals = [cast::<_, [__m256i; 2]>(bias.0); 4];
                for (word, codes) in (0..LANES).zip(panel) {
                    for (row, totals) in rows.iter().zip(&mut totals) {
                        let offset_codes = _mm256_set1_epi32(row[block][word] as i32);
                        for (half, total) in split_halves(codes).iter().zip(totals) {
                            *total =
                                _mm256_add_epi16(*total, _mm256_maddubs_epi16(offset_codes, cast(*half)));
                        }
                    }
                }
                for (sums, totals) in sums.iter_mut().zip(totals) {
                    let mut sums_i32: [__m256i; 2] = cast(sums[panel_index].0);
                    for (sums_i32, total) in sums_i32.iter_mut().zip(totals) {
                        *sums_i32 =
                            _mm256_add_epi32(*sums_i32, _mm256_madd_epi16(total, _mm256_set1_epi16(1)));
                    }
                    sums[panel_index].0 = cast(sums_i32);
                }
            }
        }
    }
}

#[inline(always)]
fn split_halves(block: &Block<u32>) -> &[[u32; 8]; 2] {
    cast_ref(&block.0)
}
