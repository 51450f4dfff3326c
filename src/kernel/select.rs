//! Vectorized quickselect.

use super::{Float, LANES, Simd, Vector16};

/// Moves the `count` smallest of `values[..len]` to the front, in unspecified order, and returns the
/// largest of them. `values` and `scratch` must each hold at least `len + LANES` elements.
#[inline(always)]
pub(crate) fn keep_smallest<T: Float, S: Simd>(
    simd: S,
    values: &mut [T],
    len: usize,
    count: usize,
    scratch: &mut [T],
) -> T {
    let max_kept = select_nth(simd, &values[..len], count - 1, scratch);
    values[len..len + LANES].fill(T::INFINITY);
    let smaller_count = retain_between(simd, values, len, -T::INFINITY, max_kept);
    values[smaller_count..count].fill(max_kept);
    max_kept
}

/// Returns the value at index `rank` of `values` in ascending order. `scratch` must hold at least
/// `values.len() + LANES` elements.
#[inline(always)]
pub(crate) fn select_nth<T: Float, S: Simd>(simd: S, values: &[T], mut rank: usize, scratch: &mut [T]) -> T {
    let mut len = values.len();
    scratch[..len].copy_from_slice(values);
    loop {
        scratch[len..len + LANES].fill(T::INFINITY);
        // The pivot is the median of three.
        let (a, b, c) = (scratch[len / 4], scratch[len / 2], scratch[3 * len / 4]);
        let pivot = a.min_of(b).max_of(a.max_of(b).min_of(c));
        let (pivots, mut below_count, mut below_or_equal_count) = (Vector16::splat(simd, pivot), 0, 0);
        for block in scratch[..len + LANES - 1].chunks_exact(LANES) {
            let vector = Vector16::load_slice(simd, block);
            below_count += vector.lt(pivots).count_ones() as usize;
            below_or_equal_count += vector.le(pivots).count_ones() as usize;
        }
        if (below_count..below_or_equal_count).contains(&rank) {
            return pivot;
        }
        let (low, high) = if rank < below_count { (-T::INFINITY, pivot) } else { (pivot, T::INFINITY) };
        rank -= if rank < below_count { 0 } else { below_or_equal_count };
        len = retain_between(simd, scratch, len, low, high);
    }
}

/// Moves the elements of `values[..len]` that are strictly between `low` and `high` to the front, and
/// returns their count. The last block must be padded with infinity.
#[inline(always)]
fn retain_between<T: Float, S: Simd>(simd: S, values: &mut [T], len: usize, low: T, high: T) -> usize {
    let (low, high, mut kept_count) = (Vector16::splat(simd, low), Vector16::splat(simd, high), 0);
    for block in 0..len.div_ceil(LANES) {
        let vector = Vector16::load_slice(simd, &values[block * LANES..]);
        kept_count += vector.compress_store(low.lt(vector) & vector.lt(high), &mut values[kept_count..]);
    }
    kept_count
}
