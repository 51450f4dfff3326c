//! Stateless pseudorandom numbers, which do not depend on the order in which they are drawn.

/// Returns 32 pseudorandom bits, from the finalizer of SplitMix64.
#[inline]
pub(crate) fn hash_index(seed: u64, index: usize) -> usize {
    let mix_bits = |bits: u64, (shift, factor): (u32, u64)| (bits ^ bits >> shift).wrapping_mul(factor);
    let state = seed.wrapping_add((index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    ([(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)].into_iter().fold(state, mix_bits) >> 32)
        as usize
}
