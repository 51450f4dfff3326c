//! Every implementation that the CPU supports, against scalar dot products.

use super::dispatch::Implementation;
use super::operands::MICRO_TILE_COLUMNS;
use super::*;
use crate::kernel::margins::{MAX_CODE, MAX_CODE_AVX2, MAX_GROUP_NORM};
use crate::kernel::{Block, LANES};

/// Not a multiple of `LANES`, so that rows have padding.
const WORD_COUNT: usize = 37;
const BLOCKS_PER_ROW: usize = WORD_COUNT.div_ceil(LANES);

#[test]
fn every_kernel_is_exact_over_its_code_range() {
    for kernel in Int8Kernel::list_supported().into_iter().filter(|kernel| !kernel.config().accumulate_i16) {
        let max_code = i32::from(kernel.config().max_code);
        assert_exact_products(kernel, |row, column| {
            ((row * 37 + column * row * 91) as i32 % 400 - 200).clamp(-max_code, max_code)
        });
        assert_exact_products(kernel, |row, _| if row % 2 == 0 { max_code } else { -max_code });
    }
}

/// Parallel and antiparallel groups of nearly the maximum norm reach both ends of the 16-bit range.
#[test]
fn every_kernel_is_exact_up_to_the_max_group_norm() {
    for kernel in Int8Kernel::list_supported() {
        assert_exact_products(kernel, |row, column| {
            let magnitude = match row % 4 {
                0 | 1 => 32 - i32::from(column % 64 < 3 && column.is_multiple_of(2)),
                2 => 90 * i32::from(column % 64 < 8),
                _ => (column * row % 63) as i32 - 31,
            };
            if row % 8 < 4 { magnitude } else { -magnitude }
        });
    }
}

#[test]
fn code_ranges_are_the_largest_that_fit_16_bits() {
    let fits_i16 = |sum: i32| i16::try_from(sum).is_ok();
    let (max_code, max_norm) = (i32::from(MAX_CODE_AVX2), MAX_GROUP_NORM as i32);
    assert!(fits_i16(4 * max_code.pow(2)) && !fits_i16(4 * (max_code + 1).pow(2)));
    assert!(fits_i16(max_norm.pow(2)) && !fits_i16((max_norm + 1).pow(2)));
}

#[test]
fn kernels_reject_codes_that_would_saturate() {
    let full_range = QuantizerConfig { max_code: MAX_CODE, accumulate_i16: false };
    assert!(Implementation::Portable.accepts(full_range));
    #[cfg(target_arch = "x86_64")]
    {
        assert!(!Implementation::Avx2.accepts(QuantizerConfig { max_code: MAX_CODE_AVX2 + 1, ..full_range }));
        assert!(!Implementation::Avx2I16.accepts(QuantizerConfig::PORTABLE));
    }
    assert_exact_products(Int8Kernel::new(full_range), |_, _| MAX_CODE.into());
}

/// Checks `gemm_u8i8` and `dot_pairs`, with one panel and with two, on the codes `get_code(row, column)`.
fn assert_exact_products(kernel: Int8Kernel, get_code: impl Fn(usize, usize) -> i32) {
    assert_exact_micro_tile::<1>(kernel, &get_code);
    assert_exact_micro_tile::<2>(kernel, &get_code);
}

fn assert_exact_micro_tile<const PANELS: usize>(kernel: Int8Kernel, get_code: &dyn Fn(usize, usize) -> i32) {
    let get_code = |row, column| if column < 4 * WORD_COUNT { get_code(row, column) } else { 0 };
    let [offset_rows, signed_rows] = [kernel.config().max_code, 0].map(|offset| -> Vec<_> {
        let make_word = |row, word: usize| {
            u32::from_le_bytes(
                [0, 1, 2, 3].map(|byte| (get_code(row, 4 * word + byte) + i32::from(offset)) as u8),
            )
        };
        let make_block = |index: usize| {
            Block(std::array::from_fn(|lane| {
                make_word(index / BLOCKS_PER_ROW, index % BLOCKS_PER_ROW * LANES + lane)
            }))
        };
        (0..MICRO_TILE_ROWS * BLOCKS_PER_ROW).map(make_block).collect()
    });
    let mut packed = Vec::new();
    kernel.pack_panels(&signed_rows, WORD_COUNT, PANELS, &mut packed);
    let panels = kernel.view_panels(&packed, WORD_COUNT, 0);
    let pairs = (0..MICRO_TILE_ROWS).flat_map(|row| (0..PANELS * LANES).map(move |column| (row, column)));
    let pair_ids: Vec<_> =
        pairs.clone().rev().map(|(row, column)| (row * MICRO_TILE_COLUMNS + column) as u16).collect();

    let [mut gemm_sums, mut pair_sums] = [[[Block::default(); PANELS]; MICRO_TILE_ROWS]; 2];
    kernel.gemm_u8i8(&offset_rows, MICRO_TILE_ROWS, panels, &mut gemm_sums);
    let operands = PairOperands::new(&offset_rows, &signed_rows, BLOCKS_PER_ROW);
    kernel.dot_pairs(operands, pair_ids.as_chunks().0, &mut pair_sums);
    for (row, column) in pairs {
        let expected: i32 =
            (0..4 * WORD_COUNT).map(|index| get_code(row, index) * get_code(column, index)).sum();
        let (panel, lane) = (column / LANES, column % LANES);
        let bias = panels.split_panel(panel).1[0][lane] as i32;
        let actual = [gemm_sums[row][panel][lane], pair_sums[row][panel][lane] + bias];
        assert_eq!(actual, [expected; 2], "{kernel:?}, row {row}, column {column}");
    }
}
