//! Vectorized passes over one column, which split a tree node at an exact rank.

use super::{Block, Float, LANES, Mask, Simd, Vector16, as_flat_mut, mask_first_lanes};

/// Above this many blocks, a pivot estimate saves more passes than it costs.
const MIN_ESTIMATE_BLOCKS: usize = 2 * LANES;

/// Returns the minimum and maximum of the first `len` values. The last block is padded with infinity.
#[inline(always)]
pub(crate) fn compute_min_max<T: Float, S: Simd>(simd: S, column: &[Block<T>], len: usize) -> [T; 2] {
    let last_block = column.len() - 1;
    let mut min = Vector16::load(simd, &column[last_block]);
    let mut max = min.blend(mask_first_lanes(len - last_block * LANES), Vector16::splat(simd, -T::INFINITY));
    for block in &column[..last_block] {
        let values = Vector16::load(simd, block);
        (min, max) = (min.min(values), max.max(values));
    }
    [min.reduce_min(), max.reduce_max()]
}

/// Counts the values that are strictly less than `pivot`.
#[inline(always)]
pub(crate) fn count_below<T: Float, S: Simd>(simd: S, column: &[Block<T>], pivot: T) -> usize {
    let (pivots, mut count) = (Vector16::splat(simd, pivot), 0);
    for block in column {
        count += Vector16::load(simd, block).lt(pivots).count_ones() as usize;
    }
    count
}

/// Moves `pivot`, which exceeds `below_count` values, through adjacent distinct values until the `rank`
/// smallest values are those below it plus some that equal it. Returns the new `pivot` and `below_count`.
#[inline(always)]
pub(crate) fn refine_pivot<T: Float, S: Simd>(
    simd: S,
    column: &[Block<T>],
    mut pivot: T,
    mut below_count: usize,
    rank: usize,
) -> (T, usize) {
    if column.len() > MIN_ESTIMATE_BLOCKS && below_count.abs_diff(rank) > 2 {
        pivot = estimate_pivot(simd, column, pivot, below_count, rank);
        below_count = count_below(simd, column, pivot);
    }
    while below_count > rank {
        let (pivots, mut predecessors) = (Vector16::splat(simd, pivot), Vector16::splat(simd, -T::INFINITY));
        for block in column {
            let values = Vector16::load(simd, block);
            predecessors = values.select_lt(pivots, predecessors.max(values), predecessors);
        }
        pivot = predecessors.reduce_max();
        below_count = count_below(simd, column, pivot);
    }
    while below_count < rank {
        let (pivots, mut successors) = (Vector16::splat(simd, pivot), Vector16::splat(simd, T::INFINITY));
        let mut below_or_equal_count = 0;
        for block in column {
            let values = Vector16::load(simd, block);
            below_or_equal_count += values.le(pivots).count_ones() as usize;
            successors = pivots.select_lt(values, successors.min(values), successors);
        }
        if below_or_equal_count >= rank {
            break;
        }
        (pivot, below_count) = (successors.reduce_min(), below_or_equal_count);
    }
    (pivot, below_count)
}

/// Estimates the value at `rank` in one pass. Each lane finds its nearest value on that side of `pivot`;
/// the few nearest values overall are usually in different lanes. Returns `pivot` if too few lanes find one.
#[inline(always)]
fn estimate_pivot<T: Float, S: Simd>(
    simd: S,
    column: &[Block<T>],
    pivot: T,
    below_count: usize,
    rank: usize,
) -> T {
    // Negation turns a search for predecessors into a search for successors.
    let sign = T::from_f64(if below_count < rank { 1.0 } else { -1.0 });
    let (signs, pivots) = (Vector16::splat(simd, sign), Vector16::splat(simd, pivot * sign));
    let mut successors = Vector16::splat(simd, T::INFINITY);
    for block in column {
        let values = Vector16::load(simd, block) * signs;
        successors = pivots.select_lt(values, successors.min(values), successors);
    }
    let step_count = below_count.abs_diff(rank).min(LANES / 2);
    let estimate = *successors.to_block().select_nth_unstable_by(step_count - 1, T::compare_total).1;
    if estimate < T::INFINITY { estimate * sign } else { pivot }
}

/// Writes to `left_masks` the values below `pivot`, and `tie_count` of the values that equal it.
#[inline(always)]
pub(crate) fn compute_left_masks<T: Float, S: Simd>(
    simd: S,
    column: &[Block<T>],
    pivot: T,
    mut tie_count: usize,
    left_masks: &mut [Mask],
) {
    let pivots = Vector16::splat(simd, pivot);
    for (block, left_mask) in column.iter().zip(left_masks) {
        let values = Vector16::load(simd, block);
        let mut tie_mask = if tie_count == 0 { 0 } else { values.eq(pivots) };
        while tie_mask.count_ones() as usize > tie_count {
            tie_mask &= tie_mask - 1;
        }
        tie_count -= tie_mask.count_ones() as usize;
        *left_mask = values.lt(pivots) | tie_mask;
    }
}

/// A stable partition that moves the values in `left_masks` to the front of `column`.
/// `scratch` must hold the other values plus one block.
#[inline(always)]
pub(crate) fn partition_column<T: Float, S: Simd>(
    simd: S,
    column: &mut [Block<T>],
    left_masks: &[Mask],
    scratch: &mut [Block<T>],
) {
    let (column, scratch) = (as_flat_mut(column), as_flat_mut(scratch));
    let (mut left_count, mut right_count) = (0, 0);
    for (block, &left_mask) in left_masks.iter().enumerate() {
        // `left_count <= block * LANES`, so the store overwrites only values that were already loaded.
        let values = Vector16::load_slice(simd, &column[block * LANES..]);
        left_count += values.compress_store(left_mask, &mut column[left_count..]);
        right_count += values.compress_store(!left_mask, &mut scratch[right_count..]);
    }
    column[left_count..].copy_from_slice(&scratch[..right_count]);
}
