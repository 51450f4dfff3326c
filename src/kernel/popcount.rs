//! Vector popcounts of the intersections of one row with 512 others, from their transposed bits.
//!
//! A column of a tile is a bitmap with one bit per row. Summing the bitmaps of the query's set columns
//! position by position gives every intersection size. Carry-save adders (Harley and Seal) do so in about
//! five bitwise operations per bitmap, so the work is proportional to the query's set bits, not to its length.

use fearless_simd::{prelude::*, u32x16};

use super::aligned::{Block, LANES};
use super::vector::Mask;

/// The number of rows in a tile, which is the number of bits in a [`Bitmap`].
pub(crate) const BITMAP_ROWS: usize = 512;
/// The number of bitmaps that one tree of adders sums.
pub(crate) const ADDER_INPUTS: usize = 8;

/// One bit for each row of a tile. Row `i` is bit `i % 32` of word `i / 32`.
pub(crate) type Bitmap = Block<u32>;

/// Returns the sum and the carry of three bits in each position.
#[inline(always)]
fn add_bits<S: Simd>(a: u32x16<S>, b: u32x16<S>, c: u32x16<S>) -> (u32x16<S>, u32x16<S>) {
    let partial_sum = a ^ b;
    (partial_sum ^ c, (a & b) | (partial_sum & c))
}

/// Returns the number of bit planes that can hold a count of up to `max_count`.
pub(crate) fn count_planes(max_count: usize) -> usize {
    max_count.max(ADDER_INPUTS - 1).ilog2() as usize + 1
}

/// Counts, for each row, its set bits in the `columns` of `tile`. Bit `i` of the counts goes to `planes[i]`.
/// There must be [`count_planes`] planes for the largest possible count.
#[inline(always)]
pub(crate) fn count_bits<S: Simd>(
    simd: S,
    tile: &[Bitmap],
    columns: &[[u32; ADDER_INPUTS]],
    planes: &mut [Bitmap],
) {
    let (low_planes, high_planes) = planes.split_at_mut(ADDER_INPUTS.ilog2() as usize);
    let [mut ones, mut twos, mut fours] = [u32x16::splat(simd, 0); 3];
    high_planes.fill(Bitmap::default());
    for group in columns {
        let mut four_carries = [fours; 2];
        for half in 0..2 {
            let mut two_carries = [twos; 2];
            for pair in 0..2 {
                let first = u32x16::load_array_ref(simd, &tile[group[4 * half + 2 * pair] as usize]);
                let second = u32x16::load_array_ref(simd, &tile[group[4 * half + 2 * pair + 1] as usize]);
                (ones, two_carries[pair]) = add_bits(first, second, ones);
            }
            (twos, four_carries[half]) = add_bits(two_carries[0], two_carries[1], twos);
        }
        let mut carry;
        (fours, carry) = add_bits(four_carries[0], four_carries[1], fours);
        for plane in &mut *high_planes {
            let bits = u32x16::load_array_ref(simd, plane);
            (bits ^ carry).store_slice(&mut plane.0);
            carry &= bits;
        }
    }
    ones.store_slice(&mut low_planes[0].0);
    twos.store_slice(&mut low_planes[1].0);
    fours.store_slice(&mut low_planes[2].0);
}

/// Returns the rows whose count is at least `min_count`, which must fit in `planes`, and the mask of the
/// words of that bitmap that are not 0.
#[inline(always)]
pub(crate) fn select_counts<S: Simd>(simd: S, planes: &[Bitmap], min_count: u32) -> (Bitmap, Mask) {
    // The carry of `count + !min_count + 1` is set if and only if `count >= min_count`.
    let (mut carry, mut selected) = (u32x16::splat(simd, !0), Bitmap::default());
    for (bit, plane) in planes.iter().enumerate() {
        let addend = u32x16::splat(simd, (min_count >> bit & 1).wrapping_sub(1));
        carry = add_bits(u32x16::load_array_ref(simd, plane), addend, carry).1;
    }
    carry.store_slice(&mut selected.0);
    (selected, !(carry.simd_eq(0).to_bitmask() as Mask))
}

/// Returns the bits of the 16 rows of the tile's leaf number `leaf`.
#[inline(always)]
pub(crate) fn get_leaf_bits(bitmap: &Bitmap, leaf: usize) -> Mask {
    (bitmap[leaf / 2] >> (leaf % 2 * LANES)) as Mask
}

/// Returns the counts of the 16 rows of the tile's leaf number `leaf`.
#[inline(always)]
pub(crate) fn extract_counts<S: Simd>(simd: S, planes: &[Bitmap], leaf: usize) -> Block<f64> {
    let lane_bits = u32x16::load_array_ref(simd, &std::array::from_fn(|lane| 1 << lane));
    let (mut counts, mut integers, mut floats) = (u32x16::splat(simd, 0), [0; LANES], Block::default());
    for plane in planes.iter().rev() {
        let bits = u32x16::splat(simd, get_leaf_bits(plane, leaf).into()) & lane_bits;
        counts = counts + counts + bits.min(u32x16::splat(simd, 1));
    }
    counts.store_slice(&mut integers);
    for lane in 0..LANES {
        floats[lane] = f64::from(integers[lane] as i32);
    }
    floats
}
