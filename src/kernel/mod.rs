//! SIMD kernels, generic over the float type and the instruction set.
//! This is the only module that may use `unsafe`.
#![allow(unsafe_code)]

mod aligned;
pub(crate) mod distance;
mod float;
pub(crate) mod int8;
mod isa;
pub(crate) mod margins;
pub(crate) mod partition;
pub(crate) mod popcount;
pub(crate) mod select;
pub(crate) mod sgemm;
mod vector;

pub(crate) use aligned::{Block, LANES, as_flat, as_flat_mut, par_fill, prefetch};
pub(crate) use distance::Norm;
pub(crate) use float::Float;
pub use isa::simd_level;
pub(crate) use isa::{Isa, Simd, with_simd};
pub(crate) use vector::{Mask, Vector16, iter_lanes, mask_equal_ids, mask_first_lanes, pop_two_lanes};
