//! The operands and results that all int8 implementations share.

use fearless_simd::{prelude::*, u16x32};

use crate::kernel::margins::MAX_CODE_AVX2;
use crate::kernel::{Block, LANES, as_flat_mut};

/// The maximum shape of a *micro-tile*, the unit of work of one kernel call. Its codes stay near the L1
/// cache, and a `u64` has a bit for each row. Each implementation divides it into tiles of its own shape.
pub(crate) const MICRO_TILE_ROWS: usize = 64;
pub(super) const MICRO_TILE_COLUMNS: usize = 2 * LANES;

/// The number of pairs that `dot_pairs` interleaves, to hide latency and share the horizontal sum.
pub(crate) const PAIR_BATCH: usize = 4;

/// Positions in a micro-tile, each `row * MICRO_TILE_COLUMNS + column`.
pub(super) type PairIds = [u16; PAIR_BATCH];
/// The dot products of one row with the rows of `PANELS` panels.
pub(crate) type RowSums<const PANELS: usize> = [Block<i32>; PANELS];
pub(crate) type MicroTileSums<const PANELS: usize> = [RowSums<PANELS>; MICRO_TILE_ROWS];

/// The constraints that a row's codes satisfy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QuantizerConfig {
    /// Codes are in `-max_code..=max_code`.
    pub max_code: u8,
    /// Whether the norm of every *group* is at most
    /// [`MAX_GROUP_NORM`](crate::kernel::margins::MAX_GROUP_NORM), so that its products can be accumulated
    /// in 16 bits. A group is the first two, or the last two, codes of all words in a block.
    pub accumulate_i16: bool,
}

impl QuantizerConfig {
    /// Codes that every machine can multiply, for results that depend on the codes themselves.
    pub const PORTABLE: Self = Self { max_code: MAX_CODE_AVX2, accumulate_i16: false };
}

/// Consecutive panels.
#[derive(Clone, Copy)]
pub(crate) struct PackedPanels<'a> {
    pub(super) blocks: &'a [Block<u32>],
    pub(super) word_count: usize,
    pub(super) blocks_per_panel: usize,
    #[cfg(target_arch = "aarch64")]
    pub(super) max_code: u8,
}

impl<'a> PackedPanels<'a> {
    /// Returns the words and the biases of a panel. The first bias has 32 bits per row. With
    /// `accumulate_i16`, one more follows for each block of words, with 16 bits per group.
    #[inline(always)]
    pub fn split_panel(self, panel: usize) -> (&'a [Block<u32>], &'a [Block<u32>]) {
        self.blocks[panel * self.blocks_per_panel..][..self.blocks_per_panel].split_at(self.word_count)
    }
}

/// Both operands of a micro-tile in row-major order: offset codes on the left, signed codes on the right.
#[derive(Clone, Copy)]
pub(crate) struct PairOperands<'a> {
    sides: [&'a [Block<u32>]; 2],
    blocks_per_row: usize,
}

impl<'a> PairOperands<'a> {
    /// Panics unless `left` and `right` cover a full micro-tile, even if the pairs use only part of it.
    #[inline(always)]
    pub fn new(left: &'a [Block<u32>], right: &'a [Block<u32>], blocks_per_row: usize) -> Self {
        // The products below cannot overflow.
        assert!(blocks_per_row < 1 << 16);
        let sides =
            [&left[..MICRO_TILE_ROWS * blocks_per_row], &right[..MICRO_TILE_COLUMNS * blocks_per_row]];
        Self { sides, blocks_per_row }
    }

    #[inline(always)]
    pub(super) fn blocks_per_row(self) -> usize {
        self.blocks_per_row
    }

    /// Returns the left and the right row of each pair.
    #[inline(always)]
    pub(super) fn get_rows(self, pair_ids: &PairIds) -> [[&'a [Block<u32>]; 2]; PAIR_BATCH] {
        let get_pair = |pair_id: u16| {
            let (pair_id, len) = (usize::from(pair_id), self.blocks_per_row);
            let starts =
                [pair_id / MICRO_TILE_COLUMNS % MICRO_TILE_ROWS * len, pair_id % MICRO_TILE_COLUMNS * len];
            // SAFETY: `new` checked that the sides have `MICRO_TILE_ROWS` and `MICRO_TILE_COLUMNS` rows, and
            // the row indices are reduced modulo those.
            [0, 1].map(|side| unsafe { self.sides[side].get_unchecked(starts[side]..starts[side] + len) })
        };
        [get_pair(pair_ids[0]), get_pair(pair_ids[1]), get_pair(pair_ids[2]), get_pair(pair_ids[3])]
    }
}

/// Writes the id of the pair of `row` and each column in `column_mask` to the start of `pair_ids`, and returns
/// their count. Overwrites 32 entries.
#[inline(always)]
pub(crate) fn write_pair_ids<S: Simd>(simd: S, row: usize, column_mask: u32, pair_ids: &mut [u16]) -> usize {
    let all_ids = u16x32::from_fn(simd, |column| column as u16) + (row * MICRO_TILE_COLUMNS) as u16;
    let selected_ids = all_ids.compress(SimdMask::from_bitmask(simd, column_mask.into()));
    selected_ids.store_slice(&mut pair_ids[..MICRO_TILE_COLUMNS]);
    column_mask.count_ones() as usize
}

/// Stores each pair's dot product at its position in the micro-tile.
#[inline(always)]
pub(super) fn store_pair_sums<const PANELS: usize>(
    pair_ids: &PairIds,
    totals: [i32; PAIR_BATCH],
    sums: &mut MicroTileSums<PANELS>,
) {
    let sums = as_flat_mut(sums.as_flattened_mut());
    for (&pair_id, total) in pair_ids.iter().zip(totals) {
        let id = usize::from(pair_id);
        // The length is a constant power of two, so the remainder is cheaper than a bounds check.
        sums[if PANELS == 2 { id } else { id / MICRO_TILE_COLUMNS * LANES + id % LANES } % sums.len()] =
            total;
    }
}

/// Splits `values` into `COUNT` rows and returns the first `len` values of each. Once this is inlined, the
/// compiler knows that the lengths are equal and removes the bounds checks.
#[inline(always)]
pub(super) fn split_rows<V, const COUNT: usize>(values: &[V], len: usize) -> [&[V]; COUNT] {
    let mut rows = [&values[..len]; COUNT];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = &values[index * (values.len() / COUNT)..][..len];
    }
    rows
}
