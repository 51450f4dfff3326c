//! Blocks of 16 values aligned to a cache line, so that no vector load spans two lines.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use rayon::prelude::*;

/// The number of SIMD lanes, which is also the number of rows in a leaf and of queries in a search.
pub(crate) const LANES: usize = 16;

/// The minimum number of bytes that one task initializes. Smaller tasks cost more to schedule than they gain.
const MIN_FILL_BYTES: usize = 1 << 17;

/// One value per lane, in memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct Block<T>(pub [T; LANES]);

impl<T: Copy> Block<T> {
    #[inline(always)]
    pub const fn splat(value: T) -> Self {
        Self([value; LANES])
    }
}

impl<T> Deref for Block<T> {
    type Target = [T; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Block<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The values of `blocks` as one slice.
#[inline(always)]
pub(crate) fn as_flat<T: Pod>(blocks: &[Block<T>]) -> &[T] {
    const { assert!(size_of::<Block<T>>() == LANES * size_of::<T>()) };
    // SAFETY: a block has no padding (asserted above), so `blocks` holds `LANES` contiguous values per block.
    unsafe { std::slice::from_raw_parts(blocks.as_ptr().cast(), blocks.len() * LANES) }
}

/// The values of `blocks` as one mutable slice.
#[inline(always)]
pub(crate) fn as_flat_mut<T: Pod>(blocks: &mut [Block<T>]) -> &mut [T] {
    const { assert!(size_of::<Block<T>>() == LANES * size_of::<T>()) };
    // SAFETY: as in `as_flat`; the result holds the only borrow of `blocks`.
    unsafe { std::slice::from_raw_parts_mut(blocks.as_mut_ptr().cast(), blocks.len() * LANES) }
}

/// A parallel `vec![value; len]`. Page faults dominate the cost, and the threads take them concurrently.
pub(crate) fn par_fill<V: Clone + Send>(value: V, len: usize) -> Vec<V> {
    rayon::iter::repeat_n(value, len).with_min_len(MIN_FILL_BYTES / size_of::<V>()).collect()
}

/// Hints the CPU to load `value` into the L1 cache.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch has no observable effect.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
