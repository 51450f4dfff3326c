//! A vector of 16 floats in registers, for either float type and any register width, and its lane masks.

use std::hint::select_unpredictable;
use std::ops::{Add, Mul, Sub};

use fearless_simd::{i32x16, prelude::*, u32x16};

use super::aligned::{Block, LANES};
use super::float::Float;

/// One bit for each lane.
pub(crate) type Mask = u16;

/// The mask of the first `count` lanes.
#[inline(always)]
pub(crate) fn mask_first_lanes(count: usize) -> Mask {
    ((1_u32 << count.min(LANES)) - 1) as Mask
}

/// Iterates over the set lanes of `mask` in ascending order.
#[inline(always)]
pub(crate) fn iter_lanes(mask: Mask) -> impl Iterator<Item = usize> {
    let mut remaining = u32::from(mask);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let lane = (remaining != 0).then_some(remaining.trailing_zeros() as usize % LANES);
            remaining &= remaining.wrapping_sub(1);
            lane
        },
    )
}

/// Clears and returns the lowest two lanes of `mask`, which must not be 0. A single lane is returned twice.
#[inline(always)]
pub(crate) fn pop_two_lanes(mask: &mut Mask) -> [usize; 2] {
    let bits = u32::from(*mask);
    let remaining = bits & bits.wrapping_sub(1);
    *mask = (remaining & remaining.wrapping_sub(1)) as Mask;
    [bits, select_unpredictable(remaining == 0, bits, remaining)]
        .map(|lanes| lanes.trailing_zeros() as usize % LANES)
}

/// The mask of the lanes of `ids` that equal `id`.
#[inline(always)]
pub(crate) fn mask_equal_ids<S: Simd>(simd: S, ids: &[u32; LANES], id: u32) -> Mask {
    u32x16::load_array_ref(simd, ids).simd_eq(id).to_bitmask() as Mask
}

/// 16 floats in registers. Only `f64` uses the second half; for `f32` the compiler eliminates it.
#[derive(Clone, Copy)]
pub(crate) struct Vector16<T: Float, S: Simd>(T::Vector<S>, T::Vector<S>);

/// Forwards lane-wise methods to both halves.
macro_rules! impl_lanewise {
    ($($visibility:vis $name:ident($($argument:ident),*);)*) => {$(
        #[inline(always)]
        $visibility fn $name(self $(, $argument: Self)*) -> Self {
            let low = self.0.$name($($argument.0),*);
            Self(low, if T::IS_F64 { self.1.$name($($argument.1),*) } else { low })
        }
    )*};
}

/// Forwards the bit manipulations of [`Float`] to both halves.
macro_rules! impl_bit_operations {
    ($($name:ident),*) => {$(
        #[inline(always)]
        pub fn $name(self) -> Self {
            let low = T::$name(self.0);
            Self(low, if T::IS_F64 { T::$name(self.1) } else { low })
        }
    )*};
}

/// Defines comparisons that return one bit per lane.
macro_rules! impl_comparisons {
    ($($name:ident = $operation:ident;)*) => {$(
        #[inline(always)]
        pub fn $name(self, other: Self) -> Mask {
            let high = if T::IS_F64 { self.1.$operation(other.1).to_bitmask() << 8 } else { 0 };
            (self.0.$operation(other.0).to_bitmask() | high) as Mask
        }
    )*};
}

impl<T: Float, S: Simd> Vector16<T, S> {
    /// The number of lanes in one 512-bit `T::Vector`.
    const NATIVE_LANES: usize = if T::IS_F64 { LANES / 2 } else { LANES };

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        let vector = T::Vector::<S>::splat(simd, value);
        Self(vector, vector)
    }

    /// The number of vectors that fit in half of the register file. The other half is left for operands.
    #[inline(always)]
    pub fn accumulator_count(_: S) -> usize {
        let register_count = if cfg!(target_arch = "x86_64") && S::f32s::LEN < LANES { 16 } else { 32 };
        register_count / 2 * size_of::<f32>() * S::f32s::LEN / size_of::<Block<T>>()
    }

    /// Loads the first 16 of `values`, which need not be aligned.
    #[inline(always)]
    pub fn load_slice(simd: S, values: &[T]) -> Self {
        let values = &values[..LANES];
        let low = T::Vector::<S>::from_slice(simd, &values[..Self::NATIVE_LANES]);
        Self(
            low,
            if T::IS_F64 { T::Vector::<S>::from_slice(simd, &values[Self::NATIVE_LANES..]) } else { low },
        )
    }

    #[inline(always)]
    pub fn load(simd: S, block: &Block<T>) -> Self {
        Self::load_slice(simd, &block.0)
    }

    #[inline(always)]
    pub fn to_block(self) -> Block<T> {
        let mut block = Block::splat(T::ZERO);
        self.0.store_slice(&mut block[..Self::NATIVE_LANES]);
        if T::IS_F64 {
            self.1.store_slice(&mut block[Self::NATIVE_LANES..]);
        }
        block
    }

    impl_lanewise! {
        pub min(other);
        pub max(other);
        pub abs();
        pub sqrt();
        pub round_ties_even();
        // Fused on some instruction sets only. Use it for bounds with an error margin, never for an exact
        // rdist.
        pub mul_add(factor, addend);
    }

    impl_bit_operations!(extract_exponent, extract_mantissa, exp2_integer);

    impl_comparisons! {
        lt = simd_lt;
        le = simd_le;
        eq = simd_eq;
    }

    /// [`max`](Self::max) of non-negative values. With AVX-512 it compares them as integers, which uses
    /// execution ports that a sequence of float `min` instructions leaves idle.
    #[inline(always)]
    pub fn max_non_negative(self, other: Self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if self.0.token().level().as_avx512().is_some() {
            let low = T::max_as_integer(self.0, other.0);
            return Self(low, if T::IS_F64 { T::max_as_integer(self.1, other.1) } else { low });
        }
        self.max(other)
    }

    /// Selects `self` in the lanes of `mask`, and `other` in the remaining lanes.
    #[inline(always)]
    pub fn blend(self, mask: Mask, other: Self) -> Self {
        let low = self.expand_mask(mask).select(self.0, other.0);
        Self(low, if T::IS_F64 { self.expand_mask(mask >> 8).select(self.1, other.1) } else { low })
    }

    /// Selects `if_true` in the lanes where `self < other`, and `if_false` in the remaining lanes.
    #[inline(always)]
    pub fn select_lt(self, other: Self, if_true: Self, if_false: Self) -> Self {
        let low = self.0.simd_lt(other.0).select(if_true.0, if_false.0);
        Self(low, if T::IS_F64 { self.1.simd_lt(other.1).select(if_true.1, if_false.1) } else { low })
    }

    #[inline(always)]
    pub fn reduce_min(self) -> T {
        if T::IS_F64 { self.0.min(self.1) } else { self.0 }.reduce_min()
    }

    #[inline(always)]
    pub fn reduce_max(self) -> T {
        if T::IS_F64 { self.0.max(self.1) } else { self.0 }.reduce_max()
    }

    /// Sums the lanes in a fixed order, by repeatedly adding the upper half to the lower half.
    #[inline(always)]
    pub fn reduce_sum(self) -> T {
        let sums_8 = self.0 + if T::IS_F64 { self.1 } else { self.0.slide::<8>(self.0) };
        let sums_4 = sums_8 + sums_8.slide::<4>(sums_8);
        let sums_2 = sums_4 + sums_4.slide::<2>(sums_4);
        sums_2[0] + sums_2[1]
    }

    /// Writes the lanes of `mask` to the start of `out`, and returns their count.
    /// Up to 16 values of `out` are overwritten.
    #[inline(always)]
    pub fn compress_store(self, mask: Mask, out: &mut [T]) -> usize {
        let out = &mut out[..LANES];
        self.0.compress(self.expand_mask(mask)).store_slice(&mut out[..Self::NATIVE_LANES]);
        if T::IS_F64 {
            let low_count = (mask & 0xff).count_ones() as usize;
            self.1
                .compress(self.expand_mask(mask >> 8))
                .store_slice(&mut out[low_count..low_count + Self::NATIVE_LANES]);
        }
        mask.count_ones() as usize
    }

    /// Converts a bit mask to the instruction set's native mask.
    #[inline(always)]
    fn expand_mask(self, bits: Mask) -> <T::Vector<S> as SimdBase<S>>::Mask {
        SimdMask::from_bitmask(self.0.token(), bits.into())
    }
}

impl<S: Simd> Vector16<f32, S> {
    #[inline(always)]
    pub fn from_i32(simd: S, integers: &Block<i32>) -> Self {
        let vector = i32x16::load_array_ref(simd, integers).to_float();
        Self(vector, vector)
    }
}

macro_rules! impl_operators {
    ($($operator:ident $name:ident),*) => {$(
        impl<T: Float, S: Simd> $operator for Vector16<T, S> {
            type Output = Self;
            impl_lanewise! { $name(other); }
        }
    )*};
}
impl_operators!(Add add, Sub sub, Mul mul);
