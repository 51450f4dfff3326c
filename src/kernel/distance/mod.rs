//! Reduced distances. The *rdist* of two rows is a monotone function of their distance, such as its square.
//!
//! An exact rdist has the same bits in every engine, in both argument orders and on every instruction
//! set, because it uses no fused multiply-add and has one summation order. Up to [`MAX_LOW_DIM`] columns
//! are summed from left to right, as in SciPy. More columns are summed into 16 interleaved partial sums,
//! which are then reduced pairwise. Every operation is monotone, so the same sum over the offsets to a
//! box is a lower bound on the rdist to each row in the box, and needs no error margin.

mod batch;
mod boxes;
mod euclidean;
mod generic;
mod norm;
mod power;

pub(crate) use batch::DistanceKernel;
pub(crate) use boxes::BoxQueryKernel;
pub(crate) use euclidean::{FixedDimL2, LowDimL2, with_kernel};
pub(crate) use generic::GenericKernel;
pub(crate) use norm::{MAX_LOW_DIM, Norm};
pub(crate) use power::compute_power;
